"""The inverse compositional fit of a window: I(W(x)) = gain · T(x + Δ(x)) + bias, with Δ affine.

Its eight unknowns are gain · Δ, row by row, then the gain and the bias. With weights g, a caller
sums `hessian` = Σ g s sᵀ, `slope` = Σ g I s and `squares` = Σ g I² over its own pixels.
"""

import taichi as ti

from typecv_tk.kernels.types import Template, f32


@ti.func
def steepest_descent(t, x):
    """s, for the template's (Tx, Ty, T) at the offset x."""
    return ti.Vector([t.x * x.x, t.x * x.y, t.x, t.y * x.x, t.y * x.y, t.y, t.z, 1])


@ti.func
def hold_back(hessian: Template, damping):
    """A corner looks the same at any scale, so the linear part must be damped."""
    extra = damping * (hessian[0, 0] + hessian[4, 4])
    for k in ti.static((0, 1, 3, 4)):
        hessian[k, k] += extra


@ti.func
def variance(hessian: Template):
    """Of the template, times the sum of the weights."""
    return ti.max(hessian[6, 6] - hessian[6, 7] ** 2 / ti.max(hessian[7, 7], 1e-30), 1e-30)


@ti.func
def correlation(hessian: Template, slope: Template, squares):
    weight = ti.max(hessian[7, 7], 1e-30)
    variance_now = ti.max(squares - slope[7] ** 2 / weight, 1e-30)
    covariance = slope[6] - hessian[6, 7] * slope[7] / weight
    return covariance / ti.sqrt(variance(hessian)) / ti.sqrt(variance_now)


@ti.func
def delta_of(p):
    """Δ (2×3), from a solution whose gain is positive."""
    return ti.Matrix([[p[0], p[1], p[2]], [p[3], p[4], p[5]]]) / p[6]


@ti.func
def undone(linear, delta):
    """The linear part of W ∘ (I + Δ)⁻¹, and what that takes off W's translation."""
    composed = linear @ (ti.Matrix.identity(f32, 2) + delta[:, :2]).inverse()
    return composed, composed @ delta[:, 2]
