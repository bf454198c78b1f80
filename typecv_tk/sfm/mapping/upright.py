"""Gives a map a world that people expect: +z up, and the subject at the origin."""

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.geometry.similarity import Similarity

# How much "the top of the picture is up" counts beside "the horizon is level".
TILT_WEIGHT = 0.002


def upright(poses: np.ndarray, points: np.ndarray) -> Similarity:
    """The move to that world, in which the median camera stands 1 from the origin.

    People tilt a camera freely but seldom roll it, so up is at right angles to its x axes. Where
    those are all parallel, the tops of the pictures decide.
    """
    right, down, ahead = poses[:, :, :3].swapaxes(0, 1)
    mean_down = down.mean(axis=0)
    costs = right.T @ right / len(poses) - TILT_WEIGHT * np.outer(mean_down, mean_down)
    level_x, up = np.linalg.eigh(costs).eigenvectors.T[[2, 0]]
    # A camera looks down more often than up, which decides for one that looks straight down.
    up = -np.copysign(1, up @ (mean_down + 0.3 * ahead.mean(axis=0))) * up
    level_x = np.copysign(1, level_x @ right[0]) * level_x
    rotation = np.array([level_x, np.cross(up, level_x), up])
    origin = np.median(points @ rotation.T, axis=0)
    scale = 1 / np.median(np.linalg.norm(centers(poses) @ rotation.T - origin, axis=1))
    return Similarity(float(scale), rotation, -scale * origin)
