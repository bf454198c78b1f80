"""Reads the frames of a video, or the pages of a TIFF stack."""

import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from typecv_tk import checks
from typecv_tk.errors import InputError
from typecv_tk.io.decoding import Picture, Video
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.tiffs import Tiff, is_tiff

# Frames that are decoded before their turn wait in memory, up to this many pixels in all.
_HELD_PIXELS = 2**27


def read_frames(video: PathLike, indices: Iterable[int] | None = None) -> Iterator[np.ndarray]:
    """The frames of a local video, one at a time, as upright RGB (height, width, 3).

    They are bytes, but a 16-bit video and the pages of a TIFF keep the type of their samples.
    `indices` count decoded frames from 0, and may repeat or come in any order; the frames follow
    that order. A truncated or damaged video gives the frames that it has, and a warning when they
    run out. Raises `InputError` for a missing or unreadable file, and `ValueError` for an index
    that the video lacks: at once where the file shows that, otherwise when its turn comes.
    """
    path = as_path("video", video).absolute()
    wanted = None if indices is None else _checked(indices)
    if is_tiff(path):
        with Tiff(path) as tiff:
            tiff.picture(0)
        if wanted and max(wanted) >= tiff.count:
            raise _past_the_end(max(wanted), path)
        return _pages(path, wanted)
    return (picture.at_own_depth() for picture in read_pictures(path, wanted))


def read_pictures(path: Path, wanted: list[int] | None = None) -> Iterator[Picture]:
    """As `read_frames` for a video, but each frame is left for the caller to convert."""
    with Video(path) as probe:
        next(probe.pictures()).rgb((16, 16))
    if wanted is None:
        return _pictures(path)
    with Video(path) as probe:
        if wanted and not probe.may_hold(max(wanted)):
            raise _past_the_end(max(wanted), path)
    return _in_order(path, wanted, max(1, _HELD_PIXELS // max(probe.pixels, 1)))


def _checked(indices: Iterable[int]) -> list[int]:
    if not isinstance(indices, Iterable) or getattr(indices, "ndim", 1) != 1:
        raise ValueError(f"indices={indices!r}: give a list of frame numbers, or None for all")
    return [checks.integer(f"indices[{i}]", index, 0) for i, index in enumerate(indices)]


def _past_the_end(index: int, path: Path) -> ValueError:
    return ValueError(f"indices holds {index}, past the end of {path}: give a lower frame number")


def _pages(path: Path, wanted: list[int] | None) -> Iterator[np.ndarray]:
    with Tiff(path) as tiff:
        if wanted is not None:
            yield from map(tiff.picture, wanted)
            return
        for index in range(tiff.count):
            try:
                yield tiff.picture(index)
            except InputError as error:
                warnings.warn(f"{error}, at page {index}", stacklevel=2)
                return
        if tiff.is_cut_off:
            warnings.warn(f"{path}: truncated: it ends after {tiff.count} pages", stacklevel=2)


def _pictures(path: Path) -> Iterator[Picture]:
    with Video(path) as video:
        yield from video.pictures()
        for problem in video.problems():
            warnings.warn(f"{path}: {problem}", stacklevel=3)


def _in_order(path: Path, indices: list[int], capacity: int) -> Iterator[Picture]:
    """Decodes forward and starts again to go back, since seeking cannot be trusted to count."""
    pictures, position = _pictures(path), -1
    for start in range(0, len(indices), capacity):
        batch = deque(indices[start : start + capacity])
        if min(batch) <= position:
            pictures = _pictures(path)
        uses, held = Counter(batch), {}
        while batch:
            picture = next(pictures, None)
            if picture is None:
                raise _past_the_end(batch[0], path)
            position = picture.index
            if position in uses:
                held[position] = picture
            while batch and batch[0] in held:
                index = batch.popleft()
                uses[index] -= 1
                yield held[index] if uses[index] else held.pop(index)
