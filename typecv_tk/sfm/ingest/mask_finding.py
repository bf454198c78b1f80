"""Gives each input file its mask, from the `masks` argument or from a folder beside `images/`."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from typecv_tk.errors import InputError
from typecv_tk.io.files import as_path
from typecv_tk.io.image_names import image_name, plain_stem
from typecv_tk.sfm.ingest.inputs import (
    IMAGES,
    MASKS,
    PHOTO_SUFFIXES,
    VIDEO_SUFFIXES,
    Input,
    named_by,
)
from typecv_tk.sfm.ingest.masks import Mask, Masking, as_mask, read_mask

_FRAME_NAME = re.compile(r"(.+)_(\d{6,})(?:\.jpg)?")


def with_masks(inputs: Sequence[Input], masks: Any, others: Sequence[Input] = ()) -> list[Input]:
    """The inputs with their `masks`, and without the files that are masks.

    A folder may also hold masks for the `others`.
    """
    given = _given(masks, inputs)
    paths = dict.fromkeys(value for value in given.values() if isinstance(value, Path))
    listings = {path: _pictures_under(path) if path.is_dir() else [path] for path in paths}
    if are_masks := {file.resolve() for files in listings.values() for file in files}:
        inputs = [i.only([file.resolve() not in are_masks for file in i.files]) for i in inputs]
        if not (inputs := [item for item in inputs if item.files]):
            raise InputError("every input is one of the masks: keep masks in a folder of their own")

    def parts_with(value: Path | None) -> list[Input]:
        parts = (item.only([given[file] == value for file in item.files]) for item in inputs)
        return [part for part in parts if part.files]

    found = _beside_images(parts_with(None))
    for folder in filter(Path.is_dir, paths):
        users = parts_with(folder)
        matched = _matched(folder, listings[folder], [*users, *others])
        own = {file: matched.get(file) for item in users for file in item.files}
        if users and not any(own.values()):
            raise InputError(f"{folder} holds no mask for {users[0].label}: {_naming(users[0])}")
        found |= own

    masked = []
    for number, item in enumerate(inputs):
        maskings = tuple(found.get(file, given[file]) for file in item.files)
        # What its masks hide, and so its id, is known only once it has been read.
        is_plain = all(masking is None for masking in maskings)
        unread = item.content_id if is_plain else f"{item.content_id}+{number}"
        masked.append(replace(item, masks=maskings, id=unread))
    return masked


def _given(masks: Any, inputs: Sequence[Input]) -> dict[Path, Masking]:
    """For each file. A key of a dict names an input, or one of its photos."""
    files = [file for item in inputs for file in item.files]
    if not isinstance(masks, Mapping):
        return dict.fromkeys(files, _checked("masks", masks))
    at_place = defaultdict(list)
    for file in files:
        at_place[file.resolve()].append(file)
    values: dict[Path, Masking] = {}
    for key, given in masks.items():
        named = at_place.get(as_path("a key of masks", key).resolve()) or [
            file for number in named_by("masks", key, inputs) for file in inputs[number].files
        ]
        value = _checked(f"masks[{str(key)!r}]", given)
        for file in named:
            if values.setdefault(file, value) != value:
                raise ValueError(f"masks gives {file} two different values: give one")
    return dict.fromkeys(files) | values


def _checked(name: str, value: Any) -> Masking:
    masking: Masking
    if value is None or value is False or callable(value):
        return value
    if isinstance(value, str | os.PathLike):
        masking = as_path(name, value).absolute()
        if masking.is_dir():
            return masking
        used = read_mask(masking)
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        used = as_mask(name, value)
        masking = Mask.of(used) if used.any() else None
    else:
        raise ValueError(
            f"{name} is a {type(value).__name__}: give a folder, a picture, an array or a function"
        )
    if not used.any():
        raise ValueError(f"{name} hides everything: a mask is white, or true, where it is used")
    return masking


def _beside_images(inputs: Sequence[Input]) -> dict[Path, Masking]:
    by_folder = defaultdict(list)
    for item in inputs:
        parts = Path(os.path.normpath(item.files[0].parent)).parts
        if IMAGES in parts:
            at = len(parts) - 1 - parts[::-1].index(IMAGES)
            by_folder[Path(*parts[:at], MASKS, *parts[at + 1 :])].append(item)
    return {
        file: masking
        for folder, own in by_folder.items()
        for file, masking in _matched(folder, _pictures_among(folder.glob("*")), own).items()
    }


def _pictures_under(folder: Path) -> list[Path]:
    files = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        files += [Path(parent, name) for name in names]
    return _pictures_among(files)


def _pictures_among(files: Iterable[Path]) -> list[Path]:
    return sorted(f for f in files if f.suffix.lower() in PHOTO_SUFFIXES and f.name[0] != ".")


def _matched(folder: Path, masks: Sequence[Path], inputs: Sequence[Input]) -> dict[Path, Masking]:
    """The masks of each file that has any. Every mask must be that of one picture."""
    if not masks:
        return {}
    contents = {f: h for item in inputs for f, h in zip(item.files, item.hashes, strict=True)}
    videos = {item.files[0] for item in inputs if item.kind == "video"}
    # A mask may also be that of a neighbour which is not being mapped.
    neighbours = {f for parent in {file.parent for file in contents} for f in parent.glob("*")}
    answering = defaultdict(list)
    for file in sorted(neighbours | set(contents)):
        is_video = file in videos or file.suffix.lower() in VIDEO_SUFFIXES
        if file in contents or is_video or file.suffix.lower() in PHOTO_SUFFIXES:
            for rank, name in enumerate(_names(file, contents.get(file, ""), is_video)):
                answering[_composed(name), is_video].append((file, rank))

    offers: dict[tuple[Path, int | None], list[tuple[object, Path]]] = defaultdict(list)
    for mask in masks:
        within, stem = mask.parent.relative_to(folder).parts, _composed(mask.stem)
        named: list[tuple[Path, int, int | None]] = [(*own, None) for own in answering[stem, False]]
        if frame := _FRAME_NAME.fullmatch(stem):
            named += [(*own, int(frame[2])) for own in answering[frame[1], True]]
        named = [own for own in named if own[0] != mask and _ends_with(own[0].parent, within)]
        if not named:
            raise InputError(
                f"the mask {mask} matches no picture: {_naming(inputs[0])}, or remove it"
            )
        for file, rank, index in named:
            if file in contents:
                offers[file, index].append(((-len(within), rank, mask.suffix != ".png"), mask))

    found: dict[Path, Any] = {}
    owners: dict[Path, Path] = {}
    for (file, index), own in offers.items():
        mask = min(own)[1]
        if contents[other := owners.setdefault(mask, file)] != contents[file]:
            raise InputError(
                f"the mask {mask} matches both {other} and {file}: put masks in subfolders named"
                " like those of the pictures, or give each input its own"
            )
        if index is None:
            found[file] = mask
        else:
            found.setdefault(file, {})[index] = mask
    return found


def _names(file: Path, content: str, is_video: bool) -> list[str]:
    """What a file's mask may be called before its frame number and suffix, the surest first."""
    exported = [f"{plain_stem(file, content)}-{content[:8]}", plain_stem(file, content)]
    if is_video:
        return [exported[0], file.stem, exported[1]]
    return [file.name, *(image_name(stem, None) for stem in exported), file.stem, *exported]


def _naming(item: Input) -> str:
    file = item.files[0]
    frame = image_name(plain_stem(file, item.hashes[0]), 0)
    return f"name a mask like {frame if item.kind == 'video' else file.name}.png"


def _composed(name: str) -> str:
    """File systems differ in how they store an accent."""
    return unicodedata.normalize("NFC", name)


def _ends_with(folder: Path, parts: tuple[str, ...]) -> bool:
    return not parts or folder.parts[-len(parts) :] == parts
