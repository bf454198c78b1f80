"""Checks of the arguments that the flow methods share."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images

MAX_WINDOW, MAX_LEVELS = 255, 16
MAX_PIXELS = 180_000_000  # kernels index with 32 bits


def odd_window(value: Any, low: int = 3) -> int:
    window = checks.integer("window", value, low, MAX_WINDOW)
    if window % 2 == 0:
        raise ValueError(f"window={value!r}: give an odd number, so that it has a centre")
    return window


def window_sigma(window: int, weights: Any, sigma: Any) -> float:
    """The σ of a window's weights, which is infinite for uniform ones."""
    uniform = checks.choice("weights", weights, ("uniform", "gaussian")) == "uniform"
    sigma = window / 6 if sigma is None else checks.number("sigma", sigma, 0.1, 1e6)
    return np.inf if uniform else sigma


def level_count(value: Any) -> int:
    return MAX_LEVELS if value is None else checks.integer("levels", value, 1, MAX_LEVELS)


def limit(name: str, value: Any) -> float:
    """The bound of a test, which None turns off."""
    return np.inf if value is None else checks.number(name, value, 0)


def grey_holding(name: str, image: ArrayLike, window: int) -> np.ndarray:
    """A grey image that is no smaller than the window, and no larger than the kernels can take."""
    array = checks.real_array(name, image, finite=False)
    if math.prod(array.shape[:2]) > MAX_PIXELS:
        raise ValueError(
            f"{name} has shape {array.shape}: shrink it to {MAX_PIXELS // 10**6} megapixels or less"
        )
    grey = images.grey(name, array)
    if min(grey.shape) < window:
        raise ValueError(
            f"{name} is {size_text(grey)}, smaller than the window of {window} px: "
            "give a larger image"
        )
    return grey


def grey_pair(image0: ArrayLike, image1: ArrayLike, window: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = grey_holding("image0", image0, window), grey_holding("image1", image1, 0)
    same_size(image0=first, image1=second)
    return first, second


def same_size(**named: np.ndarray) -> None:
    if len({image.shape[:2] for image in named.values()}) > 1:
        sizes = " but ".join(f"{name} is {size_text(image)}" for name, image in named.items())
        raise ValueError(f"{sizes}: give them one size")


def mask_of(mask: ArrayLike | None, **image: np.ndarray) -> np.ndarray | None:
    """Where a mask for the named image is not zero."""
    if mask is None:
        return None
    values = checks.image("mask", mask)
    same_size(mask=values, **image)
    return np.asarray(np.atleast_3d(values)[..., :3].any(axis=2))


def size_text(image: np.ndarray) -> str:
    return f"{image.shape[1]}×{image.shape[0]}"
