"""Arrays that kernels take. Use them under `on_device`; none outlives a change of backend."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk.errors import DeviceError
from typecv_tk.kernels.internals.ndarrays import allocate, free_dropped, layout
from typecv_tk.kernels.internals.program import apart_from_user, current_program
from typecv_tk.kernels.schedule import on_cpu, on_cuda
from typecv_tk.runtime import cuda

# A Taichi ndarray on a GPU. On the CPU it is a NumPy array, which kernels use in place.
DeviceArray: TypeAlias = Any

_CACHE_LINE_BYTES = 64
_kept: dict[str, tuple[object, DeviceArray]] = {}


class Resident:
    """Constant arrays, each given with its element, that are uploaded once to each backend."""

    def __init__(self, *arrays: tuple[np.ndarray, Any]):
        self._arrays = arrays
        self._program: object = None
        self._uploaded: list[DeviceArray] = []

    @property
    def on_device(self) -> list[DeviceArray]:
        if self._program is not current_program():
            self._uploaded = [upload(*array) for array in self._arrays]
            self._program = current_program()
        return self._uploaded


def zeros(shape: int | tuple[int, ...], element: Any) -> DeviceArray:
    """An array of zeros; `element` is a scalar, vector or matrix type from `kernels.types`."""
    dtype, element_shape = layout(element)
    if np.dtype(dtype).itemsize < 4:  # a GPU clears whole words, and leaves the last bytes
        return upload(np.zeros(_sizes(shape) + element_shape, dtype), element)
    return _allocate(shape, element, cleared=True)


def empty(shape: int | tuple[int, ...], element: Any) -> DeviceArray:
    """An array that a kernel will fill."""
    return _allocate(shape, element, cleared=False)


def reused(role: str, count: int, element: Any, at_least: bool = False) -> DeviceArray:
    """An array of a scalar type: the last one in this role, as it was left, or else zeros.

    Touching fresh memory takes longer than tracking a thousand points. With `at_least`, a longer
    array serves too.
    """
    program, array = _kept.get(role, (None, None))
    length = array.shape[0] if program is current_program() else 0
    if length < count or (length > count and not at_least):
        array = _aligned_zeros(count, element) if on_cpu() else zeros(count, element)
        _kept[role] = current_program(), array
    return array


def _aligned_zeros(count: int, element: Any) -> np.ndarray:
    """A SIMD vector that straddles two lines of the cache costs two loads."""
    spare = np.zeros(count + _CACHE_LINE_BYTES, layout(element)[0])
    return spare[-spare.ctypes.data % _CACHE_LINE_BYTES // spare.itemsize :][:count]


def constant(values: tuple[Any, ...], element: Any) -> DeviceArray:
    """A small array that no kernel writes to. The last few stay on the device."""
    return _constant(values, element, current_program())


@functools.lru_cache(maxsize=64)
def _constant(values: tuple[Any, ...], element: Any, program: object) -> DeviceArray:
    return upload(values, element)


def upload(values: ArrayLike, element: Any) -> DeviceArray:
    """`values` as an array of `element`. The CPU may share their memory: copy before writing."""
    dtype, element_shape = layout(element)
    host = np.ascontiguousarray(values, dtype)
    sizes = _sizes(host.shape[: host.ndim - len(element_shape)])
    if on_cpu():
        return host
    array = empty(sizes, element)
    if on_cuda():
        cuda.copy_to_device(array, host)
    else:
        with apart_from_user():  # this copy is a kernel of Taichi's
            array.from_numpy(host)
    free_dropped()
    return array


def upload_joined(parts: Sequence[np.ndarray], element: Any) -> DeviceArray:
    """Arrays of a scalar type, flattened and one after another. On CUDA the host copies none."""
    if not on_cuda():
        return upload(np.concatenate(parts, axis=None), element)
    array, start = empty(sum(part.size for part in parts), element), 0
    for part in parts:
        host = np.ascontiguousarray(part, layout(element)[0])
        cuda.copy_to_device(array, host, start)
        start += host.nbytes
    free_dropped()
    return array


def download(array: DeviceArray) -> np.ndarray:
    """The array on the host. On the CPU this is the array itself, not a snapshot."""
    if on_cpu():
        return array
    if on_cuda():
        host = np.empty(*array.host_layout)
        cuda.copy_to_host(host, array)
    else:
        with apart_from_user():
            host = array.to_numpy()
    free_dropped()
    return host


def _sizes(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    sizes = tuple(map(int, shape)) if isinstance(shape, tuple) else (int(shape),)
    # Vulkan aborts the process on an empty array, so no backend accepts one.
    assert min(sizes) > 0, "handle empty input before it reaches the device"
    return sizes


def _allocate(shape: int | tuple[int, ...], element: Any, cleared: bool) -> DeviceArray:
    sizes = _sizes(shape)
    dtype, element_shape = layout(element)
    if on_cpu():
        return (np.zeros if cleared else np.empty)(sizes + element_shape, dtype)
    try:
        return allocate(sizes, element, cleared)
    except RuntimeError as error:
        raise DeviceError(
            f"the GPU has no memory left for an array of {math.prod(sizes + element_shape):,}"
            " numbers: lower analysis_edge, max_features or the size of the input, close other"
            " programs that use the GPU, or call tk.init('cpu')"
        ) from error
