"""The similarity transform, Sim(3), between two sets of points or of cameras."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.camera import Pose, centers
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.coordinates import center_and_radius
from typecv_tk.geometry.ransac import Problems, RansacOptions
from typecv_tk.kernels.geometry import similarity as model
from typecv_tk.results import result

DEFAULT_ERROR_SHARE = 0.05


@result
class Similarity:
    """x ↦ scale · R @ x + t. An estimated one tells which of its pairs are `inliers`."""

    scale: float
    R: np.ndarray
    t: np.ndarray
    inliers: np.ndarray | None = None

    def apply(self, points: ArrayLike) -> np.ndarray:
        """Points (N, 3) in the new world."""
        return self.scale * checks.points("points", points, 3) @ self.R.T + self.t

    def apply_to_pose(self, pose: Pose) -> Pose:
        """The same view in the new world."""
        return Pose.from_matrix(self.apply_to_matrices(pose.matrix))

    def apply_to_matrices(self, poses: np.ndarray) -> np.ndarray:
        """Poses given as matrices (..., 3, 4), in the new world."""
        rotations = poses[..., :3] @ self.R.T
        translations = self.scale * poses[..., 3] - rotations @ self.t
        return np.concatenate([rotations, translations[..., None]], axis=-1)


def align_similarity(
    a: ArrayLike | Sequence[Pose],
    b: ArrayLike | Sequence[Pose],
    *,
    max_error: float | None = None,
    max_trials: int = 10_000,
    min_inliers: int | None = None,
    seed: int = 0,
) -> Similarity:
    """The similarity that takes `a` onto `b`: both points (N, 3), or both sequences of `Pose`.

    `max_error` is a distance in the units of `b`, by default 5% of its median radius. Cameras must
    agree in direction too, so two suffice and they may stand in a line. Raises
    `GeometryEstimationError` with fewer than `min_inliers`.
    """
    if max_error is not None:
        checks.positive("max_error", max_error)
    options = RansacOptions(DEFAULT_ERROR_SHARE, max_trials, min_inliers, seed)
    poses_a, poses_b = _as_poses(a), _as_poses(b)
    if poses_a is not None and poses_b is not None:
        checks.same_length(a=poses_a, b=poses_b)
        required = options.required_inliers("a similarity", len(poses_a), 2, chance_share=0.002)
        marks_a, marks_b = _camera_marks(poses_a, poses_b)
    elif poses_a is None and poses_b is None:
        marks_a, marks_b = (checks.points(n, x, 3)[:, None] for n, x in (("a", a), ("b", b)))  # type: ignore[arg-type]
        checks.same_length(a=marks_a, b=marks_b)
        required = options.required_inliers("a similarity", len(marks_a), 3, chance_share=0.002)
    else:
        raise ValueError("one of a and b holds poses and the other does not: give two of a kind")

    (center_a, radius_a), (center_b, radius_b) = map(
        center_and_radius, (marks_a[:, 0], marks_b[:, 0])
    )
    if max_error is not None:
        options = replace(options, max_error=max_error / float(radius_b))
    rows = np.concatenate(
        [(marks_a - center_a) / radius_a, (marks_b - center_b) / radius_b], axis=2
    )
    problem = Problems.single(rows.reshape(-1, 6), seed)
    found = options.consensus("a similarity", model, problem, required * rows.shape[1])
    linear = found.models[0, :, :3] * radius_b / radius_a
    scale = float(np.cbrt(np.linalg.det(linear)))
    t = found.models[0, :, 3] * radius_b + center_b - linear @ center_a
    return Similarity(scale, linear / scale, t, found.inliers.reshape(len(rows), -1).min(axis=1))


def _as_poses(items: object) -> np.ndarray | None:
    if isinstance(items, Sequence) and items and all(isinstance(item, Pose) for item in items):
        return np.array([pose.matrix for pose in items])
    return None


def _camera_marks(poses_a: np.ndarray, poses_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each camera as three points: its centre, and a step along each of two of its axes."""
    centers_a, centers_b = centers(poses_a), centers(poses_b)
    spans_a, spans_b = (
        np.linalg.norm(c - np.roll(c, len(c) // 2, axis=0), axis=1) for c in (centers_a, centers_b)
    )
    apart = (spans_a > 0) & (spans_b > 0)
    if not apart.any():
        raise GeometryEstimationError("the cameras stand in one place, so they give no scale")
    step_b = np.median(spans_b[apart]) / 4
    step_a = step_b * np.median(spans_a[apart] / spans_b[apart])
    steps = np.array([[0, 0, 0], [1, 0, 0], [0, 0, 1]])
    return (
        centers_a[:, None] + step_a * steps @ poses_a[:, :, :3],
        centers_b[:, None] + step_b * steps @ poses_b[:, :, :3],
    )


def similarity_modes(points: np.ndarray) -> np.ndarray:
    """How points (N, 3, 7) move with the logarithm of a scale, a turn, and a shift."""
    turns = [np.cross(axis, points) for axis in np.eye(3)]
    shifts = [np.broadcast_to(axis, points.shape) for axis in np.eye(3)]
    return np.stack([points, *turns, *shifts], axis=2)
