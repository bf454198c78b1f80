"""Turns images and flow into what a canvas shows."""

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from typecv_tk import checks
from typecv_tk.flow import arguments, pyramid


class Tone:
    """Makes bytes of images like this one. Values beyond 0..1, or deep integers, are stretched."""

    def __init__(self, image: np.ndarray):
        image = _without_alpha(image)
        low, high = float(image.min()), float(image.max())
        if image.dtype == np.uint8:
            low, high = 0, 255
        elif low >= 0 and 0.25 < high <= 1:
            low, high = 0, 1
        self._low, self._scale = low, 255 / (high - low or 1)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        values = (_without_alpha(image).astype(np.float32) - self._low) * self._scale
        return np.rint(values).clip(0, 255).astype(np.uint8)


def displayable(**images: ArrayLike) -> list[np.ndarray]:
    """Grey or RGB bytes of each named image, in the tone of the first of its dtype."""
    arrays = [checks.image(name, image) for name, image in images.items()]
    tones = {array.dtype: Tone(array) for array in reversed(arrays)}
    return [tones[array.dtype](array) for array in arrays]


def dimmed(pixels: np.ndarray) -> np.ndarray:
    """Bytes with half the contrast, for thin marks to stand out from."""
    return pixels // 2 + 16


def intensities(grey: np.ndarray) -> np.ndarray:
    """A float32 copy of an `images.grey`, in the units that the kernels see."""
    return grey * np.float32(pyramid.unit_of(grey))


def patch(grey: np.ndarray, centre: ArrayLike, radius: int) -> np.ndarray:
    """The square of side 2·radius + 1 around (x, y), mirrored beyond the borders."""
    x, y = np.add.outer(centre, np.arange(-radius, radius + 1))
    return sampled(grey, np.dstack(np.meshgrid(x, y)))


def sampled(grey: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear values at points (H, W, 2)."""
    return ndimage.map_coordinates(grey, points.T[::-1], np.float32, order=1, mode="mirror").T


def pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """The (x, y) of each pixel, as (H, W, 2)."""
    return np.indices(shape[:2])[::-1].transpose(1, 2, 0)


def around(values: np.ndarray, middle: float, reach: float) -> np.ndarray:
    """Grey bytes that run from middle − reach to middle + reach."""
    return (127.5 + 127.5 * (values - middle) / reach).clip(0, 255).astype(np.uint8)


def shrunk(image: np.ndarray, longest: int) -> np.ndarray:
    scale = min(1, longest / max(image.shape[:2]))
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def known_flow(flow: ArrayLike | None, image0: np.ndarray) -> np.ndarray | None:
    """The argument `true_flow` as (H, W, 2), with NaN where it is unknown."""
    if flow is None:
        return None
    values = checks.real_array("true_flow", flow, finite=False)
    if values.shape not in ((2,), (*image0.shape, 2)):
        size = arguments.size_text(image0)
        raise ValueError(f"true_flow has shape {values.shape}: give (2,), or (H, W, 2) for {size}")
    values = np.where(np.abs(values) < 1e9, values, np.nan).astype(np.float32)
    return np.broadcast_to(values, (*image0.shape, 2))


def pixel_of(point: ArrayLike, shape: tuple[int, ...]) -> tuple[int, int]:
    """The pixel (x, y) of an image that is nearest to a point."""
    x, y = np.rint(point).clip(0, np.subtract(shape[1::-1], 1))
    return int(x), int(y)


def pixel_inside(point: ArrayLike, shape: tuple[int, ...]) -> tuple[int, int]:
    """The argument `point` as a pixel."""
    (xy,) = checks.points("point", np.atleast_2d(point)[None])
    if not ((xy >= -0.5) & (xy <= np.subtract(shape[1::-1], 0.5))).all():
        raise ValueError(f"point={point!r}: give (x, y) inside the {shape[1]}×{shape[0]} image")
    return pixel_of(xy, shape)


def pair_text(vector: ArrayLike) -> str:
    u, v = np.asarray(vector).round(2) + 0.0
    return f"({u:.2f}, {v:.2f})".replace("-", "−")


def _without_alpha(image: np.ndarray) -> np.ndarray:
    return image[..., :3] if image.ndim == 3 else image
