"""The 360° panorama: a ray lands at its longitude and latitude, with +z in the middle."""

import math

import taichi as ti

from typecv_tk.kernels.shared import shared_func
from typecv_tk.kernels.trigonometry import atan2, sin_cos
from typecv_tk.kernels.types import vec3d

NAME = "equirectangular"
COEFFICIENTS: dict[str, int] = {}
HORIZON, MAX_RADIUS = math.pi / 2, math.pi
IS_PANORAMA = True


@shared_func
def to_plane(x, y, z):
    return atan2(x, z), atan2(y, ti.sqrt(x * x + z * z))


@ti.func
def slope(point, ideal):
    x, y, z = point
    level2 = x * x + z * z + 1e-36
    down = 1 / (ti.sqrt(level2) * (level2 + y * y))
    return ti.Matrix([[z / level2, 0, -x / level2], [-x * y * down, level2 * down, -y * z * down]])


@ti.func
def sees(point):
    return point.x * point.x + point.z * point.z > 1e-8 * point.y * point.y


@ti.func
def from_plane(ideal):
    sin_longitude, cos_longitude = sin_cos(ideal.x)
    sin_latitude, cos_latitude = sin_cos(ideal.y)
    return vec3d(cos_latitude * sin_longitude, sin_latitude, cos_latitude * cos_longitude)
