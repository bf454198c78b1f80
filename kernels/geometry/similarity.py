"""Model: a similarity [s·R | t]. A row is a point and its image, each of about unit size."""

import taichi as ti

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
)
from typecv_tk.kernels.types import Template, f64

SAMPLE_SIZE = 3
DOF = 7


@ti.func
def solve(sample, context):
    a, b = sample_half(sample, 0, 0), sample_half(sample, 0, 1)
    a1, a2 = sample_half(sample, 1, 0) - a, sample_half(sample, 2, 0) - a
    b1, b2 = sample_half(sample, 1, 1) - b, sample_half(sample, 2, 1) - b
    valid = spans_plane(a1, a2) and spans_plane(b1, b2)
    solutions = ti.Matrix.zero(f64, 1, 12)
    if valid:
        scale = ti.sqrt((b1.norm_sqr() + b2.norm_sqr()) / (a1.norm_sqr() + a2.norm_sqr()))
        linear = scale * triad(b1, b2) @ triad(a1, a2).transpose()
        store(solutions, 0, join(linear, b - linear @ a + (b1 + b2 - linear @ (a1 + a2)) / 3))
    return solutions, ti.i32(valid)


@ti.func
def squared_error(model, row, context):
    linear, t = split(model)
    return (linear @ row[:3] + t - row[3:]).norm_sqr()


@ti.func
def linearize(model, data: Template, i):
    row = data[0][i].cast(f64)
    linear, t = split(model)
    moved = linear @ row[:3]
    jacobian = beside(-skew(moved), join(ti.Matrix.identity(f64, 3), moved))
    return moved + t - row[3:], jacobian, True


@ti.func
def retract(model, step, data: Template):
    linear, t = split(model)
    return join(ti.max(1 + step[6], 0.5) * small_rotation(step[:3]) @ linear, t + step[3:6])
