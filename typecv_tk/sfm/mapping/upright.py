"""Gives a map a world that people expect: +z up, and the subject at the origin."""

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.geometry.similarity import Similarity

# How much "the top of the picture is up" counts beside "the horizon is level".
TILT_WEIGHT = 0.002
# Cameras have one heading if their x axes stray less than this from one line.
MIN_TURN_DEG = 4
# The ground holds this share of the points, within this share of its depth.
GROUND_SHARE, GROUND_THICKNESS = 0.35, 0.02
# A surface met more squarely than this may be a wall.
MAX_PITCH_DEG = 75


def upright(poses: np.ndarray, points: np.ndarray) -> Similarity:
    """The move to that world, in which the median camera stands 1 from the origin.

    People tilt a camera freely but seldom roll it, so up is at right angles to its x axes. Where
    those are all parallel, the ground decides, or without any the tops of the pictures.
    """
    right, down, ahead = poses[:, :, :3].swapaxes(0, 1)
    mean_down = down.mean(axis=0)
    costs = right.T @ right / len(poses) - TILT_WEIGHT * np.outer(mean_down, mean_down)
    level_x, up = np.linalg.eigh(costs).eigenvectors.T[[2, 0]]
    # A camera looks down more often than up, which decides for one that looks straight down.
    up = -np.copysign(1, up @ (mean_down + 0.3 * ahead.mean(axis=0))) * up
    if ((right @ level_x) ** 2).mean() > np.cos(np.radians(MIN_TURN_DEG)) ** 2:
        up = _ground_normal(centers(poses), points, level_x, up, ahead[0])
    level_x = np.copysign(1, level_x @ right[0]) * level_x
    rotation = np.array([level_x, np.cross(up, level_x), up])
    origin = np.median(points @ rotation.T, axis=0)
    scale = 1 / np.median(np.linalg.norm(centers(poses) @ rotation.T - origin, axis=1))
    return Similarity(float(scale), rotation, -scale * origin)


def _ground_normal(
    places: np.ndarray, points: np.ndarray, level_x: np.ndarray, up: np.ndarray, ahead: np.ndarray
) -> np.ndarray:
    """Of the planes along `level_x`, the one below the cameras that holds most points, or `up`."""
    forward = np.cross(up, level_x)
    forward *= np.copysign(1, forward @ ahead)
    pitches = np.radians(np.arange(-20, 100, 0.5))[:, None]
    normals = np.cos(pitches) * up - np.sin(pitches) * forward
    offsets = points[:: 1 + len(points) // 1000] - places.mean(axis=0)
    heights = np.sort(normals @ offsets.T)
    thickness = GROUND_THICKNESS * np.median(np.linalg.norm(np.cross(offsets, level_x), axis=1))
    # The thinnest slab, at each pitch, that holds the ground's share of the points.
    count = max(int(GROUND_SHARE * len(offsets)), 1)
    spans = heights[:, count:] - heights[:, :-count]
    spans[heights[:, count:] > -thickness] = np.inf
    if not spans.size or spans.min() > thickness:
        return up
    best = spans.min(axis=1).argmin()
    along_x, along_ground, off_ground = (
        np.ptp(places @ axis) for axis in (level_x, np.cross(normals[best], level_x), normals[best])
    )
    is_flown_over = along_ground > max(3 * off_ground, 0.1 * along_x)
    return normals[best] if is_flown_over or pitches[best] < np.radians(MAX_PITCH_DEG) else up
