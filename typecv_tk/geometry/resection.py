"""Resection (PnP): the pose of a view from known 3D points."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.camera import Camera, Pose
from typecv_tk.geometry.coordinates import camera_rays, center_and_radius
from typecv_tk.geometry.ransac import (
    MAX_TRIALS,
    Consensus,
    Problems,
    RansacOptions,
    find_consensus,
    require_inliers,
)
from typecv_tk.kernels.geometry import absolute_pose as model
from typecv_tk.results import result


@result
class AbsolutePose:
    """The world-to-camera pose, and which correspondences are its inliers."""

    pose: Pose
    inliers: np.ndarray
    trials: int


def absolute_pose(
    points: ArrayLike,
    pixels: ArrayLike,
    camera: Camera,
    *,
    max_error_px: float = 3.0,
    max_trials: int = MAX_TRIALS,
    min_inliers: int | None = None,
    seed: int = 0,
) -> AbsolutePose:
    """The pose that takes four or more points (N, 3), planar or not, to their pixels (N, 2).

    P3P RANSAC, refined. Raises `GeometryEstimationError` with
    fewer than `min_inliers`, which by default is more than unrelated data would give.
    """
    options = RansacOptions(max_error_px, max_trials, min_inliers, seed)
    points, pixels = checks.points("points", points, 3), checks.points("pixels", pixels)
    checks.same_length(points=points, pixels=pixels)
    rays = camera_rays("camera", camera, pixels)
    required = options.required_inliers("a pose", len(points), 4, chance_share=0.002)
    problem = Problems.single(np.hstack([points, rays]), seed)
    found = estimate_poses(problem, max_error_px, max_trials, required)
    require_inliers("a pose", found, required)
    return AbsolutePose(Pose.from_matrix(found.models[0]), found.inliers, int(found.trials[0]))


def estimate_poses(
    problems: Problems, max_error_px: float, max_trials: int, min_inliers: ArrayLike
) -> Consensus:
    """A pose for each problem. Points are normalised first, since the kernels take float32."""
    starts = problems.offsets[:-1]
    # An even sample of each problem's points is enough to find their centre and scale.
    samples = starts[:, None] + np.diff(problems.offsets)[:, None] * np.arange(31) // 31
    center, radius = center_and_radius(problems.rows[samples, :3])
    sizes, rows = np.diff(problems.offsets), problems.rows.astype(np.float32)
    rows[:, :3] = (problems.rows[:, :3] - center.repeat(sizes, 0)) / radius.repeat(sizes)[:, None]
    found = find_consensus(
        model, replace(problems, rows=rows), max_error_px, max_trials, min_inliers
    )
    poses = found.models
    poses[:, :, 3] = radius[:, None] * poses[:, :, 3] - np.einsum(
        "nij,nj->ni", poses[:, :, :3], center
    )
    return found
