"""Finds what a click on the map has hit."""

from typing import NamedTuple

import numpy as np

# A click beside the points takes the nearest within this distance.
REACH_PX = 14


class Ray(NamedTuple):
    """From the `eye` through the pointer, in a picture with this focal length."""

    eye: np.ndarray
    direction: np.ndarray
    focal_px: float


def point_under(ray: Ray, points: np.ndarray, size_px: float) -> int | None:
    """The foremost of the points whose dot it touches, or else the one nearest to it."""
    offsets = points - ray.eye
    depths = offsets @ ray.direction
    asides = np.linalg.norm(offsets - depths[:, None] * ray.direction, axis=1)
    near = np.flatnonzero(asides * ray.focal_px < REACH_PX * depths)
    if not len(near):
        return None
    gaps_px = np.maximum(asides[near] * ray.focal_px / depths[near] - size_px / 2, 0)
    return int(near[np.lexsort((depths[near], gaps_px))[0]])


def surface_under(ray: Ray, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray | None:
    """Where it first meets a triangle."""
    a, b, c = (vertices - ray.eye)[faces.T]
    # Each corner weighs as much as the triangle of the other two, seen along the ray.
    weights = np.array([np.cross(p, q) @ ray.direction for p, q in ((b, c), (c, a), (a, b))])
    totals = weights.sum(axis=0)
    hit = np.flatnonzero((weights * totals >= 0).all(axis=0) & (totals != 0))
    corners = np.array([a[hit], b[hit], c[hit]]) @ ray.direction
    depths = (weights[:, hit] * corners).sum(axis=0) / totals[hit]
    depths = depths[depths > 0]
    return ray.eye + depths.min() * ray.direction if len(depths) else None
