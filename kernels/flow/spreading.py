"""Flow at every pixel from scattered matches, as EpicFlow makes it (Revaud and others 2015).

Each seed fits an affine motion to the matches around it. A match's weight falls off with every
step on the way, and faster across an edge of the image. Sums with such weights take one sweep each
way along the rows and the columns (Gastal and Oliveira 2011).
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow.census import STEP, grid_of
from typecv_tk.kernels.flow.images import index
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import (
    Array,
    Array2,
    Array3,
    Template,
    f32,
    i32,
    vec2,
    vec2i,
    vec3,
    vec4i,
)

# Weighted sums, with (x, y) a match's offset from the seed and (u, v) its move:
# 1, x, y, xx, xy, yy, u, ux, uy, v, vx, vy.
Moments: Any = ti.types.vector(12, f32)

FADE, EDGE_FADE = (
    0.25,
    0.5,
)  # of a weight's logarithm: for a step, and for a rise by the RMS gradient
RIDGE = 20  # in seeds²: matches that spread less than this tell little of a slope
_FAINTEST = 1e-12  # weights stop falling here, so that the widest hole is filled


@kernel
def prepare(
    images: Array[f32],
    layout: vec4i,
    unit: f32,
    matches: Array3[vec3],
    sums: Array3[Moments],
    links: Array3[vec2],
):
    """Each seed's own moments, and the share of a weight that passes on to the right and down."""
    light_tasks()
    for side, y, x in ti.ndrange(2, grid_of(layout.xy).y, grid_of(layout.xy).x):
        u, v, weight = matches[side, y, x]
        sums[side, y, x] = weight * Moments(1, 0, 0, 0, 0, 0, u, 0, 0, v, 0, 0)
        here, top = STEP * vec2i(x, y), side * layout.y
        far = ti.min(here + STEP, layout.xy - 1)
        beyond = vec2(
            images[index(layout, far.x, top + here.y)], images[index(layout, here.x, top + far.y)]
        )
        rise = ti.abs(beyond - images[index(layout, here.x, top + here.y)])
        links[side, y, x] = ti.exp(-ti.min(FADE + EDGE_FADE * unit * rise, 20))


@ti.func
def _seen_from(m, step, link):
    """The moments about the seed that lies a `step` further on."""
    w, x, y, xx, xy, yy, u, ux, uy, v, vx, vy = m
    a, b = -step
    nx, ny = x + a * w, y + b * w
    shape = vec3(xx + a * (x + nx), xy + a * y + b * nx, yy + b * (y + ny))
    moved = Moments(w, nx, ny, shape, u, ux + a * u, uy + b * u, v, vx + a * v, vy + b * v)
    return moved * ti.min(ti.max(link, _FAINTEST / ti.max(w, 1e-30)), 1)


@kernel
def sweep(
    size: vec2i, down: i32, links: Array3[vec2], sums: Array3[Moments], passing: Array3[Moments]
):
    """Add to each seed's sums those of its row, or of its column. `passing` has four parts."""
    ti.loop_config(block_dim=32)
    for part, line in ti.ndrange(4, ti.select(down, grid_of(size).x, grid_of(size).y)):
        side, is_back, along = part >> 1, part & 1, vec2i(1 - down, down)
        length, step = grid_of(size).dot(along), along * (1 - 2 * is_back)
        at, total = line * along.yx + is_back * (length - 1) * along, Moments(0)
        for _ in range(length):
            own, link = sums[side, at.y, at.x], links[side, at.y, at.x].dot(along)
            if is_back:  # a link is kept at its left or upper end
                total = _seen_from(total, step, link)
            passing[part, at.y, at.x] = total
            total += own
            if not is_back:
                total = _seen_from(total, step, link)
            at += step
    light_tasks()
    for side, y, x in ti.ndrange(2, grid_of(size).y, grid_of(size).x):
        others = passing[2 * side, y, x] + passing[2 * side + 1, y, x]
        sums[side, y, x] = sums[side, y, x] + others


@ti.func
def _fitted(sums: Template):
    """The move at the seed itself."""
    _, x, y, xx, xy, yy, u, ux, uy, v, vx, vy = sums / ti.max(sums[0], 1e-30)
    centre, move = vec2(x, y), vec2(u, v)
    spread = ti.Matrix([[xx, xy], [xy, yy]]) - centre.outer_product(centre)
    spread += (RIDGE + 1e-4 * (xx + yy)) * ti.Matrix.identity(f32, 2)
    together = ti.Matrix([[ux, uy], [vx, vy]]) - move.outer_product(centre)
    return move - together @ (spread.inverse() @ centre)


@kernel
def fit(sums: Array3[Moments], side: i32, size: vec2i, flow: Array2[vec2]):
    """The flow of the level above the one that was matched, whose pixels are the seeds."""
    light_tasks()
    for y, x in ti.ndrange(grid_of(size).y, grid_of(size).x):
        flow[y, x] = _fitted(sums[side, y, x]) / STEP
