"""Trigonometry in f64, which Vulkan lacks: halve the angle until a short series is exact."""

import taichi as ti

from typecv_tk.kernels.shared import shared_func


@shared_func
def atan2(y, x):
    """Also takes NumPy arrays, on the host."""
    radius = ti.sqrt(x * x + y * y)
    # The direction of half the angle, in the form that does not cancel.
    cos = ti.select(x >= 0, radius + x + 1e-30, ti.abs(y))
    sin = ti.select(x >= 0, y, ti.select(y >= 0, 1, -1) * (radius - x))
    for _ in range(3):
        cos = cos + ti.sqrt(cos * cos + sin * sin)
    power = sin / cos
    square, total = power * power, power
    for n in ti.static(range(3, 21, 2)):
        power = -power * square
        total = total + power / n
    return 16 * total


@ti.func
def sin_cos(angle):
    """For angles up to a full turn."""
    small = angle / 16
    sin, cos = 0 * small, 0 * small + 1
    for back in range(7):
        n = 2 * (7 - back)
        sin = 1 - sin * small * small / (n * (n + 1))
        cos = 1 - cos * small * small / (n * (n - 1))
    sin *= small
    for _ in range(4):
        sin, cos = 2 * sin * cos, cos * cos - sin * sin
    return sin, cos
