"""The CPU's search for neighbours: the same matches as `neighbours`, for far less arithmetic.

Two sketches are never further apart than their descriptors. So a target needs its true distance
only if its sketch is near enough to matter, and few are.
"""

import taichi as ti

from typecv_tk.kernels.descriptors import LENGTH
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.neighbours import FAR, TILE, offer
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, Template, f32, i32, u8, u32, vec3i
from typecv_tk.kernels.vectorising import bounded

# A sketch is a descriptor's coordinates along a few orthonormal axes, then half their squared norm.
# They are stored in groups, coordinate by coordinate, so that the CPU takes many at once.
AXES = 16
GROUP = 32
GROUP_FLOATS = (AXES + 1) * GROUP
_TOP_BIT = 1 << (GROUP - 1)
_TOGETHER = 8  # queries that share one reading of the sketches
_ROUNDING = 512  # more than f32 can lose from a squared distance between sketches


@ti.func
def _sketch_at(row, axis):
    return row // GROUP * GROUP_FLOATS + axis * GROUP + row % GROUP


@kernel
def sketch(values: Array[u8], axes: Array[f32], sketches: Array[f32]):
    """The sketch of each descriptor, given `AXES` orthonormal rows."""
    ti.loop_config(block_dim=4 * GROUP)
    for row in range(values.shape[0] // LENGTH):
        squares = 0.0
        for axis in range(AXES):
            along = 0.0
            for i in range(LENGTH):
                along += axes[axis * LENGTH + i] * f32(values[row * LENGTH + i])
            sketches[_sketch_at(row, axis)] = along
            squares += along * along
        sketches[_sketch_at(row, AXES)] = squares / 2


@ti.func
def _dot(values: Template, a, b):
    total = 0
    for i in range(LENGTH):
        total += i32(values[a * LENGTH + i]) * i32(values[b * LENGTH + i])
    return total


@ti.func
def _within(sketches: Template, group, coordinates: Template, limits):
    """For each query, a bit for each of the group's sketches that is under its limit."""
    first = bounded(group * GROUP_FLOATS, 1 << 30)
    marks = ti.Vector.zero(u32, _TOGETHER)
    for lane in range(GROUP):
        sums = ti.Vector([sketches[first + AXES * GROUP + lane]] * _TOGETHER)
        for axis in ti.static(range(AXES)):
            sums -= coordinates[axis] * sketches[first + axis * GROUP + lane]
        marks |= ti.select(sums < limits, u32(_TOP_BIT) >> u32(lane), u32(0))
    return marks


@ti.func
def _take(marks: Template):
    """The place of the highest bit of `marks`, counted from the top, which it clears."""
    place = ti.math.clz(marks)
    marks ^= u32(_TOP_BIT) >> place
    return i32(place)


@ti.func
def _scan(arrays: Template, slots, count, start, end, bounds, squared_ratio, tighten):
    """Search for the first `count` of `slots`, sure to try each target within its query's bound.

    With `tighten`, a bound falls to where a target could still be a nearest that passes the ratio.
    """
    sketches, values, norms, queries, found = ti.static(arrays)
    rows = ti.Vector([queries[slots[i]] for i in range(_TOGETHER)])
    coordinates = [
        ti.Vector([sketches[_sketch_at(rows[i], axis)] for i in range(_TOGETHER)])
        for axis in range(AXES + 1)
    ]
    offsets = _ROUNDING / 2 - coordinates[AXES]
    limits = bounds / 2 + offsets
    for i in range(_TOGETHER):
        if i < count:
            found[slots[i]] = vec3i(-1, FAR, FAR)
        else:
            limits[i] = -FAR
    for group in range(start // GROUP, (end + GROUP - 1) // GROUP):
        marks = _within(sketches, group, coordinates, limits)
        busy = u32(0)
        for i in ti.static(range(_TOGETHER)):
            busy |= ti.select(marks[i] != 0, u32(_TOP_BIT >> i), u32(0))
        while busy:
            i = _take(busy)
            lanes, nearest = marks[i], found[slots[i]]
            while lanes:
                target = group * GROUP + _take(lanes)
                if start <= target < end:
                    distance = norms[target] - 2 * _dot(values, rows[i], target)
                    nearest = offer(nearest, target - start, distance)
            found[slots[i]] = nearest
            if tighten:
                least, second = nearest.yz + norms[rows[i]]
                bound = ti.min(least, squared_ratio * second)
                limits[i] = ti.min(limits[i], bound / 2 + offsets[i])


@kernel
def search_pruned(
    sketches: Array[f32],
    values: Array[u8],
    norms: Array[i32],
    tile_searches: Array[i32],
    searches: Array[vec3i],
    counts: Array[i32],
    queries: Array[i32],
    found: Array[vec3i],
    bounds: Array[i32],
    squared_ratio: f32,
):
    """Find enough that the ratio test has its true outcome, and the true nearest where it passes.

    A slot's bound is a squared distance that its nearest target is known not to exceed. A first
    scan finds any nearest that could pass; a second looks for rivals to those that seem to.
    """
    arrays = ti.static((sketches, values, norms, queries, found))
    heavy_tasks()
    for task in range(tile_searches.shape[0] * (TILE // GROUP)):
        first = task * GROUP
        first_slot, start, end = searches[tile_searches[first // TILE]]
        remaining = first_slot + counts[tile_searches[first // TILE]] - first
        for scan in range(ti.select(squared_ratio < 1, 2, 1)):
            slots, count = ti.Vector([first] * _TOGETHER), 0
            reach = ti.Vector.zero(f32, _TOGETHER)
            last = first + ti.min(remaining, GROUP) - 1
            for slot in range(first, last + 1):
                slots[count], reach[count], wanted = slot, f32(bounds[slot]), True
                if scan == 1:
                    least, second = found[slot].yz + norms[queries[slot]]
                    reach[count] = ti.min(least / ti.max(squared_ratio, 1 / FAR), FAR)
                    wanted = least < squared_ratio * second + _ROUNDING or found[slot].z == FAR
                count += wanted
                if count == _TOGETHER or (slot == last and count > 0):
                    _scan(arrays, slots, count, start, end, reach, squared_ratio, scan == 0)
                    count = 0
