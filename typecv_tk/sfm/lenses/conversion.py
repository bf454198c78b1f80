"""Gives a lens another model, with the coefficients that keep its rays."""

from dataclasses import replace

import numpy as np

from typecv_tk import lenses
from typecv_tk.camera import Camera
from typecv_tk.kernels.lenses import MODELS


def converted(camera: Camera, model: str, zoom: float = 1) -> Camera:
    """By least squares along a half diagonal. `zoom` lengthens the lens first, as for a pinhole."""
    offsets, rays = _along_diagonal(camera)
    radii = np.hypot(*MODELS[lenses.NAMES.index(model)].to_plane(*(rays * (1, 1, zoom)).T))
    wanted = np.linalg.norm(offsets / (camera.fx, camera.fy), axis=1)
    scale, k1, k2 = np.linalg.lstsq(radii[:, None] ** [1, 3, 5], wanted)[0]
    ideal = Camera(camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy)
    longer = replace(ideal, fx=scale * camera.fx, fy=scale * camera.fy, model=model)
    return Camera.estimated(**vars(longer) | {"k1": k1 / scale, "k2": k2 / scale})


def widest_angle_deg(camera: Camera) -> float:
    """From the axis to a corner, or as far towards it as the lens has rays."""
    return float(np.degrees(np.arccos(_along_diagonal(camera)[1][:, 2].min(initial=1))))


def _along_diagonal(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.outer(np.linspace(0.025, 0.5, 20), (camera.width, camera.height))
    rays = camera.rays(offsets + np.array([camera.cx, camera.cy]))
    return offsets[~np.isnan(rays[:, 0])], rays[~np.isnan(rays[:, 0])]
