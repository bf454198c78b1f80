"""Finds the files that a result was made from, where they were or by their content."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from typecv_tk.errors import InputError
from typecv_tk.sfm.ingest.inputs import Input, hash_files
from typecv_tk.sfm.ingest.keyframes import Frame


def locate(frames: Iterable[Frame], elsewhere: Sequence[Input] = ()) -> dict[str, Path]:
    """The files of these frames, by content. Raises `InputError` if one is gone or has changed."""
    places = {h: f for item in elsewhere for f, h in zip(item.files, item.hashes, strict=True)}
    wanted = {frame.content: frame.file for frame in frames if frame.content not in places}
    present = hash_files(list(wanted.values()))
    for content, file in wanted.items():
        if present[file] != content:
            fate = "has changed since it was mapped" if file.exists() else "is no longer there"
            raise InputError(f"{file} {fate}: put it back; an export can also find it by sources=")
    return places | wanted
