"""Cameras and poses, the two values that every geometric call shares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.results import result


@dataclass(frozen=True)
class Camera:
    """A pinhole with radial distortion: pixel = f · (1 + k1 r² + k2 r⁴) · (x/z, y/z) + c.

    The centre of the top-left pixel is (0, 0).
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), 1))
        for name in ("fx", "fy"):
            object.__setattr__(self, name, checks.positive(name, getattr(self, name)))
        for name in ("cx", "cy", "k1", "k2"):
            object.__setattr__(self, name, checks.number(name, getattr(self, name)))

    @classmethod
    def centered(cls, width: int, height: int, focal_ratio: float) -> "Camera":
        """An ideal camera whose focal length is `focal_ratio` times its long side."""
        focal = focal_ratio * max(width, height)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @property
    def K(self) -> np.ndarray:
        """The 3×3 calibration matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def lens(self) -> np.ndarray:
        """(fx, fy, cx, cy, k1, k2), as the kernels take a camera."""
        return np.array([self.fx, self.fy, self.cx, self.cy, self.k1, self.k2])

    def with_lens(self, lens: np.ndarray) -> "Camera":
        """A camera of this size with another `lens`."""
        return Camera(self.width, self.height, *lens)

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera for its image stretched to another size."""
        if (width, height) == (self.width, self.height):
            return self
        sx, sy = width / self.width, height / self.height
        cx, cy = zoomed(self.cx, sx), zoomed(self.cy, sy)
        return replace(
            self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy
        )

    def project(self, points: ArrayLike) -> np.ndarray:
        """The pixels (N, 2) of points (N, 3) given in the camera's frame."""
        return project(self.lens, checks.points("points", points, 3))


@result
class Pose:
    """Camera from world: Xc = R @ Xw + t, looking down +z with y down."""

    R: np.ndarray
    t: np.ndarray

    def __post_init__(self) -> None:
        rotation = checks.real_array("R", self.R).astype(np.float64)
        translation = checks.real_array("t", self.t).astype(np.float64).ravel()
        if rotation.shape != (3, 3) or not are_rotations(rotation):
            raise ValueError(f"R={rotation.tolist()}: give a 3×3 rotation matrix")
        if translation.shape != (3,):
            raise ValueError(f"t has {translation.size} numbers: give 3")
        object.__setattr__(self, "R", rotation)
        object.__setattr__(self, "t", translation)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Pose":
        """The pose of a 3×4 matrix [R | t]."""
        return cls(matrix[:3, :3], matrix[:3, 3])

    @property
    def matrix(self) -> np.ndarray:
        """The 3×4 matrix [R | t]."""
        return np.column_stack([self.R, self.t])

    @property
    def center(self) -> np.ndarray:
        """Where the camera stands in the world."""
        return -self.R.T @ self.t

    def apply(self, points: ArrayLike) -> np.ndarray:
        """World points (N, 3) in the camera's frame."""
        return checks.points("points", points, 3) @ self.R.T + self.t


def zoomed(pixels: Any, zoom: Any) -> Any:
    """Pixel coordinates, as numbers or arrays, in the same image at `zoom` times its size."""
    return (pixels + 0.5) * zoom - 0.5


def are_rotations(matrices: np.ndarray) -> bool:
    """Whether (..., 3, 3) matrices are rotations, to the digits that files usually keep."""
    gram = matrices @ matrices.swapaxes(-1, -2)
    return bool((np.abs(gram - np.eye(3)) < 1e-3).all() and (np.linalg.det(matrices) > 0).all())


def centers(poses: np.ndarray) -> np.ndarray:
    """The centres (N, 3) of poses given as matrices (N, 3, 4)."""
    return -np.einsum("nji,nj->ni", poses[:, :, :3], poses[:, :, 3])


def project(lenses: np.ndarray, in_camera: np.ndarray) -> np.ndarray:
    """The pixels of points (N, 3) in their cameras' frames, through one lens or one each."""
    xy = in_camera[:, :2] / in_camera[:, 2:]
    r2 = (xy**2).sum(axis=1, keepdims=True)
    gain = 1 + r2 * (lenses[..., 4:5] + r2 * lenses[..., 5:6])
    return xy * gain * lenses[..., :2] + lenses[..., 2:4]
