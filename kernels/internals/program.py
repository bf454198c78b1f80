"""Taichi's one program: what `ti.init` starts, for us or for the user, and `ti.reset` ends."""

import contextlib
import copy
import os
from collections.abc import Iterator
from typing import Any

import taichi as ti
from taichi._lib import core
from taichi.lang import impl

_DEFAULTS = core.CompileConfig()
_TYPES = {"default_fp": ti.f32, "default_ip": ti.i32, "default_up": ti.u32}
# The options of `ti.init` that could change a kernel's bits or speed, as our kernels need them.
_COMPILER_SETTINGS = {
    **_TYPES,
    # Otherwise a short loop of heavy tasks runs on one core.
    "make_cpu_multithreading_loop": False,
    # This pass doubles the time to compile, and LLVM and the drivers repeat its work.
    "cfg_optimization": False,
} | {
    name: getattr(_DEFAULTS, name)
    for name in (
        "advanced_optimization",
        "cache_loop_invariant_global_vars",
        "cpu_block_dim_adaptive",
        "default_cpu_block_dim",
        "default_gpu_block_dim",
        "fast_math",
        "flatten_if",
        "force_scalarize_matrix",
        "make_thread_local",
        "move_loop_invariant_outside_if",
        "opt_level",
    )
}
_UNCHECKED = {"debug": False, "check_out_of_bound": False}
_TRANSLATOR_SETTINGS = {**_TYPES, "short_circuit_operators": True, "unrolling_limit": 0}
_APART = {
    # Our kernels are no part of what the user differentiates.
    "target_tape": None,
    "fwd_mode_manager": None,
    # Taichi would lay out the user's fields, finished or not, which only one thread may do.
    "materialize": lambda: None,
}


def current_program() -> object | None:
    """Stands for the running program, if there is one. No array outlives its program."""
    runtime = impl.get_runtime()
    return None if runtime.prog is None else runtime


def config() -> Any:
    """The options of the running program, such as `arch`."""
    return impl.get_runtime().prog.config()


def is_supported(arch: Any) -> bool:
    return bool(ti.lang.misc.is_arch_supported(arch))


def has_fields() -> bool:
    """Only the user makes fields, and reading one after its program has ended is a crash."""
    runtime = impl.get_runtime()
    if runtime.prog is None:
        return False
    roots = map(runtime.prog.get_snode_root, range(runtime.prog.get_snode_tree_size()))
    return bool(runtime.global_vars) or any(root.get_num_ch() for root in roots)


def ensure_field_tree() -> None:
    """Taichi's own kernels, which make our copies on Vulkan, crash without one if cached."""
    if config().arch == ti.vulkan and not expected_field_trees():
        ti.FieldsBuilder().finalize(raise_warning=False)


def expected_field_trees() -> int:
    """How many trees a kernel that is compiled now will expect, though it uses none."""
    return impl.get_runtime().prog.get_snode_tree_size() if config().arch == ti.vulkan else 0


@contextlib.contextmanager
def own_settings(whole_vectors: bool) -> Iterator[None]:
    """Put this round a kernel's first call. `TI_DEBUG=1` keeps Taichi's checks in it."""
    checks = {} if os.environ.get("TI_DEBUG") == "1" else _UNCHECKED
    apart = not (whole_vectors and config().arch == ti.cpu)
    with (
        replaced(config(), **_COMPILER_SETTINGS, **checks, real_matrix_scalarize=apart),
        replaced(impl.get_runtime(), **_TRANSLATOR_SETTINGS, **_APART),
    ):
        yield


def apart_from_user() -> contextlib.AbstractContextManager[None]:
    """Put this round a kernel of Taichi's own, which is right under any settings."""
    return replaced(impl.get_runtime(), **_APART)


@contextlib.contextmanager
def replaced(owner: object, **values: object) -> Iterator[None]:
    usual = {name: _snapshot(getattr(owner, name)) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in usual.items():
            setattr(owner, name, value)


def _snapshot(value: object) -> object:
    """A type that is read from the options is a view of them, and changes as they do."""
    return copy.deepcopy(value) if isinstance(value, core.DataType) else value
