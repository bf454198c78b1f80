"""A video, a TIFF stack or arrays, as one stream of frames with their times."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.io.decoding import Video
from typecv_tk.io.faults import blamed_on
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.tiffs import Tiff, is_tiff
from typecv_tk.io.video import read_frames, read_pictures

Frames: TypeAlias = PathLike | Iterable[ArrayLike]

# The units of time in ImageJ's and OME's metadata.
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600}
_SECONDS |= {"usec": 1e-6, "msec": 1e-3, "second": 1, "minute": 60, "hr": 3600, "hour": 3600}
_GREYS = int(tifffile.PHOTOMETRIC.MINISBLACK), int(tifffile.PHOTOMETRIC.MINISWHITE)


class Recording(NamedTuple):
    frames: Iterator[tuple[float, np.ndarray]]  # each with its time
    length: int  # as promised; 0 if unknown
    interval_s: float | None  # between frames that are given or noted to be evenly spaced


def is_path(frames: object) -> bool:
    return isinstance(frames, str | os.PathLike)


def open_recording(name: str, source: Any, fps: float | None, grey: bool = False) -> Recording:
    """`fps` overrides the file's times. With `grey`, a video's frames may come without colour."""
    interval_s = None if fps is None else 1 / checks.positive("fps", fps)
    if not is_path(source):
        if not isinstance(source, Iterable) or getattr(source, "ndim", 3) not in (3, 4):
            shown = getattr(source, "shape", type(source).__name__)
            raise ValueError(
                f"{name}=<{shown}>: give a video, a TIFF stack, or images one after another"
            )
        frames = (checks.image(f"{name}[{i}]", frame) for i, frame in enumerate(source))
        return _evenly(frames, len(source) if isinstance(source, Sized) else 0, interval_s)
    path = as_path(name, source).absolute()
    if is_tiff(path):
        with Tiff(path) as tiff:
            count = tiff.count
        noted_s = _stack_interval_s(path)
        return _evenly(read_frames(path), count, interval_s or noted_s)
    pictures = read_pictures(path)
    with Video(path) as video:
        count = round(video.promised_end_s * video.frame_rate)
    timed = (
        (p.time, p.grey() if grey and not p.converter.is_deep else p.at_own_depth())
        for p in pictures
    )
    if interval_s:
        return _evenly((frame for _, frame in timed), count, interval_s)
    return Recording(timed, count, None)


def is_grey_stack(path: Path) -> bool:
    """Whether the three channels that a stack's frames are read with are one and the same."""
    with blamed_on(path, "it is damaged"), tifffile.TiffFile(path, is_ome=False) as file:
        return all(int(page.aspage().photometric) in _GREYS for page in file.pages)


def write_stack(path: Path, frames: Iterator[np.ndarray], interval_s: float | None) -> None:
    """A TIFF with a page for each frame, and their interval where ImageJ looks for it."""
    description = interval_s and f"ImageJ=1.11a\nfinterval={interval_s!r}\n"
    with tifffile.TiffWriter(path, bigtiff=True) as stack:
        for frame in frames:
            colours = "rgb" if frame.ndim == 3 else "minisblack"
            stack.write(frame, photometric=colours, description=description or None, metadata=None)


def _evenly(frames: Iterator[np.ndarray], count: int, interval_s: float | None) -> Recording:
    """Without an interval, a frame's time is its number."""
    times = (number * (interval_s or 1.0) for number in itertools.count())
    return Recording(zip(times, frames, strict=False), count, interval_s)


def _stack_interval_s(path: Path) -> float | None:
    """The time between pages, where ImageJ or OME has noted it."""
    with blamed_on(path, "its description is damaged"), tifffile.TiffFile(path) as file:
        noted = file.imagej_metadata or {}
        sizes = [noted.get(axis, 1) for axis in ("channels", "slices", "frames")]
        interval, unit = noted.get("finterval"), noted.get("tunit", "s")
        if file.ome_metadata:
            image = tifffile.xml2dict(file.ome_metadata)["OME"].get("Image", {})
            noted = image.get("Pixels", {}) if isinstance(image, dict) else {}
            sizes = [noted.get(f"Size{axis}", 1) for axis in "CZT"]
            interval, unit = noted.get("TimeIncrement"), noted.get("TimeIncrementUnit", "s")
        sizes[0] //= file.pages.first.samplesperpixel
    if sum(size > 1 for size in sizes) > 1:
        raise ValueError(
            f"{path} interleaves {sizes[0] or 1} channels, {sizes[1]} slices and {sizes[2]} times:"
            " save one channel of one slice, or give its frames as an array"
        )
    if isinstance(interval, int | float) and interval > 0 and unit in _SECONDS:
        return interval * float(_SECONDS[unit])
    return None
