"""Turns the images that users give into the grey ones that kernels take."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks

MAX_INTENSITY = 1e15  # kernels sum squares in float32


def grey(name: str, value: ArrayLike) -> np.ndarray:
    """The argument `name` as contiguous grey (H, W): uint8 if it is grey uint8, else float32.

    Bytes stay bytes, a quarter of the upload, and stand for 0..1. Other integers are scaled to
    0..1 by their type's range; floats are taken as they are. May share the caller's memory.
    """
    image = checks.image(name, value)
    if image.size == 0:
        return np.zeros(image.shape[:2], np.uint8)
    if image.dtype == np.uint8 and image.ndim == 2:
        return np.ascontiguousarray(image)
    if image.dtype.kind == "f" and float(max(image.max(), -image.min())) > MAX_INTENSITY:
        raise ValueError(f"{name} holds values beyond ±{MAX_INTENSITY:g}: scale or replace them")
    values: np.ndarray = np.ascontiguousarray(image, np.float32)
    if values.ndim == 3:
        values = cv2.cvtColor(values, cv2.COLOR_RGBA2GRAY)
    if image.dtype.kind in "iu":
        limits = np.iinfo(image.dtype)
        if limits.min:
            values -= np.float32(limits.min)
        values /= np.float32(limits.max - limits.min)
    return values


def rgb_bytes(name: str, value: ArrayLike) -> np.ndarray:
    """Any image as uint8 (H, W, 3), which may be the caller's memory."""
    image = checks.image(name, value)
    if image.dtype != np.uint8:
        low, high = 0, 1
        if image.dtype.kind in "iu":
            low, high = np.iinfo(image.dtype).min, np.iinfo(image.dtype).max
        unit = (image.astype(np.float64) - low) / (high - low)
        image = np.rint(255 * unit.clip(0, 1)).astype(np.uint8)
    return np.ascontiguousarray(np.dstack([image] * 3) if image.ndim == 2 else image[..., :3])
