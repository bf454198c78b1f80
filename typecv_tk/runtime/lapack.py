"""Keeps LAPACK off the cores that the kernels need."""

import functools
from contextlib import AbstractContextManager

import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the controller finds it
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """For a small problem between launches. Use under `on_device`: the limit is the process's.

    LAPACK's threads spin long after a call, which made mapping on 16 cores 70% slower.
    """
    return _controller().limit(limits=1, user_api="blas")
