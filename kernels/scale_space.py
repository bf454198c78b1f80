"""Gaussian scale spaces of a batch of images, in one flat array (Lowe 2004, section 3).

An image takes `stride` floats: its octaves in turn, each `LEVELS` planes. An octave is described
by (start, width, height). Pixel 2i of an octave lies exactly on pixel i of the next one.
"""

import math

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks, on_cpu
from typecv_tk.kernels.types import Array, Template, f32, i32, vec2i, vec3i
from typecv_tk.kernels.vectorising import RUN, bounded

STEPS = 3  # levels for each doubling of the blur
LEVELS = STEPS + 3
BASE_SIGMA = 1.6

MAX_FLOATS = 1 << 29  # in a batch's scale spaces
MAX_PLANE = MAX_FLOATS // 8

BAND = 8  # rows in a CPU task, which share one scratch row
MARGIN = 2 * RUN  # on each side of a scratch row, for the blur's reach and the last run's overhang

# The camera's blur, taken as half a pixel, in doubled pixels.
_INPUT_SIGMA = 1.0


def _taps(sigma_from: float, sigma_to: float) -> list[float]:
    """The Gaussian from one blur to the other, as weights for the pixels at ±0, ±1, ±2, ..."""
    variance = sigma_to**2 - sigma_from**2
    radius = round(4 * math.sqrt(variance))
    side = [0.5] + [math.exp(-(i**2) / (2 * variance)) for i in range(1, radius + 1)]
    return [tap / (2 * sum(side)) for tap in side]


_SIGMAS = [_INPUT_SIGMA] + [BASE_SIGMA * 2 ** (level / STEPS) for level in range(LEVELS)]
_TAPS = [_taps(_SIGMAS[level], _SIGMAS[level + 1]) for level in range(LEVELS)]


@ti.func
def _blur_row(space: Template, scratch: Template, source, target, row, size, y, taps):
    """Blur down the columns into the scratch `row`, and then along it."""
    for run in range((size.x + RUN - 1) // RUN):
        sums = ti.Vector.zero(f32, RUN)
        for i in range(taps.n):
            above = bounded(source + ti.max(y - i, 0) * size.x + run * RUN, MAX_FLOATS)
            below = bounded(source + ti.min(y + i, size.y - 1) * size.x + run * RUN, MAX_FLOATS)
            for x in range(RUN):
                sums[x] += taps[i] * (space[above + x] + space[below + x])
        for x in range(RUN):
            scratch[row + run * RUN + x] = sums[x]
    for x in range(1, taps.n):
        scratch[row - x] = scratch[row]
        scratch[row + size.x - 1 + x] = scratch[row + size.x - 1]
    for run in range((size.x + RUN - 1) // RUN):
        sums = ti.Vector.zero(f32, RUN)
        for i in range(taps.n):
            left, right = bounded(row + run * RUN + vec2i(-i, i), MAX_FLOATS)
            for x in range(RUN):
                sums[x] += taps[i] * (scratch[left + x] + scratch[right + x])
        at = target + y * size.x + run * RUN
        for x in range(ti.min(RUN, size.x - run * RUN)):
            space[at + x] = sums[x]


@ti.func
def _blur(space: Template, scratch: Template, count, stride, octave, source, level: Template):
    """Make `level` from the plane numbered `source`, repeating the edges."""
    size = octave.yz
    before = octave.x + source * size.x * size.y
    after = octave.x + level * size.x * size.y
    taps = ti.static(_TAPS[level])
    if ti.static(on_cpu()):
        bands = (size.y + BAND - 1) // BAND
        heavy_tasks()
        for task in range(count * bands):
            image, top = task // bands * stride, task % bands * BAND
            row = task * (size.x + 2 * MARGIN) + MARGIN
            for y in range(top, ti.min(top + BAND, size.y)):
                _blur_row(
                    space, scratch, image + before, image + after, row, size, y, ti.Vector(taps)
                )
    else:
        light_tasks()
        for pixel in range(count * size.y * size.x):
            row, x = pixel // size.x, pixel % size.x
            column, y, total = row // size.y * stride + before + x, row % size.y, 0.0
            for i, tap in ti.static(enumerate(taps)):
                above, below = ti.max(y - i, 0), ti.min(y + i, size.y - 1)
                total += tap * (space[column + above * size.x] + space[column + below * size.x])
            scratch[pixel] = total
        light_tasks()
        for pixel in range(count * size.y * size.x):
            row, x, total = pixel // size.x, pixel % size.x, 0.0
            for i, tap in ti.static(enumerate(taps)):
                left, right = ti.min(i, x), ti.min(i, size.x - 1 - x)
                total += tap * (scratch[pixel - left] + scratch[pixel + right])
            space[row // size.y * stride + after + row % size.y * size.x + x] = total


@ti.func
def _spans(width):
    """How many tasks share a row, and their length: one on the CPU, one a pixel on a GPU."""
    return (1, width) if ti.static(on_cpu()) else (width, 1)


@kernel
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
    spans, length = _spans(width)
    ti.loop_config(block_dim=ti.static(2 * BAND if on_cpu() else 128))
    for task in range(count * octave.z * spans):
        row, left = task // spans, task % spans * length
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


@kernel
def start_octave(space: Array[f32], count: i32, stride: i32, finer: vec3i, octave: vec3i):
    """Level 0 of a later octave: every other pixel of the finer one's twice-blurred level."""
    spans, length = _spans(octave.y)
    ti.loop_config(block_dim=ti.static(2 * BAND if on_cpu() else 128))
    for task in range(count * octave.z * spans):
        row, left = task // spans, task % spans * length
        image, y = row // octave.z * stride, row % octave.z
        source = image + finer.x + (STEPS * finer.z + 2 * y) * finer.y
        for x in range(left, left + length):
            space[image + octave.x + y * octave.y + x] = space[source + 2 * x]


@kernel
def fill_octave(space: Array[f32], scratch: Array[f32], count: i32, stride: i32, octave: vec3i):
    """Every level of an octave from its first."""
    for level in ti.static(range(1, LEVELS)):
        _blur(space, scratch, count, stride, octave, level - 1, level)
