"""Chooses the backend, and lets one thread at a time use it.

A process has one Taichi program. If the user has started it, we run on it and never end it.
"""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from typecv_tk import checks
from typecv_tk.errors import DeviceError
from typecv_tk.kernels.internals import forks, program
from typecv_tk.kernels.internals.program import current_program
from typecv_tk.runtime import cuda, starting, vulkan

P = ParamSpec("P")
R = TypeVar("R")

BACKENDS = ("auto", "cuda", "vulkan", "cpu")

# What Taichi says when it compiles a kernel for a device without an optional type.
_MISSING_TYPE = re.compile(r"Type ([fiu]64) not supported")

_lock = threading.RLock()
_ours: object = None  # the last program that we started
_prepared: tuple[object, str] | None = None  # the last one that proved to work, and its backend
_chosen: str | None = None


def init(backend: str | None = None) -> None:
    """Choose where kernels run: "auto", "cuda", "vulkan" or "cpu". Optional, and safe to repeat.

    With no argument, a running backend stays; otherwise `TYPECV_BACKEND` decides, or "auto", which
    takes CUDA, then Vulkan on real hardware, then the CPU. A backend asked for by name starts or
    raises `DeviceError`. If you have called `ti.init`, its backend is the only one to be had.
    """
    global _chosen
    with _turn():
        if backend is not None:
            wanted = checks.choice("backend", backend, BACKENDS)
        elif _running():
            return
        elif _is_users():
            wanted = "auto"
        else:
            default = _chosen or os.environ.get("TYPECV_BACKEND") or "auto"
            wanted = checks.choice("TYPECV_BACKEND", default, BACKENDS)
        forks.note_start()
        if _is_users():
            _share(wanted)
        elif wanted == "auto":
            _start_best()
        else:
            _start(wanted)
        _chosen = None if wanted == "auto" else wanted


def backend() -> str:
    """The backend that runs kernels: "cuda", "vulkan" or "cpu". Starts the default if none does."""
    with _turn():
        init()
        name = _running()
        assert name is not None
        return name


def chosen_backend() -> str | None:
    """The running backend, if it was asked for by name."""
    return _chosen


def on_device(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that launches kernels: it runs with the backend started and to itself."""

    @functools.wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> R:
        with _turn():
            if (_running() or backend()) == "cuda":
                cuda.enter_context()
            try:
                return function(*args, **kwargs)
            except RuntimeError as error:
                if not (missing := _MISSING_TYPE.search(str(error))):
                    raise
                raise DeviceError(
                    f"this Vulkan device lacks {missing[1]}, so it runs Lucas–Kanade and flow but"
                    " not this call: use tk.init('cpu') for it"
                ) from error

    return locked


def _turn() -> contextlib.AbstractContextManager[object]:
    # Tested first, since a thread of the parent may have held the lock at the fork.
    if forks.is_inherited():
        raise DeviceError(
            "this process was forked from one that had started Taichi, which does not survive a"
            " fork: make workers with multiprocessing.get_context('spawn'), or before the first"
            " call to typecv_tk or ti.init"
        )
    return _lock


def _running() -> str | None:
    return _prepared[1] if _prepared and _prepared[0] is current_program() else None


def _is_users() -> bool:
    """A program of ours becomes the user's once it holds a field."""
    return current_program() not in (None, _ours) or program.has_fields()


def _share(wanted: str) -> None:
    arch = program.config().arch
    name = next((name for name, known in starting.ARCHS.items() if known == arch), None)
    if name is None:
        raise DeviceError(
            f"your Taichi program runs on {arch.name}, where typecv_tk cannot:"
            " give ti.init the arch ti.cuda, ti.vulkan or ti.cpu"
        )
    if wanted not in ("auto", name):
        raise DeviceError(
            f"backend={wanted!r} would end your Taichi program on {name!r}, and its fields with it:"
            f" call ti.reset() first, or give ti.init the arch ti.{wanted}"
        )
    if not _running():
        _prepare(name)


def _start_best() -> None:
    for name in filter(_is_present, ("cuda", "vulkan")):
        with contextlib.suppress(DeviceError):
            _start(name)
            return
    _start("cpu")


@functools.cache
def _is_present(name: str) -> bool:
    return vulkan.has_capable_gpu() if name == "vulkan" else starting.is_supported(name)


def _start(name: str) -> None:
    global _ours
    if name == _running():
        return
    if not starting.is_supported(name):
        raise starting.failure(name)
    if _running() == "cuda":
        cuda.enter_context()
    try:
        starting.start(name)
    finally:
        _ours = current_program()  # even half started, it is ours to replace
    _prepare(name)


def _prepare(name: str) -> None:
    global _prepared
    starting.prepare(name)
    _prepared = current_program(), name
