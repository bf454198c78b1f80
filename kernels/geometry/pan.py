"""Model: a camera that only turns, [R | (s, 0, 0)], with its focal length off by the factor s.

A row is two rays.
"""

import taichi as ti

from typecv_tk.kernels.geometry import transfer
from typecv_tk.kernels.geometry.rotation import (
    beside,
    join,
    sample_half,
    skew,
    small_rotation,
    spans_plane,
    split,
    store,
    triad,
    unit,
)
from typecv_tk.kernels.types import Template, f64, vec3d

SAMPLE_SIZE = 2
DOF = 4
FOCAL_STEPS = 48


@ti.func
def solve(sample, context):
    """Take the s under which the two rays keep their angle best."""
    a0, b0 = sample_half(sample, 0, 0), sample_half(sample, 1, 0)
    a1, b1 = sample_half(sample, 0, 1), sample_half(sample, 1, 1)
    best, least = context[1], f64(1e30)
    for k in range(1, FOCAL_STEPS):  # not the ends, which a refinement never leaves
        s = context[1] * f64(ti.f32(context[2] / context[1]) ** (k / FOCAL_STEPS))
        gap = (_ray(a0, s) - _ray(b0, s)).norm() - (_ray(a1, s) - _ray(b1, s)).norm()
        if ti.abs(gap) * s < least:
            best, least = s, ti.abs(gap) * s
    before = triad(_ray(a0, best), _ray(b0, best))
    after = triad(_ray(a1, best), _ray(b1, best))
    solutions = ti.Matrix.zero(f64, 1, 12)
    store(solutions, 0, join(after @ before.transpose(), vec3d(best, 0, 0)))
    return solutions, ti.i32(spans_plane(unit(a0), unit(b0)) and spans_plane(unit(a1), unit(b1)))


@ti.func
def squared_error(model, row, context):
    rotation, last = split(model)
    turned = rotation @ ti.Vector([row[0], row[1], last.x * row[2]])
    return transfer.squared_error(turned / ti.Vector([1, 1, last.x]), row[3:], row[3:])


@ti.func
def linearize(model, data: Template, i):
    row, context = data[0][i].cast(f64), data[1].cast(f64)
    rotation, last = split(model)
    s = last.x
    turned, flatten = rotation @ vec3d(row[0], row[1], s * row[2]), vec3d(1, 1, 1 / s)
    residual, derivative, in_front = transfer.linearize(turned * flatten, row[3:], row[3:])
    by_s = derivative @ (rotation @ vec3d(0, 0, row[2]) * flatten - vec3d(0, 0, turned.z / (s * s)))
    if s <= context[1] or s >= context[2]:
        by_s *= 0
    by_rotation = -derivative @ ti.Matrix([[1, 0, 0], [0, 1, 0], [0, 0, 1 / s]], f64) @ skew(turned)
    return residual, beside(by_rotation, ti.Matrix.cols([by_s])), in_front


@ti.func
def retract(model, step, data: Template):
    rotation, last = split(model)
    s = ti.math.clamp(last.x + step[3], f64(data[1][1]), f64(data[1][2]))
    return join(small_rotation(step[:3]) @ rotation, vec3d(s, 0, 0))


@ti.func
def _ray(point, s):
    return unit(vec3d(point.x, point.y, s * point.z))
