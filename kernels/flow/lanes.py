"""How neighbouring pixels are worked on side by side. The arithmetic is the same everywhere.

On CUDA a *team* of 32 threads, its *lanes*, shares one window, and each takes a pixel at a time.
Elsewhere a team is one thread, which takes a *run* of eight pixels: on the CPU, one SIMD vector.
"""

from string import ascii_letters

import taichi as ti

from typecv_tk.kernels.schedule import on_cpu, on_cuda
from typecv_tk.kernels.types import Template, f32, i32, u32

RUN, LONGEST_RUN = 8, 16
LARGEST_TEAM = 32
_ALL_LANES = 0xFFFFFFFF
# Masking an index tells LLVM that the next few cannot overflow, so that it loads them as one.
MAX_INDEX = 2**30 - 1


class _Lanes:
    """The sizes for the backend that a kernel is being compiled for."""

    @property
    def run(self) -> int:
        return 1 if on_cuda() else RUN

    @property
    def wide(self) -> int:
        """The run for long rows, which would leave half of a window's last run empty."""
        return LONGEST_RUN if on_cpu() else self.run

    @property
    def rows(self) -> int:
        """How many rows a lane takes at a time. A CUDA thread would else wait for each in turn."""
        return 8 if on_cuda() else 1

    @property
    def team(self) -> int:
        return LARGEST_TEAM if on_cuda() else 1


LANES = _Lanes()


@ti.func
def filled(value, length: Template = None):
    """A run of one value."""
    return ti.Vector([value for _ in ti.static(range(length or LANES.run))])


@ti.func
def columns(x, length: Template = None):
    """The columns of the run that starts at x."""
    return ti.Vector([x + k for k in ti.static(range(length or LANES.run))])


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
        values = ti.select(first >= 0, run, load(array, start, run.n))
    for k in ti.static(range(run.n)):
        array[first + k] = values[k]


@ti.func
def each(function: Template, vector):
    """A function of one number, for a `simd_kernel`, which would refuse to take a vector to it."""
    return ti.Vector([function(vector[k]) for k in ti.static(range(vector.n))])


@ti.func
def get(vectors: Template, i: Template):
    """`vectors[i]`, entry by entry. A `simd_kernel` would take the whole to be aligned."""
    return ti.Vector([vectors[i][k] for k in ti.static(range(vectors[i].n))])


@ti.func
def put(vectors: Template, i: Template, vector):
    for k in ti.static(range(vector.n)):
        vectors[i][k] = vector[k]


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


@ti.func
def team_max(part):
    """The greatest of each lane's integer."""
    most = part
    if ti.static(LANES.team > 1):
        for bit in range(ti.static(LANES.team.bit_length() - 1)):
            most = ti.max(most, ti.simt.warp.shfl_xor_i32(u32(_ALL_LANES), most, 1 << bit))
    return most


@ti.func
def sums(count: Template):
    """So many runs of zeros, each a variable of its own, to `add` to."""
    return ti.Struct({ascii_letters[k]: filled(0.0) for k in ti.static(range(count))})


@ti.func
def add(sums: Template, terms: Template):
    for name, term in ti.static(zip(sums.keys, terms, strict=True)):
        sums[name] += term


@ti.func
def add_scaled(sums: Template, others: Template, factors):
    for name in ti.static(sums.keys):
        sums[name] += factors * others[name]


@ti.func
def _folded(run):
    """The sum of a run's entries, by halves."""
    if ti.static(run.n == 1):
        return run[0]
    return _folded(run[: run.n // 2] + run[run.n // 2 :])


@ti.func
def total(sums: Template):
    """Each of the `sums`, over its run and over the team."""
    return team_sum(ti.Vector([_folded(sums[name]) for name in ti.static(sums.keys)]))
