"""Normalises pixels and points, so that the estimators are well conditioned."""

import numpy as np

from typecv_tk.camera import Camera
from typecv_tk.lenses import rays


def camera_rays(name: str, camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """The `rays` of pixels. `name` is the caller's argument, for the error if it is no camera."""
    if not isinstance(camera, Camera):
        raise ValueError(f"{name} is a {type(camera).__name__}: give a tk.Camera")
    return rays(camera.lens[None], np.zeros(len(pixels), np.int32), pixels)


def center_and_radius(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of points (..., N, D) and their median distance from it, robust to outliers."""
    center = np.median(points, axis=-2)
    distances = np.linalg.norm(points - center[..., None, :], axis=-1)
    median, greatest = np.median(distances, axis=-1), distances.max(axis=-1)
    return center, np.select([median > 0, greatest > 0], [median, greatest], 1.0)
