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
from typecv_tk.kernels.lenses.columns import CX, R4
from typecv_tk.kernels.types import f64, i32, vec2d, vec3d
from typecv_tk.runtime import download, empty, on_device, upload
from typecv_tk.sfm.posing.viewpoints import Sightings, uploaded

# By kind of block, how far each unknown may stray from its start; 0 holds it. The pose is free.
Sigmas = Mapping[int, np.ndarray]

# Keeps the equations of a picture that sees too little solvable.
_RIDGE = 1e-12


class Fit(NamedTuple):
    """`errors_px` are by sighting. `sigmas` are of each picture's unknowns, block by block, for
    errors of one pixel."""

    viewpoints: np.ndarray
    errors_px: np.ndarray
    sigmas: np.ndarray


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
) -> Fit:
    """Reweighted Gauss–Newton: a step under Cauchy's loss at each of the scales in turn."""
    count, kinds = len(start), [POSE, *sigmas]
    if not len(seen.views):
        return Fit(start, np.empty(0), np.full((count, 6 * len(kinds)), np.inf))
    spreads = np.concatenate([np.full(6, np.inf), *sigmas.values()])
    size, free = len(spreads), np.flatnonzero(spreads)
    priors = spreads[free] ** -2.0
    errors_px, sums = empty(len(seen.views), f64), empty((count, size, size + 1), f64)
    rows = empty((size + 1, len(seen.views)), vec2d)
    observations = (
        upload(seen.views, i32), upload(seen.offsets(count), i32),
        upload(points.take(seen.numbers, axis=0), vec3d), upload(seen.pixels, vec2d),
        upload(seen.weights, f64), upload(kinds, i32),
    )  # fmt: skip
    found, strayed = start, np.zeros((count, size))
    for scale_px in scales_px:
        kernel.normal_equations(*uploaded(found), *observations, scale_px, rows, errors_px, sums)
        own = download(sums)[:, free]
        hessians, slopes = own[:, :, free], own[:, :, -1] + priors * strayed[:, free]
        diagonals = np.einsum("nii->ni", hessians)
        diagonals += priors + _RIDGE * (diagonals + _RIDGE)
        covariances, steps = np.linalg.inv(hessians), np.zeros((count, size))
        steps[:, free] = -np.einsum("nij,nj->ni", covariances, slopes)
        found, strayed = _stepped(found, kinds, steps), strayed + steps
    variances = np.zeros((count, size))
    variances[:, free] = np.abs(np.einsum("nii->ni", covariances))
    return Fit(found, download(errors_px), np.sqrt(variances))


def _stepped(viewpoints: np.ndarray, kinds: Sequence[int], steps: np.ndarray) -> np.ndarray:
    found, blocks = viewpoints.copy(), dict(zip(kinds, np.hsplit(steps, len(kinds)), strict=True))
    found["R"] = Rotation.from_rotvec(blocks[POSE][:, :3]).as_matrix() @ found["R"]
    found["center"] += blocks[POSE][:, 3:]
    found["motion"] += blocks.get(MOTION, 0)
    if LENS in blocks:
        found["lens"][:, lenses.FOCALS] *= np.exp(blocks[LENS][:, :1].clip(-1, 1))
        found["lens"][:, CX : R4 + 1] += blocks[LENS][:, 2:]
    return found
