"""A map as stereo takes it: ideal pinholes, one for each view or six for a panorama."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from typecv_tk import lenses, segments
from typecv_tk.camera import Camera, centers
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.undistortion import Undistortion, videos_of

# A panorama sees several times as much as a photo, so it may be this many times as wide.
PANORAMA_ZOOM = 2


def shrunk(camera: Camera, edge: int) -> Camera:
    """A view's own camera, at the size that stereo works at."""
    return _zoomed(camera, _zoom(camera, edge))


def _zoom(camera: Camera, edge: int) -> float:
    longest = edge * (PANORAMA_ZOOM if lenses.is_panorama(camera.lens) else 1)
    return min(longest / max(camera.width, camera.height), 1)


def _zoomed(camera: Camera, zoom: float) -> Camera:
    return camera.resized(*(max(round(zoom * side), 2) for side in (camera.width, camera.height)))


class Pinholes:
    """The pictures of an export, shrunk to `edge`. View v has the pinholes `of_view(v)`."""

    def __init__(self, found: Map, edge: int):
        scene = found.scene
        self.undistortion = Undistortion(scene, videos_of(found.views))
        ideal, cutouts = self.undistortion.scene(), self.undistortion.cutouts
        self._firsts = segments.offsets_of(list(map(len, cutouts)))
        self.views = segments.owners(self._firsts)
        zooms = np.array([_zoom(camera, edge) for camera in scene.cameras])[scene.view_cameras]
        self.cameras = [
            _zoomed(ideal.cameras[number], zoom)
            for number, zoom in zip(ideal.view_cameras, zooms[self.views], strict=True)
        ]
        self.poses, self.points = ideal.poses, ideal.points
        self.centers = centers(self.poses)
        self.lenses = np.array([(c.fx, c.fy, c.cx, c.cy) for c in self.cameras])
        self.sizes = np.array([(c.width, c.height) for c in self.cameras])
        self.observers, self.observed = ideal.observed_views, ideal.observed_points

    def __len__(self) -> int:
        return len(self.cameras)

    def of_view(self, view: int) -> range:
        return range(self._firsts[view], self._firsts[view + 1])

    @cached_property
    def seen(self) -> Sequence[np.ndarray]:
        """The numbers of the sparse points that each pinhole sees."""
        offsets, order = segments.group_by(self.observers, len(self))
        return np.split(self.observed[order], offsets[1:-1])

    def seen_points(self, number: int) -> np.ndarray:
        """In the pinhole's frame, and all in front of it."""
        pose = self.poses[number]
        points = self.points[self.seen[number]] @ pose[:, :3].T + pose[:, 3]
        return points[points[:, 2] > 0]

    def moves(self, numbers: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[R | t] (N, K, 3, 4) from the frames of N pinholes to those of K others each."""
        R = self.poses[others, :, :3] @ self.poses[numbers, None, :, :3].swapaxes(-1, -2)
        apart = self.centers[numbers, None] - self.centers[others]
        return np.concatenate([R, self.poses[others, :, :3] @ apart[..., None]], axis=-1)
