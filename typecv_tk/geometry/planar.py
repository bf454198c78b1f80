"""The homography between two views of a plane."""

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.geometry.coordinates import center_and_radius
from typecv_tk.geometry.ransac import Problems, RansacOptions
from typecv_tk.kernels.geometry import homography as model
from typecv_tk.results import result


@result
class Homography:
    """`matrix` (3×3) takes pixels of view 0 to view 1; its last entry is 1, unless about 0."""

    matrix: np.ndarray
    inliers: np.ndarray
    trials: int


def homography(
    pixels0: ArrayLike,
    pixels1: ArrayLike,
    *,
    max_error_px: float = 2.0,
    max_trials: int = 10_000,
    min_inliers: int | None = None,
    seed: int = 0,
) -> Homography:
    """The homography of four or more matched pixels (N, 2), by four-point RANSAC.

    The error is the distance in view 1. Raises `GeometryEstimationError` with fewer than
    `min_inliers`, which by default is more than unrelated pixels would give.
    """
    options = RansacOptions(max_error_px, max_trials, min_inliers, seed)
    pixels0, pixels1 = checks.points("pixels0", pixels0), checks.points("pixels1", pixels1)
    checks.same_length(pixels0=pixels0, pixels1=pixels1)
    fewest = 4 if len(pixels0) <= 4 else 5
    required = options.required_inliers("a homography", len(pixels0), fewest, chance_share=0.002)
    (unit0, from_unit0), (unit1, from_unit1) = _unit_sized(pixels0), _unit_sized(pixels1)
    problem = Problems.single(np.hstack([unit0, unit1 * from_unit1[0, 0]]), seed, in_plane=True)
    found = options.consensus("a homography", model, problem, required)
    matrix = from_unit1 @ found.models[0, :, :3] @ np.linalg.inv(from_unit0)
    size = np.abs(matrix).max()
    matrix /= matrix[2, 2] if abs(matrix[2, 2]) > 1e-12 * size else size
    return Homography(matrix, found.inliers, int(found.trials[0]))


def _unit_sized(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hartley-style normalisation: homogeneous points, and the matrix back to pixels."""
    (cx, cy), radius = center_and_radius(pixels)
    points = np.column_stack([(pixels - (cx, cy)) / radius, np.ones(len(pixels))])
    return points, np.array([[radius, 0, cx], [0, radius, cy], [0, 0, 1]])
