"""Checks of public arguments. Each returns the clean value or raises a `ValueError` naming it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """A whole number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name}={value!r}: give a whole number {limits}")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if not _is_finite(value) or not low <= value <= high:
        limits = f" of at least {low:g}" if high == math.inf else f" from {low:g} to {high:g}"
        raise ValueError(f"{name}={value!r}: give a finite number{limits * (low > -math.inf)}")
    return float(value)


def positive(name: str, value: Any, high: float = math.inf) -> float:
    """A finite number in (0, high]."""
    if not _is_finite(value) or not 0 < value <= high:
        limit = "" if high == math.inf else f" and at most {high:g}"
        raise ValueError(f"{name}={value!r}: give a finite number above 0{limit}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name}={value!r}: give True or False")
    return bool(value)


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    """One of the allowed words."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name}={value!r}: choose from {', '.join(map(repr, allowed))}")
    return value


def real_array(name: str, value: ArrayLike, finite: bool = True) -> np.ndarray:
    """An array of real numbers, in its own dtype and possibly the caller's memory."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: give an array of real numbers") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} has dtype {array.dtype}: give an array of real numbers")
    if finite and array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity: remove or replace those values")
    return array


def points(name: str, value: ArrayLike, dimensions: int = 2, finite: bool = True) -> np.ndarray:
    """A new float64 array (N, dimensions), from that shape or (N, 1, dimensions)."""
    array = real_array(name, value, finite)
    if array.size and array.shape[1:] not in ((dimensions,), (1, dimensions)):
        raise ValueError(f"{name} has shape {array.shape}: give (N, {dimensions})")
    return array.astype(np.float64, order="C").reshape(-1, dimensions)


def image(name: str, value: ArrayLike) -> np.ndarray:
    """A grey (H, W), RGB or RGBA (H, W, 3 or 4) image, in its own dtype and strides."""
    array = real_array(name, value)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (3, 4)):
        raise ValueError(f"{name} has shape {array.shape}: give (H, W), (H, W, 3) or (H, W, 4)")
    return array


def same_length(**arrays: np.ndarray) -> None:
    """Arrays that correspond row by row."""
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = " and ".join(f"{name} has {len(array)} rows" for name, array in arrays.items())
        raise ValueError(f"{lengths}: give them the same number")


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
