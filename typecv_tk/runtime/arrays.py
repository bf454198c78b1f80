"""Arrays that kernels take. Use them under `on_device`; none outlives a change of backend."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import taichi as ti
from numpy.typing import ArrayLike
from taichi.lang.matrix import MatrixType, VectorType
from taichi.lang.util import to_numpy_type

from typecv_tk.errors import DeviceError
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.runtime import cuda

# A Taichi ndarray on a GPU. On the CPU it is a NumPy array, which kernels use in place.
DeviceArray: TypeAlias = Any

# The runtime and memory of each array that has been dropped and not yet freed.
_dropped: list[tuple[Any, Any]] = []


class _Owned:
    """Replaces the allocation and release of Taichi's arrays.

    Taichi's own formats a stack trace and clears the memory for each array, never frees one of
    vectors or matrices, and on Vulkan leaks one that a queued kernel still uses.
    """

    arr: Any = None

    def __init__(self, sizes: tuple[int, ...], element: Any, cleared: bool):
        ti.Ndarray.__init__(self)
        self._runtime, self.shape = ti.lang.impl.get_runtime(), sizes
        self.dtype = self.element_type = element
        dtype, element_shape = _layout(element)
        self.host_layout = sizes + element_shape, dtype
        if isinstance(element, MatrixType):
            self.n, self.m = element.n, element.m
            self.dtype, self.element_type = element.dtype, element.tensor_type
        try:
            self.arr = self._runtime.prog.create_ndarray(
                self.element_type, sizes, ti.Layout.AOS, zero_fill=cleared
            )
        except RuntimeError as error:
            raise DeviceError(
                f"the GPU has no memory left for an array of {math.prod(self.host_layout[0]):,}"
                " numbers: lower analysis_edge, max_features or the size of the input, close other"
                " programs that use the GPU, or call tk.init('cpu')"
            ) from error

    def __del__(self) -> None:
        # The collector may call this on any thread, so the device is not touched here.
        if self.arr is not None and _dropped is not None:
            _dropped.append((self._runtime, self.arr))


class _Scalars(_Owned, ti.ScalarNdarray): ...


class _Vectors(_Owned, ti.VectorNdarray): ...


class _Matrices(_Owned, ti.MatrixNdarray): ...


class Resident:
    """Constant arrays, each given with its element, that are uploaded once to each backend."""

    def __init__(self, *arrays: tuple[np.ndarray, Any]):
        self._arrays, self._runtime = arrays, None
        self._uploaded: list[DeviceArray] = []

    @property
    def on_device(self) -> list[DeviceArray]:
        if self._runtime is not (runtime := ti.lang.impl.get_runtime()):
            self._uploaded = [upload(*array) for array in self._arrays]
            self._runtime = runtime
        return self._uploaded


def zeros(shape: int | tuple[int, ...], element: Any) -> DeviceArray:
    """An array of zeros; `element` is a scalar, vector or matrix type from `kernels.types`."""
    dtype, element_shape = _layout(element)
    if np.dtype(dtype).itemsize < 4:  # a GPU clears whole words, and leaves the last bytes
        return upload(np.zeros(_sizes(shape) + element_shape, dtype), element)
    return _allocate(shape, element, cleared=True)


def empty(shape: int | tuple[int, ...], element: Any) -> DeviceArray:
    """An array that a kernel will fill."""
    return _allocate(shape, element, cleared=False)


def upload(values: ArrayLike, element: Any) -> DeviceArray:
    """`values` as an array of `element`. The CPU may share their memory: copy before writing."""
    dtype, element_shape = _layout(element)
    host = np.ascontiguousarray(values, dtype)
    sizes = _sizes(host.shape[: host.ndim - len(element_shape)])
    if on_cpu():
        return host
    array = empty(sizes, element)
    if _on_cuda():
        cuda.copy_to_device(array, host)
    else:
        array.from_numpy(host)
    _free_dropped()
    return array


def upload_joined(parts: Sequence[np.ndarray], element: Any) -> DeviceArray:
    """Arrays of a scalar type, flattened and one after another. On CUDA the host copies none."""
    if not _on_cuda():
        return upload(np.concatenate(parts, axis=None), element)
    array, start = empty(sum(part.size for part in parts), element), 0
    for part in parts:
        host = np.ascontiguousarray(part, _layout(element)[0])
        cuda.copy_to_device(array, host, start)
        start += host.nbytes
    _free_dropped()
    return array


def download(array: DeviceArray) -> np.ndarray:
    """The array on the host. On the CPU this is the array itself, not a snapshot."""
    if on_cpu():
        return array
    if _on_cuda():
        host = np.empty(*array.host_layout)
        cuda.copy_to_host(host, array)
    else:
        host = array.to_numpy()
    _free_dropped()
    return host


def _on_cuda() -> bool:
    return bool(ti.lang.impl.current_cfg().arch == ti.cuda)


def _free_dropped() -> None:
    """Call just after a transfer, which leaves the device idle."""
    while _dropped:
        runtime, memory = _dropped.pop()
        if runtime.prog is not None:
            runtime.prog.delete_ndarray(memory)


@functools.cache
def _layout(element: Any) -> tuple[Any, tuple[int, ...]]:
    if isinstance(element, MatrixType):
        return to_numpy_type(element.dtype), tuple(element.get_shape())
    return to_numpy_type(element), ()


def _sizes(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    sizes = tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)
    # Vulkan aborts the process on an empty array, so no backend accepts one.
    assert min(sizes) > 0, "handle empty input before it reaches the device"
    return sizes


def _allocate(shape: int | tuple[int, ...], element: Any, cleared: bool) -> DeviceArray:
    sizes = _sizes(shape)
    if on_cpu():
        dtype, element_shape = _layout(element)
        return (np.zeros if cleared else np.empty)(sizes + element_shape, dtype)
    if isinstance(element, MatrixType):
        return (_Vectors if isinstance(element, VectorType) else _Matrices)(sizes, element, cleared)
    return _Scalars(sizes, element, cleared)
