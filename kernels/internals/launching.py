"""Launches a kernel without the checks that its first call has made.

Taichi works out the type of every argument again at each call, which for our kernels takes several
times as long as the launch itself. Here that is done at the first call only.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import taichi as ti
from taichi.lang.impl import get_runtime
from taichi.lang.matrix import MatrixType
from taichi.types.ndarray_type import NdarrayType
from taichi.types.primitive_types import real_types

from typecv_tk.kernels.internals.program import own_settings
from typecv_tk.kernels.internals.translation import quick_translation
from typecv_tk.progress import compiling

# Puts one argument into a launch's context.
_Setter = Callable[[Any, Any], object]


def simd_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A `kernel` whose vectors stay whole on the CPU, and so fill its widest registers.

    Taichi otherwise takes them apart, and its LLVM joins only four again on a processor that is
    newer than itself. Such a kernel may do arithmetic on vectors, but gets a comparison of them
    wrong, and aborts on their cast, `abs`, negation (so `-=` too) and integer `min` or `max`.
    """
    return kernel(function, whole_vectors=True)


def kernel(function: Callable[..., None], whole_vectors: bool = False) -> Callable[..., None]:
    """Arguments are positional arrays, numbers, matrices or templates. Results go into arrays.

    A template is a number or a module of this package: its text must tell it from any other.
    """
    checked = ti.kernel(function)
    taichi_kernel = checked._primal
    kinds = [argument.annotation for argument in taichi_kernel.arguments]
    templates = [i for i, kind in enumerate(kinds) if isinstance(kind, ti.template)]
    untyped = [i for i, k in enumerate(kinds) if isinstance(k, NdarrayType) and k.dtype is None]
    passed = [i for i in range(len(kinds)) if i not in templates]
    variants: dict[tuple[object, ...], tuple[Any, ...]] = {}

    @functools.wraps(function)
    def launch(*args: Any) -> None:
        key = (*[args[i] for i in templates], *[args[i].dtype for i in untyped])
        runtime = get_runtime()
        owner, source, code, setters = variants.get(key, (None,) * 4)
        if owner is runtime:
            context = source.make_launch_context()
            for i, setter in setters:
                setter(context, args[i])
            runtime.prog.launch_kernel(code, context)
            return
        with compiling(), own_settings(whole_vectors), quick_translation(function, key):
            checked(*args)
            program = runtime.prog
            source = taichi_kernel.compiled_kernels[taichi_kernel.ensure_compiled(*args)]
            code = program.compile_kernel(program.config(), program.get_device_caps(), source)
        setters = [(i, _setter((slot,), kinds[i], args[i])) for slot, i in enumerate(passed)]
        variants[key] = runtime, source, code, setters

    return launch


def _setter(slot: tuple[int], kind: Any, example: Any) -> _Setter:
    if isinstance(kind, MatrixType):
        return _matrix_setter(slot, kind)
    if isinstance(example, np.ndarray):
        return _host_array_setter(slot, kind.ndim, example.dtype, example.shape[kind.ndim :])
    if isinstance(kind, NdarrayType):
        return lambda context, array: context.set_arg_ndarray(slot, array.arr)
    if kind in real_types:
        return lambda context, value: context.set_arg_float(slot, float(value))
    if ti.types.is_signed(kind):
        return lambda context, value: context.set_arg_int(slot, int(value))
    return lambda context, value: context.set_arg_uint(slot, int(value))


def _host_array_setter(
    slot: tuple[int], ndim: int, dtype: np.dtype, element_shape: tuple[int, ...]
) -> _Setter:
    def put(context: Any, array: np.ndarray) -> None:
        assert array.dtype == dtype and array.shape[ndim:] == element_shape
        assert array.flags.c_contiguous
        address, shape = array.ctypes.data, array.shape[:ndim]
        context.set_arg_external_array_with_shape(slot, address, array.nbytes, shape, 0)

    return put


def _matrix_setter(slot: tuple[int], kind: MatrixType) -> _Setter:
    is_real = kind.dtype in real_types

    def put(context: Any, matrix: Any) -> None:
        entries = matrix.entries if isinstance(matrix, ti.Matrix) else matrix
        put_entry = context.set_struct_arg_float if is_real else context.set_struct_arg_int
        for place, entry in enumerate(np.ravel(entries).tolist()):
            put_entry((*slot, place), entry)

    return put
