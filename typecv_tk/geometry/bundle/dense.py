"""The exact solve of a dense reduced system: by LAPACK on the CPU, and by our kernels on a GPU."""

import contextlib

import numpy as np
import scipy.linalg

from typecv_tk.kernels.bundle import cholesky
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f64, i32, vec6d
from typecv_tk.runtime import DeviceArray, download, empty, lapack, zeros

MAX_ONE_THREAD_SIZE = 2000


def solve_dense(matrix: DeviceArray, rhs: DeviceArray) -> DeviceArray | None:
    """None unless the matrix, of which the upper triangle is read, is positive definite."""
    solution, failed = (_by_lapack if on_cpu() else _by_kernels)(matrix, rhs)
    return None if failed or not np.isfinite(download(solution)).all() else solution


def _by_lapack(matrix: np.ndarray, rhs: np.ndarray) -> tuple[np.ndarray, int]:
    with lapack.one_thread() if len(matrix) <= MAX_ONE_THREAD_SIZE else contextlib.nullcontext():
        # The transpose is in LAPACK's order, with the filled triangle below.
        _, solution, failed = scipy.linalg.lapack.dposv(matrix.T, rhs.ravel(), lower=True)
    return solution.reshape(-1, 6), failed


def _by_kernels(matrix: DeviceArray, rhs: DeviceArray) -> tuple[DeviceArray, int]:
    size, failed = matrix.shape[0], zeros(1, i32)
    band, upper = empty((size + 1, cholesky.BAND), f64), empty((size, size + 1), f64)
    for first in range(0, size, cholesky.BAND):
        cholesky.factor_band(matrix, rhs, first, band, upper, failed)
    solution = empty(size // 6, vec6d)
    cholesky.substitute_back(upper, solution)
    return solution, download(failed)[0]
