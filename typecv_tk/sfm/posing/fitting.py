"""Fits each of many pictures to the points that it sees, which stay where they are."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk import lenses
from typecv_tk.geometry.bundle.problem import LENS, MOTION, POSE
from typecv_tk.geometry.ransac import Consensus, Problems
from typecv_tk.geometry.resection import estimate_poses
from typecv_tk.kernels import posing as kernel
from typecv_tk.kernels.geometry.least_squares import next_damping
from typecv_tk.kernels.lenses.columns import CX, R4
from typecv_tk.kernels.types import f64, i32, vec2d, vec3d
from typecv_tk.runtime import download, empty, on_device, upload
from typecv_tk.sfm.posing.viewpoints import Sightings, uploaded

# By kind of block, how far each unknown may stray from its start; 0 holds it. The pose is free.
Sigmas = Mapping[int, np.ndarray]

# Keeps the equations of a picture that sees too little solvable.
_RIDGE = 1e-12
# A start lies near the minimum, and damping would hold back what the points tell least.
FIRST_DAMPING = 1e-6
# A step that promises to gain fewer px² is not taken.
TOLERANCE = 0.01


class Fit(NamedTuple):
    """`errors_px` are by sighting. `sigmas` are of each picture's unknowns, block by block, for
    errors of one pixel. `supports` is how much less each costs than if nothing fitted, in px²."""

    viewpoints: np.ndarray
    errors_px: np.ndarray
    sigmas: np.ndarray
    supports: np.ndarray


def resect(
    lens_rows: np.ndarray,
    points: np.ndarray,
    seen: Sightings,
    max_error_px: float,
    max_trials: int,
    min_inliers: np.ndarray,
) -> Consensus:
    """A first pose for each of the lenses, whatever the outliers."""
    count = len(lens_rows)
    rows = np.hstack([points[seen.numbers], lenses.rays(lens_rows, seen.views, seen.pixels)])
    # Spare rows give the pictures that see nothing something to be normalised by.
    rows = np.vstack([rows, np.zeros(6)])
    offsets = np.append(seen.offsets(count), len(rows))
    problems = Problems(rows, offsets, np.zeros((count + 1, 4)), np.zeros(count + 1, np.uint32))
    found = estimate_poses(problems, max_error_px, max_trials, np.append(min_inliers, 0))
    return Consensus(*(column[:-1] for column in vars(found).values()))


@on_device
def fit(
    start: np.ndarray,
    points: np.ndarray,
    seen: Sightings,
    sigmas: Sigmas,
    scales_px: Sequence[float],
    max_steps: int = 2,
) -> Fit:
    """Levenberg–Marquardt: steps under Cauchy's loss at each of the scales in turn."""
    count, kinds = len(start), [POSE, *sigmas]
    if not len(seen.views):
        return Fit(start, np.empty(0), np.full((count, 6 * len(kinds)), np.inf), np.zeros(count))
    spreads = np.concatenate([np.full(6, np.inf), *sigmas.values()])
    size, free = len(spreads), np.flatnonzero(spreads)
    priors = spreads[free] ** -2.0
    errors, sums = empty(len(seen.views), f64), empty((count, size, size + 1), f64)
    rows = empty((size + 1, len(seen.views)), vec2d)
    observations = (
        upload(seen.views, i32), upload(seen.offsets(count), i32),
        upload(points.take(seen.numbers, axis=0), vec3d), upload(seen.pixels, vec2d),
        upload(seen.weights, f64), upload(kinds, i32),
    )  # fmt: skip

    def costs(errors_px: np.ndarray | float, strayed: np.ndarray, scale_px: float) -> np.ndarray:
        scales = np.minimum(errors_px / scale_px, kernel.MAX_SCALES)
        losses = seen.weights * scale_px**2 * np.log1p(scales**2)
        return np.bincount(seen.views, losses, count) + strayed[:, free] ** 2 @ priors

    def linearized(viewpoints: np.ndarray, scale_px: float) -> tuple[np.ndarray, np.ndarray]:
        kernel.normal_equations(*uploaded(viewpoints), *observations, scale_px, rows, errors, sums)
        return download(errors).copy(), download(sums)[:, free]

    best, strayed, steps = start.copy(), np.zeros((count, size)), np.zeros((count, size))
    for scale_px in scales_px:
        errors_px, equations = linearized(best, scale_px)
        damping = np.full(count, FIRST_DAMPING)
        for _ in range(max_steps):
            hessians = equations[:, :, free] + np.diag(priors + _RIDGE**2)
            slopes = equations[:, :, -1:] + (priors * strayed[:, free])[..., None]
            steps[:, free] = -np.linalg.solve(_damped(hessians, damping), slopes)[..., 0]
            if (-np.einsum("ni,ni->n", steps[:, free], slopes[..., 0]) <= TOLERANCE).all():
                break
            trial = _stepped(best, kinds, steps)
            new_errors_px, new_equations = linearized(trial, scale_px)
            before = costs(errors_px, strayed, scale_px)
            gains = costs(new_errors_px, strayed + steps, scale_px) < before
            best[gains], equations[gains] = trial[gains], new_equations[gains]
            errors_px = np.where(gains[seen.views], new_errors_px, errors_px)
            strayed[gains] += steps[gains]
            damping = np.array(list(map(next_damping, damping, gains)))
    variances = np.zeros((count, size))
    variances[:, free] = np.einsum("nii->ni", np.linalg.inv(_damped(hessians, np.array([_RIDGE]))))
    supports = costs(np.inf, 0 * strayed, scale_px) - costs(errors_px, strayed, scale_px)
    return Fit(best, errors_px, np.sqrt(np.abs(variances)), supports)


def _damped(hessians: np.ndarray, damping: np.ndarray) -> np.ndarray:
    return hessians * (1 + damping[:, None, None] * np.eye(hessians.shape[1]))


def _stepped(viewpoints: np.ndarray, kinds: Sequence[int], steps: np.ndarray) -> np.ndarray:
    found, blocks = viewpoints.copy(), dict(zip(kinds, np.hsplit(steps, len(kinds)), strict=True))
    found["R"] = Rotation.from_rotvec(blocks[POSE][:, :3]).as_matrix() @ found["R"]
    found["center"] += blocks[POSE][:, 3:]
    found["motion"] += blocks.get(MOTION, 0)
    if LENS in blocks:
        found["lens"][:, lenses.FOCALS] *= np.exp(blocks[LENS][:, :1].clip(-1, 1))
        found["lens"][:, CX : R4 + 1] += blocks[LENS][:, 2:]
    return found
