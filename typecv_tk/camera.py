"""Cameras and poses, the two values that every geometric call shares."""

import math
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, lenses
from typecv_tk.kernels.lenses import MODELS, columns
from typecv_tk.results import result

_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")


@dataclass(frozen=True, repr=False)
class Camera:
    """A lens and its picture's size. The centre of the top-left pixel is (0, 0).

    `model` is "pinhole", "fisheye" or "equirectangular", and the coefficients mean what they do in
    OpenCV. With only k1 and k2, a pinhole gives pixel = f · (1 + k1 r² + k2 r⁴) · (x/z, y/z) + c.
    A distortion that folds back inside the picture is refused.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    _: KW_ONLY
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    k5: float = 0.0
    k6: float = 0.0
    model: str = "pinhole"

    def __post_init__(self) -> None:
        self._check_fields()
        if (radius_px := lenses.fold_radius_px(self.lens)) is not None:
            raise ValueError(
                f"{self!r} folds back {radius_px:.0f} px from its principal point, inside its"
                " picture: give all of the calibration's coefficients with Camera.from_opencv, or"
                " calibrate again with the target in the corners"
            )

    def _check_fields(self) -> None:
        clean: dict[str, Any] = vars(self)
        clean |= {n: checks.integer(n, clean[n], 1) for n in ("width", "height")}
        clean |= {n: checks.positive(n, clean[n]) for n in ("fx", "fy")}
        clean |= {n: checks.number(n, clean[n]) for n in ("cx", "cy", *_COEFFICIENTS)}
        checks.choice("model", self.model, lenses.NAMES)
        for name in _COEFFICIENTS:
            if clean[name] and name not in self._columns:
                raise ValueError(f"{name}={clean[name]!r}: a {self.model} camera has no {name}")

    @classmethod
    def estimated(cls, **values: Any) -> "Camera":
        """A camera from a fit or a file. It may fold, since a fit says nothing beyond its data."""
        camera = object.__new__(cls)
        vars(camera).update({f.name: values.get(f.name, f.default) for f in fields(cls)})
        camera._check_fields()
        return camera

    @classmethod
    def from_lens(cls, lens: np.ndarray) -> "Camera":
        """The inverse of `lens`. It may fold."""
        model, row = lenses.model_of(lens), lens.tolist()
        width, height = map(int, row[lenses.SIZE])
        return cls.estimated(
            width=width, height=height, model=model.NAME,
            **dict(zip(("fx", "fy", "cx", "cy"), row, strict=False)),
            **{name: row[column] for name, column in model.COEFFICIENTS.items()},
        )  # fmt: skip

    @classmethod
    def centered(
        cls, width: int, height: int, focal_ratio: float, model: str = "pinhole"
    ) -> "Camera":
        """An ideal camera whose focal length is `focal_ratio` times its long side."""
        focal = focal_ratio * max(width, height)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, model=model)

    @classmethod
    def equirectangular(cls, width: int, height: int) -> "Camera":
        """The whole sphere, with +z in its middle. fx and fy are pixels per radian."""
        width, height = checks.integer("width", width, 1), checks.integer("height", height, 1)
        focals, middle = (width / math.tau, height / math.pi), ((width - 1) / 2, (height - 1) / 2)
        return cls(width, height, *focals, *middle, model="equirectangular")

    @classmethod
    def from_opencv(
        cls, K: ArrayLike, dist: ArrayLike | None, size: tuple[int, int], fisheye: bool = False
    ) -> "Camera":
        """From `cv2.calibrateCamera` (4, 5 or 8 coefficients) or `cv2.fisheye.calibrate` (4).

        `size` is (width, height).
        """
        matrix = checks.real_array("K", K)
        if matrix.shape != (3, 3) or matrix[1, 0] or (matrix[2] != (0, 0, 1)).any():
            raise ValueError(f"K={matrix.tolist()}: give [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
        if np.shape(size) != (2,):
            raise ValueError(f"size={size!r}: give (width, height)")
        (fx, skew, cx), (_, fy, cy), _ = matrix.tolist()
        if abs(skew) * size[1] > abs(fy):  # half a pixel, at the top and the bottom
            raise ValueError(f"K has a skew of {skew:g}: calibrate with the skew fixed at 0")
        model = "fisheye" if checks.flag("fisheye", fisheye) else "pinhole"
        names, counts = (
            MODELS[lenses.NAMES.index(model)].COEFFICIENTS,
            (4,) if fisheye else (4, 5, 8),
        )
        values = checks.real_array("dist", [0] * 4 if dist is None else dist).ravel().tolist()
        if len(values) not in counts and (len(values) < len(names) or any(values[len(names) :])):
            raise ValueError(
                f"dist has {len(values)} coefficients: give {' or '.join(map(str, counts))}"
                f" for a {model} camera, in the order {', '.join(names)}"
            )
        return cls(*size, fx, fy, cx, cy, **dict(zip(names, values, strict=False)), model=model)

    @property
    def K(self) -> np.ndarray:
        """The 3×3 calibration matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def dist(self) -> np.ndarray:
        """The distortion coefficients, as OpenCV takes them for this model."""
        return np.array([getattr(self, name) for name in self._columns])

    @property
    def lens(self) -> np.ndarray:
        """The camera as one row of numbers, as the kernels take it."""
        lens = np.zeros(columns.COUNT)
        lens[: columns.R2] = self.fx, self.fy, self.cx, self.cy
        lens[columns.WIDTH :] = self.width, self.height, lenses.NAMES.index(self.model)
        lens[list(self._columns.values())] = self.dist
        return lens

    @property
    def _columns(self) -> dict[str, int]:
        return MODELS[lenses.NAMES.index(self.model)].COEFFICIENTS

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera for its image stretched to another size."""
        size = checks.integer("width", width, 1), checks.integer("height", height, 1)
        if size == (self.width, self.height):
            return self
        return Camera.from_lens(lenses.resized(self.lens, np.array(size)))

    def project(self, points: ArrayLike) -> np.ndarray:
        """The pixels (N, 2) of points (N, 3) given in the camera's frame."""
        return lenses.project(self.lens, checks.points("points", points, 3))

    def rays(self, pixels: ArrayLike) -> np.ndarray:
        """The unit rays (N, 3) of pixels (N, 2), in the camera's frame; NaN where none lands."""
        pixels = checks.points("pixels", pixels)
        rays = lenses.rays(self.lens[None], np.zeros(len(pixels), np.int32), pixels)
        lengths = np.linalg.norm(rays, axis=1, keepdims=True)
        return rays / np.where(lengths, lengths, np.nan)

    def __repr__(self) -> str:
        shown = (f for f in fields(self) if not f.kw_only or getattr(self, f.name) != f.default)
        return f"Camera({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in shown)})"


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


def are_rotations(matrices: np.ndarray) -> bool:
    """Whether (..., 3, 3) matrices are rotations, to the digits that files usually keep."""
    gram = matrices @ matrices.swapaxes(-1, -2)
    return bool((np.abs(gram - np.eye(3)) < 1e-3).all() and (np.linalg.det(matrices) > 0).all())


def centers(poses: np.ndarray) -> np.ndarray:
    """The centres (N, 3) of poses given as matrices (N, 3, 4)."""
    return -np.einsum("nji,nj->ni", poses[:, :, :3], poses[:, :, 3])


def scaled_motions(motions: np.ndarray, scale: float) -> np.ndarray:
    """Shutter motions (V, 6), each a turn and a shift, in a world `scale` times as large."""
    return motions * np.repeat([1, scale], 3)


def residuals_px(
    poses: np.ndarray,
    lens_rows: np.ndarray,
    motions: np.ndarray | None,
    points: np.ndarray,
    pixels: np.ndarray,
) -> np.ndarray:
    """Projection minus observation (M, 2). Every argument has a row for each observation."""
    in_camera = np.einsum("nij,nj->ni", poses[:, :, :3], points) + poses[:, :, 3]
    if motions is not None and motions.any():
        in_camera = lenses.at_readout(lens_rows, motions, in_camera, pixels)
    return lenses.difference(lens_rows, lenses.project(lens_rows, in_camera), pixels)
