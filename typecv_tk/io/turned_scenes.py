"""Turns the cameras of a scene upright. COLMAP takes photos as stored, whatever their EXIF says."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from typecv_tk.camera import Camera
from typecv_tk.io.files import unreadable
from typecv_tk.io.orientation import Orientation
from typecv_tk.scene import Scene

# Shrinking a picture to whole pixels changes its shape by less.
SHAPE_TOLERANCE = 0.01


def turned_upright(scene: Scene, files: Sequence[Path], sizes: Sequence[tuple[int, int]]) -> Scene:
    """The same scene for the photos `files` as they are shown, which is at these `sizes`."""
    given = [scene.cameras[number] for number in scene.view_cameras]
    orientations = list(map(_orientation, files, sizes, given))
    keys = list(zip(scene.view_cameras.tolist(), orientations, strict=True))
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    turns = np.array(list(map(_turn, orientations)))
    middles = np.array([(camera.width - 1, camera.height - 1) for camera in given]) / 2
    # About its middle, a picture turns as its camera's x and y do.
    shifts = np.einsum("vij,vj->vi", np.abs(turns[:, :2, :2]) - turns[:, :2, :2], middles)
    seen_by = scene.observed_views
    return replace(
        scene,
        cameras=tuple(_turned(scene.cameras[number], own) for number, own in numbers),
        view_cameras=np.array([numbers[key] for key in keys]),
        poses=turns @ scene.poses,
        pixels=np.einsum("nij,nj->ni", turns[seen_by, :2, :2], scene.pixels) + shifts[seen_by],
    )


def _orientation(file: Path, size: tuple[int, int], camera: Camera) -> Orientation:
    """What makes the camera's picture upright. Some tools have done that already."""
    try:
        with Image.open(file) as image:
            stored = Orientation.from_exif(image.getexif().get(ExifTags.Base.Orientation))
    except (OSError, Image.DecompressionBombError):  # such as a TIFF of floats
        stored = Orientation()
    for orientation in (stored, Orientation()):
        width, height = orientation.size(size)
        if abs(camera.width / camera.height * height / width - 1) <= SHAPE_TOLERANCE:
            if np.linalg.det(_turn(orientation)) < 0:
                raise unreadable(file, "its EXIF mirrors it, which no camera can: remove that tag")
            return orientation
    raise unreadable(
        file,
        f"it is {size[0]}×{size[1]}, but its camera in the model is {camera.width}×{camera.height}:"
        " give as images= the pictures that the model was made from",
    )


def _turn(orientation: Orientation) -> np.ndarray:
    """The upright camera's frame from the stored one's."""
    signs = np.where([orientation.reverse_x, orientation.reverse_y, False], -1.0, 1.0)
    return signs[:, None] * np.eye(3)[[1, 0, 2] if orientation.swap else [0, 1, 2]]


def _turned(camera: Camera, orientation: Orientation) -> Camera:
    turn = _turn(orientation)[:2, :2]
    middle = np.array([camera.width - 1, camera.height - 1]) / 2
    width, height = orientation.size((camera.width, camera.height))
    fx, fy = np.abs(turn) @ (camera.fx, camera.fy)
    cx, cy = turn @ (camera.cx, camera.cy) + (np.abs(turn) - turn) @ middle
    p2, p1 = turn @ (camera.p2, camera.p1)  # tangential distortion leans along this vector
    values = {"width": width, "height": height, "fx": fx, "fy": fy, "cx": cx, "cy": cy}
    return Camera.estimated(**asdict(camera) | values | {"p1": p1, "p2": p2})
