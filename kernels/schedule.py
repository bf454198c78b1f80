"""How a parallel loop is dealt out. Call one of these just before the loop."""

import taichi as ti

from typecv_tk.kernels.internals.program import config


def on_cpu() -> bool:
    """Whether the kernel being compiled is for the CPU; use it inside `ti.static`."""
    return config().arch == ti.cpu


def on_cuda() -> bool:
    return config().arch == ti.cuda


@ti.func
def heavy_tasks():
    """Each task takes microseconds or more, so even a short loop should reach every core."""
    ti.loop_config(block_dim=ti.static(2 if on_cpu() else 32))


@ti.func
def light_tasks():
    """Each task takes nanoseconds, so a CPU thread should take many at a time."""
    ti.loop_config(block_dim=ti.static(1024 if on_cpu() else 128))


@ti.func
def few_tasks():
    """The whole loop takes microseconds, so a CPU is done before its other threads could wake."""
    ti.loop_config(block_dim=32, serialize=ti.static(on_cpu()))


@ti.func
def medium_tasks():
    """Each task takes about a microsecond."""
    ti.loop_config(block_dim=ti.static(128 if on_cpu() else 64))
