"""Radial and tangential distortion of the ideal plane, which all models share."""

import taichi as ti

from typecv_tk.kernels.lenses.columns import D2, D4, D6, P1, P2, R2, R4, R6, R8
from typecv_tk.kernels.shared import shared_func
from typecv_tk.kernels.types import vec2d


@shared_func
def radial_gain(lens, r2):
    """The factor on the radius, and 1 over its denominator."""
    inverse = 1 / (1 + r2 * (lens[D2] + r2 * (lens[D4] + r2 * lens[D6])))
    return inverse * (
        1 + r2 * (lens[R2] + r2 * (lens[R4] + r2 * (lens[R6] + r2 * lens[R8])))
    ), inverse


@shared_func
def distort(lens, x, y):
    r2 = x * x + y * y
    gain, _inverse = radial_gain(lens, r2)
    gain = gain + 2 * (lens[P1] * y + lens[P2] * x)
    return x * gain + lens[P2] * r2, y * gain + lens[P1] * r2


@ti.func
def slope(lens, ideal):
    """The 2×2 derivative of `distort`."""
    x, y = ideal
    r2 = x * x + y * y
    gain, inverse = radial_gain(lens, r2)
    above = lens[R2] + r2 * (2 * lens[R4] + r2 * (3 * lens[R6] + r2 * 4 * lens[R8]))
    below = lens[D2] + r2 * (2 * lens[D4] + r2 * 3 * lens[D6])
    bend = 2 * inverse * (above - gain * below)
    gain += 2 * (lens[P1] * y + lens[P2] * x)
    xy = bend * x * y + 2 * (lens[P1] * x + lens[P2] * y)
    xx, yy = gain + x * (bend * x + 4 * lens[P2]), gain + y * (bend * y + 4 * lens[P1])
    return ti.Matrix([[xx, xy], [xy, yy]])


@ti.func
def is_unfolded(derivative, margin):
    """Past a fold, a wider ray lands nearer to the centre."""
    return derivative.determinant() > margin and derivative.trace() > 0


@ti.func
def undistort(lens, distorted):
    """By Newton's method. Beyond a fold there is no answer, and it stops near the fold."""
    ideal = distorted
    for _ in range(20):
        x, y = distort(lens, ideal.x, ideal.y)
        excess, derivative = vec2d(x, y) - distorted, slope(lens, ideal)
        if excess.norm_sqr() < 1e-26 or not is_unfolded(derivative, 1e-3):
            break
        step = derivative.inverse() @ excess
        # Where the slope is nearly flat, a whole step could leap over a fold.
        ideal -= step / ti.max(1, 2 * ti.abs(step).max() / (1 + ti.abs(ideal).max()))
    return ideal
