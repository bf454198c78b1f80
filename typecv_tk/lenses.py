"""Lenses as rows of numbers (`kernels.lenses.columns`), many at a time and of any models."""

from types import ModuleType
from typing import Any

import numpy as np

from typecv_tk.kernels.lenses import MODELS, distortion, projection
from typecv_tk.kernels.lenses.columns import CX, CY, FX, FY, HEIGHT, MODEL, R2, WIDTH, Lens
from typecv_tk.kernels.types import f32, f64, i32
from typecv_tk.runtime import download, empty, on_device, upload

NAMES = tuple(model.NAME for model in MODELS)
# The columns that come in pairs, x then y.
FOCALS, CENTER, SIZE = slice(FX, FY + 1), slice(CX, CY + 1), slice(WIDTH, HEIGHT + 1)


def model_of(lens: np.ndarray) -> ModuleType:
    return MODELS[int(lens[MODEL])]


def is_panorama(lenses: np.ndarray) -> np.ndarray:
    return np.array([model.IS_PANORAMA for model in MODELS])[lenses[..., MODEL].astype(int)]


def long_sides(lenses: np.ndarray) -> np.ndarray:
    return lenses[..., SIZE].max(axis=-1)


def zoomed(pixels: Any, zoom: Any) -> Any:
    """Pixel coordinates, as numbers or arrays, in the same image at `zoom` times its size."""
    return (pixels + 0.5) * zoom - 0.5


def resized(lenses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The same lenses for their images stretched to other sizes (width, height)."""
    zooms, stretched = sizes / lenses[..., SIZE], lenses.copy()
    stretched[..., FOCALS] *= zooms
    stretched[..., CENTER], stretched[..., SIZE] = zoomed(lenses[..., CENTER], zooms), sizes
    return stretched


def project(lenses: np.ndarray, in_camera: np.ndarray) -> np.ndarray:
    """The pixels of points (N, 3) in their cameras' frames, through one lens or one each."""
    ideal, numbers = np.empty((2, len(in_camera))), lenses[..., MODEL]
    for number, model in enumerate(MODELS):
        if (own := numbers == number).any():
            rows = slice(None) if own.all() else own
            ideal[:, rows] = model.to_plane(*in_camera[rows].T)
    distorted = np.column_stack(distortion.distort(lenses.T, *ideal))
    return distorted * lenses[..., FOCALS] + lenses[..., CENTER]


def difference(lenses: np.ndarray, pixels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`pixels - others`, the short way round in a panorama."""
    offsets, widths = pixels - others, lenses[..., WIDTH]
    offsets[:, 0] -= is_panorama(lenses) * widths * np.rint(offsets[:, 0] / widths)
    return offsets


def at_readout(
    lenses: np.ndarray, motions: np.ndarray, in_camera: np.ndarray, pixels: np.ndarray
) -> np.ndarray:
    """Where points of the middle row's frame lay when a rolling shutter exposed these pixels."""
    moved = projection.readout_phase(lenses.T, *pixels.T)[:, None] * motions
    return in_camera + np.cross(moved[:, :3], in_camera) + moved[:, 3:]


@on_device
def rays(lenses: np.ndarray, lens_of: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The ray of each pixel through its own lens, in the precision of `pixels`.

    A ray is as long as there are pixels to a radian there, so that estimators measure in pixels.
    It is zero where none lands.
    """
    if not len(pixels):
        return np.empty((0, 3), pixels.dtype)
    precision = f32 if pixels.dtype == np.float32 else f64
    found = empty((len(pixels), 3), precision)
    inputs = upload(lenses, Lens), upload(lens_of, i32), upload(pixels, precision)
    projection.pixel_rays(*inputs, precision, found)
    return download(found)


def fold_radius_px(lens: np.ndarray) -> float | None:
    """How far from the principal point the image folds back, if it does so within the picture.

    A lens that sees past its horizon may leave the picture's corners dark, so those do not count.
    """
    model = model_of(lens)
    if not lens[R2:WIDTH].any():
        return None
    radii = np.tan(np.linspace(0, np.arctan(model.MAX_RADIUS), 2000))
    distorted = radii * distortion.radial_gain(lens, radii**2)[0]
    last = np.argmax(np.append(np.diff(distorted), 0) <= 0)
    extents = np.maximum(lens[CENTER], lens[SIZE] - 1 - lens[CENTER]) / lens[FOCALS]
    needed = extents.max() if radii[last] > model.HORIZON else np.hypot(*extents)
    folds = last < len(radii) - 1 and distorted[last] < needed
    return float(distorted[last] * lens[FX]) if folds else None
