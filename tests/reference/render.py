"""Ray casting without tiles, bounding balls or single precision."""

import cv2
import numpy as np


def solid_reach(world, origins, rays):
    """The multiple of each ray at which it first enters a solid; infinite if it never does."""
    reach = np.full(len(rays), np.inf)
    for ball, planes in zip(world.balls, world.planes, strict=True):
        slopes, room = rays @ planes[:3], planes[3] - (origins - ball[:3]) @ planes[:3]
        with np.errstate(divide="ignore"):
            last_entry = np.where(slopes < 0, room / slopes, 0).max(axis=1)
        inside = (last_entry[:, None] * slopes <= room + 1e-9).all(axis=1)
        reach = np.where(inside & (last_entry > 0), np.minimum(reach, last_entry), reach)
    return reach


def surface_points(world, camera, pose):
    """The first point (H, W, 3) along each pixel's ray; NaN if none."""
    pixels = np.indices((camera.height, camera.width), float)[::-1].reshape(2, -1).T
    distorted = (pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    radii = np.linspace(0, 1.5, 100_000)
    bent = radii * (1 + camera.k1 * radii**2 + camera.k2 * radii**4)
    squared = np.interp(np.linalg.norm(distorted, axis=1), bent, radii)[:, None] ** 2
    xy = distorted / (1 + camera.k1 * squared + camera.k2 * squared**2)
    rays = np.column_stack([xy, np.ones(len(xy))]) @ pose.R
    depths = np.where(rays[:, 2] < 0, -pose.center[2] / rays[:, 2], np.inf)
    depths = np.minimum(depths, solid_reach(world, pose.center, rays))
    depths[np.isinf(depths)] = np.nan
    return (pose.center + depths[:, None] * rays).reshape(camera.height, camera.width, 3)


def sample(image, pixels):
    """`image` at `pixels` (H, W, 2), in floats."""
    return cv2.remap(image.astype(np.float32), pixels.astype(np.float32), None, cv2.INTER_LANCZOS4)
