"""Orientations and RootSIFT descriptors (Lowe 2004, sections 5 and 6; Arandjelović 2012).

Both take their gradients on a square grid that scales and turns with the keypoint, rather than on
the image's pixels, so every keypoint costs the same.
"""

import math

import taichi as ti

from typecv_tk.kernels.keypoints import Keypoint, plane_and_frame
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import Array, Template, f32, i32, u32, vec2, vec3i

NO_ANGLE = -1.0

ANGLE_BINS = 32
ANGLE_GRID = 16  # gradients along a side
ANGLE_SPACING = 0.55  # in sigmas, like the next
ANGLE_WINDOW = 1.5
ANGLE_SMOOTHINGS = 3
SECOND_PEAK_SHARE = 0.8

CELLS = 4  # along a side
DIRECTIONS = 8
CELL_SIGMAS = 3.0
CELL_GRID = 4  # gradients along a cell's side
MAX_SHARE = 0.2  # of the descriptor's length in one bin

# A gradient counts for the cells whose centres lie within a cell's width: half a cell of overhang.
_GRID = (CELLS + 1) * CELL_GRID
_ROW_BINS = CELLS * DIRECTIONS

LENGTH = CELLS * _ROW_BINS
WORDS = LENGTH // 4


@ti.func
def _sample_row(space: Template, plane, frame, spacing, row, grid: Template):
    """One row of the corners of a grid's squares, by linear interpolation with repeated edges."""
    step = frame.z * spacing * vec2(ti.cos(frame.w), ti.sin(frame.w))
    first = frame.xy - grid / 2 * step + (row - grid / 2) * vec2(-step.y, step.x)
    values = ti.Vector.zero(f32, grid + 1)
    for i in range(grid + 1):
        point = ti.math.clamp(first + i * step, 0.0, plane.yz - 1.0)
        corner = ti.min(ti.cast(point, i32), plane.yz - 2)
        share = point - corner
        at = plane.x + corner.y * plane.y + corner.x
        upper = space[at] + share.x * (space[at + 1] - space[at])
        lower = space[at + plane.y] + share.x * (space[at + plane.y + 1] - space[at + plane.y])
        values[i] = upper + share.y * (lower - upper)
    return values


@ti.func
def _turns(x, y):
    """The direction of (x, y) in turns, 0 to 1, within 1e-4. Unlike atan2, it vectorises."""
    t = ti.min(abs(x), abs(y)) / ti.max(abs(x), abs(y), 1e-30)
    turns = t * (0.158407 + t * t * (-0.045946 + t * t * 0.012628))
    turns = ti.select(abs(y) > abs(x), 0.25 - turns, turns)
    turns = ti.select(x < 0, 0.5 - turns, turns)
    return ti.select(y < 0, 1 - turns, turns)


@ti.func
def _gradient_row(upper, lower, row, window: Template, grid: Template):
    """Each square's gradient: its length under a Gaussian of `window` squares, and its turns."""
    lengths, turns = ti.Vector.zero(f32, grid), ti.Vector.zero(f32, grid)
    falloff = ti.static(-0.5 / window**2)
    row_weight = ti.exp(falloff * (row - (grid - 1) / 2) ** 2)
    weights = ti.Vector([math.e ** (falloff * (i - (grid - 1) / 2) ** 2) for i in range(grid)])
    for i in range(grid):
        falling, rising = lower[i + 1] - upper[i], upper[i + 1] - lower[i]
        x, y = falling + rising, falling - rising
        lengths[i] = row_weight * weights[i] * ti.sqrt(x * x + y * y)
        turns[i] = _turns(x, y)
    return lengths, turns


@ti.func
def _angle_histogram(space: Template, plane, frame):
    histogram = ti.Vector.zero(f32, ANGLE_BINS)
    upper = ti.Vector.zero(f32, ANGLE_GRID + 1)
    for row in range(ANGLE_GRID + 1):
        lower = _sample_row(space, plane, frame, ANGLE_SPACING, row, ANGLE_GRID)
        if row > 0:
            window = ti.static(ANGLE_WINDOW / ANGLE_SPACING)
            lengths, turns = _gradient_row(upper, lower, row - 1, window, ANGLE_GRID)
            for i in range(ANGLE_GRID):
                below = i32(turns[i] * ANGLE_BINS)
                share = turns[i] * ANGLE_BINS - below
                histogram[below & (ANGLE_BINS - 1)] += (1 - share) * lengths[i]
                histogram[(below + 1) & (ANGLE_BINS - 1)] += share * lengths[i]
        upper = lower
    for _ in range(ANGLE_SMOOTHINGS):
        rough = histogram
        for i in range(ANGLE_BINS):
            sides = rough[(i - 1) & (ANGLE_BINS - 1)] + rough[(i + 1) & (ANGLE_BINS - 1)]
            histogram[i] = 0.5 * rough[i] + 0.25 * sides
    return histogram


@kernel
def orient(
    space: Array[f32],
    octaves: Array[vec3i],
    stride: i32,
    keypoints: Array[Keypoint],
    chosen: Array[i32],
    angles: Array[vec2],
):
    """The two strongest gradient directions around each chosen keypoint, or `NO_ANGLE`."""
    ti.loop_config(block_dim=ti.static(32 if on_cpu() else 64))
    for k in range(chosen.shape[0]):
        plane, frame = plane_and_frame(keypoints[chosen[k]], octaves, stride, 0.0)
        histogram = _angle_histogram(space, plane, frame)
        heights, peaks = vec2(0), vec2(NO_ANGLE)
        for i in range(ANGLE_BINS):
            before = histogram[(i - 1) & (ANGLE_BINS - 1)]
            after = histogram[(i + 1) & (ANGLE_BINS - 1)]
            height = histogram[i]
            if height > before and height >= after and height > heights.y:
                peak = i + 0.5 * (after - before) / ((height - before) + (height - after))
                angle = ti.select(peak < 0, peak + ANGLE_BINS, peak) * (math.tau / ANGLE_BINS)
                heights.y, peaks.y = height, angle
                if height > heights.x:
                    heights, peaks = heights.yx, peaks.yx
        if heights.y < SECOND_PEAK_SHARE * heights.x:
            peaks.y = NO_ANGLE
        angles[k] = peaks


@ti.func
def _cell_share(i, cell):
    """How much the gradient at place `i` along a side counts for a cell."""
    return ti.max(0.0, 1 - abs((i + 0.5) / CELL_GRID - 1 - cell))


@ti.func
def _pool_row(lengths, turns):
    """A row of gradients shared out among the columns of cells and the directions."""
    bins = ti.Vector.zero(f32, _ROW_BINS)
    for i in range(_GRID):
        below = i32(turns[i] * DIRECTIONS)
        share = turns[i] * DIRECTIONS - below
        for side in ti.static(range(2)):
            cell = i // CELL_GRID - side
            if 0 <= cell < CELLS:
                weight = lengths[i] * _cell_share(i, cell)
                bins[cell * DIRECTIONS + (below & (DIRECTIONS - 1))] += (1 - share) * weight
                bins[cell * DIRECTIONS + ((below + 1) & (DIRECTIONS - 1))] += share * weight
    return bins


@ti.func
def _store_root_sift(cell_rows: Template, words: Template, start):
    """Cap the bins, then store round(512 v) for v the square root of each one's share."""
    squares, total = 0.0, 1e-30
    for cell in ti.static(range(CELLS)):
        squares += cell_rows[cell].norm_sqr()
    cap = MAX_SHARE * ti.sqrt(squares)
    for cell in ti.static(range(CELLS)):
        total += ti.min(cell_rows[cell], cap).sum()
    for cell in ti.static(range(CELLS)):
        for word in range(_ROW_BINS // 4):
            packed = u32(0)
            for byte in range(4):
                value = 512 * ti.sqrt(ti.min(cell_rows[cell][4 * word + byte], cap) / total)
                packed |= u32(ti.min(i32(value + 0.5), 255)) << u32(8 * byte)
            words[start + cell * (_ROW_BINS // 4) + word] = packed


@kernel
def describe(
    space: Array[f32],
    octaves: Array[vec3i],
    stride: i32,
    keypoints: Array[Keypoint],
    chosen: Array[i32],
    angles: Array[f32],
    words: Array[u32],
):
    """The descriptor of each chosen keypoint at its angle, four bytes to a word."""
    ti.loop_config(block_dim=ti.static(32 if on_cpu() else 64))
    for k in range(chosen.shape[0]):
        plane, frame = plane_and_frame(keypoints[chosen[k]], octaves, stride, angles[k])
        # One vector for each row of cells: Taichi warns of any with more than 32 entries.
        zero = ti.Vector.zero(f32, _ROW_BINS)
        cell_rows = [zero, zero, zero, zero]
        upper = ti.Vector.zero(f32, _GRID + 1)
        for row in range(_GRID + 1):
            lower = _sample_row(space, plane, frame, CELL_SIGMAS / CELL_GRID, row, _GRID)
            if row > 0:
                lengths, turns = _gradient_row(upper, lower, row - 1, CELLS * CELL_GRID / 2, _GRID)
                bins = _pool_row(lengths, turns)
                for cell in ti.static(range(CELLS)):
                    cell_rows[cell] += _cell_share(row - 1, cell) * bins
            upper = lower
        _store_root_sift(cell_rows, words, k * WORDS)
