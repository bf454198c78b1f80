"""The text format of "Bundle Adjustment in the Large", whose cameras look down −z with y up."""

import bz2

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk.camera import Camera
from typecv_tk.errors import InputError
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.scene import Scene

_FLIP = np.array([1, -1, -1])


def read_bal(path: PathLike) -> Scene:
    """A BAL problem, plain or .bz2, with a camera for each view.

    BAL states no image size, and its pixels are measured from the image centre. So cx = cy = 0,
    and each camera's size is that which would hold all the observations.
    """
    path = as_path("path", path)
    try:
        stored = path.read_bytes()
        text = bz2.decompress(stored) if path.suffix.lower() == ".bz2" else stored
        return _parse(np.array(text.decode("utf-8-sig").split(), float))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as a BAL problem: {error}") from error


def write_bal(path: PathLike, scene: Scene) -> None:
    """Write a scene as a BAL problem, compressed if the name ends in .bz2.

    BAL gives each view its own camera, with square pixels and no principal point: observations
    are shifted, and stretched by fx / fy, to suit. It holds only pinholes with k1 and k2.
    """
    if scene.motions is not None or any(
        c.model != "pinhole" or c.dist[2:].any() for c in scene.cameras
    ):
        raise ValueError(
            "scene has a lens or a shutter that BAL cannot hold: give pinholes with k1 and k2"
        )
    path, lenses = as_path("path", path), scene.lenses[scene.view_cameras]
    seen_by = lenses[scene.observed_views]
    pixels = (scene.pixels - seen_by[:, 2:4]) * (seen_by[:, :1] / seen_by[:, :2]) * _FLIP[:2]
    poses = _FLIP[:, None] * scene.poses
    rotations = Rotation.from_matrix(poses[:, :, :3]).as_rotvec()
    cameras = np.column_stack([rotations, poses[:, :, 3], lenses[:, [0, 4, 5]]])
    observations = zip(scene.observed_views, scene.observed_points, pixels.tolist(), strict=True)
    lines = [
        f"{len(poses)} {len(scene.points)} {len(pixels)}",
        *(f"{view} {point} {x!r} {y!r}" for view, point, (x, y) in observations),
        *map(repr, np.concatenate([cameras.ravel(), scene.points.ravel()]).tolist()),
    ]
    text = "\n".join([*lines, ""]).encode()
    with replacing(path) as draft:
        draft.write_bytes(bz2.compress(text) if path.suffix.lower() == ".bz2" else text)


def _parse(numbers: np.ndarray) -> Scene:
    if len(numbers) < 3 or not np.isfinite(numbers).all() or (numbers[:3] % 1).any():
        raise ValueError("it must begin with three counts, and hold only finite numbers")
    view_count, point_count, count = numbers[:3].tolist()
    ends = np.cumsum([3, 4 * count, 9 * view_count, 3 * point_count])
    if min(view_count, point_count, count) < 1 or len(numbers) != ends[-1]:
        raise ValueError(f"its counts call for {ends[-1]:.12g} numbers, and it has {len(numbers)}")
    _, observations, cameras, points = np.split(numbers, ends[:-1].astype(int))
    observations, cameras = observations.reshape(-1, 4), cameras.reshape(-1, 9)
    indices, pixels = observations[:, :2], observations[:, 2:] * _FLIP[:2]
    if (indices % 1).any() or (np.abs(indices) > len(numbers)).any():
        raise ValueError("an observation's view or point is not an index")
    width, height = (int(extent) * 2 + 2 for extent in np.abs(pixels).max(axis=0))
    rotations = Rotation.from_rotvec(cameras[:, :3]).as_matrix()
    return Scene(
        cameras=tuple(
            Camera.estimated(width=width, height=height, fx=f, fy=f, cx=0, cy=0, k1=k1, k2=k2)
            for f, k1, k2 in cameras[:, 6:]
        ),
        view_cameras=np.arange(len(cameras)),
        poses=_FLIP[:, None] * np.concatenate([rotations, cameras[:, 3:6, None]], axis=2),
        points=points.reshape(-1, 3),
        observed_views=indices[:, 0].astype(int),
        observed_points=indices[:, 1].astype(int),
        pixels=pixels,
    )
