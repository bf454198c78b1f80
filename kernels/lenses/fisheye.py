"""The fisheye of Kannala and Brandt: a ray at angle θ lands at radius θ, also behind the camera."""

import math

import taichi as ti

from typecv_tk.kernels.lenses.columns import R2, R4, R6, R8
from typecv_tk.kernels.shared import shared_func
from typecv_tk.kernels.trigonometry import atan2, sin_cos
from typecv_tk.kernels.types import vec3d

NAME = "fisheye"
COEFFICIENTS = {"k1": R2, "k2": R4, "k3": R6, "k4": R8}
HORIZON, MAX_RADIUS = math.pi / 2, math.pi
IS_PANORAMA = False


@shared_func
def to_plane(x, y, z):
    off_axis = ti.sqrt(x * x + y * y + 1e-36)
    scale = atan2(off_axis, z) / off_axis
    return x * scale, y * scale


@ti.func
def slope(point, ideal):
    x, y, z = point
    off_axis2, inverse_range2 = x * x + y * y, 1 / (point.norm_sqr() + 1e-36)
    scale = (ideal.dot(point[:2]) + 1e-36 * z * inverse_range2) / (off_axis2 + 1e-36)
    bend = (z * inverse_range2 - scale) / (off_axis2 + 1e-36)
    return ti.Matrix(
        [
            [scale + bend * x * x, bend * x * y, -x * inverse_range2],
            [bend * x * y, scale + bend * y * y, -y * inverse_range2],
        ]
    )


@ti.func
def sees(point):
    return point.z > 0 or point[:2].norm_sqr() > 1e-6 * point.z * point.z


@ti.func
def from_plane(ideal):
    angle = ti.sqrt(ideal.norm_sqr() + 1e-36)
    sin, cos = sin_cos(ti.min(angle, 3.1415925))
    return vec3d(ideal * (sin / angle), cos)
