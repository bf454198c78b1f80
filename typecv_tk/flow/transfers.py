"""`upload` and `download` that on CUDA copy straight through the driver.

Taichi's own transfers send the host's array to the device and back, whichever way the data is
going. For a 1080p flow field that takes five times as long, and longer than computing the flow.
"""

import ctypes
import functools
import sys
from typing import Any

import numpy as np
import taichi as ti
from numpy.typing import ArrayLike

from typecv_tk import runtime
from typecv_tk.errors import DeviceError
from typecv_tk.runtime import DeviceArray
from typecv_tk.runtime.arrays import _free_dropped, _layout


def upload(values: ArrayLike, element: Any) -> DeviceArray:
    if runtime.backend() != "cuda":
        return runtime.upload(values, element)
    dtype, element_shape = _layout(element)
    host = np.ascontiguousarray(values, dtype)
    array = runtime.empty(host.shape[: host.ndim - len(element_shape)], element)
    _copy("cuMemcpyHtoD_v2", _address(array), host.ctypes.data, host.nbytes)
    return array


def download(array: DeviceArray) -> np.ndarray:
    if runtime.backend() != "cuda":
        return runtime.download(array)
    host = np.empty((*array.shape, *array.element_shape), _layout(array.dtype)[0])
    _copy("cuMemcpyDtoH_v2", host.ctypes.data, _address(array), host.nbytes)
    _free_dropped()
    return host


def _address(array: DeviceArray) -> int:
    return ti.lang.impl.get_runtime().prog.get_ndarray_data_ptr_as_int(array.arr)


def _copy(function: str, target: int, source: int, size: int) -> None:
    """The copy waits for earlier kernels, since they run on the same default stream."""
    driver, context = _driver()
    arguments = map(ctypes.c_uint64, (target, source, size))
    if status := driver.cuCtxSetCurrent(context) or driver[function](*arguments):
        raise DeviceError(f"a copy between the host and the GPU failed with CUDA error {status}")


@functools.cache
def _driver() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    """The driver, and the context that Taichi uses: the first device's primary one."""
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    return driver, context
