"""Arrays that kernels take. Use them under `on_device`; none outlives a change of backend."""

from typing import Any, TypeAlias

import numpy as np
import taichi as ti
from numpy.typing import ArrayLike
from taichi.lang.matrix import MatrixType, VectorType
from taichi.lang.util import to_numpy_type

from typecv_tk.kernels.schedule import on_cpu

# A Taichi ndarray on a GPU. On the CPU it is a NumPy array, which kernels use in place.
DeviceArray: TypeAlias = Any


class _Freed:
    """Taichi never frees a vector or matrix array, nor on Vulkan one that a queued kernel uses."""

    arr: Any = None

    def __init__(self, *args: Any):
        self._runtime = ti.lang.impl.get_runtime()
        super().__init__(*args)

    def __del__(self) -> None:
        if self.arr is not None and self._runtime.prog is not None:
            self._runtime.prog.synchronize()
            self._runtime.prog.delete_ndarray(self.arr)


class _Scalars(_Freed, ti.ScalarNdarray): ...


class _Vectors(_Freed, ti.VectorNdarray): ...


class _Matrices(_Freed, ti.MatrixNdarray): ...


def zeros(shape: int | tuple[int, ...], element: Any) -> DeviceArray:
    """An array of zeros; `element` is a scalar, vector or matrix type from `kernels.types`."""
    return _allocate(shape, element, np.zeros)


def empty(shape: int | tuple[int, ...], element: Any) -> DeviceArray:
    """An array that a kernel will fill."""
    return _allocate(shape, element, np.empty)


def upload(values: ArrayLike, element: Any) -> DeviceArray:
    """`values` as an array of `element`. The CPU may share their memory: copy before writing."""
    dtype, element_shape = _layout(element)
    host = np.ascontiguousarray(values, dtype)
    sizes = _sizes(host.shape[: host.ndim - len(element_shape)])
    if on_cpu():
        return host
    array = empty(sizes, element)
    array.from_numpy(host)
    return array


def download(array: DeviceArray) -> np.ndarray:
    """The array on the host. On the CPU this is the array itself, not a snapshot."""
    return array if on_cpu() else array.to_numpy()


def _layout(element: Any) -> tuple[Any, tuple[int, ...]]:
    if isinstance(element, MatrixType):
        return to_numpy_type(element.dtype), tuple(element.get_shape())
    return to_numpy_type(element), ()


def _sizes(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    sizes = tuple(int(size) for size in np.atleast_1d(shape))
    # Vulkan aborts the process on an empty array, so no backend accepts one.
    assert min(sizes) > 0, "handle empty input before it reaches the device"
    return sizes


def _allocate(shape: int | tuple[int, ...], element: Any, on_host: Any) -> DeviceArray:
    sizes = _sizes(shape)
    if on_cpu():
        dtype, element_shape = _layout(element)
        return on_host(sizes + element_shape, dtype)
    if isinstance(element, VectorType):
        return _Vectors(element.n, element.dtype, sizes)
    if isinstance(element, MatrixType):
        return _Matrices(element.n, element.m, element.dtype, sizes)
    return _Scalars(element, sizes)
