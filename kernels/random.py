"""A counter-based generator: a draw depends on its seed and counter, never on the schedule."""

import taichi as ti

from typecv_tk.kernels.types import i32, u32


@ti.func
def wrapped(value, factor, offset):
    """value · factor + offset modulo 2³², in a form that debug mode does not report as overflow."""
    return ti.cast(ti.cast(value, ti.u64) * ti.cast(factor, ti.u64) + ti.cast(offset, ti.u64), u32)


@ti.func
def scramble(value):
    """A bijection of u32 that spreads each bit over all the others."""
    x = u32(value)
    x = wrapped(x ^ (x >> 16), 0x7FEB352D, 0)
    x = wrapped(x ^ (x >> 15), u32(0x846CA68B), 0)
    return x ^ (x >> 16)


@ti.func
def draw_below(seed, counter, limit):
    """A whole number in [0, limit)."""
    return i32(scramble(scramble(seed) ^ scramble(counter ^ 0x632BE5AB)) % u32(limit))
