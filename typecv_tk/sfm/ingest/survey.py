"""The user's control points, with the files that their marks name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from typecv_tk.errors import InputError
from typecv_tk.io.files import as_path, unreadable
from typecv_tk.io.gcp_list import ControlList, Mark, read_gcp_list
from typecv_tk.io.image_names import plain_stem
from typecv_tk.results import result
from typecv_tk.sfm.ingest.inputs import PHOTO_SUFFIXES, Input
from typecv_tk.sfm.ingest.views import Views

_FRAME_NAME = re.compile(r"(.+)_(\d{1,9})")


class Shot(NamedTuple):
    """A photo or a video's frame, by its file's hash, so that no later renaming matters."""

    content: str
    index: int | None


@result
class Survey:
    """Each mark of the `control` list is in one of the `shots`, or None if no input is so named."""

    control: ControlList
    shots: tuple[Shot | None, ...]

    def among(self, inputs: Sequence[Input]) -> "Survey":
        """With the marks that were in no input looked for in these."""
        files = _files_by_stem(inputs)
        marks = zip(self.control.marks, self.shots, strict=True)
        return replace(self, shots=tuple(shot or _shot(mark, files) for mark, shot in marks))

    def marks_by_view(self, views: Views) -> list[tuple[int, Mark]]:
        """Those in keyframes. Raises `InputError` for one that lies outside its picture."""
        numbers = {Shot(frame.content, frame.index): n for n, frame in enumerate(views.frames)}
        marks = zip(self.control.marks, self.shots, strict=True)
        found = [(numbers[shot], mark) for mark, shot in marks if shot in numbers]
        for view, mark in found:
            width, height = views.frames[view].source_size
            if not (-1 <= mark.x <= width and -1 <= mark.y <= height):
                raise InputError(
                    f"line {mark.line} of the control points lies outside {mark.image}, which is"
                    f" {width}×{height} when upright: give pixels of the picture at that size"
                )
        return found


def read_survey(path: Any, inputs: Sequence[Input]) -> Survey | None:
    """The argument `control_points`."""
    if path is None:
        return None
    control = read_gcp_list(file := as_path("control_points", path))
    survey = Survey(control, (None,) * len(control.marks)).among(inputs)
    if not any(survey.shots):
        raise unreadable(
            file,
            "none of its pictures is among the inputs: give a photo's file name, or"
            " <video>_<frame number>.jpg",
        )
    return survey


_Files = dict[tuple[str, str], dict[Path, str]]


def _files_by_stem(inputs: Sequence[Input]) -> _Files:
    """The hash of each file, by its kind and by its own stem or the one that an export gives it."""
    files: _Files = defaultdict(dict)
    for item in inputs:
        for file, content in zip(item.files, item.hashes, strict=True):
            for stem in (file.stem, plain_stem(file, content)):
                files[item.kind, _folded(stem)][file] = content
    return files


def _shot(mark: Mark, files: _Files) -> Shot | None:
    path = Path(_folded(mark.image).replace("\\", "/"))
    stem = path.stem if path.suffix in PHOTO_SUFFIXES else path.name
    index, named = None, files.get(("photos", stem), {})
    if not named and (frame := _FRAME_NAME.fullmatch(stem)):
        index, named = int(frame[2]), files.get(("video", frame[1]), {})
    depth = len(path.parts)
    closest = {
        c for file, c in named.items() if Path(_folded(str(file))).parts[-depth:] == path.parts
    }
    contents = closest or set(named.values())
    if len(contents) > 1:
        raise InputError(
            f"line {mark.line} of the control points names {mark.image}, and {len(contents)}"
            " inputs are called so: put a photo's folder before its name, or rename one"
        )
    return Shot(contents.pop(), index) if contents else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
