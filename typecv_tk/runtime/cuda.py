"""Copies between the host and a CUDA device, straight through the driver.

Taichi's own transfers send the host's array to the device and back, whichever way the data is
going, and take five times as long.
"""

import ctypes
import functools
import sys
from typing import Any

import numpy as np
import taichi as ti

from typecv_tk.errors import DeviceError


def copy_to_device(array: Any, host: np.ndarray) -> None:
    _copy("cuMemcpyHtoD_v2", _address(array), host.ctypes.data, host.nbytes)


def copy_to_host(host: np.ndarray, array: Any) -> None:
    _copy("cuMemcpyDtoH_v2", host.ctypes.data, _address(array), host.nbytes)


def _address(array: Any) -> int:
    return ti.lang.impl.get_runtime().prog.get_ndarray_data_ptr_as_int(array.arr)


def _copy(function: str, target: int, source: int, size: int) -> None:
    """The copy waits for earlier kernels, since they run on the same default stream."""
    driver, context = _driver()
    arguments = map(ctypes.c_uint64, (target, source, size))
    if status := driver.cuCtxSetCurrent(context) or getattr(driver, function)(*arguments):
        raise DeviceError(f"a copy between the host and the GPU failed with CUDA error {status}")


@functools.cache
def _driver() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    """The driver, and the context that Taichi uses: the first device's primary one."""
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    return driver, context
