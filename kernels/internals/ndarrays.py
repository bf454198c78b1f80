"""Arrays on a GPU, with their allocation and release replaced.

Taichi's own formats a stack trace and clears the memory for each array, never frees one of vectors
or matrices, and on Vulkan leaks one that a queued kernel still uses.
"""

import functools
from typing import Any

import taichi as ti
from taichi.lang import impl
from taichi.lang.matrix import MatrixType, VectorType
from taichi.lang.util import to_numpy_type

from typecv_tk.errors import DeviceError

# The runtime and memory of each array that has been dropped and not yet freed.
_dropped: list[tuple[Any, Any]] = []


class _Owned:
    _memory: Any = None

    def __init__(self, sizes: tuple[int, ...], element: Any, cleared: bool):
        ti.Ndarray.__init__(self)
        self._runtime, self.shape = impl.get_runtime(), sizes
        self.dtype = self.element_type = element
        dtype, element_shape = layout(element)
        self.host_layout = sizes + element_shape, dtype
        if isinstance(element, MatrixType):
            self.n, self.m = element.n, element.m
            self.dtype, self.element_type = element.dtype, element.tensor_type
        self.arr = self._runtime.prog.create_ndarray(
            self.element_type, sizes, ti.Layout.AOS, zero_fill=cleared
        )

    @property
    def arr(self) -> Any:
        """Every use of the memory comes through here."""
        if self._runtime.prog is None:
            raise DeviceError("Taichi was restarted while the GPU held this work: start it again")
        return self._memory

    @arr.setter
    def arr(self, memory: Any) -> None:
        self._memory = memory

    def __del__(self) -> None:
        # The collector may call this on any thread, so the device is not touched here.
        if self._memory is not None and _dropped is not None:
            _dropped.append((self._runtime, self._memory))


class _Scalars(_Owned, ti.ScalarNdarray): ...


class _Vectors(_Owned, ti.VectorNdarray): ...


class _Matrices(_Owned, ti.MatrixNdarray): ...


def allocate(sizes: tuple[int, ...], element: Any, cleared: bool) -> Any:
    """Its `host_layout` is the shape and dtype that it has in NumPy."""
    if isinstance(element, MatrixType):
        return (_Vectors if isinstance(element, VectorType) else _Matrices)(sizes, element, cleared)
    return _Scalars(sizes, element, cleared)


def free_dropped() -> None:
    """Call just after a transfer, which leaves the device idle."""
    while _dropped:
        runtime, memory = _dropped.pop()
        if runtime.prog is not None:
            runtime.prog.delete_ndarray(memory)


def cuda_address(array: Any) -> int:
    return impl.get_runtime().prog.get_ndarray_data_ptr_as_int(array.arr)


@functools.cache
def layout(element: Any) -> tuple[Any, tuple[int, ...]]:
    """The NumPy dtype and shape of a scalar, vector or matrix type."""
    if isinstance(element, MatrixType):
        return to_numpy_type(element.dtype), tuple(element.get_shape())
    return to_numpy_type(element), ()
