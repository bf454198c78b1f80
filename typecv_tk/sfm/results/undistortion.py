"""Turns cameras, with their pictures and observations, into centred pinholes."""

from dataclasses import replace

import cv2
import numpy as np

from typecv_tk.camera import Camera
from typecv_tk.geometry.coordinates import camera_rays, rays
from typecv_tk.scene import Scene


def pinhole(camera: Camera) -> Camera:
    """The same size and axis, centred and undistorted, and zoomed in until no edge is blank.

    Some trainers take the middle of the image for the principal point, whatever a model says.
    """
    last, along = np.array([camera.width - 1, camera.height - 1]), np.linspace(0, 1, 33)
    centered = replace(camera, cx=last[0] / 2, cy=last[1] / 2, k1=0, k2=0)
    if centered == camera:
        return camera
    zoom = 1.0
    for axis in (0, 1):
        for side, outward in ((0, -1), (1, 1)):
            edge = np.outer(along, last)
            edge[:, axis] = side * last[axis]
            reach_px = outward * camera_rays("camera", camera, edge)[:, axis] * camera.lens[axis]
            if reach_px.min() <= 0:
                raise ValueError(f"{camera} cannot be centred: its axis lies outside its picture")
            zoom = max(zoom, last[axis] / 2 / reach_px.min())
    return replace(centered, fx=camera.fx * zoom, fy=camera.fy * zoom)


class Undistorter:
    """Redraws a camera's pictures as an ideal one would have taken them."""

    def __init__(self, camera: Camera, ideal: Camera):
        size = camera.width, camera.height
        distortion = np.array([camera.k1, camera.k2, 0, 0])
        self._places = cv2.initUndistortRectifyMap(
            camera.K, distortion, np.eye(3), ideal.K, size, cv2.CV_32FC1
        )

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        return cv2.remap(picture, *self._places, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def undistorted_scene(scene: Scene) -> Scene:
    """The scene with `pinhole` cameras, and the observations where those would have seen them."""
    ideal = replace(scene, cameras=tuple(map(pinhole, scene.cameras)))
    seen_by = scene.view_cameras[scene.observed_views]
    lenses = ideal.lenses[seen_by]
    normalised = rays(scene.lenses, seen_by, scene.pixels)[:, :2]
    return replace(ideal, pixels=normalised * lenses[:, :2] + lenses[:, 2:4])
