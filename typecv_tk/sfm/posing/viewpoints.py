"""A picture's pose, lens and shutter motion as one record, and the points that it sees."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk import segments
from typecv_tk.camera import centers
from typecv_tk.kernels import posing as kernel
from typecv_tk.kernels.lenses import columns
from typecv_tk.kernels.types import i32, mat34d, vec2d, vec3d, vec6d
from typecv_tk.runtime import DeviceArray, download, empty, on_device, upload

# The lens is in analysis pixels.
VIEWPOINT = np.dtype(
    [("R", "f8", (3, 3)), ("center", "f8", 3), ("lens", "f8", columns.COUNT), ("motion", "f8", 6)]
)


class Sightings(NamedTuple):
    """The map's point `numbers[i]` lies at `pixels[i]` in picture `views[i]`, which ascend."""

    views: np.ndarray
    numbers: np.ndarray
    pixels: np.ndarray
    weights: np.ndarray

    def where(self, kept: np.ndarray) -> "Sightings":
        rows = np.flatnonzero(kept)
        return Sightings(*(column.take(rows, axis=0) for column in self))

    def counts(self, view_count: int) -> np.ndarray:
        return np.bincount(self.views, minlength=view_count)

    def offsets(self, view_count: int) -> np.ndarray:
        return segments.offsets_of(self.counts(view_count))


def viewpoints_of(poses: np.ndarray, lenses: np.ndarray, motions: np.ndarray | int) -> np.ndarray:
    found = np.empty(len(poses), VIEWPOINT)
    found["R"], found["center"] = poses[:, :, :3], centers(poses)
    found["lens"], found["motion"] = lenses, motions
    return found


def poses_of(viewpoints: np.ndarray) -> np.ndarray:
    """As matrices [R | t]."""
    R = viewpoints["R"]
    return np.concatenate([R, -R @ viewpoints["center"][:, :, None]], axis=2)


def between(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """So far along the way from the first viewpoints to the second."""
    found, shares = first.copy(), shares[:, None]
    for name in ("center", "lens", "motion"):
        found[name] += shares * (second[name] - first[name])
    turns = Rotation.from_matrix(second["R"] @ first["R"].swapaxes(1, 2)).as_rotvec()
    found["R"] = Rotation.from_rotvec(shares * turns).as_matrix() @ first["R"]
    return found


def uploaded(viewpoints: np.ndarray) -> tuple[DeviceArray, ...]:
    """As `kernels.posing` takes them."""
    poses = np.concatenate([viewpoints["R"], viewpoints["center"][:, :, None]], axis=2)
    lenses, motions = viewpoints["lens"], viewpoints["motion"]
    return upload(poses, mat34d), upload(lenses, columns.Lens), upload(motions, vec6d)


@on_device
def project(
    viewpoints: np.ndarray, views: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixel of each point in its view, and flags for those that lie in the picture."""
    if not len(views):
        return np.empty((0, 2)), np.empty(0, bool)
    found = empty(len(views), vec2d)
    kernel.project_points(*uploaded(viewpoints), upload(views, i32), upload(points, vec3d), found)
    pixels = download(found)
    return pixels, pixels[:, 0] > kernel.UNSEEN
