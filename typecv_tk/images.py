"""Turns the images that users give into the grey ones that kernels take, or into bytes."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks

MAX_INTENSITY = 1e15  # kernels sum squares in float32

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_DARKEST = 1 / 4  # a picture that stays under this share of a white was not made for that white
_FAINTEST = 1 / 16  # one that spans less of its own level sits on a pedestal, as thermal ones do
_LIKE = 8  # scales within this factor of each other can serve for each other
_FEWEST_STEPS = 16  # a picture with fewer values is a drawing or a mask
_STRIP_VALUES = 2**20


class Span(NamedTuple):
    """The values of an array that stand for black and for white."""

    black: float
    white: float


class Scale(NamedTuple):
    """intensity = black + unit · level, where a picture's levels run from 0 to about 1.

    Kernels that work on levels have the same precision and thresholds at any gain.
    """

    black: float = 0.0
    unit: float = 1.0

    def levels(self, grey: np.ndarray) -> np.ndarray:
        """Those of a `grey`, in the same form. May share its memory."""
        if self == Scale():
            return grey
        intensities = grey / np.float32(255) if grey.dtype == np.uint8 else grey
        return (intensities - np.float32(self.black)) / np.float32(self.unit)


def grey(name: str, value: ArrayLike) -> np.ndarray:
    """The argument `name` as contiguous grey (H, W): uint8 if it is grey uint8, else float32.

    Bytes stay bytes, a quarter of the upload, and stand for 0..1. The values are intensities, as
    `type_span` says. May share the caller's memory.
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
    black, white = type_span(image.dtype)
    if black:
        values -= np.float32(black)
    if white != 1:
        values /= np.float32(white - black)
    return values


def type_span(dtype: np.dtype) -> Span:
    """The values of intensity 0 and 1: the range of an 8- or 16-bit integer, else 0 and 1."""
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        return Span(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Span(0, 1)


def span_of(image: np.ndarray) -> Span:
    """Judged by the values, since a type does not tell: 12 bits come in 16, and bytes as floats."""
    if image.dtype == np.uint8 or image.size == 0:
        return type_span(image.dtype)
    colours = image[..., :3] if image.ndim == 3 else image
    low, high = float(colours.min()), float(colours.max())
    is_whole = image.dtype.kind in "iu"
    if is_whole and low >= 0 and high <= 255:
        return Span(0, 255)
    if 0 < high - low < _FAINTEST * abs(high):
        return Span(low, high)
    if not is_whole and high > 1:
        high = _without_glints(colours, high)
    usual = [Span(0, white) for white in _USUAL_WHITES]
    if is_whole:
        usual.append(Span(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max))
    low = min(low, 0)
    for black, white in usual:
        if black <= low and high <= white and high - low > _DARKEST * (white - black):
            return Span(black, white)
    return Span(low, high if high > low else low + max(abs(low), 1))


def _without_glints(colours: np.ndarray, brightest: float) -> float:
    """In linear light made for 0..1, the sun or a lamp may still be a thousand times as bright."""
    bright = float(np.quantile(_sample(colours), 0.99))
    return max(bright, 1) if 0 < bright < min(2, brightest / 2) else brightest


def _sample(image: np.ndarray) -> np.ndarray:
    step = 1 + math.isqrt(image.shape[0] * image.shape[1]) // 128
    return np.atleast_3d(image)[::step, ::step, :3].astype(np.float64)


def proportional_scale_of(image: ArrayLike) -> Scale:
    """As `scale_of`, but in exact proportion to the gain, for thresholds that are shares of white.

    White is the brightest value. Bytes have theirs 255 steps up, and so do bytes times any gain.
    """
    array, scale = np.asarray(image), scale_of(image)
    black, white = span_of(array)
    if black != 0 or (array.dtype.kind in "iu" and white == 255):
        return scale
    brightest = min(float(np.atleast_3d(array)[..., :3].max()), white)
    steps = np.diff(np.unique(_sample(array)))
    as_bytes = 255 * float(np.median(steps)) if len(steps) >= _FEWEST_STEPS else 0
    share = max(brightest, as_bytes) / white
    # What is off the usual white by rounding alone keeps it.
    return scale if share == 0 or abs(share - 1) < 0.001 else Scale(scale.black, scale.unit * share)


def scale_of(image: ArrayLike, like: Scale | None = None) -> Scale:
    """The scale of a checked image. It is `like`, that of an earlier one, wherever that serves."""
    array = np.asarray(image)
    (black, white), (zero, one) = span_of(array), type_span(array.dtype)
    unit = max((white - black) / (one - zero), float(np.finfo(np.float32).tiny))
    own = Scale((black - zero) / (one - zero), unit)
    if like is None or abs(own.black - like.black) > _LIKE * own.unit:
        return own
    return like if 1 / _LIKE <= own.unit / like.unit <= _LIKE else own


def scales_of(image0: ArrayLike, image1: ArrayLike, gain_bias: bool) -> tuple[Scale, Scale]:
    """Those of two images to be compared. They differ only for a method that allows for it."""
    first = scale_of(image0)
    second = scale_of(image1, like=first)
    wider = max(first, second, key=lambda scale: scale.unit)
    return (first, second) if gain_bias else (wider, wider)


def rgb_bytes(name: str, value: ArrayLike, span: Span | None = None) -> np.ndarray:
    """Any image as uint8 (H, W, 3), which may be the caller's memory. By default, in its span."""
    image = checks.image(name, value)
    colours = image[..., :3] if image.ndim == 3 else image
    if image.dtype != np.uint8:
        black, white = span or span_of(colours)
        deep, colours = colours, np.empty(colours.shape, np.uint8)
        rows = 1 + _STRIP_VALUES // max(math.prod(deep.shape[1:]), 1)
        for top in range(0, len(deep), rows):
            unit = (deep[top : top + rows].astype(np.float64) - black) / (white - black)
            colours[top : top + rows] = np.rint(255 * unit.clip(0, 1))
    return np.ascontiguousarray(np.dstack([colours] * 3) if colours.ndim == 2 else colours)
