"""The frame in which the adjuster works, which hides a scene's units and origin."""

import math
from dataclasses import replace

import numpy as np

from typecv_tk.camera import centers, scaled_motions
from typecv_tk.geometry.bundle.problem import Geometry
from typecv_tk.geometry.coordinates import center_and_radius


class UnitFrame:
    """It is centred on the points, and `unit` is their spread. Poses in it are [R | centre]."""

    def __init__(self, points: np.ndarray):
        self._origin, unit = center_and_radius(points[:: len(points) // 256 + 1])
        self.unit = float(unit)

    def enter(self, geometry: Geometry) -> Geometry:
        poses = geometry.poses.copy()
        poses[:, :, 3] = (centers(poses) - self._origin) / self.unit
        motions = scaled_motions(geometry.motions, 1 / self.unit)
        return Geometry(
            poses, geometry.lenses, motions, (geometry.points - self._origin) / self.unit
        )

    def leave(self, geometry: Geometry) -> Geometry:
        poses = geometry.poses.copy()
        places = poses[:, :, 3] * self.unit + self._origin
        poses[:, :, 3] = -np.einsum("nij,nj->ni", poses[:, :, :3], places)
        motions = scaled_motions(geometry.motions, self.unit)
        return Geometry(poses, geometry.lenses, motions, geometry.points * self.unit + self._origin)


def with_gauge_restored(found: Geometry, start: Geometry, anchor: int, scale_view: int) -> Geometry:
    """Moved so that the anchor has its first pose, and its first distance to the scale view."""
    before, after = start.poses[:, :, 3], found.poses[:, :, 3]
    scale = math.dist(before[scale_view], before[anchor]) / math.dist(
        after[scale_view], after[anchor]
    )
    turn = start.poses[anchor, :, :3].T @ found.poses[anchor, :, :3]

    def move(points: np.ndarray) -> np.ndarray:
        return np.einsum("ij,nj->ni", scale * turn, points - after[anchor]) + before[anchor]

    poses = np.concatenate([found.poses[:, :, :3] @ turn.T, move(after)[:, :, None]], axis=2)
    motions = scaled_motions(found.motions, scale)
    return replace(found, poses=poses, motions=motions, points=move(found.points))
