"""Sparse pyramidal Lucas–Kanade, with the reason why each lost point was lost."""

import itertools
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments, pyramid
from typecv_tk.flow.following import Follower, Method, in_batches
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.flow.rivals import Rivalry
from typecv_tk.kernels.flow import sparse, verdicts
from typecv_tk.kernels.flow.images import LINEAR, NOWHERE
from typecv_tk.kernels.types import vec2
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device, upload

# What min_eigenvalue="auto" asks: a share of the image's gradient energy, and of the larger one.
AUTO_SHARE, AUTO_ROUNDNESS = 0.005, 0.01
MAX_RESIDUAL, MAX_BACKWARD_PX = 0.6, 0.2
MIN_LEVEL_SIDE = 8


class TrackStatus(IntEnum):
    """What became of a point."""

    OK = 0
    FLAT_OR_EDGE = 1  # the smaller eigenvalue is too small: the aperture problem
    LEFT_IMAGE = 2
    RESIDUAL = 3  # the two windows do not look alike
    INCONSISTENT = 4  # tracked back, it misses its start
    NOT_CONVERGED = 5
    APPEARANCE = 6  # through a video: it does not fit its first appearance
    AMBIGUOUS = 7  # another place fits as well
    MASKED = 8  # in a `KLTTracker`: it has moved out of the mask


@result
class TrackHistory:
    """One point after each of its K iterations, from the coarsest level to the finest."""

    flow: np.ndarray  # (K, 2), in full-size pixels
    level: np.ndarray  # (K,), where 0 is full size
    residual: np.ndarray  # (K,)


@result
class Tracks:
    """Where N points went. One that is not `ok` keeps its last estimate."""

    points: np.ndarray  # (N, 2), in the second image
    flow: np.ndarray  # (N, 2)
    status: np.ndarray  # (N,), of `TrackStatus`
    min_eigenvalue: np.ndarray  # (N,), of the structure tensor in the first image
    max_eigenvalue: np.ndarray  # (N,)
    residual: np.ndarray  # (N,), the RMS difference over the patch's contrast; NaN if not measured
    backward_px: np.ndarray  # (N,), how far from its start a point returns; NaN if not measured
    history: tuple[TrackHistory, ...] | None

    @property
    def ok(self) -> np.ndarray:
        return self.status == TrackStatus.OK


@on_device
def track(
    image0: ArrayLike,
    image1: ArrayLike,
    points: ArrayLike,
    *,
    window: int = 21,
    levels: int = 4,
    weights: str = "gaussian",
    sigma: float | None = None,
    iterations: int = 30,
    epsilon_px: float = 0.01,
    min_eigenvalue: float | Literal["auto"] | None = "auto",
    max_residual: float | None = MAX_RESIDUAL,
    max_backward_px: float | None = MAX_BACKWARD_PX,
    rivals: bool = True,
    gain_bias: bool = True,
    search: bool = True,
    presmooth: float = 0,
    initial_flow: ArrayLike | None = None,
    interpolation: str = "auto",
    history: bool = False,
) -> Tracks:
    """Find the `points` (N, 2) of `image0` in `image1` (Lucas and Kanade 1981).

    window, weights, sigma: the window's side, and "gaussian" (σ defaults to a sixth of the side)
        or "uniform" weights. The levels above full size always use uniform ones, to reach further.
    levels: 1 means no pyramid. Levels under 8 px are left out.
    iterations, epsilon_px: on each level, stop after so many steps or after one so small (ten
        times that, on the coarser levels).
    min_eigenvalue: in (intensity per pixel)². "auto" asks for 0.5% of the image's mean squared
        gradient and for 1% of the larger eigenvalue.
    max_residual: applies at full size, and to the best of the coarser levels.
    max_backward_px: how near its start a point must land when it is tracked back.
    rivals: look for another place that fits as well, as in a repeating pattern, within 19 pixels
        of the coarsest level. A track that has one is AMBIGUOUS.
    gain_bias: compensate for a change of exposure in each window.
    search: where the coarsest of several levels fits poorly, try starts up to 6 of its pixels away.
        For a track that still fails, try that level's best match within 19.
    presmooth: the σ of a blur of both images.
    initial_flow: (N, 2), or (2,) for all points.
    interpolation: "linear", or "cubic" B-splines. "auto" is linear, with last steps on slightly
        blurred images, which take out the pull towards whole pixels.
    history: keep every iteration.

    None turns a test off. A point that is NaN or outside `image0` gets the status LEFT_IMAGE.
    """
    window = arguments.odd_window(window)
    first, second = arguments.grey_pair(image0, image1, window)
    starts = checks.points("points", points, finite=False)
    guess = _initial_flow(initial_flow, starts)
    levels = arguments.level_count(levels)
    presmooth = checks.number("presmooth", presmooth, 0, 100)
    checks.choice("interpolation", interpolation, ["auto", *pyramid.INTERPOLATIONS])
    residual_limit = arguments.limit("max_residual", max_residual)
    backward_limit = arguments.limit("max_backward_px", max_backward_px)
    scale, scale1 = images.scales_of(image0, image1, checks.flag("gain_bias", gain_bias))
    first, second = scale.levels(first), scale1.levels(second)
    least, roundness = eigenvalue_bounds(min_eigenvalue, first, scale.unit)
    method = Method(
        window=(window, window),
        iterations=checks.integer("iterations", iterations, 1, 1000),
        epsilon_px=checks.number("epsilon_px", epsilon_px, 0),
        min_eigenvalue=least,
        min_roundness=roundness,
        sigma=arguments.window_sigma(window, weights, sigma),
        gain_bias=bool(gain_bias),
        search=checks.flag("search", search),
        taps=pyramid.INTERPOLATIONS.get(interpolation, LINEAR),
        smooth=interpolation == "auto",
        history=checks.flag("history", history),
    )
    rivals = checks.flag("rivals", rivals)
    levels = pyramid.levels_that_fit(first.shape, MIN_LEVEL_SIDE, levels)
    spline = interpolation == "cubic"
    before, after = pyramid.build([first, second], levels, presmooth, spline, for_following=True)

    def attempt(points: np.ndarray, flow: np.ndarray) -> Tracks:
        limits = residual_limit, backward_limit
        return track_between(before, after, points, flow, method, *limits, rivals)

    found = attempt(starts, guess)
    if method.search and levels > 1:
        is_lost = ~found.ok & (found.status != TrackStatus.FLAT_OR_EDGE)
        rows = np.flatnonzero(is_lost & is_inside(starts, before[0].size))
        matched, moves = Rivalry(before, after, method).far_matches(starts[rows], guess[rows])
        if len(matched):
            found = _merged(found, rows[matched], attempt(starts[rows[matched]], moves))
    smaller, larger = (v * scale.unit**2 for v in (found.min_eigenvalue, found.max_eigenvalue))
    return replace(found, min_eigenvalue=smaller, max_eigenvalue=larger)


def track_between(
    first: Pyramid,
    second: Pyramid,
    points: np.ndarray,
    guess: np.ndarray,
    method: Method,
    max_residual: float,
    max_backward_px: float,
    rivals: bool = False,
) -> Tracks:
    """One attempt of `track`, on pyramids that are already built."""
    strays = np.flatnonzero(~is_inside(points, first[0].size))
    starts = points.clip(NOWHERE, -NOWHERE).astype(np.float32)
    starts[strays] = NOWHERE
    work = partial(_checked_runs, first, second, method, max_residual, max_backward_px, rivals)
    reports, *steps = in_batches(work, starts, guess, method)
    flow, measures = reports[:, :2].copy(), reports[:, 2:].T.copy()
    flow[strays] = np.nan
    measures[measures == verdicts.UNMEASURED] = np.nan
    smaller, larger, residual, backward_px, status, is_polished = measures
    history = tuple(map(_history, is_polished, *steps)) if method.history else None
    status = status.astype(np.uint8)
    return Tracks(starts + flow, flow, status, smaller, larger, residual, backward_px, history)


def _checked_runs(
    first: Pyramid,
    second: Pyramid,
    method: Method,
    max_residual: float,
    max_backward_px: float,
    rivals: bool,
    starts: np.ndarray,
    guess: np.ndarray,
) -> list[np.ndarray]:
    """Each point's `verdicts.Report`, and its steps forward and in polishing, in one read-back."""
    count, plain = len(starts), replace(method, smooth=False)
    if count == 0:
        return [np.zeros((0, verdicts.Report.n), np.float32), np.zeros(0)]
    runs = {verdicts.FORWARD: (first, second, plain)}
    if max_backward_px < np.inf:
        runs[verdicts.BACKWARD] = second, first, replace(plain, history=False)
    if method.smooth:
        runs[verdicts.POLISH] = first[:1], second[:1], method
    given = upload(starts, vec2), upload(guess, vec2)
    points, flows = upload(starts.copy(), vec2), upload(guess.astype(np.float32), vec2)
    reports, steps = empty(count, verdicts.Report), []
    limits = first[0].size, min(max_residual, -NOWHERE), min(max_backward_px, -NOWHERE)
    for run, next_run in itertools.pairwise([*runs, verdicts.FORWARD]):
        here, there, own_method = runs[run]
        follower = Follower(count, here, own_method)
        follower.run(here, there, points, flows)
        verdicts.review(run, next_run, *limits, *given, follower.fits, points, flows, reports)
        if own_method.history:
            steps.append(follower.steps())
    if rivals and len(first) > 1:
        Rivalry(first, second, method).mark_ambiguous(points, flows, reports)
    return [download(reports), *steps]


def _merged(tracks: Tracks, rows: np.ndarray, again: Tracks) -> Tracks:
    """With the second attempts of these rows, where those are `ok`. It writes to `tracks`."""
    for name, values in vars(again).items():
        if isinstance(values, np.ndarray):
            getattr(tracks, name)[rows[again.ok]] = values[again.ok]
    if tracks.history is None or again.history is None:
        return tracks
    new = {row: own for row, own, ok in zip(rows, again.history, again.ok, strict=True) if ok}
    return replace(tracks, history=tuple(new.get(*old) for old in enumerate(tracks.history)))


def usual_method(window: int, grey: np.ndarray) -> Method:
    """That of `track` with its default settings."""
    least, roundness = eigenvalue_bounds("auto", grey)
    return Method(
        window=(window, window),
        min_eigenvalue=least,
        min_roundness=roundness,
        sigma=arguments.window_sigma(window, "gaussian", None),
        gain_bias=True,
        search=True,
    )


def is_inside(points: np.ndarray, size: tuple[int, int], margin_px: float = 0) -> np.ndarray:
    """Whether each point lies on a pixel of an image of this width and height, or so near one."""
    x, y = points.T.copy()  # NumPy compares contiguous rows many times faster
    low, right, bottom = -0.5 - margin_px, *(side - 0.5 + margin_px for side in size)
    return (x >= low) & (x <= right) & (y >= low) & (y <= bottom)


def _history(is_polished: bool, *runs: np.ndarray) -> TrackHistory:
    """From a point's steps forward and in polishing."""
    parts = []
    for steps in runs if is_polished else runs[:1]:
        taken = np.logical_and.accumulate(steps[..., 2] != sparse.NO_STEP, axis=1)
        from_coarsest, iteration = np.nonzero(taken[::-1])
        level = len(steps) - 1 - from_coarsest
        rows = steps[level, iteration]
        parts.append((np.ldexp(rows[:, :2], level[:, None]), level, rows[:, 2]))
    return TrackHistory(*map(np.concatenate, zip(*parts, strict=True)))


def eigenvalue_bounds(
    min_eigenvalue: object, grey: np.ndarray, unit: float = 1
) -> tuple[float, float]:
    """The least smaller eigenvalue, and its least share of the larger, that a setting asks for.

    A number is in intensities, of which the grey image's 1 stands for `unit`.
    """
    if isinstance(min_eigenvalue, str):
        checks.choice("min_eigenvalue", min_eigenvalue, ["auto"])
        return AUTO_SHARE * pyramid.gradient_energy(grey), AUTO_ROUNDNESS
    if min_eigenvalue is None:
        return -1, 0
    return checks.number("min_eigenvalue", min_eigenvalue, 0) / unit**2, 0


def _initial_flow(value: ArrayLike | None, points: np.ndarray) -> np.ndarray:
    if value is None:
        return np.zeros(points.shape, np.float32)
    array = checks.real_array("initial_flow", value)
    flow = checks.points(
        "initial_flow", np.broadcast_to(array, points.shape) if array.shape == (2,) else array
    )
    checks.same_length(points=points, initial_flow=flow)
    return flow.clip(NOWHERE, -NOWHERE)
