"""Shi and Tomasi's test of a track: does it still fit its first appearance under an affine warp?"""

from typing import Any

import taichi as ti

from typecv_tk.kernels import affine_fit
from typecv_tk.kernels.flow.images import contains, sample_spline
from typecv_tk.kernels.flow.sparse import UNRELATED
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.linalg import solve_positive
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec3, vec4, vec4i

RADIUS, SIGMA = 7, 4.0
SIDE = 2 * RADIUS + 1
# From an offset in the first window to a pixel of this frame.
Affine: Any = ti.types.matrix(2, 3, f32)

_ITERATIONS, _EPSILON_PX = 8, 0.01
_DAMPING = 0.02


@ti.func
def _offset(cell):
    return vec2(cell % SIDE, cell // SIDE) - RADIUS


@kernel
def remember(
    image: Array[f32], layout: vec4i, points: Array[vec2], slots: Array[i32], looks: Array2[vec4]
):
    """Keep (Tx, Ty, T, g) for the window around each new point, in its slot."""
    heavy_tasks()
    for i in range(points.shape[0]):
        for cell in range(SIDE * SIDE):
            x = _offset(cell)
            weight = ti.exp(-x.norm_sqr() / (2 * SIGMA**2)) * contains(layout, points[i] + x)
            looks[cell, slots[i]] = vec4(sample_spline(image, layout, points[i] + x), weight)


@ti.func
def _step(image: Template, layout, looks: Template, slot, warp):
    """The affine Δ, and the residual at W."""
    hessian, slope, squares = ti.Matrix.zero(f32, 8, 8), ti.Vector.zero(f32, 8), 0.0
    grey, grey_now = looks[SIDE * SIDE // 2, slot].z, sample_spline(image, layout, warp[:, 2]).z
    for cell in range(SIDE * SIDE):
        x, t = _offset(cell), looks[cell, slot]
        position = warp @ vec3(x, 1)
        g = t.w * contains(layout, position)
        value = sample_spline(image, layout, position).z - grey_now
        s = affine_fit.steepest_descent(vec3(t.xy, t.z - grey), x)
        hessian += (g * s).outer_product(s)
        slope += g * value * s
        squares += g * value * value

    correlation = affine_fit.correlation(hessian, slope, squares)
    affine_fit.hold_back(hessian, _DAMPING)
    p, solved = solve_positive(hessian, slope)
    delta, residual = Affine(0), UNRELATED
    if solved and p[6] > 0:
        delta = affine_fit.delta_of(p)
        residual = ti.sqrt(ti.max(2 - 2 * correlation, 0))
    return delta, residual


@kernel
def refit(
    image: Array[f32],
    layout: vec4i,
    looks: Array2[vec4],
    slots: Array[i32],
    warps: Array[Affine],
    residuals: Array[f32],
):
    """Improve each track's warp by the inverse compositional algorithm."""
    heavy_tasks()
    for i in range(slots.shape[0]):
        warp = warps[i]
        for _ in range(_ITERATIONS):
            delta, residuals[i] = _step(image, layout, looks, slots[i], warp)
            if ti.abs(delta[:, :2]).max() > 0.4:  # beyond any linearisation
                break
            linear, move = affine_fit.undone(warp[:, :2], delta)
            warp[:, :2], warp[:, 2] = linear, warp[:, 2] - move
            if move.norm() < _EPSILON_PX:
                break
        warps[i] = warp
