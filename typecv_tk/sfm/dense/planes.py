"""Turns a pinhole's planes (H/2, W/2, 3), which are zero where unknown, into depths and points."""

from collections.abc import Sequence

import numpy as np

from typecv_tk import lenses
from typecv_tk.camera import Camera


def depths_along(planes: np.ndarray, camera: Camera, rays: np.ndarray) -> np.ndarray:
    """The multiple of each ray (N, 3) at which it meets the surface, or NaN."""
    height, width = planes.shape[:2]
    with np.errstate(divide="ignore", invalid="ignore"):
        pixels = rays[:, :2] / rays[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    x, y = (pixels.T + 0.5) / 2
    inside = (rays[:, 2] > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    inverses = np.zeros(len(rays), np.float32)
    met = planes[y[inside].astype(int), x[inside].astype(int)]
    inverses[inside] = np.einsum("ni,ni->n", met, rays[inside])
    return _inverted(inverses)


def pinhole_depths(planes: np.ndarray, camera: Camera) -> np.ndarray:
    """(H, W) along z, or NaN."""
    own = planes.repeat(2, axis=0).repeat(2, axis=1)
    y, x = np.arange(len(own))[:, None], np.arange(own.shape[1])
    inverses = np.zeros((camera.height, camera.width), np.float32)
    inverses[: len(y), : x.size] = (
        own[..., 0] * ((x - camera.cx) / camera.fx)
        + own[..., 1] * ((y - camera.cy) / camera.fy)
        + own[..., 2]
    )
    return _inverted(inverses)


def view_depths(
    camera: Camera,
    motion: np.ndarray,
    parts: Sequence[tuple[np.ndarray, Camera, np.ndarray]],
) -> np.ndarray:
    """(H, W) in a view's own picture, from the planes, camera and turn of each of its pinholes.

    They are along z for a pinhole, and along the ray for other lenses.
    """
    pixels = np.indices((camera.height, camera.width), float)[::-1].reshape(2, -1).T
    rays = camera.rays(pixels)

    def ranges_along(directions: np.ndarray) -> np.ndarray:
        each = [depths_along(planes, own, directions @ R.T) for planes, own, R in parts]
        return np.fmin.reduce(each)

    ranges = ranges_along(rays)
    if motion.any() and np.isfinite(ranges).any():
        typical = np.nanmedian(ranges)
        for _ in range(2):  # where a ray pointed at the middle row's time depends on its range
            guesses = np.where(np.isnan(ranges), typical, ranges)
            points = lenses.at_readout(camera.lens, -motion, rays * guesses[:, None], pixels)
            ranges = guesses * ranges_along(points)
    depths = ranges * rays[:, 2] if camera.model == "pinhole" else ranges
    return depths.astype(np.float32).reshape(camera.height, camera.width)


def surface_points(
    planes: np.ndarray, chosen: np.ndarray, rgb: np.ndarray, camera: Camera, pose: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel of the chosen cells: its point, colour and normal in the world, and width."""
    rows, columns = np.nonzero(chosen)
    y, x = 2 * rows[:, None] + (0, 0, 1, 1), 2 * columns[:, None] + (0, 1, 0, 1)
    own, R = planes[rows, columns], pose[:, :3]
    rays = np.ones((len(own), 4, 3))
    rays[..., 0], rays[..., 1] = (x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy
    depths = 1 / np.einsum("nki,ni->nk", rays, own).reshape(-1, 1)
    # Not by BLAS, whose bits depend on its threads.
    points = np.einsum("ni,ij->nj", rays.reshape(-1, 3) * depths - pose[:, 3], R)
    normals = np.einsum("ni,ij->nj", own, -R) / np.linalg.norm(own, axis=1, keepdims=True)
    return (
        points,
        rgb.reshape(-1, 3).take((y * camera.width + x).ravel(), axis=0),
        normals.astype(np.float32).repeat(4, axis=0),
        (depths.ravel() / camera.fx).astype(np.float32),
    )


def _inverted(inverses: np.ndarray) -> np.ndarray:
    return np.divide(1, inverses, out=np.full_like(inverses, np.nan), where=inverses > 0)
