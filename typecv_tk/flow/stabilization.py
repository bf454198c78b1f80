"""Steadies a video: measures the camera's path, smooths it, and redraws each frame to suit."""

import functools
import itertools
import math
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from scipy import ndimage

from typecv_tk import checks
from typecv_tk.flow import warps
from typecv_tk.flow.alignment import MAX_RESIDUAL, align
from typecv_tk.flow.footage import Footage
from typecv_tk.images import rgb_bytes
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.recordings import Frames, write_stack
from typecv_tk.io.video_writer import SUFFIXES, write_video
from typecv_tk.kernels.flow import painting
from typecv_tk.kernels.types import f32, u8, vec3
from typecv_tk.progress import Advance, Progress, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device, upload

# With a pixel as a complex number z about the centre, a motion (a, b) takes z to eᵃ z + b.
Motion = tuple[complex, complex]

_MIN_SIDE, _STEP_EDGE, _LOCK_EDGE = 8, 360, 1280
_USUAL_ZOOM = 1.25
_STACK_SUFFIXES = ".tif", ".tiff"
_GIVE_S = 0.25  # how gradually a correction gives way to the border
_CLOCK_S = 0.0011  # some containers round times to the millisecond
_LONGEST_PAUSE = 100  # in usual frame intervals; a longer one counts as this


@result
class Stabilization:
    """What `stabilize` did to N frames."""

    path: Path | None
    matrices: np.ndarray  # (N, 3, 3), from a frame's pixels to the steadied frame's
    zoom: float  # included in the matrices
    measured: np.ndarray  # (N,), False where a frame did not fit the one before, or the reference
    frames: np.ndarray | None  # the steadied ones, in their own type, if there is no `path`


def stabilize(
    video: Frames,
    output: PathLike | None = None,
    *,
    reference: int | None = None,
    smoothing_s: float = 1.5,
    max_zoom: float | None = None,
    fps: float | None = None,
    progress: Progress = True,
) -> Stabilization:
    """Steady a video, a TIFF stack or arrays.

    output: a video with the same size, timing and sound; a TIFF stack of the same depth; or None,
        for `frames` in the result.
    reference: the number of a frame whose view is held throughout. Without one, shifts, turns and
        zooms that are quicker than `smoothing_s` are taken out, and a pan stays.
    max_zoom: the picture is enlarged just enough to hide the borders, up to this: by default 1.25,
        or 1 with a reference. Beyond it, smoothing gives way, but a reference is held and the
        border pixels repeat, as they do with `max_zoom=1`.
    fps: the rate of arrays or of a stack; by default the stack's own, or 30.
    """
    target = None if output is None else as_path("output", output)
    smoothing_s = checks.number("smoothing_s", smoothing_s, 0.001, 1e4)
    usual_zoom = _USUAL_ZOOM if reference is None else 1
    max_zoom = usual_zoom if max_zoom is None else checks.number("max_zoom", max_zoom, 1, 4)
    footage = Footage(video, fps)
    size = footage.size
    if min(size) < _MIN_SIDE:
        raise ValueError(f"video is {size[0]}×{size[1]}: give one of {_MIN_SIDE} px or more across")
    if target:
        if footage.path and target.exists() and target.samefile(footage.path):
            raise ValueError(f"output={str(target)!r} is the video itself: give another path")
        checks.choice("output's suffix", target.suffix.lower(), (*SUFFIXES, *_STACK_SUFFIXES))
        target.parent.mkdir(parents=True, exist_ok=True)

    with Reporter(progress) as reporter, replacing(target) if target else nullcontext() as draft:
        times, original, span = footage.survey()
        if reference is not None:
            reference = checks.integer("reference", reference, 0, len(times) - 1)
        beats, rate = _beats(times, footage.fps)
        with reporter.stage("measuring", len(beats)) as advance:
            steps = _measure(footage, advance)
        if reference is None:
            measured = ~np.isnan(steps[:, 0])
            shots = np.split(np.arange(len(steps)), np.flatnonzero(~measured))
            corrections = np.concatenate(
                [_corrections(np.nan_to_num(steps[s]), beats[s], smoothing_s * rate) for s in shots]
            )
        else:
            with reporter.stage("locking", len(beats)) as advance:
                corrections, measured = _locked(footage, np.nan_to_num(steps), reference, advance)
        matrices, zoom = _cropped(corrections, size, max_zoom, rate, gives_way=reference is None)

        frames = None
        with reporter.stage("writing", len(matrices)) as advance:
            if draft is None:
                frames = np.array(list(_steadied(footage.frames(), matrices, advance)))
            elif draft.suffix.lower() in _STACK_SUFFIXES:
                write_stack(
                    draft, _steadied(footage.frames(), matrices, advance), footage.interval_s
                )
            else:
                as_bytes = (rgb_bytes("frame", frame, span) for frame in footage.frames())
                steadied = _steadied(as_bytes, matrices, advance)
                write_video(draft, steadied, fps=footage.fps, original=original)
    return Stabilization(target, matrices, zoom, measured, frames)


def _beats(times: np.ndarray, fps: float) -> tuple[np.ndarray, float]:
    """The frames' times in units of their usual interval, and the number of those in a second."""
    even = np.arange(len(times), dtype=float)
    if np.abs(times - times[0] - even / fps).max() <= _CLOCK_S:
        return even, fps
    rate = 1 / float(np.median(np.diff(times)))
    return np.cumsum(np.minimum(np.diff(times, prepend=times[0]) * rate, _LONGEST_PAUSE)), rate


def _steadied(
    frames: Iterator[np.ndarray], matrices: np.ndarray, advance: Advance
) -> Iterator[np.ndarray]:
    for frame, matrix in zip(frames, matrices, strict=True):
        yield _redraw(frame, matrix)
        advance(1)


def _measure(footage: Footage, advance: Advance) -> np.ndarray:
    """Each frame's motion from the one before; NaN where none is found."""
    steps, shrunk = [(0j, 0j)], _Shrunk(footage.size, _STEP_EDGE)
    for before, after in itertools.pairwise(footage.greys(shrunk.size)):
        fit = align(before, after, warp="similarity", epsilon_px=0.01, iterations=20)
        steps.append(shrunk.motion(fit.matrix) if fit.residual <= MAX_RESIDUAL else (np.nan,) * 2)
        advance(1)
    return np.array(steps)


def _locked(
    footage: Footage, steps: np.ndarray, reference: int, advance: Advance
) -> tuple[np.ndarray, np.ndarray]:
    """The motion that takes each frame to the reference, and whether the two fit.

    The steps only give each fit its start, so their errors do not add up.
    """
    shrunk = _Shrunk(footage.size, _LOCK_EDGE)
    template = next(itertools.islice(footage.greys(shrunk.size), reference, None))
    motion = _undone(functools.reduce(_then, map(tuple, steps[: reference + 1])))
    corrections, measured = [], []
    for number, grey in enumerate(footage.greys(shrunk.size)):
        motion = _then(motion, steps[number])
        fit = align(template, grey, warp="similarity", initial=shrunk.matrix(motion), iterations=20)
        measured.append(fit.converged or number == reference)
        if measured[-1]:
            motion = (0j, 0j) if number == reference else shrunk.motion(fit.matrix)
        corrections.append(_undone(motion))
        advance(1)
    return np.array(corrections), np.array(measured)


def _then(first: Motion, second: Motion) -> Motion:
    return first[0] + second[0], np.exp(second[0]) * first[1] + second[1]


def _undone(motion: Motion) -> Motion:
    return -motion[0], -motion[1] * np.exp(-motion[0])


class _Shrunk:
    """Converts between motions in full-size pixels and matrices between shrunk frames."""

    def __init__(self, size: tuple[int, int], edge: int):
        width, height = (max(round(side * min(1, edge / max(size))), _MIN_SIDE) for side in size)
        self.size, self._centre = (width, height), np.array([width - 1, height - 1]) / 2
        self._scale = np.divide(size, self.size)

    def motion(self, matrix: np.ndarray) -> Motion:
        shift = (warps.apply(matrix, self._centre) - self._centre) * self._scale
        return np.log(complex(*matrix[:2, 0])), complex(*shift)

    def matrix(self, motion: Motion) -> np.ndarray:
        shift = complex(*np.divide((motion[1].real, motion[1].imag), self._scale))
        return _matrix(np.exp(motion[0]), shift, complex(*self._centre))


def _matrix(turn: complex, shift: complex, centre: complex) -> np.ndarray:
    b = centre - turn * centre + shift
    return np.array([[turn.real, -turn.imag, b.real], [turn.imag, turn.real, b.imag], [0, 0, 1]])


def _corrections(steps: np.ndarray, beats: np.ndarray, sigma_beats: float) -> np.ndarray:
    """The motion (a, b) that takes each frame of a shot from its path to a smooth one."""
    every_beat = np.linspace(beats[0], beats[-1], 1 + math.ceil(beats[-1] - beats[0]))

    def to_smooth(path: np.ndarray) -> np.ndarray:
        # In time, not in frames: a steady pan goes further during a longer interval.
        resampled = np.interp(every_beat, beats, path)
        return np.interp(beats, every_beat, _smoothed(resampled, sigma_beats)) - path

    turns = to_smooth(np.cumsum(steps[:, 0]))
    return np.column_stack([turns, to_smooth(np.cumsum(np.exp(turns) * steps[:, 1]))])


def _smoothed(path: np.ndarray, sigma_frames: float) -> np.ndarray:
    """A line fitted around each frame, which unlike a mean keeps a pan's ends."""
    reach = min(int(3 * sigma_frames) + 1, len(path))
    offsets = np.arange(-reach, reach + 1)
    weights = np.exp(-0.5 * (offsets / sigma_frames) ** 2)

    def moment(values: np.ndarray, power: int) -> np.ndarray:
        return ndimage.correlate1d(values, weights * offsets**power, mode="constant")

    count, first, second = (moment(np.ones(len(path)), power) for power in range(3))
    second += 1e-9  # a single frame fixes no slope
    return (second * moment(path, 0) - first * moment(path, 1)) / (count * second - first**2)


def _cropped(
    corrections: np.ndarray, size: tuple[int, int], max_zoom: float, fps: float, gives_way: bool
) -> tuple[np.ndarray, float]:
    """The corrections as matrices, with the zoom that hides the borders."""
    centre = complex(*np.subtract(size, 1)) / 2
    corners = np.array([centre, -centre, centre.conjugate(), -centre.conjugate()])

    def overhang(corrections: np.ndarray, zoom: float) -> np.ndarray:
        """How far out the corners of each steadied frame come from; 1 is the source's border."""
        seen = (corners / zoom - corrections[:, 1:]) / np.exp(corrections[:, :1])
        return np.maximum(abs(seen.real) / centre.real, abs(seen.imag) / centre.imag).max(axis=1)

    zooms = np.linspace(1, max_zoom, 101)
    zoom = next((z for z in zooms if overhang(corrections, z).max() <= 1), max_zoom)

    def excess() -> np.ndarray:
        used = (overhang(corrections, zoom) - 1 / zoom) / (1 - 1 / zoom + 1e-12)
        return corrections - corrections / np.maximum(used, 1)[:, None]

    if max_zoom > 1 and gives_way:
        # Give way smoothly: a frame that was simply stopped at the border would shake as before.
        for _ in range(100):
            corrections = corrections - ndimage.gaussian_filter1d(excess(), _GIVE_S * fps, axis=0)
        corrections = corrections - excess()
    matrices = [_matrix(zoom * np.exp(a), zoom * b, centre) for a, b in corrections]
    return np.array(matrices), float(zoom)


@on_device
def _redraw(frame: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """In the frame's own shape and type."""
    back = np.linalg.inv(matrix)
    if frame.dtype == np.uint8 and frame.shape[2:] == (3,):
        steadied = empty(frame.shape, u8)
        painting.redraw(upload(frame, u8), back, steadied)
        return download(steadied)
    values = np.atleast_3d(frame).astype(np.float32)
    for first in range(0, values.shape[2], 3):
        channels, redrawn = values[..., first : first + 3], empty(frame.shape[:2], vec3)
        painting.redraw_values(upload(channels, f32), back, redrawn)
        channels[:] = download(redrawn)[..., : channels.shape[2]]
    if frame.dtype.kind in "iu":
        limits = np.iinfo(frame.dtype)
        values = np.rint(values, dtype=float).clip(limits.min, limits.max)
    return values.reshape(frame.shape).astype(frame.dtype)
