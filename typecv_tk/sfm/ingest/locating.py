"""Finds the files that a result was made from, where they were or by their content."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from typecv_tk.errors import InputError
from typecv_tk.io.output_folder import OutputFolder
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
            raise InputError(f"{file} {fate}: put it back, or name its new place by sources=")
    return places | wanted


def check_spared(inputs: Sequence[Input], folder: Path) -> None:
    """Raises `FileExistsError` if an export there would replace the inputs' own files."""
    written = {file.resolve() for file in OutputFolder(folder).written() if file.exists()}
    for file in (file for item in inputs for file in item.files):
        if file.resolve() in written:
            raise FileExistsError(
                f"{file} is an input, and an export to {folder} would replace it: choose another"
                " folder"
            )
