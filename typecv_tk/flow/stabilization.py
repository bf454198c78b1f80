"""Steadies a video: measures the camera's path, smooths it, and redraws each frame to suit."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from scipy import ndimage

from typecv_tk import checks
from typecv_tk.flow import warps
from typecv_tk.flow.alignment import MAX_RESIDUAL, align
from typecv_tk.images import Span, rgb_bytes, span_of
from typecv_tk.io.decoding import Video
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.video import read_frames
from typecv_tk.io.video_writer import SUFFIXES, Original, write_video
from typecv_tk.kernels.flow import painting
from typecv_tk.kernels.types import u8
from typecv_tk.progress import Advance, Progress, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device, upload

_MIN_SIDE, _ANALYSIS_EDGE = 8, 360
_GIVE_S = 0.25  # how gradually a correction gives way to the border
_CLOCK_S = 0.0011  # some containers round times to the millisecond
_LONGEST_PAUSE = 100  # in usual frame intervals; a longer one counts as this


@result
class Stabilization:
    """What `stabilize` did to N frames."""

    path: Path
    matrices: np.ndarray  # (N, 3, 3), from a frame's pixels to the steadied frame's
    zoom: float  # included in the matrices
    measured: np.ndarray  # (N,), False where a frame did not fit the one before, as after a cut


def stabilize(
    video: PathLike,
    output: PathLike,
    *,
    smoothing_s: float = 1.5,
    max_zoom: float = 1.25,
    progress: Progress = True,
) -> Stabilization:
    """Write a steadied copy of `video`, with the same size, timing and sound, to `output`.

    Shifts, turns and zooms that are quicker than `smoothing_s` are taken out; a pan stays. The
    picture is enlarged just enough to hide the borders, up to `max_zoom`; beyond that, the
    correction gives way. `max_zoom=1` corrects in full and repeats the border pixels.
    """
    source, target = as_path("video", video), as_path("output", output)
    smoothing_s = checks.number("smoothing_s", smoothing_s, 0.001, 1e4)
    max_zoom = checks.number("max_zoom", max_zoom, 1, 4)
    with Video(source) as probe:
        fps, size = probe.frame_rate, next(probe.pictures()).size
    if min(size) < _MIN_SIDE:
        raise ValueError(f"video is {size[0]}×{size[1]}: give one of {_MIN_SIDE} px or more across")
    if target.exists() and target.samefile(source):
        raise ValueError(f"output={str(target)!r} is the video itself: give another path")
    checks.choice("output's suffix", target.suffix.lower(), SUFFIXES)

    target.parent.mkdir(parents=True, exist_ok=True)
    with Reporter(progress) as reporter, replacing(target) as draft:
        original, span = _survey(source)
        beats, rate = _beats(np.array(original.times[:-1]), fps)
        with reporter.stage("measuring", len(beats)) as advance:
            steps = _measure(source, size, advance)
        measured = ~np.isnan(steps[:, 0])
        shots = np.split(np.arange(len(steps)), np.flatnonzero(~measured))
        corrections = np.concatenate(
            [_corrections(np.nan_to_num(steps[s]), beats[s], smoothing_s * rate) for s in shots]
        )
        matrices, zoom = _cropped(corrections, size, max_zoom, rate)
        with reporter.stage("writing", len(matrices)) as advance:
            write_video(
                draft, _steadied(source, matrices, span, advance), fps=fps, original=original
            )
    return Stabilization(target, matrices, zoom, measured)


def _survey(source: Path) -> tuple[Original, Span | None]:
    """The video's timing and, if its frames are deep, one span for them all."""
    times, spans = [], []
    with Video(source) as video:
        for picture in video.pictures():
            times.append(picture.time)
            if picture.converter.is_deep:
                spans.append(span_of(picture.at_own_depth()))
        time_base = video.time_base or Fraction(1, 90_000)
        last_s = float(picture.frame.duration * time_base) or 1 / video.frame_rate
    span = Span(min(s.black for s in spans), max(s.white for s in spans)) if spans else None
    return Original(source, time_base, [*times, times[-1] + last_s]), span


def _beats(times: np.ndarray, fps: float) -> tuple[np.ndarray, float]:
    """The frames' times in units of their usual interval, and the number of those in a second."""
    even = np.arange(len(times), dtype=float)
    if np.abs(times - times[0] - even / fps).max() <= _CLOCK_S:
        return even, fps
    rate = 1 / float(np.median(np.diff(times)))
    return np.cumsum(np.minimum(np.diff(times, prepend=times[0]) * rate, _LONGEST_PAUSE)), rate


def _steadied(
    source: Path, matrices: np.ndarray, span: Span | None, advance: Advance
) -> Iterator[np.ndarray]:
    for frame, matrix in zip(read_frames(source), matrices, strict=True):
        yield _redraw(rgb_bytes("frame", frame, span), matrix)
        advance(1)


def _measure(source: Path, size: tuple[int, int], advance: Advance) -> np.ndarray:
    """Each frame's motion from the one before; NaN where none is found.

    With a pixel as a complex number z about the centre, a motion (a, b) takes z to eᵃ z + b.
    """
    steps = [(0j, 0j)]
    shrink = min(1, _ANALYSIS_EDGE / max(size))
    width, height = (max(round(side * shrink), _MIN_SIDE) for side in size)
    centre = np.array([width - 1, height - 1]) / 2
    with Video(source) as video:
        greys = (picture.grey((width, height)) for picture in video.pictures())
        for before, after in itertools.pairwise(greys):
            fit = align(before, after, warp="similarity", epsilon_px=0.01, iterations=20)
            shift = (warps.apply(fit.matrix, centre) - centre) * size / (width, height)
            step = np.log(complex(*fit.matrix[:2, 0])), complex(*shift)
            steps.append(step if fit.residual <= MAX_RESIDUAL else (np.nan, np.nan))
            advance(1)
    return np.array(steps)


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
    corrections: np.ndarray, size: tuple[int, int], max_zoom: float, fps: float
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

    if max_zoom > 1:
        # Give way smoothly: a frame that was simply stopped at the border would shake as before.
        for _ in range(100):
            corrections = corrections - ndimage.gaussian_filter1d(excess(), _GIVE_S * fps, axis=0)
        corrections = corrections - excess()
    turns = zoom * np.exp(corrections[:, 0])
    shifts = centre - turns * centre + zoom * corrections[:, 1]
    matrices = [
        [[a.real, -a.imag, b.real], [a.imag, a.real, b.imag], [0, 0, 1]]
        for a, b in zip(turns, shifts, strict=True)
    ]
    return np.array(matrices), float(zoom)


@on_device
def _redraw(frame: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    steadied = empty(frame.shape, u8)
    painting.redraw(upload(frame, u8), np.linalg.inv(matrix), steadied)
    return download(steadied)
