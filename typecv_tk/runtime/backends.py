"""Chooses and starts the backend, and lets one thread at a time use it."""

import contextlib
import functools
import io
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import taichi as ti

from typecv_tk import checks
from typecv_tk.errors import DeviceError
from typecv_tk.kernels import probe
from typecv_tk.kernels.types import f64, u8
from typecv_tk.runtime import arrays, cores, cuda, vulkan

P = ParamSpec("P")
R = TypeVar("R")

BACKENDS = ("auto", "cuda", "vulkan", "cpu")
_ARCHS = {"cuda": ti.cuda, "vulkan": ti.vulkan, "cpu": ti.cpu}
_NEEDS = {
    "cuda": "an NVIDIA GPU and its driver",
    "vulkan": "a Vulkan driver whose device has f64, i64 and u8",
    "cpu": "a processor that Taichi supports",
}

_lock = threading.RLock()
_running: str | None = None
_chosen: str | None = None


def init(backend: str | None = None) -> None:
    """Choose where kernels run: "auto", "cuda", "vulkan" or "cpu". Optional, and safe to repeat.

    With no argument, a running backend stays; otherwise `TYPECV_BACKEND` decides, or "auto", which
    takes CUDA, then Vulkan on real hardware, then the CPU. A backend asked for by name starts or
    raises `DeviceError`.
    """
    global _chosen
    with _lock:
        if backend is not None:
            wanted = checks.choice("backend", backend, BACKENDS)
        elif _running:
            return
        else:
            default = os.environ.get("TYPECV_BACKEND") or "auto"
            wanted = checks.choice("TYPECV_BACKEND", default, BACKENDS)
        if wanted != "auto":
            _start(wanted)
            _chosen = wanted
            return
        _chosen = None
        for name in filter(_is_present, ("cuda", "vulkan")):
            with contextlib.suppress(DeviceError):
                _start(name)
                return
        _start("cpu")


def backend() -> str:
    """The backend that runs kernels: "cuda", "vulkan" or "cpu". Starts the default if none does."""
    with _lock:
        init()
        assert _running is not None
        return _running


def chosen_backend() -> str | None:
    """The running backend, if it was asked for by name."""
    return _chosen


def on_device(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that launches kernels: it runs with the backend started and to itself."""

    @functools.wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> R:
        with _lock:
            if _running is None:
                init()
            if _running == "cuda":
                cuda.enter_context()
            return function(*args, **kwargs)

    return locked


@functools.cache
def _is_present(name: str) -> bool:
    return vulkan.has_capable_gpu() if name == "vulkan" else _is_supported(name)


def _is_supported(name: str) -> bool:
    ti.set_logging_level(ti.ERROR)
    if name == "cuda" and not cuda.has_device():
        return False
    return bool(ti.lang.misc.is_arch_supported(_ARCHS[name]))


def _start(name: str) -> None:
    global _running
    if name == _running:
        return
    failure = f"backend={name!r} cannot start: it needs {_NEEDS[name]}"
    if not _is_supported(name):
        raise DeviceError(failure)
    if _running == "cuda":
        cuda.enter_context()
    _running = None
    try:
        with contextlib.redirect_stdout(io.StringIO()), cores.pinning_new_workers():
            ti.init(
                arch=_ARCHS[name],
                enable_fallback=False,
                log_level=ti.ERROR,
                # Otherwise a short loop of heavy tasks runs on one core.
                make_cpu_multithreading_loop=False,
                # This pass doubles the time to compile, and LLVM and the drivers repeat its work.
                cfg_optimization=False,
            )
        if name == "cuda":
            cuda.enter_context()
        # The first launch must also come from the thread that started Taichi.
        roots = arrays.zeros(1, f64)
        probe.square_roots(arrays.upload([4], u8), roots)
        works = arrays.download(roots)[0] == 2**21
    except (RuntimeError, ti.TaichiCompilationError) as error:
        raise DeviceError(f"{failure} ({error})") from error
    if not works:
        raise DeviceError(failure)
    _running = name
