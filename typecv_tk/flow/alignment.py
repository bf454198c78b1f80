"""Parametric alignment of a template with an image, by Gauss–Newton from coarse to fine."""

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments, pyramid, warps
from typecv_tk.flow.descent import Descent, State
from typecv_tk.flow.normal_equations import LOSSES, Estimate, Frame, Objective
from typecv_tk.results import result
from typecv_tk.runtime import on_device

MAX_RESIDUAL = 0.7
_MIN_SIDE, _MIN_LEVEL_SIDE = 5, 12
_LEAST_OVERLAP = 0.05
_GRID = 48


@result
class AlignmentHistory:
    """The estimate after each of K iterations, from the coarsest level to the finest."""

    matrix: np.ndarray  # (K, 3, 3), in full-size pixels
    level: np.ndarray  # (K,), where 0 is full size
    residual: np.ndarray  # (K,)


@result
class Alignment:
    """image(matrix · x) ≈ gain · template(x) + bias."""

    matrix: np.ndarray  # 3×3, from the template's pixels to the image's
    converged: bool  # it settled, on a warp that the texture fixes and that fits
    gain: float
    bias: float
    residual: float  # the RMS difference, as the loss weighs it, over the contrast
    overlap: float  # the share of the template that lies in the image
    history: AlignmentHistory


@on_device
def align(
    template: ArrayLike,
    image: ArrayLike,
    *,
    warp: str = "affine",
    algorithm: str = "inverse_compositional",
    initial: ArrayLike | None = None,
    levels: int | None = None,
    iterations: int = 50,
    epsilon_px: float = 0.005,
    gain_bias: bool = True,
    loss: str = "tukey",
    mask: ArrayLike | None = None,
    max_residual: float | None = MAX_RESIDUAL,
) -> Alignment:
    """The warp that lays `template` on `image` (Baker and Matthews 2004).

    warp: "translation", "euclidean", "similarity", "affine" or "homography".
    algorithm: "forward_additive", "forward_compositional", "inverse_compositional" or
        "inverse_additive". The inverse ones sum the Hessian once a level, not once an iteration.
    initial: a 3×3 or 2×3 matrix of that family; by default the identity.
    levels: by default, as many as keep both images 12 px or more across.
    iterations, epsilon_px: on each level, stop after so many steps, or when a step moves no corner
        of the template further.
    gain_bias: estimate a change of exposure too.
    loss: "squared", or the robust "huber" or "tukey", scaled to the residuals as they stand.
    mask: the template's pixels count only where this is not zero.
    max_residual: above it, the result is not `converged`.
    """
    family = checks.choice("warp", warp, warps.GENERATORS)
    method = warps.ALGORITHMS[checks.choice("algorithm", algorithm, warps.ALGORITHMS)]
    if (family, algorithm) == ("homography", "inverse_additive"):
        raise ValueError(
            "algorithm='inverse_additive' cannot serve warp='homography': it needs ∂W/∂x to be "
            "the same at every pixel. Use 'inverse_compositional'"
        )
    first = arguments.grey_holding("template", template, _MIN_SIDE)
    second = arguments.grey_holding("image", image, _MIN_SIDE)
    allowed = arguments.mask_of(mask, template=first)
    if allowed is not None and not allowed.any():
        raise ValueError("mask is zero everywhere: give one that keeps part of the template")
    most = arguments.level_count(levels)
    count = pyramid.levels_that_fit(first.shape + second.shape, _MIN_LEVEL_SIDE, most)
    residual_limit = arguments.limit("max_residual", max_residual)
    loss, gain_bias = checks.choice("loss", loss, LOSSES), checks.flag("gain_bias", gain_bias)
    scales = images.scales_of(template, image, gain_bias)
    first, second = scales[0].levels(first), scales[1].levels(second)
    corners = warps.corners_of(first.shape[::-1])
    start = _initial(initial, family, corners)

    centre, grey = corners.mean(axis=0), pyramid.unit_of(first) * float(first.mean())
    frame = Frame(centre, warps.apply(start, centre), centre.max(), grey)
    masks = None if allowed is None else _pyramid(allowed.astype(np.float32), count, spline=False)
    descent = Descent(
        family=family,
        algorithm=method,
        objective=Objective(loss, gain_bias, method.gradient),
        iterations=checks.integer("iterations", iterations, 1, 10_000),
        epsilon_px=checks.number("epsilon_px", epsilon_px, 0),
        frame=frame,
        corners=(corners - centre) / frame.radius,
        masks=masks,
    )
    exposure = _first_exposure(*_grid_values(first, second, start, allowed), grey, gain_bias)
    state = State(Estimate(warps.nearest(family, frame.warp_of(start)), *exposure))
    before, after = (_pyramid(grey, count, spline=True) for grey in (first, second))
    state = pyramid.coarse_to_fine(before, after, descent.refine, state)
    return _report(state, family, frame, scales, residual_limit)


def _pyramid(grey: np.ndarray, levels: int, spline: bool) -> pyramid.Pyramid:
    return pyramid.build([grey], levels, spline=spline, lasting=True)[0]


def _report(
    state: State,
    family: str,
    frame: Frame,
    scales: tuple[images.Scale, images.Scale],
    max_residual: float,
) -> Alignment:
    def in_pixels(warp: np.ndarray) -> np.ndarray:
        return warps.nearest(family, frame.matrix_of(warp))

    history = AlignmentHistory(
        np.reshape([in_pixels(warp) for warp, _, _ in state.steps], (-1, 3, 3)),
        np.array([level for _, level, _ in state.steps], int),
        np.array([residual for _, _, residual in state.steps]),
    )
    estimate = state.estimate
    fits = state.residual <= max_residual and state.overlap >= _LEAST_OVERLAP
    before, after = scales
    gain = float(estimate.gain) * after.unit / before.unit
    level_bias = float(estimate.bias - estimate.gain * frame.grey)
    bias = after.black + after.unit * level_bias - gain * before.black
    converged, matrix = bool(state.settled and fits), in_pixels(estimate.warp)
    return Alignment(matrix, converged, gain, bias, state.residual, state.overlap, history)


def _grid_values(
    template: np.ndarray, image: np.ndarray, matrix: np.ndarray, allowed: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The intensities on a grid over the template, row by row, and where `matrix` takes them."""
    rows, columns = (
        np.linspace(0, side - 1, min(side, _GRID), dtype=int) for side in template.shape
    )
    x, y = np.reshape(np.meshgrid(columns, rows), (2, -1))
    ends = np.rint(warps.apply(matrix, np.column_stack([x, y])))
    inside = ends.clip(0, np.flip(image.shape) - 1).astype(int)
    counts = (ends == inside).all(axis=1) & (True if allowed is None else allowed[y, x])
    kept = counts if counts.sum() >= _GRID else slice(None)
    before = template[y, x] * np.float64(pyramid.unit_of(template))
    after = image[inside[:, 1], inside[:, 0]] * np.float64(pyramid.unit_of(image))
    return before[kept], after[kept]


def _first_exposure(
    before: np.ndarray, after: np.ndarray, grey: float, gain_bias: bool
) -> tuple[float, float, float]:
    """A gain, a bias and a noise from medians, which outliers barely move."""
    gain, bias = 1.0, grey
    if gain_bias:
        old, new = np.abs(np.diff(before)), np.abs(np.diff(after))
        if old.any() and new.any():
            gain = float(np.median(new[new > 0]) / np.median(old[old > 0]))
        bias = float(np.median(after - gain * (before - grey)))
    misfits = np.abs(after - gain * (before - grey) - bias)
    # The median is 0 where most of the template is flat.
    return gain, bias, max(1.48 * float(np.median(misfits)), 0.3 * float(misfits.mean()), 1e-15)


def _initial(value: ArrayLike | None, family: str, corners: np.ndarray) -> np.ndarray:
    if value is None:
        return np.eye(3)
    matrix = checks.real_array("initial", value).astype(np.float64)
    if matrix.shape == (2, 3):
        matrix = np.vstack([matrix, (0, 0, 1)])
    if matrix.shape != (3, 3):
        raise ValueError(f"initial has shape {matrix.shape}: give a 3×3 or 2×3 matrix")
    depths = corners @ matrix[2, :2] + matrix[2, 2]
    if np.linalg.det(matrix) == 0 or not (depths * depths[0] > 0).all():
        raise ValueError("initial flattens or tears the template: give an invertible warp")
    start = warps.nearest(family, matrix)
    misses = warps.apply(start, corners) - warps.apply(matrix, corners)
    if not np.abs(misses).max() <= 0.01 * corners.max():
        raise ValueError(
            f"initial is not of the family warp={family!r}: give one that is, or a wider family"
        )
    return start
