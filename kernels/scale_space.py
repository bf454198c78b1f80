"""Gaussian scale spaces of a batch of images, in one flat array (Lowe 2004, section 3).

An image takes `stride` floats: its octaves in turn, each `LEVELS` planes. An octave is described
by (start, width, height). Pixel 2i of an octave lies exactly on pixel i of the next one.
"""

import math

import taichi as ti

from typecv_tk.kernels.schedule import heavy_tasks, light_tasks, on_cpu
from typecv_tk.kernels.types import Array, Template, f32, i32, vec3i

STEPS = 3  # levels for each doubling of the blur
LEVELS = STEPS + 3
BASE_SIGMA = 1.6
MARGIN = 16  # on each side of a scratch row; no blur reaches further
BAND = 8  # rows in a CPU task, which share one scratch row

# The camera's blur, taken as half a pixel, in doubled pixels.
_INPUT_SIGMA = 1.0


def _taps(sigma_from: float, sigma_to: float) -> tuple[float, ...]:
    """The centre and one side of the Gaussian that takes one blur to the other."""
    variance = sigma_to**2 - sigma_from**2
    radius = round(4 * math.sqrt(variance))
    side = [math.exp(-(i**2) / (2 * variance)) for i in range(radius + 1)]
    return tuple(tap / (2 * sum(side) - 1) for tap in side)


_SIGMAS = [_INPUT_SIGMA] + [BASE_SIGMA * 2 ** (level / STEPS) for level in range(LEVELS)]
_TAPS = [_taps(_SIGMAS[level], _SIGMAS[level + 1]) for level in range(LEVELS)]


@ti.func
def _blur_down(space: Template, plane, size, x, y, level: Template):
    total = _TAPS[level][0] * space[plane + y * size.x + x]
    for i in ti.static(range(1, len(_TAPS[level]))):
        above = plane + ti.max(y - i, 0) * size.x
        below = plane + ti.min(y + i, size.y - 1) * size.x
        total += _TAPS[level][i] * (space[above + x] + space[below + x])
    return total


@ti.func
def _blur_across(scratch: Template, at, level: Template):
    total = _TAPS[level][0] * scratch[at]
    for i in ti.static(range(1, len(_TAPS[level]))):
        total += _TAPS[level][i] * (scratch[at - i] + scratch[at + i])
    return total


@ti.func
def _blur(space: Template, scratch: Template, count, stride, octave, source, level: Template):
    """Make `level` from the plane numbered `source`, repeating the edges."""
    size = octave.yz
    padded = size.x + 2 * MARGIN
    before = octave.x + source * size.x * size.y
    after = octave.x + level * size.x * size.y
    if ti.static(on_cpu()):
        bands = (size.y + BAND - 1) // BAND
        heavy_tasks()
        for task in range(count * bands):
            image, top = task // bands * stride, task % bands * BAND
            row = task * padded + MARGIN
            for y in range(top, ti.min(top + BAND, size.y)):
                for x in range(size.x):
                    scratch[row + x] = _blur_down(space, image + before, size, x, y, level)
                first, last = scratch[row], scratch[row + size.x - 1]
                for x in range(MARGIN):
                    scratch[row - MARGIN + x] = first
                    scratch[row + size.x + x] = last
                for x in range(size.x):
                    space[image + after + y * size.x + x] = _blur_across(scratch, row + x, level)
    else:
        light_tasks()
        for i in range(count * size.y * padded):
            row, x = i // padded, ti.math.clamp(i % padded - MARGIN, 0, size.x - 1)
            plane = row // size.y * stride + before
            scratch[i] = _blur_down(space, plane, size, x, row % size.y, level)
        light_tasks()
        for i in range(count * size.y * size.x):
            row, x = i // size.x, i % size.x
            at = row // size.y * stride + after + row % size.y * size.x + x
            space[at] = _blur_across(scratch, row * padded + MARGIN + x, level)


@ti.func
def _runs(width):
    """How many tasks share a row, and their length: one on the CPU, one a pixel on a GPU."""
    return (1, width) if ti.static(on_cpu()) else (width, 1)


@ti.kernel
def start_first_octave(
    pixels: Array[None],
    unit: f32,
    space: Array[f32],
    scratch: Array[f32],
    count: i32,
    stride: i32,
    octave: vec3i,
):
    """Level 0 of the first octave: the images times `unit`, doubled in size and blurred."""
    width, height = octave.y // 2, octave.z // 2
    runs, length = _runs(width)
    ti.loop_config(block_dim=ti.static(2 * BAND if on_cpu() else 128))
    for task in range(count * octave.z * runs):
        row, left = task // runs, task % runs * length
        image, y = row // octave.z, row % octave.z
        upper = (image * height + y // 2) * width
        lower = (image * height + ti.min((y + 1) // 2, height - 1)) * width
        doubled = image * stride + (octave.z + y) * octave.y
        here = 0.5 * unit * (f32(pixels[upper + left]) + f32(pixels[lower + left]))
        for x in range(left, left + length):
            right = ti.min(x + 1, width - 1)
            beside = 0.5 * unit * (f32(pixels[upper + right]) + f32(pixels[lower + right]))
            space[doubled + 2 * x] = here
            space[doubled + 2 * x + 1] = 0.5 * (here + beside)
            here = beside
    _blur(space, scratch, count, stride, octave, 1, 0)


@ti.kernel
def start_octave(space: Array[f32], count: i32, stride: i32, finer: vec3i, octave: vec3i):
    """Level 0 of a later octave: every other pixel of the finer one's twice-blurred level."""
    runs, length = _runs(octave.y)
    ti.loop_config(block_dim=ti.static(2 * BAND if on_cpu() else 128))
    for task in range(count * octave.z * runs):
        row, left = task // runs, task % runs * length
        image, y = row // octave.z * stride, row % octave.z
        source = image + finer.x + (STEPS * finer.z + 2 * y) * finer.y
        for x in range(left, left + length):
            space[image + octave.x + y * octave.y + x] = space[source + 2 * x]


@ti.kernel
def fill_octave(space: Array[f32], scratch: Array[f32], count: i32, stride: i32, octave: vec3i):
    """Every level of an octave from its first."""
    for level in ti.static(range(1, LEVELS)):
        _blur(space, scratch, count, stride, octave, level - 1, level)
