"""Gives each of Taichi's CPU threads a core of its own.

They sleep between launches, and Linux often wakes them all on one core. A kernel of a few
milliseconds is over before they have spread out, and so takes as long as on one core.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

import taichi as ti

from typecv_tk.kernels.internals import program


@contextlib.contextmanager
def pinning_new_workers() -> Iterator[None]:
    """Put this round `ti.init`, which starts its compiling threads and then its workers."""
    if sys.platform != "linux":
        yield
        return
    before = _native_threads()
    yield
    config, cores = program.config(), sorted(os.sched_getaffinity(0))
    workers = sorted(_native_threads() - before)[config.num_compile_threads :]
    if config.arch == ti.cpu and len(workers) == config.cpu_max_num_threads == len(cores):
        with contextlib.suppress(OSError):  # a sandbox may forbid it, which only costs speed
            for worker, core in zip(workers, cores, strict=True):
                os.sched_setaffinity(worker, {core})


def _native_threads() -> set[int]:
    ours = {thread.native_id for thread in threading.enumerate()}
    return {int(name) for name in os.listdir("/proc/self/task")} - ours  # noqa: PTH208
