"""PatchMatch: each cell tries its neighbours' planes and a few random ones, and keeps the best.

Cells take turns as the colours of a chessboard do, so none reads a plane that is being written.
"""

import taichi as ti

from typecv_tk.kernels.dense import windows
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.random import scramble
from typecv_tk.kernels.schedule import light_tasks, medium_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, u32, vec3, vec3i, vec4

mat34 = ti.types.matrix(3, 4, f32)

SAMPLES = 32
# Four next door, and four this many cells away. It is odd, so they have the other colour.
NEIGHBOURS, FAR = 8, 5
# Planes that lie within so many pixels' widths of each other, all over a window, are as one.
SAME_PLANE, WINDOW_RADIUS = 3.0, 3.0


@kernel
def inherit(
    coarse: Array[vec3], coarse_grids: Array[vec3i], grids: Array[vec3i], most_cells: i32,
    planes: Array[vec3],
):  # fmt: skip
    """Each cell starts with the plane of the coarser cell that it lies in."""
    light_tasks()
    for view, cell in ti.ndrange(grids.shape[0], most_cells):
        start, width, height = grids[view]
        if cell < width * height:
            above = coarse_grids[view]
            x, y = ti.min(cell % width // 2, above[1] - 1), ti.min(cell // width // 2, above[2] - 1)
            planes[start + cell] = coarse[above[0] + y * above[1] + x]


@kernel
def propagate(
    quads: Array[u32], layouts: Array[vec3i], lenses: Array[vec4], others: Array2[i32],
    projections: Array2[mat34], centers: Array2[vec3], across: Array[f32], down: Array[f32],
    likeness: f32, grids: Array[vec3i], most_cells: i32, planes: Array[vec3],
    nearest: Array[f32], seeds: Array[u32], turn: i32, guesses: i32,
):  # fmt: skip
    """Improves the cells whose colour has this `turn`.

    View v is picture v, and is compared with the pictures `others[v]`, of which -1 is none.
    `nearest` is the greatest inverse depth to guess.
    """
    medium_tasks()
    for view, task in ti.ndrange(grids.shape[0], most_cells):
        start, width, height = grids[view]
        y = task // ((width + 1) // 2)
        x = 2 * (task % ((width + 1) // 2)) + ((y + turn) & 1)
        if x >= width or y >= height:
            continue
        weights, greys = ti.Vector.zero(f32, SAMPLES), ti.Vector.zero(f32, SAMPLES)
        variance = windows.read_window(
            quads, layouts[view], x, y, across, down, likeness, weights, greys
        )
        if variance < windows.MIN_CONTRAST**2:
            continue
        lens, cell = lenses[view], y * width + x
        ray = windows.ray_of(lens, x, y)
        seed = scramble(scramble(seeds[view] ^ u32(turn)) ^ u32(cell))
        best, best_score = planes[start + cell], -1.0
        for trial in range(1 + NEIGHBOURS + guesses):
            plane = best
            if trial > NEIGHBOURS:
                plane = _guess(best, ray, nearest[view], trial, seed ^ u32(trial << 8))
            elif trial > 0:
                reach = ti.select(trial > 4, FAR, 1) * ti.select(trial & 1, 1, -1)
                column = x + ti.select(trial & 2, reach, 0)
                row = y + ti.select(trial & 2, 0, reach)
                if 0 <= column < width and 0 <= row < height:
                    plane = planes[start + row * width + column]
            if not windows.faces(plane, ray) or (trial > 0 and _is_same(plane, best, ray, lens)):
                continue
            score = 0.0
            for rank in range(others.shape[1]):
                other = others[view, rank]
                if other < 0 or score + (others.shape[1] - rank) <= best_score:
                    break
                warp = windows.homography(projections[view, rank], lens, ray, plane)
                layout = layouts[other]
                if windows.is_shown(warp, layout, centers[view, rank], plane):
                    score += _vote(quads, layout, warp, across, down, weights, greys, variance)
            if score > best_score:
                best, best_score = plane, score
        planes[start + cell] = best


@ti.func
def _vote(
    quads: Template, layout, warp, across: Template, down: Template, weights: Template,
    greys: Template, variance,
):  # fmt: skip
    """From 0 to 1. A picture in which the cell is hidden gives almost 0 for any plane."""
    mean, square, covariance = 0.0, 0.0, 0.0
    for k in range(SAMPLES):
        grey = windows.warped(quads, layout, warp, across[k], down[k])
        weighted = weights[k] * grey
        mean += weighted
        square += weighted * grey
        covariance += weighted * greys[k]
    return ti.max(windows.correlation(covariance, variance, square - mean * mean), 0.0) ** 4


@ti.func
def _is_same(plane, other, ray, lens):
    change = plane - other
    apart = ti.abs(change.dot(ray)) * lens[0] + WINDOW_RADIUS * ti.abs(change.xy).sum()
    return apart < SAME_PLANE * other.dot(ray)


@ti.func
def _guess(plane, ray, nearest, trial, seed):
    """By turns: any depth, any slant, and a little of both."""
    draws = vec4([f32(scramble(seed ^ u32(k)) >> 8) / 2**23 - 1 for k in ti.static(range(4))])
    normal, inverse_depth = plane.normalized(), plane.dot(ray)
    if trial % 3 == 0 or inverse_depth <= 0:
        inverse_depth = nearest * (0.501 + 0.5 * draws.w)
    elif trial % 3 == 1:
        normal = 0.7 * ray.normalized() + draws.xyz
    else:
        normal += 0.3 * draws.xyz
        inverse_depth *= 1 + 0.1 * draws.w
    return normal * inverse_depth / ti.max(ti.abs(normal.dot(ray)), 1e-6)
