"""Shi and Tomasi's test of a track: does it still fit its first appearance under an affine warp?

Both images are read as the coefficients of cubic B-splines. That blurs them a little, and alike
at every position between pixels, so that no fit is drawn towards whole pixels.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels import affine_fit
from typecv_tk.kernels.flow import lanes
from typecv_tk.kernels.flow.images import contains, sample_spline
from typecv_tk.kernels.flow.lanes import LANES
from typecv_tk.kernels.flow.sparse import UNRELATED
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.linalg import solve_positive
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec3, vec4, vec4i

# From an offset in the first window to a pixel of this frame.
Affine: Any = ti.types.matrix(2, 3, f32)
Refit: Any = ti.types.vector(7, f32)  # an `Affine`, row by row, and its residual
_Terms: Any = ti.types.vector(9, f32)

SIGMAS_ACROSS = 3  # a window's side over the σ of its weights
DAMPING = 0.02
_EPSILON_PX = 0.01
_MAX_STRETCH = 3.0


@ti.func
def _offset(cell, side):
    return vec2(ti.raw_mod(cell, side), ti.raw_div(cell, side)) - (side >> 1)


@kernel
def remember(
    image: Array[f32],
    layout: vec4i,
    side: i32,
    points: Array[vec2],
    slots: Array[i32],
    looks: Array2[vec4],
):
    """Keep (Tx, Ty, T, g) for the window around each new point, in its slot."""
    ti.loop_config(block_dim=256)
    for i, cell in ti.ndrange(points.shape[0], side * side):
        x = _offset(cell, side)
        weight = ti.exp(-0.5 * x.norm_sqr() * (SIGMAS_ACROSS / side) ** 2)
        weight *= contains(layout, points[i] + x)
        looks[slots[i], cell] = vec4(sample_spline(image, layout, points[i] + x), weight)


@ti.func
def _step(image: Template, layout, side, looks: Template, slot, lane, warp):
    """The affine Δ, and the residual at W."""
    # The upper triangle of Σ g s sᵀ, where s is the steepest descent and then the image's value.
    pairs = ti.static([(j, k) for j in range(9) for k in range(j, 9)])
    sums = ti.Vector.zero(f32, ti.static(len(pairs)))
    grey, grey_now = looks[slot, side * side >> 1].z, sample_spline(image, layout, warp[:, 2]).z
    for turn in range(ti.raw_div(side * side - lane + LANES.team - 1, LANES.team)):
        cell = turn * LANES.team + lane
        x, t = _offset(cell, side), looks[slot, cell]
        position = warp @ vec3(x, 1)
        descent = affine_fit.steepest_descent(vec3(t.xy, t.z - grey), x)
        s = _Terms(descent, sample_spline(image, layout, position).z - grey_now)
        weighted = t.w * contains(layout, position) * s
        sums += ti.Vector([weighted[j] * s[k] for j, k in ti.static(pairs)])
    sums = lanes.team_sum(sums)
    full = ti.Matrix.zero(f32, 9, 9)
    for n, pair in ti.static(enumerate(pairs)):
        full[pair[0], pair[1]], full[pair[1], pair[0]] = sums[n], sums[n]
    hessian, slope = full[:8, :8], full[8, :8]

    correlation = affine_fit.correlation(hessian, slope, full[8, 8])
    affine_fit.hold_back(hessian, DAMPING)
    p, solved = solve_positive(hessian, slope)
    delta, residual = Affine(0), UNRELATED
    if solved and p[6] > 0:
        delta = affine_fit.delta_of(p)
        residual = ti.sqrt(ti.max(2 - 2 * correlation, 0))
    return delta, residual


@ti.func
def _is_plausible(m):
    """Whether a linear map stretches and shrinks by no more than `_MAX_STRETCH`."""
    turning = 0.5 * vec2(m[0, 0] + m[1, 1], m[1, 0] - m[0, 1]).norm()
    shearing = 0.5 * vec2(m[0, 0] - m[1, 1], m[1, 0] + m[0, 1]).norm()
    return turning + shearing <= _MAX_STRETCH and turning - shearing >= 1 / _MAX_STRETCH


@kernel
def refit(
    image: Array[f32],
    layout: vec4i,
    side: i32,
    iterations: i32,
    looks: Array2[vec4],
    slots: Array[i32],
    warps: Array[Affine],
    moves: Array[vec2],
    refits: Array[Refit],
):
    """Move each track's warp, and improve it by the inverse compositional algorithm."""
    lanes.team_tasks()
    for thread in range(slots.shape[0] * LANES.team):
        i, lane = thread // LANES.team, thread % LANES.team
        warp, residual = warps[i], UNRELATED
        warp[:, 2] += moves[i]
        for _ in range(iterations):
            delta, residual = _step(image, layout, side, looks, slots[i], lane, warp)
            bend = ti.abs(delta[:, :2]).max()
            if bend > 0.4:  # beyond any linearisation
                break
            linear, move = affine_fit.undone(warp[:, :2], delta)
            warp[:, :2], warp[:, 2] = linear, warp[:, 2] - move
            if ti.max(move.norm(), 0.25 * side * bend) < _EPSILON_PX:
                break
        if lane == 0:
            residual = ti.select(_is_plausible(warp[:, :2]), residual, UNRELATED)
            refits[i] = Refit(warp[0, :], warp[1, :], residual)
