"""COLMAP's binary sparse model. Its pixel centres lie at halves, and its ids begin at 1."""

import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk import segments
from typecv_tk.camera import Camera
from typecv_tk.scene import Scene

MODEL_FILES = ("cameras.bin", "images.bin", "points3D.bin")
_PINHOLE, _OPENCV, _OPENCV_FISHEYE, _FULL_OPENCV, _EQUIRECTANGULAR = 1, 4, 5, 6, 17
_OBSERVATION = np.dtype([("pixel", "<f8", 2), ("point", "<u8")])
_POINT = np.dtype(
    [("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8"), ("length", "<u8")]
)


def write_model(folder: Path, scene: Scene, image_names: Sequence[str], colors: np.ndarray) -> None:
    """Write a scene with a global shutter. A point that two views do not see is left out."""
    seen = np.bincount(scene.observed_points, minlength=len(scene.points)) >= 2
    if not seen.all():
        rows, colors = seen[scene.observed_points], colors[seen]
        scene = replace(
            scene, points=scene.points[seen], observed_views=scene.observed_views[rows],
            observed_points=(np.cumsum(seen) - 1)[scene.observed_points[rows]],
            pixels=scene.pixels[rows],
        )  # fmt: skip
    view_offsets, by_view = segments.group_by(scene.observed_views, len(scene.poses))
    place_in_view = np.empty(len(by_view), int)
    place_in_view[by_view] = segments.ranks(view_offsets)
    contents = (
        _cameras(scene),
        _images(scene, image_names, np.split(by_view, view_offsets[1:-1])),
        _points(scene, colors, place_in_view),
    )
    for name, content in zip(MODEL_FILES, contents, strict=True):
        (folder / name).write_bytes(content)


def _cameras(scene: Scene) -> bytes:
    parts = [struct.pack("<Q", len(scene.cameras))]
    for number, camera in enumerate(scene.cameras, start=1):
        model, values = _colmap_model(camera)
        layout = f"<IiQQ{len(values)}d"
        parts.append(struct.pack(layout, number, model, camera.width, camera.height, *values))
    return b"".join(parts)


def _colmap_model(camera: Camera) -> tuple[int, list[float]]:
    """The simplest of COLMAP's models that holds the camera, and its parameters."""
    if camera.model == "equirectangular":
        return _EQUIRECTANGULAR, [camera.width, camera.height]
    matrix, dist = [camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5], camera.dist.tolist()
    if camera.model == "fisheye":
        return _OPENCV_FISHEYE, matrix + dist
    if any(dist[4:]):
        return _FULL_OPENCV, matrix + dist
    return (_OPENCV, matrix + dist[:4]) if any(dist) else (_PINHOLE, matrix)


def _images(scene: Scene, names: Sequence[str], observations: list[np.ndarray]) -> bytes:
    table = np.empty(len(scene.pixels), _OBSERVATION)
    table["pixel"], table["point"] = scene.pixels + 0.5, scene.observed_points + 1
    quaternions = Rotation.from_matrix(scene.poses[:, :, :3]).as_quat(scalar_first=True)
    parts = [struct.pack("<Q", len(names))]
    for view, (name, own) in enumerate(zip(names, observations, strict=True)):
        pose = *quaternions[view], *scene.poses[view, :, 3]
        parts += [
            struct.pack("<I7dI", view + 1, *pose, scene.view_cameras[view] + 1),
            os.fsencode(name) + b"\0",
            struct.pack("<Q", len(own)),
            table[own].tobytes(),
        ]
    return b"".join(parts)


def _points(scene: Scene, colors: np.ndarray, place_in_view: np.ndarray) -> bytes:
    count = len(scene.points)
    offsets, order = segments.group_by(scene.observed_points, count)
    errors = np.linalg.norm(scene.residuals(), axis=1)
    heads = np.empty(count, _POINT)
    heads["id"], heads["xyz"], heads["rgb"] = np.arange(count) + 1, scene.points, colors
    heads["length"] = np.diff(offsets)
    heads["error"] = np.bincount(scene.observed_points, errors, count) / heads["length"]
    entries = np.column_stack([scene.observed_views + 1, place_in_view]).astype("<u4")[order]
    # Each point's head is followed by its track.
    sizes = np.column_stack([np.full(count, _POINT.itemsize), 8 * np.diff(offsets)])
    in_head = np.repeat(np.tile([True, False], count), sizes.ravel())
    content = np.empty(len(in_head), np.uint8)
    content[in_head], content[~in_head] = heads.view(np.uint8), entries.view(np.uint8).ravel()
    return struct.pack("<Q", count) + content.tobytes()
