"""A video's path through a map."""

from dataclasses import field
from typing import NamedTuple

import numpy as np

from typecv_tk.camera import Camera, Pose
from typecv_tk.results import result
from typecv_tk.sfm.posing.anchors import Anchors


@result
class Trajectory:
    """Every frame of the video `result.sources[source]`, in the world of `result.maps[map]`.

    `frames` are their numbers and `times` their seconds. `poses` and `cameras`, in the source's
    pixels, are None for a frame that is not `ok`. Under a rolling shutter, a pose is that of the
    middle row, and `motions` (N, 6) are as in a `Scene`; they are zero otherwise.
    """

    source: int
    map: int
    frames: np.ndarray
    times: np.ndarray
    ok: np.ndarray
    poses: tuple[Pose | None, ...] = field(repr=False)
    cameras: tuple[Camera | None, ...] = field(repr=False)
    motions: np.ndarray = field(repr=False)

    @property
    def centers(self) -> np.ndarray:
        """Where the camera stood (N, 3); NaN for a frame that is not `ok`."""
        return np.array([pose.center if pose else np.full(3, np.nan) for pose in self.poses])


class Tracked(NamedTuple):
    """A trajectory, with the viewpoints of the frames that are ok, and every frame's sharpness.

    That is NaN for a frame which may not be exported, since it lacks a mask or was dropped.
    """

    anchors: Anchors
    trajectory: Trajectory
    viewpoints: np.ndarray
    sharpness: np.ndarray
