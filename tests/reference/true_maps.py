"""Maps of rendered photos with their true cameras, which take no reconstruction."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from typecv_tk.sfm.dense.making import make_dense
from typecv_tk.sfm.ingest.inputs import hash_files
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.masks import Mask

BANDS = 24


@dataclass
class TrueMap:
    """`surfaces`, each (H, W, 3), are the points that the pixels show, or NaN."""

    map: tk.Map
    frames: list
    surfaces: list

    def dense(self, progress=False, **settings):
        return make_dense([self.map], self.frames, progress=progress, **settings)

    def depth(self, number):
        view = self.map.views[number]
        seen = self.surfaces[number] @ view.pose.R.T + view.pose.t
        return seen[..., 2] if view.camera.model == "pinhole" else np.linalg.norm(seen, axis=2)


def _filmed(draw, camera, poses, turns):
    """Under a rolling shutter, in bands of rows."""
    if turns is None:
        return draw("rock", camera, poses)
    rows, pictures = camera.height // BANDS, []
    for band in range(BANDS):
        own = tk.Camera(
            camera.width, rows, camera.fx, camera.fy, camera.cx, camera.cy - band * rows
        )
        Rs = Rotation.from_rotvec(((band + 0.5) / BANDS - 0.5) * turns).as_matrix()
        turned = [tk.Pose(R @ pose.R, R @ pose.t) for R, pose in zip(Rs, poses, strict=True)]
        pictures.append(draw("rock", own, turned))
    return np.concatenate(pictures, axis=1)


def true_map(folder, camera, poses, edit=lambda pictures: None, used=None, turns=None):
    """`edit` changes the pictures in place, `used` masks them, and `turns` are the shutter's."""
    pictures = _filmed(tk.samples.render, camera, poses, turns)
    surfaces = _filmed(tk.samples.points, camera, poses, turns)
    edit(pictures)
    folder.mkdir(exist_ok=True)
    files = [folder / f"{number}.png" for number in range(len(poses))]
    frames, views, size = [], [], (camera.width, camera.height)
    for number, (file, rgb, pose) in enumerate(zip(files, pictures, poses, strict=True)):
        Image.fromarray(rgb).save(file, compress_level=1)
        content, mask = hash_files([file])[file], None if used is None else Mask.of(used)
        key = hashlib.sha256(rgb).hexdigest()
        frames.append(
            Frame(file, None, None, key, rgb[..., 1], rgb, size, None, "", content, mask=mask)
        )
        views.append(tk.View(number, 0, None, None, camera, pose, file.name, 0, 0, frames[-1]))

    return _observed(views, frames, list(surfaces), turns)


def joined(first, second):
    views = [
        replace(view, id=n, name=f"{n}.png")
        for n, view in enumerate(first.map.views + second.map.views)
    ]
    return _observed(views, first.frames + second.frames, first.surfaces + second.surfaces)


def _observed(views, frames, surfaces, turns=None):
    points = np.concatenate([own.reshape(-1, 3)[::211] for own in surfaces])
    points = points[np.linalg.norm(points, axis=1) < 15]
    observations = []
    for number, (view, surface) in enumerate(zip(views, surfaces, strict=True)):
        pixels = view.camera.project(view.pose.apply(points))
        x, y = np.rint(pixels).clip(0, np.subtract(surface.shape[1::-1], 1)).astype(int).T
        own = np.flatnonzero(np.linalg.norm(surface[y, x] - points, axis=1) < 0.15)
        observations.append((np.full(len(own), number), own, pixels[own]))
    scene = tk.Scene(
        [view.camera for view in views], np.arange(len(views)), [view.pose for view in views],
        points, *map(np.concatenate, zip(*observations, strict=True)),
        None if turns is None else np.hstack([turns, 0 * turns]),
    )  # fmt: skip
    colors, errors = np.zeros(points.shape, np.uint8), np.zeros(len(points))
    return TrueMap(tk.Map(tuple(views), points, 0.0, colors, errors, scene), frames, surfaces)
