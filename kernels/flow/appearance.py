"""Shi and Tomasi's test of a track: does it still fit its first appearance under an affine warp?"""

from typing import Any

import taichi as ti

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
_DAMPING = 0.02  # a corner looks the same at any scale, so the linear part must be held back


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
    """Fit I(W(x)) = gain · T(x + Δ(x)) + bias. Gives the affine Δ and the residual at W."""
    hessian, slope, squares = ti.Matrix.zero(f32, 8, 8), ti.Vector.zero(f32, 8), 0.0
    grey, grey_now = looks[SIDE * SIDE // 2, slot].z, sample_spline(image, layout, warp[:, 2]).z
    for cell in range(SIDE * SIDE):
        x, t = _offset(cell), looks[cell, slot]
        position = warp @ vec3(x, 1)
        g = t.w * contains(layout, position)
        value = sample_spline(image, layout, position).z - grey_now
        s = ti.Vector([t.x * x.x, t.x * x.y, t.x, t.y * x.x, t.y * x.y, t.y, t.z - grey, 1])
        hessian += (g * s).outer_product(s)
        slope += g * value * s
        squares += g * value * value

    weight = ti.max(hessian[7, 7], 1e-30)
    variance_then = ti.max(hessian[6, 6] - hessian[6, 7] ** 2 / weight, 1e-30)
    variance_now = ti.max(squares - slope[7] ** 2 / weight, 1e-30)
    covariance = slope[6] - hessian[6, 7] * slope[7] / weight
    correlation = covariance / ti.sqrt(variance_then) / ti.sqrt(variance_now)

    damping = _DAMPING * (hessian[0, 0] + hessian[4, 4])
    for k in ti.static((0, 1, 3, 4)):
        hessian[k, k] += damping
    p, solved = solve_positive(hessian, slope)
    delta, residual = Affine(0), UNRELATED
    if solved and p[6] > 0:
        delta = Affine([[p[0], p[1], p[2]], [p[3], p[4], p[5]]]) / p[6]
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
            linear = warp[:, :2] @ (ti.Matrix.identity(f32, 2) + delta[:, :2]).inverse()
            move = linear @ delta[:, 2]
            warp[:, :2], warp[:, 2] = linear, warp[:, 2] - move
            if move.norm() < _EPSILON_PX:
                break
        warps[i] = warp
