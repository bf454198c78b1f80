"""Looks for a patch at every pixel of an area, by normalised cross-correlation.

A patch is a square grid of `SIDE` cells, `spacing` pixels of the searched image apart.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow import lanes
from typecv_tk.kernels.flow.images import index, sample_linear
from typecv_tk.kernels.flow.lanes import LANES, filled, load
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import medium_tasks, on_cpu
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec2i, vec3, vec4i

SIDE, MAX_REACH = 7, 127
# The point in the first image, then the linear map from the second image's offsets to the first's,
# row by row, then where the point is expected in the second. All are in full-size pixels.
Query: Any = ti.types.vector(8, f32)

_SCORE_STEPS = 2**14  # a score and its place share an integer, whose maximum has no order


@ti.func
def _anchor(query, layout, scale, spacing):
    """The pixel around which the area lies: the expected one, or the nearest that has room."""
    half = spacing * (SIDE // 2)
    expected = ti.math.clamp(query[6:] / scale, -1e6, 1e6)
    return ti.max(ti.min(ti.round(expected, i32), layout.xy - 1 - half), half)


@ti.func
def _correlations(image: Template, layout, patches: Template, i, start, spacing):
    """With the run of grids whose first cell lies at `start` in the image's array."""
    grey = load(image, start + spacing * (SIDE // 2) * (layout[3] + 1))
    total, squares, products = filled(0.0), filled(0.0), filled(0.0)
    for row in range(SIDE):
        for column in ti.static(range(SIDE)):
            values = load(image, start + spacing * (row * layout[3] + column)) - grey
            total, squares = total + values, squares + values * values
            products += patches[i, row * SIDE + column] * values
    return products * ti.rsqrt(ti.max(squares - total * total / SIDE**2, 1e-12))


@kernel
def scan(
    image0: Array[f32],
    layout0: vec4i,
    image1: Array[f32],
    layout1: vec4i,
    level: i32,
    spacing: i32,
    reach: i32,
    hole: i32,
    queries: Array[Query],
    patches: Array2[f32],
    best: Array[i32],
    found: Array[vec3],
):
    """The offset of each query's best match from where it is expected, and its correlation.

    The area reaches `reach` of this level's pixels each way, less the `hole` nearest.
    """
    medium_tasks()
    for i in range(queries.shape[0]):
        query, scale = queries[i], f32(1 << level)
        corner = _anchor(query, layout1, scale, spacing) - query[6:] / scale - spacing * (SIDE // 2)
        total, squares = 0.0, 0.0
        for row in range(SIDE):
            for column in range(SIDE):
                x = corner + spacing * vec2(column, row)
                at = query[:2] / scale + vec2(query[2:4].dot(x), query[4:6].dot(x))
                value = sample_linear(image0, layout0, at)
                patches[i, row * SIDE + column], total = value, total + value
        for cell in range(SIDE * SIDE):
            squares += (patches[i, cell] - total / SIDE**2) ** 2
        for cell in range(SIDE * SIDE):
            patches[i, cell] = (patches[i, cell] - total / SIDE**2) * ti.rsqrt(squares + 1e-12)
        best[i] = 0

    ti.loop_config(block_dim=ti.static(32 if on_cpu() else 128))
    for i, run in ti.ndrange(queries.shape[0], lanes.runs_in(2 * reach + 1)):
        half, anchor = spacing * (SIDE // 2), _anchor(queries[i], layout1, f32(1 << level), spacing)
        low, high = ti.max(anchor - reach, half), ti.min(anchor + reach, layout1.xy - 1 - half)
        x, keys = low.x + run * LANES.run, filled(0)
        dx = lanes.columns(x) - anchor.x
        for y in range(low.y, ti.select(x <= high.x, high.y + 1, 0)):
            start, dy = index(layout1, x - half, y - half), y - anchor.y
            scores = ti.math.clamp(_correlations(image1, layout1, patches, i, start, spacing), 0, 1)
            counts = (dx <= high.x - anchor.x) & (ti.max(ti.abs(dx), ti.abs(dy)) >= hole)
            place = (dy + MAX_REACH) << 8 | (dx + MAX_REACH)
            keys = ti.max(keys, ti.select(counts, ti.cast(scores * _SCORE_STEPS, i32) << 16 | place, 0))
        ti.atomic_max(best[i], keys.max())

    medium_tasks()
    for i in range(queries.shape[0]):
        offset = vec2i(best[i] & 255, best[i] >> 8 & 255) - MAX_REACH
        found[i] = vec3(offset << level, (best[i] >> 16) / _SCORE_STEPS)
