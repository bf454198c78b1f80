"""Views, points and observations as plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.camera import Camera, Pose, are_rotations, residuals_px
from typecv_tk.kernels.lenses import columns
from typecv_tk.results import result


@result
class Scene:
    """Observation i is point `observed_points[i]`, seen by view `observed_views[i]` at `pixels[i]`.

    View v has the pose `poses[v]`, a 3×4 matrix [R | t], and the camera
    `cameras[view_cameras[v]]`: views that share a camera share its calibration. `poses` may be
    given as `Pose` objects.

    Under a rolling shutter, a pose is that of the middle row, and `motions[v]` is how far the scene
    turns (a rotation vector) and shifts in the camera's frame from the first row to the last.
    """

    cameras: tuple[Camera, ...]
    view_cameras: np.ndarray
    poses: np.ndarray
    points: np.ndarray
    observed_views: np.ndarray
    observed_points: np.ndarray
    pixels: np.ndarray
    motions: np.ndarray | None = None

    def __post_init__(self) -> None:
        cameras = (self.cameras,) if isinstance(self.cameras, Camera) else tuple(self.cameras)
        if not all(isinstance(camera, Camera) for camera in cameras):
            raise ValueError("cameras holds something else: give a sequence of tk.Camera")
        matrices = [pose.matrix if isinstance(pose, Pose) else pose for pose in self.poses]
        poses = checks.real_array("poses", matrices or np.empty((0, 3, 4))).astype(np.float64)
        if poses.shape[1:] != (3, 4) or not are_rotations(poses[:, :, :3]):
            raise ValueError(f"poses has shape {poses.shape}: give (V, 3, 4), each a rigid [R | t]")
        points = checks.points("points", self.points, 3)
        clean = {
            "cameras": cameras,
            "view_cameras": _indices("view_cameras", self.view_cameras, len(cameras)),
            "poses": poses,
            "points": points,
            "observed_views": _indices("observed_views", self.observed_views, len(poses)),
            "observed_points": _indices("observed_points", self.observed_points, len(points)),
            "pixels": checks.points("pixels", self.pixels),
        }
        if self.motions is not None:
            clean["motions"] = motions = checks.points("motions", self.motions, 6)
            checks.same_length(motions=motions, poses=poses)
        for name, value in clean.items():
            object.__setattr__(self, name, value)
        checks.same_length(view_cameras=self.view_cameras, poses=self.poses)
        checks.same_length(
            observed_views=self.observed_views,
            observed_points=self.observed_points,
            pixels=self.pixels,
        )

    @property
    def lenses(self) -> np.ndarray:
        """The `lens` of each camera."""
        return np.array([camera.lens for camera in self.cameras]).reshape(-1, columns.COUNT)

    @property
    def view_motions(self) -> np.ndarray:
        """`motions`, or zeros under a global shutter."""
        return np.zeros((len(self.poses), 6)) if self.motions is None else self.motions

    def in_camera(self) -> np.ndarray:
        """The point (M, 3) of each observation, in its view's frame."""
        poses = self.poses[self.observed_views]
        points = self.points[self.observed_points]
        return np.einsum("nij,nj->ni", poses[:, :, :3], points) + poses[:, :, 3]

    def residuals(self) -> np.ndarray:
        """Projection minus observation (M, 2), in pixels."""
        views = self.observed_views
        lenses, points = self.lenses[self.view_cameras[views]], self.points[self.observed_points]
        motions = None if self.motions is None else self.motions[views]
        return residuals_px(self.poses[views], lenses, motions, points, self.pixels)


def _indices(name: str, value: ArrayLike, count: int) -> np.ndarray:
    array = checks.real_array(name, value)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}: give (N,) integers")
    if array.size and not 0 <= array.min() <= array.max() < count:
        raise ValueError(
            f"{name} runs from {array.min()} to {array.max()}: give indices from 0 to {count - 1}"
        )
    return array.astype(np.int32)
