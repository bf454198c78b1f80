"""Gives a video's keyframes the fixes of its GPS log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from typecv_tk.errors import InputError
from typecv_tk.io import dji, gpmf
from typecv_tk.io.files import reason_of
from typecv_tk.io.fixes import fixes_at, table_of
from typecv_tk.sfm.ingest.keyframes import Footage


def with_log(footage: Footage, copies: Sequence[Path]) -> Footage:
    """Of a video's `copies`, any may have a log beside it. The fullest counts, whatever its name."""
    if not footage.frames:
        return footage

    def rank(logged: Footage) -> tuple[object, ...]:
        fixes = table_of(frame.fix for frame in logged.frames if frame.fix)
        return len(fixes), fixes.tobytes(), logged.log_problem

    logs = filter(None, map(dji.log_beside, copies))
    return max((_logged(footage, file, copies[0]) for file in [copies[0], *logs]), key=rank)


def without_fixes(footage: Footage) -> Footage:
    frames = tuple(replace(frame, fix=None) for frame in footage.frames)
    return replace(footage, frames=frames, log_problem="")


def _logged(footage: Footage, file: Path, video: Path) -> Footage:
    name = "its GPS track" if file == video else f"its GPS log {file.name}"
    try:
        log = gpmf.read_track(file) if file == video else dji.read_log(file)
    except InputError as error:
        return replace(footage, log_problem=f"{name} cannot be read: {reason_of(error, file)}")
    if log is None:
        return footage
    fixes = fixes_at(log, (frame.time or 0.0 for frame in footage.frames))
    if not any(fixes):
        return replace(footage, log_problem=f"{name} has no fix{' for its keyframes' * bool(log)}")
    frames = (replace(frame, fix=fix) for frame, fix in zip(footage.frames, fixes, strict=True))
    return replace(footage, frames=tuple(frames))
