"""Finds the videos and sets of photos among the user's paths, and names each by its content."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

from typecv_tk.errors import InputError
from typecv_tk.io.files import PathLike, as_path, unreadable
from typecv_tk.io.output_folder import OutputFolder
from typecv_tk.results import result

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
    | {".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pnm"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
    | {".3gp", ".3g2", ".wmv", ".flv", ".ogv", ".mxf", ".dv", ".y4m", ".h264", ".h265", ".hevc"}
)
# The hashes of files that cannot be read; reading them later gives the reason.
NO_FILE, NO_ACCESS = "0" * 64, "1" * 64


@result
class Input:
    """One video, or the photos of one folder.

    `given` is the user's item that it came from. `id` is the SHA-256 of the video, or of the
    photos' sorted `hashes`, of which each file has one.
    """

    given: Path
    label: str
    kind: Literal["video", "photos"]
    files: tuple[Path, ...]
    id: str
    hashes: tuple[str, ...]

    @property
    def place(self) -> Path:
        """The file or folder that it is named after."""
        return _place(self.given, self.kind, self.files)


class _Found(NamedTuple):
    given: Path
    kind: Literal["video", "photos"]
    files: list[Path]


def find_inputs(inputs: PathLike | Iterable[PathLike]) -> list[Input]:
    """The inputs that the paths name, in the order given.

    A folder gives its videos by name, its photos as one input, and then its subfolders likewise.
    Photos given singly are one input for each folder. Any other file is taken for a video.
    """
    found = _find(_paths(inputs))
    hashes = hash_files([file for entry in found for file in entry.files])
    identified = []
    for given, kind, files in found:
        label = _place(given, kind, files).name
        own = tuple(hashes[file] for file in files)
        content_id = own[0] if kind == "video" else _album_id(own)
        identified.append(Input(given, label, kind, tuple(files), content_id, own))
    return with_distinct_labels(identified)


def with_distinct_labels(inputs: Sequence[Input]) -> list[Input]:
    """Inputs that share a label add the folders that tell them apart, or failing that a number."""
    places = defaultdict(set)
    for item in inputs:
        places[item.label].add(item.place)
    depths = {
        label: next(n for n in count(1) if len({p.parts[-n:] for p in own}) == len(own))
        for label, own in places.items()
        if len(own) > 1
    }
    labelled: dict[str, Input] = {}
    for item in inputs:
        depth = depths.get(item.label)
        label = name = Path(*item.place.parts[-depth:]).as_posix() if depth else item.label
        if label in labelled:
            label = next(other for n in count(2) if (other := f"{name} ({n})") not in labelled)
        labelled[label] = replace(item, label=label)
    return list(labelled.values())


def _place(given: Path, kind: str, files: Sequence[Path]) -> Path:
    folder = files[0].parent.resolve()
    is_one = kind == "video" or list(files) == [given.absolute()]
    return folder / files[0].name if is_one else folder


def without_known_photos(new: Sequence[Input], old: Sequence[Input]) -> list[Input]:
    """Each set of photos less those that the old inputs have; with none left, it is a duplicate."""
    owners = {content: item.id for item in old if item.kind == "photos" for content in item.hashes}

    def reduced(item: Input) -> Input:
        fresh = [(f, h) for f, h in zip(item.files, item.hashes, strict=True) if h not in owners]
        if not fresh:
            return replace(item, id=owners[item.hashes[0]])
        files, hashes = zip(*fresh, strict=True)
        return replace(item, files=files, hashes=hashes, id=_album_id(hashes))

    return [reduced(item) if item.kind == "photos" else item for item in new]


def _album_id(hashes: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(set(hashes))).encode()).hexdigest()


def _paths(inputs: PathLike | Iterable[PathLike]) -> list[Path]:
    if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
        return [as_path("inputs", inputs)]
    paths = [as_path(f"inputs[{i}]", item) for i, item in enumerate(inputs)]
    if not paths:
        raise ValueError("inputs is empty: give at least one video, photo or folder")
    return paths


def _find(paths: list[Path]) -> list[_Found]:
    found: list[_Found] = []
    single_photos: dict[Path, list[Path]] = {}
    for given in paths:
        path = given.absolute()
        try:
            path.stat()
        except (OSError, ValueError) as error:
            reason = "permission denied" if isinstance(error, PermissionError) else None
            raise unreadable(given, reason or "no such file or folder") from error
        if path.is_dir():
            within = list(_in_folder(given, path, set()))
            if not within:
                raise InputError(f"{given}: the folder holds no video or photo")
            found += within
        elif path.suffix.lower() in PHOTO_SUFFIXES:
            photos = single_photos.setdefault(path.parent.resolve(), [])
            if not photos:
                found.append(_Found(given, "photos", photos))
            photos.append(path)
        else:
            found.append(_Found(given, "video", [path]))
    return found


def _in_folder(
    given: Path, folder: Path, visited: set[Path], exported: Collection[Path] = ()
) -> Iterator[_Found]:
    if folder.resolve() in visited:  # links may lead in a circle
        return
    visited.add(folder.resolve())
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        # A memory card has folders that are closed to the user.
        subfolders = [e for e in entries if e.is_dir() and os.access(e, os.R_OK | os.X_OK)]
        files = [entry for entry in entries if not entry.is_dir() and entry not in exported]
    except OSError as error:
        raise unreadable(folder, str(error.strerror)) from error
    for file in files:
        if file.suffix.lower() in VIDEO_SUFFIXES:
            yield _Found(given, "video", [file])
    if photos := [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]:
        yield _Found(given, "photos", photos)
    exported = OutputFolder(folder).written()
    for subfolder in subfolders:
        yield from _in_folder(given, subfolder, visited, exported)


def hash_files(files: list[Path]) -> dict[Path, str]:
    distinct, stopped = list(dict.fromkeys(files)), threading.Event()
    with ThreadPoolExecutor(8) as pool:
        try:
            return dict(zip(distinct, pool.map(partial(_hash, stopped), distinct), strict=True))
        finally:
            stopped.set()


def _hash(stopped: threading.Event, file: Path) -> str:
    digest = hashlib.sha256()
    try:
        if not file.is_file():
            return NO_FILE
        with file.open("rb") as stream:
            while not stopped.is_set() and (block := stream.read(2**22)):
                digest.update(block)
    except OSError:
        return NO_ACCESS
    return digest.hexdigest()
