"""Finds a kernel in Taichi's disk cache by its source, without translating it.

Taichi files compiled code under a hash of the translated kernel, so every process translates every
kernel again, which is half of the time to start. But it hashes a kernel only once. So it is shown
a kernel that holds nothing but a digest of our source, and the body is added only if that is new.
"""

import ast
import functools
import hashlib
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import taichi as ti
from taichi._lib import core
from taichi.lang import kernel_impl
from taichi.lang.ast import ASTTransformerContext, transform_tree

from typecv_tk.kernels.internals import disk_cache
from typecv_tk.kernels.internals.program import config, expected_field_trees, replaced

# Kernels use nothing of ours from outside `kernels/`.
_FILES = sorted(Path(__file__).parents[1].rglob("*.py"))
_DIGEST = hashlib.sha256(b"\0".join(file.read_bytes() for file in _FILES)).digest()


def _edit_times() -> str:
    return str([file.stat().st_mtime_ns for file in _FILES if file.exists()])


_EDIT_TIMES_AT_IMPORT = _edit_times()
_source_lines = functools.cache(kernel_impl.getsourcelines)
# It reads the whole cache, so it runs once, and only if a kernel is missing.
_mend_cache = functools.cache(disk_cache.forget_damaged_kernels)


def cache_tag() -> str:
    """Begins the name of each kernel that this source makes for this kind of device."""
    capability = core.query_int64("cuda_compute_capability") if config().arch == ti.cuda else 0
    return f"typecv{_DIGEST[:4].hex()}sm{capability}_"


@contextmanager
def quick_translation(function: Callable[..., None], variant: Iterable[object]) -> Iterator[None]:
    """Put this round a kernel's first call. The text of `variant` tells it from its other ones."""
    tagged = cache_tag() + function.__name__
    parts = function.__module__, tagged, *variant, expected_field_trees()
    name = " ".join(map(str, parts))

    def translate(tree: Any, context: Any) -> Any:
        if context.func.func is function and _is_compiled(name, context.ast_builder):
            tree.body[0].body = [ast.copy_location(ast.Pass(), tree.body[0])]
        return transform_tree(tree, context)

    def position(context: Any, node: Any) -> str:
        return f'File "{context.file}", line {node.lineno + context.lineno_offset}\n'

    with (
        # Taichi would read a function again at each use, and typeset an error for every expression.
        replaced(kernel_impl, transform_tree=translate, getsourcelines=_source_lines),
        replaced(ASTTransformerContext, get_pos_info=position),
        replaced(function, __name__=tagged),
    ):
        yield


def _is_compiled(name: str, builder: Any) -> bool:
    """Starts the kernel with an empty `if` on the digest, and asks Taichi for its code.

    The condition has no type yet, so Taichi refuses to compile the kernel if it has to.
    """
    # If the files change under a running process, no other process takes what this one compiles.
    edits = "" if (times := _edit_times()) == _EDIT_TIMES_AT_IMPORT else times
    digest = hashlib.sha256(_DIGEST + (edits + name).encode()).digest()
    halves = (core.make_const_expr_int(ti.i64, half) for half in struct.unpack_from("2q", digest))
    condition = core.expr_cmp_eq(*halves)
    builder.begin_frontend_if(condition, core.DebugInfo())
    for begin_branch in (builder.begin_frontend_if_true, builder.begin_frontend_if_false):
        begin_branch()
        builder.pop_scope()
    runtime = ti.lang.impl.get_runtime()
    program, kernel = runtime.prog, runtime.compiling_callable
    try:
        program.compile_kernel(program.config(), program.get_device_caps(), kernel)
    except core.TaichiTypeError:
        if program.config().offline_cache:
            _mend_cache(Path(program.config().offline_cache_file_path))
        return False
    finally:
        condition.type_check(program.config())
    return True
