"""Looks for a patch at every pixel of an area, by normalised cross-correlation.

A patch is a square grid of `SIDE` cells, `spacing` pixels of the searched image apart.
"""

import taichi as ti

from typecv_tk.kernels.flow import lanes
from typecv_tk.kernels.flow.images import index, is_somewhere, sample_linear
from typecv_tk.kernels.flow.lanes import LANES, filled, load
from typecv_tk.kernels.launch import simd_kernel
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec2i, vec4, vec4i

SIDE, MAX_REACH = 7, 127

_ROUNDING = 2e-6  # of a sum of squares in f32
_SCORE_STEPS = 2**14  # a squared score and its place share an integer, whose maximum has no order


@ti.func
def _cut(image: Template, layout, corner, steps, patches: Template, task, lane):
    """Fill a task's patch, less its mean and over its norm. `steps` go across, and down."""
    turns = ti.raw_div(SIDE**2 - lane + LANES.team - 1, LANES.team)
    total, squares = ti.Vector([0.0]), ti.Vector([0.0])
    for turn in range(turns):
        cell = turn * LANES.team + lane
        at = corner + ti.raw_mod(cell, SIDE) * steps.xy + ti.raw_div(cell, SIDE) * steps.zw
        value = sample_linear(image, layout, at)
        patches[task, cell] = value
        total[0] += value
    mean = lanes.team_sum(total)[0] / SIDE**2
    for turn in range(turns):
        squares[0] += (patches[task, turn * LANES.team + lane] - mean) ** 2
    scale = ti.rsqrt(lanes.team_sum(squares)[0] + 1e-12)
    for turn in range(turns):
        cell = turn * LANES.team + lane
        patches[task, cell] = (patches[task, cell] - mean) * scale
    lanes.team_wait()


@ti.func
def _squared_scores(image: Template, layout, patches: Template, task, start, spacing: Template):
    """The squared positive correlations with the wide run of grids that starts at `start`."""
    total, squares, products = [filled(0.0, LANES.wide) for _ in ti.static(range(3))]
    for row in range(SIDE):
        for column in ti.static(range(SIDE)):
            values = load(image, start + spacing * (row * layout[3] + column), LANES.wide)
            total, squares = total + values, squares + values * values
            products += patches[task, row * SIDE + column] * values
    variances = squares * (1 + _ROUNDING) - total * total * (1 / SIDE**2)
    return ti.max(products, 0.0) * products / ti.max(variances, 1e-30)


@ti.func
def _key(steps, dx, dy):
    """The team's greatest score, with its place in the lower bits. Of equals, the first wins."""
    place = lanes.each(i32, (MAX_REACH - dy) * 256 + (MAX_REACH - dx))
    return lanes.team_max((lanes.each(i32, steps) * 2**16 + place).max())


@ti.func
def _best(image: Template, layout, patches: Template, task, lane, area: Template):
    """The offset of the best match beyond the hole, its score, and the best in the hole."""
    anchor, reach, hole, spacing = ti.static(area)
    half = ti.static(spacing * (SIDE // 2))
    low = lanes.each(i32, ti.max(anchor - reach, half))
    size = lanes.each(i32, ti.min(anchor + reach, layout.xy - (1.0 + half))) + 1 - low
    runs = (ti.max(size.x, 0) + LANES.wide - 1) // LANES.wide
    outer, inner, best_dx, best_dy = [filled(0.0, LANES.wide) for _ in ti.static(range(4))]
    for turn in range((runs * size.y - lane + LANES.team - 1) // LANES.team):
        cell = turn * LANES.team + lane
        x, y = low + vec2i(ti.raw_mod(cell, runs) * LANES.wide, ti.raw_div(cell, runs))
        dx, dy = lanes.columns(x - anchor.x, LANES.wide), y - anchor.y
        counts = ti.math.clamp(low.x + size.x - anchor.x - dx, 0.0, 1.0)
        is_far = ti.math.clamp(ti.max(ti.max(dx, 0 - dx), ti.abs(dy)) + (1 - hole), 0.0, 1.0)
        start = index(layout, x - half, y - half)
        scores = counts * _squared_scores(image, layout, patches, task, start, spacing)
        steps = ti.floor(ti.min(scores, 1.0) * _SCORE_STEPS)
        is_better = ti.math.clamp(steps * is_far - outer, 0.0, 1.0)
        best_dx += is_better * (dx - best_dx)
        best_dy += is_better * (dy - best_dy)
        outer, inner = ti.max(outer, steps * is_far), ti.max(inner, steps - steps * is_far)
    key, inner_key = _key(outer, best_dx, best_dy), _key(inner, best_dx, best_dy)
    offset = MAX_REACH - vec2(key & 255, key >> 8 & 255)
    return offset, ti.sqrt(vec2(key >> 16, inner_key >> 16) / _SCORE_STEPS)


@simd_kernel
def scan(
    image0: Array[f32],
    image1: Array[f32],
    layouts: Array2[vec4i],
    finest: i32,
    spacing: Template,
    reaches: Array[i32],
    hole: i32,
    points: Array[vec2],
    flows: Array[vec2],
    backs: Array[vec4],
    patches: Array2[f32],
    found: Array[vec4],
):
    """For each level and point: the flow to its best match, and that match's correlation.

    The `layouts` of both images start at level `finest`. The area reaches so many of a level's
    pixels each way from where the point's flow ends, less the `hole` nearest. The last number is
    the best correlation in that hole. `backs` take the second image's offsets to the first's,
    column by column; one may serve all the points.
    """
    lanes.team_tasks()
    for thread in range(found.shape[0] * LANES.team):
        task, lane = thread // LANES.team, thread % LANES.team
        row, i = task // points.shape[0], task % points.shape[0]
        point, flow, scores = lanes.get(points, i), lanes.get(flows, i), vec2(0)
        if is_somewhere(point):
            layout0, layout1 = [lanes.get(layouts, (row, k)) for k in ti.static((0, 1))]
            scale, half = f32(1 << (finest + row)), spacing * (SIDE // 2)
            # The area lies around the expected pixel, or the nearest one that has room.
            expected = ti.math.clamp((point + flow) / scale, -1e6, 1e6)
            anchor = ti.max(ti.min(ti.round(expected), layout1.xy - (1.0 + half)), half)
            back, x = lanes.get(backs, ti.min(i, backs.shape[0] - 1)), anchor - expected - half
            corner = point / scale + x.x * back.xy + x.y * back.zw
            _cut(image0, layout0, corner, spacing * back, patches, task, lane)
            area = ti.static((anchor, reaches[row], hole, spacing))
            offset, scores = _best(image1, layout1, patches, task, lane, area)
            flow += offset * scale
        if lane == 0:
            lanes.put(found, task, vec4(flow, scores))
