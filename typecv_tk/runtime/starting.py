"""Starts a Taichi program of our own, and readies any program for our kernels."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

import taichi as ti

from typecv_tk.errors import DeviceError
from typecv_tk.kernels import probe
from typecv_tk.kernels.internals import disk_cache, program, ptx_cache
from typecv_tk.kernels.internals.translation import cache_tag
from typecv_tk.kernels.types import f32, u8
from typecv_tk.runtime import arrays, cores, cuda
from typecv_tk.threads import core_count

ARCHS = {"cuda": ti.cuda, "vulkan": ti.vulkan, "cpu": ti.cpu}
_NEEDS = {
    "cuda": "an NVIDIA GPU and its driver",
    "vulkan": "a Vulkan driver whose device has u8",
    "cpu": "a processor that Taichi supports",
}


def is_supported(name: str) -> bool:
    ti.set_logging_level(ti.ERROR)
    return (name != "cuda" or cuda.has_device()) and program.is_supported(ARCHS[name])


def failure(name: str, cause: Exception | None = None) -> DeviceError:
    detail = f" ({cause})" if cause else ""
    return DeviceError(f"backend={name!r} cannot start: it needs {_NEEDS[name]}{detail}")


def start(name: str) -> None:
    """Ends the running program, if there is one."""
    try:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            _without_variable("TI_ARCH"),  # it would override `arch`
            cores.pinning_new_workers(),
        ):
            ti.init(arch=ARCHS[name], enable_fallback=False, log_level=ti.ERROR)
        if name == "cuda":
            cuda.enter_context()
        ti.sync()  # completes the start, which only this thread may do
    except RuntimeError as error:
        raise failure(name, error) from error


def prepare(name: str) -> None:
    """Readies the running program, or raises `DeviceError` if it cannot run our kernels."""
    config = program.config()
    disk_cache.prepare(config)
    if name == "cuda" and config.offline_cache:
        ptx_cache.finish_kernels(Path(config.offline_cache_file_path), cache_tag(), core_count())
    try:
        if name == "cuda":
            cuda.enter_context()
        program.ensure_field_tree()
        roots = arrays.zeros(1, f32)
        probe.square_roots(arrays.upload([4], u8), roots)
        works = arrays.download(roots)[0] == 2
    except (RuntimeError, ti.TaichiCompilationError) as error:
        raise failure(name, error) from error
    if not works:
        raise failure(name)


@contextlib.contextmanager
def _without_variable(name: str) -> Iterator[None]:
    value = os.environ.pop(name, None)
    try:
        yield
    finally:
        if value is not None:
            os.environ[name] = value
