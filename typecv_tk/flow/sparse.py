"""Sparse pyramidal Lucas–Kanade, with the reason why each lost point was lost."""

from dataclasses import replace
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments, pyramid
from typecv_tk.flow.following import Method, follow
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.flow.rivals import Rivalry
from typecv_tk.kernels.flow import sparse
from typecv_tk.kernels.flow.images import LINEAR
from typecv_tk.results import result
from typecv_tk.runtime import on_device

# What min_eigenvalue="auto" asks: a share of the image's gradient energy, and of the larger one.
AUTO_SHARE, AUTO_ROUNDNESS = 0.005, 0.01
MAX_RESIDUAL, MAX_BACKWARD_PX = 0.6, 0.2
MIN_LEVEL_SIDE = 8
_MAX_POLISH_PX = 0.25  # linear interpolation never errs by more
_NOWHERE = -1e9  # outside on every level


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
    before, after = pyramid.build([first, second], levels, presmooth, spline)
    rivalry = Rivalry(before, after, method)

    def attempt(points: np.ndarray, flow: np.ndarray) -> Tracks:
        found = track_between(before, after, points, flow, method, residual_limit, backward_limit)
        if rivals and levels > 1:
            rows = np.flatnonzero(found.ok)
            twinned = rivalry.is_ambiguous(points[rows], found.points[rows], found.residual[rows])
            found.status[rows[twinned]] = TrackStatus.AMBIGUOUS
        return found

    found = attempt(starts, guess)
    if method.search and levels > 1:
        is_lost = ~found.ok & (found.status != TrackStatus.FLAT_OR_EDGE)
        rows = np.flatnonzero(is_lost & is_inside(starts, before[0].size))
        matched, moves = rivalry.far_matches(starts[rows], guess[rows])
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
) -> Tracks:
    """`track`, on pyramids that are already built."""
    size = first[0].size
    strays = np.flatnonzero(~is_inside(points, size))
    starts = points.clip(_NOWHERE, -_NOWHERE).astype(np.float32)
    starts[strays] = _NOWHERE
    is_polished, method = method.smooth, replace(method, smooth=False)
    flow, fits, steps = follow(first, second, starts, guess, method)
    smaller, larger, residual, _, _, outcome = fits.T
    flow[strays] = np.nan
    ends = starts + flow

    status = _statuses(fits, ends, size, max_residual)
    residual[(outcome == sparse.FLAT) | (outcome == sparse.OUTSIDE)] = np.nan

    backward_px = np.full(len(points), np.nan, np.float32)
    if max_backward_px < np.inf:
        rows = np.flatnonzero(status == TrackStatus.OK)
        there, undone = ends.take(rows, axis=0), -guess.take(rows, axis=0)
        back = follow(second, first, there, undone, replace(method, history=False)).flow
        backward_px[rows] = np.hypot(*(flow.take(rows, axis=0) + back).T)
        status[backward_px > max_backward_px] = TrackStatus.INCONSISTENT

    history = list(map(_history, steps)) if method.history else []
    if is_polished:
        rows = np.flatnonzero(status == TrackStatus.OK)
        last = follow(first[:1], second[:1], starts[rows], flow[rows], replace(method, smooth=True))
        stays = np.hypot(*(last.flow - flow[rows]).T) <= _MAX_POLISH_PX
        kept = stays & (last.fits[:, sparse.OUTCOME] == sparse.CONVERGED)
        flow[rows[kept]], residual[rows[kept]] = last.flow[kept], last.fits[kept, sparse.RESIDUAL]
        ends = starts + flow
        status[rows[~is_inside(ends[rows], size)]] = TrackStatus.LEFT_IMAGE
        for row, more in zip(rows[kept], last.steps[kept], strict=True) if history else ():
            parts = zip(vars(history[row]).values(), vars(_history(more)).values(), strict=True)
            history[row] = TrackHistory(*map(np.concatenate, parts))
    histories = tuple(history) if method.history else None
    return Tracks(ends, flow, status, smaller, larger, residual, backward_px, histories)


def _statuses(
    fits: np.ndarray, ends: np.ndarray, size: tuple[int, int], max_residual: float
) -> np.ndarray:
    """From the least telling reason to the most, so that the later one wins."""
    _, _, residual, coarse_residual, _, outcome = fits.T
    status = np.zeros(len(ends), np.uint8)
    status[outcome == sparse.UNSETTLED] = TrackStatus.NOT_CONVERGED
    status[np.maximum(residual, coarse_residual) > max_residual] = TrackStatus.RESIDUAL
    status[(outcome == sparse.OUTSIDE) | ~is_inside(ends, size)] = TrackStatus.LEFT_IMAGE
    status[outcome == sparse.FLAT] = TrackStatus.FLAT_OR_EDGE
    return status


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


def _history(steps: np.ndarray) -> TrackHistory:
    taken = np.logical_and.accumulate(steps[..., 2] != sparse.NO_STEP, axis=1)
    from_coarsest, iteration = np.nonzero(taken[::-1])
    level = len(steps) - 1 - from_coarsest
    rows = steps[level, iteration]
    return TrackHistory(np.ldexp(rows[:, :2], level[:, None]), level, rows[:, 2])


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
    return flow.clip(_NOWHERE, -_NOWHERE)
