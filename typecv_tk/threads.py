"""Spreads NumPy's large copies over the cores. Beside a GPU they are most of the host's work."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

# More threads would only queue for the interpreter's lock.
_MAX_THREADS = 8
_ROWS_PER_TASK = 1 << 17


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map`, for a function that spends its time in NumPy and launches no kernel."""
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(core_count(), _MAX_THREADS), "typecv-copier") as pool:
        return list(pool.map(function, items))


def take(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`values[indices]`."""
    if len(indices) < 2 * _ROWS_PER_TASK:
        return values.take(indices, axis=0)
    taken = np.empty(indices.shape + values.shape[1:], values.dtype)

    def fill(first: int) -> None:
        rows = slice(first, first + _ROWS_PER_TASK)
        taken[rows] = values.take(indices[rows], axis=0)

    each(fill, range(0, len(indices), _ROWS_PER_TASK))
    return taken
