"""How neighbouring pixels are worked on side by side. The arithmetic is the same everywhere.

On CUDA a *team* of 32 threads, its *lanes*, shares one window, and each takes a pixel at a time.
Elsewhere a team is one thread, which takes a *run* of eight pixels: on the CPU, one SIMD vector.
"""

import taichi as ti

from typecv_tk.kernels.schedule import on_cpu, on_cuda
from typecv_tk.kernels.types import Template, f32, i32, u32

LONGEST_RUN = 8
LARGEST_TEAM = 32
_ALL_LANES = 0xFFFFFFFF
# Masking an index tells LLVM that the next few cannot overflow, so that it loads them as one.
MAX_INDEX = 2**30 - 1


class _Lanes:
    """The sizes for the backend that a kernel is being compiled for."""

    @property
    def run(self) -> int:
        return LONGEST_RUN if self.team == 1 else 1

    @property
    def terms(self) -> int:
        """How many terms a loop adds to a sum at a time. LLVM widens such a loop by itself."""
        return 1 if on_cpu() else self.run

    @property
    def team(self) -> int:
        return LARGEST_TEAM if on_cuda() else 1


LANES = _Lanes()


@ti.func
def filled(value):
    """A run of one value."""
    return ti.Vector([value for _ in ti.static(range(LANES.run))])


@ti.func
def columns(x):
    """The columns of the run that starts at x."""
    return ti.Vector([x + k for k in ti.static(range(LANES.run))])


@ti.func
def load(array: Template, start, length: Template = None):
    """The run from `start` on, or so many values."""
    first = start & MAX_INDEX
    return ti.Vector([f32(array[first + k]) for k in ti.static(range(length or LANES.run))])


@ti.func
def store(array: Template, start, run):
    first = start & MAX_INDEX
    values = run
    if ti.static(on_cpu()):
        # Taichi fetches the array's address anew after each store, which keeps LLVM from joining
        # the stores. This load, which LLVM then drops, makes it find all the addresses first.
        values = ti.select(first >= 0, run, load(array, start))
    for k in ti.static(range(LANES.run)):
        array[first + k] = values[k]


@ti.func
def runs_in(length):
    return (length + LANES.run - 1) // LANES.run


@ti.func
def team_tasks():
    """Put this before a loop over the threads of teams that take microseconds each."""
    ti.loop_config(block_dim=ti.static(2 if on_cpu() else 64))


@ti.func
def team_wait():
    """Past this point each lane sees what the others have stored."""
    if ti.static(LANES.team > 1):
        ti.simt.warp.sync(u32(_ALL_LANES))


@ti.func
def team_sum(part):
    """The sum of each lane's vector, with the same bits in every lane."""
    total = part
    if ti.static(LANES.team > 1):
        for bit in range(ti.static(LANES.team.bit_length() - 1)):
            for k in ti.static(range(part.n)):
                bits = ti.bit_cast(total[k], i32)
                other = ti.simt.warp.shfl_xor_i32(u32(_ALL_LANES), bits, 1 << bit)
                total[k] += ti.bit_cast(other, f32)
    return total
