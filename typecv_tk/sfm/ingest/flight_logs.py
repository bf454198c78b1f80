"""Gives a video's keyframes the fixes of its GPS log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from typecv_tk.errors import InputError
from typecv_tk.io import dji, gpmf
from typecv_tk.io.decoding import Video
from typecv_tk.io.files import reason_of
from typecv_tk.io.fixes import MAX_GAP_S, fixes_at, table_of
from typecv_tk.sfm.ingest.inputs import Input, hash_files
from typecv_tk.sfm.ingest.keyframes import Footage
from typecv_tk.sfm.ingest.views import Views


def with_fixes(footage: Footage, copies: Sequence[Input]) -> Footage:
    """Any of a video's `copies` may have a log beside it. The fullest counts."""
    if not footage.frames or copies[0].kind != "video":
        return footage

    def rank(logged: Footage) -> tuple[object, ...]:
        fixes = table_of(frame.fix for frame in logged.frames if frame.fix)
        return len(fixes), fixes.tobytes(), logged.log_problem, logged.log_note

    videos, bare = [item.files[0] for item in copies], without_fixes(footage)
    logs = [videos[0], *filter(None, map(dji.log_beside, videos))]
    return max((_logged(bare, file, videos[0]) for file in logs), key=rank)


def with_logs_read_again(views: Views, inputs: Sequence[Input]) -> Views:
    """A video that is no longer where it was keeps its fixes."""
    present = hash_files([item.files[0] for item in inputs if item.kind == "video"])
    footage = dict(views.footage)
    for source in footage:
        copies = [i for i in inputs if i.id == source and present.get(i.files[0]) == i.hashes[0]]
        if copies:
            footage[source] = with_fixes(footage[source], copies)
    return Views.of(footage, views.canonical)


def without_fixes(footage: Footage) -> Footage:
    frames = tuple(replace(frame, fix=None) for frame in footage.frames)
    return replace(footage, frames=frames, log_problem="", log_note="")


def _logged(footage: Footage, file: Path, video: Path) -> Footage:
    name = "its GPS track" if file == video else f"its GPS log {file.name}"
    try:
        log = gpmf.read_track(file) if file == video else dji.read_log(file)
        length_s = _length_s(video) if log else 0
    except InputError as error:
        return replace(footage, log_problem=f"{name} cannot be read: {reason_of(error, file)}")
    if log is None:
        return footage
    # Where such a log starts in the video is unknown, and an orbit would fit it at any heading.
    if length_s and (end_s := max(fix.time_s or 0 for fix in log)) > length_s + MAX_GAP_S:
        note = (
            f"{name} was set aside, as it runs for {end_s:.0f} s and the video for {length_s:.0f}"
            " s: it is of another flight, or of the uncut video, which you can give with a trim"
        )
        return replace(footage, log_note=note)
    fixes = fixes_at(log, (frame.time or 0.0 for frame in footage.frames))
    if not any(fixes):
        return replace(footage, log_note=f"{name} has no fix{' for its keyframes' * bool(log)}")
    frames = (replace(frame, fix=fix) for frame, fix in zip(footage.frames, fixes, strict=True))
    count = sum(fix is not None for fix in fixes)
    note = f"{name} has fixes for only {count} of its {len(fixes)} keyframes"
    return replace(footage, frames=tuple(frames), log_note=note * (count < len(fixes)))


def _length_s(video: Path) -> float:
    with Video(video) as opened:
        return opened.promised_end_s
