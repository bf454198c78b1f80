"""Functions that are written once, for kernels and for NumPy arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import taichi as ti


def shared_func(function: Callable[..., Any]) -> Any:
    """Like `ti.pyfunc`, which takes a call for kernel code while any thread compiles a kernel."""
    in_kernel = ti.pyfunc(function)

    @functools.wraps(in_kernel)
    def either(*arguments: Any) -> Any:
        on_host = any(isinstance(argument, np.ndarray) for argument in arguments)
        return (function if on_host else in_kernel)(*arguments)

    return either
