"""The perspective lens: straight lines stay straight, and a ray at angle θ lands at tan θ."""

import math

import taichi as ti

from typecv_tk.kernels.lenses.columns import D2, D4, D6, P1, P2, R2, R4, R6
from typecv_tk.kernels.shared import shared_func
from typecv_tk.kernels.types import f64, vec3d

NAME = "pinhole"
COEFFICIENTS = {"k1": R2, "k2": R4, "p1": P1, "p2": P2, "k3": R6, "k4": D2, "k5": D4, "k6": D6}
HORIZON, MAX_RADIUS = math.inf, 30.0
IS_PANORAMA = False


@shared_func
def to_plane(x, y, z):
    inverse_depth = 1 / ti.select(z == 0, 1e-15, z)
    return x * inverse_depth, y * inverse_depth


@ti.func
def slope(point, ideal):
    inverse_depth = 1 / ti.select(point.z == 0, 1e-15, point.z)
    return ti.Matrix([[1, 0, -ideal.x], [0, 1, -ideal.y]], f64) * inverse_depth


@ti.func
def sees(point):
    return point.z > 1e-3 * ti.abs(point).max()


@ti.func
def from_plane(ideal):
    return vec3d(ideal, 1)
