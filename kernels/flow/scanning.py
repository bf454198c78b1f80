"""Looks for a patch at every pixel of an area, by normalised cross-correlation.

A patch is a square grid of `SIDE` cells, `spacing` pixels of the searched image apart.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow import lanes
from typecv_tk.kernels.flow.images import index, sample_linear
from typecv_tk.kernels.flow.lanes import LANES, MAX_INDEX, filled
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import medium_tasks, on_cpu
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec2i, vec4, vec4i

SIDE, MAX_REACH = 7, 127
# The point in the first image, then the linear map from the second image's offsets to the first's,
# row by row, then where the point is expected in the second. All are in full-size pixels.
Query: Any = ti.types.vector(8, f32)

_ROUNDING = 2e-6  # of a sum of squares in f32
_SCORE_STEPS = 2**14  # a score and its place share an integer, whose maximum has no order


@ti.func
def _anchor(query, layout, scale, spacing):
    """The pixel around which the area lies: the expected one, or the nearest that has room."""
    half = spacing * (SIDE // 2)
    expected = ti.math.clamp(query[6:] / scale, -1e6, 1e6)
    return ti.max(ti.min(ti.round(expected, i32), layout.xy - 1 - half), half)


@ti.func
def _squared_scores(image: Template, layout, patches: Template, i, start, spacing: Template):
    """The squared positive correlations with the run of grids whose first cell is at `start`."""
    total, squares, products = filled(0.0), filled(0.0), filled(0.0)
    for row in range(SIDE):
        first = (start + spacing * row * layout[3]) & MAX_INDEX
        for column in ti.static(range(SIDE)):
            values = ti.Vector(
                [image[first + spacing * column + k] for k in ti.static(range(LANES.run))]
            )
            total, squares = total + values, squares + values * values
            products += patches[i, row * SIDE + column] * values
    variances = squares * (1 + _ROUNDING) - total * total / SIDE**2
    return ti.max(products, 0) * products / ti.max(variances, 1e-30)


@ti.func
def _key(squared_scores, dx, dy):
    """The greatest of a run's scores, with its place in the lower bits."""
    steps = ti.cast(ti.sqrt(ti.math.clamp(squared_scores, 0, 1)) * _SCORE_STEPS, i32)
    return (steps << 16 | (ti.cast(dy, i32) + MAX_REACH) << 8 | (dx + MAX_REACH) & 255).max()


@kernel
def scan(
    image0: Array[f32],
    layout0: vec4i,
    image1: Array[f32],
    layout1: vec4i,
    level: i32,
    spacing: Template,
    reach: i32,
    hole: i32,
    queries: Array[Query],
    patches: Array2[f32],
    best: Array2[i32],
    found: Array[vec4],
):
    """The offset of each query's best match from where it is expected, and its correlation.

    The area reaches `reach` of this level's pixels each way, less the `hole` nearest. The last
    number is the best correlation in that hole.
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
        best[i, 0], best[i, 1] = 0, 0

    ti.loop_config(block_dim=ti.static(32 if on_cpu() else 128))
    for i, run in ti.ndrange(queries.shape[0], lanes.runs_in(2 * reach + 1)):
        half, anchor = spacing * (SIDE // 2), _anchor(queries[i], layout1, f32(1 << level), spacing)
        low, high = ti.max(anchor - reach, half), ti.min(anchor + reach, layout1.xy - 1 - half)
        x, outer, inner, rows = low.x + run * LANES.run, filled(0.0), filled(0.0), filled(0.0)
        dx = lanes.columns(x) - anchor.x
        counts, is_aside = ti.cast(dx <= high.x - anchor.x, f32), ti.cast(ti.abs(dx) >= hole, f32)
        for y in range(low.y, ti.select(x <= high.x, high.y + 1, 0)):
            start, dy = index(layout1, x - half, y - half), f32(y - anchor.y)
            scores = counts * _squared_scores(image1, layout1, patches, i, start, spacing)
            far = scores * ti.max(is_aside, f32(ti.abs(dy) >= hole))
            rows = ti.select(far > outer, dy, rows)
            outer, inner = ti.max(outer, far), ti.max(inner, scores - far)
        ti.atomic_max(best[i, 0], _key(outer, dx, rows))
        ti.atomic_max(best[i, 1], _key(inner, dx, rows))

    medium_tasks()
    for i in range(queries.shape[0]):
        keys = vec2i(best[i, 0], best[i, 1])
        offset = vec2i(keys.x & 255, keys.x >> 8 & 255) - MAX_REACH
        found[i] = vec4(offset << level, (keys >> 16) / _SCORE_STEPS)
