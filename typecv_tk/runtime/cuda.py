"""What we ask of the CUDA driver ourselves.

Taichi's own transfers send the host's array to the device and back, whichever way the data is
going, and take five times as long. And it allocates without making its context current.
"""

import ctypes
import functools
import sys
from typing import Any

import numpy as np

from typecv_tk.errors import DeviceError
from typecv_tk.kernels.internals.ndarrays import cuda_address


def has_device() -> bool:
    """Taichi would print its failure to find one."""
    count = ctypes.c_int()
    try:
        return (
            not _driver().cuInit(0)
            and not _driver().cuDeviceGetCount(ctypes.byref(count))
            and count.value > 0
        )
    except OSError:
        return False


def enter_context() -> None:
    """Lets the calling thread use the device."""
    _driver().cuCtxSetCurrent(_context())


def copy_to_device(array: Any, host: np.ndarray, start_bytes: int = 0) -> None:
    _copy("cuMemcpyHtoD_v2", cuda_address(array) + start_bytes, host.ctypes.data, host.nbytes)


def copy_to_host(host: np.ndarray, array: Any) -> None:
    _copy("cuMemcpyDtoH_v2", host.ctypes.data, cuda_address(array), host.nbytes)


@functools.cache
def locked_bytes(count: int) -> np.ndarray:
    """Page-locked memory, which lasts as long as the process. Empty if the driver has none."""
    address = ctypes.c_void_p()
    if _driver().cuMemAllocHost_v2(ctypes.byref(address), ctypes.c_size_t(count)):
        return np.zeros(0, np.uint8)
    return np.ctypeslib.as_array((ctypes.c_uint8 * count).from_address(address.value or 0))


def _copy(function: str, target: int, source: int, size: int) -> None:
    """The copy waits for earlier kernels, since they run on the same default stream."""
    if status := getattr(_driver(), function)(*map(ctypes.c_uint64, (target, source, size))):
        raise DeviceError(f"a copy between the host and the GPU failed with CUDA error {status}")


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@functools.cache
def _context() -> ctypes.c_void_p:
    """The one that Taichi uses: the first device's primary context."""
    context = ctypes.c_void_p()
    _driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    return context
