"""Finds the videos and sets of photos among the user's paths, and names each by its content."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import compress, count
from pathlib import Path
from typing import Any, Literal, NamedTuple

from typecv_tk.errors import InputError
from typecv_tk.io.files import PathLike, as_path, unreadable
from typecv_tk.io.output_folder import OutputFolder
from typecv_tk.results import result
from typecv_tk.sfm.ingest.masks import Masking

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
# The folders of a dataset, side by side.
IMAGES, MASKS = "images", "masks"


@result
class Input:
    """One video, or the photos of one folder.

    `given` is the user's item that it came from. `id` is the SHA-256 of the video, or of the
    photos' sorted `hashes`, of which each file has one. If masks hide any of it, "+" and a hash of
    what they leave follow. `masks` are by file, or empty if none have been looked for yet.
    """

    given: Path
    label: str
    kind: Literal["video", "photos"]
    files: tuple[Path, ...]
    id: str
    hashes: tuple[str, ...]
    masks: tuple[Masking, ...] = ()

    @property
    def content_id(self) -> str:
        return content_id_of(self.id)

    @property
    def maskings(self) -> tuple[Masking, ...]:
        return self.masks or (None,) * len(self.files)

    def only(self, kept: Sequence[bool]) -> "Input":
        """With the flagged ones of its photos."""
        if all(kept):
            return self
        files, hashes = tuple(compress(self.files, kept)), tuple(compress(self.hashes, kept))
        own_id = _album_id(hashes) + self.id.removeprefix(self.content_id)
        masks = tuple(compress(self.masks, kept))
        return replace(self, files=files, hashes=hashes, id=own_id, masks=masks)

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


def content_id_of(input_id: str) -> str:
    """The part of an id that masks do not change."""
    return input_id.partition("+")[0]


def named_by(name: str, key: Any, inputs: Sequence[Input]) -> list[int]:
    """The numbers of the inputs that a key of the argument `name` stands for."""
    path = as_path(f"a key of {name}", key)
    named = [n for n, item in enumerate(with_distinct_labels(inputs)) if _is_named(item, path)]
    if not named:
        raise ValueError(f"{name} names {str(key)!r}, which is no input: use a path or a label")
    return named


def _is_named(item: Input, path: Path) -> bool:
    places = [item.given, *item.files, *([item.files[0].parent] if item.kind == "photos" else [])]
    names = item.label, item.place.name, item.id, item.content_id
    return path.as_posix() in names or path.resolve() in map(Path.resolve, places)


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
    """Each set of photos less those that the old inputs have; with none left, it is a duplicate.

    A photo with a mask stays, since only its pixels will tell whether it is the same.
    """
    owners = {
        content: item.id
        for item in old
        for content, masking in zip(item.hashes, item.maskings, strict=True)
        if item.kind == "photos" and masking is None
    }

    def reduced(item: Input) -> Input:
        photos = zip(item.hashes, item.maskings, strict=True)
        fresh = [content not in owners or masking is not None for content, masking in photos]
        return item.only(fresh) if any(fresh) else replace(item, id=owners[item.hashes[0]])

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
        folder = path if path.is_dir() else path.parent
        if _holds_masks(folder) and (path == folder or path.suffix.lower() in PHOTO_SUFFIXES):
            # A shell's * names it along with the pictures.
            if not any(p.absolute().is_relative_to(folder.with_name(IMAGES)) for p in paths):
                raise InputError(
                    f"{given}: a folder named {MASKS} is not mapped: give it as the masks of"
                    " other inputs, or rename it"
                )
        elif path.is_dir():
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


def _holds_masks(folder: Path) -> bool:
    return folder.name.lower() == MASKS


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
        if not _holds_masks(subfolder):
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
