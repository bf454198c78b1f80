"""Model: a camera that only turns and zooms, [R | (s, g, 0)]. A row is two rays.

The first view's focal length is off by the factor s, and the second's by s·g.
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

SAMPLE_SIZE = 3
DOF = 5
FOCAL_STEPS = 32


@ti.func
def solve(sample, context):
    """Take the s, and a g for it, under which the three rays keep their angles best."""
    best, best_gain, least = context[1], f64(1.0), f64(1e30)
    for k in range(1, FOCAL_STEPS):  # not the ends, which a refinement never leaves
        s, gain = context[1] * f64(ti.f32(context[2] / context[1]) ** (k / FOCAL_STEPS)), f64(1.0)
        before = _chords(sample, 0, s)
        for _ in range(3 if context[3] > 0 else 0):
            gain *= _chords(sample, 1, s * gain).sum() / (before.sum() + 1e-30)
        gap = s * (before - _chords(sample, 1, s * gain)).norm()
        if gap < least:
            best, best_gain, least = s, gain, gap
    a0, b0 = _ray(sample_half(sample, 0, 0), best), _ray(sample_half(sample, 1, 0), best)
    a1, b1 = (
        _ray(sample_half(sample, 0, 1), best * best_gain),
        _ray(sample_half(sample, 1, 1), best * best_gain),
    )
    solutions = ti.Matrix.zero(f64, 1, 12)
    store(solutions, 0, join(triad(a1, b1) @ triad(a0, b0).transpose(), vec3d(best, best_gain, 0)))
    return solutions, ti.i32(spans_plane(a0, b0) and spans_plane(a1, b1))


@ti.func
def squared_error(model, row, context):
    rotation, last = split(model)
    turned = rotation @ ti.Vector([row[0], row[1], last.x * row[2]])
    return transfer.squared_error(turned / ti.Vector([1, 1, last.x * last.y]), row[3:], row[3:])


@ti.func
def linearize(model, data: Template, i):
    row, context = data[0][i].cast(f64), data[1].cast(f64)
    rotation, last = split(model)
    s, gain = last.x, last.y
    turned, flatten = rotation @ vec3d(row[0], row[1], s * row[2]), vec3d(1, 1, 1 / (s * gain))
    residual, derivative, in_front = transfer.linearize(turned * flatten, row[3:], row[3:])
    by_log_gain = derivative @ vec3d(0, 0, -turned.z * flatten.z)
    by_s = derivative @ (rotation @ vec3d(0, 0, row[2]) * flatten) + by_log_gain / s
    if s <= context[1] or s >= context[2]:
        by_s *= 0
    by_rotation = -(derivative * ti.Matrix.rows([flatten] * 3)) @ skew(turned)
    return residual, beside(by_rotation, ti.Matrix.cols([by_s, context[3] * by_log_gain])), in_front


@ti.func
def retract(model, step, data: Template):
    rotation, last = split(model)
    s = ti.math.clamp(last.x + step[3], f64(data[1][1]), f64(data[1][2]))
    return join(small_rotation(step[:3]) @ rotation, vec3d(s, last.y * ti.max(1 + step[4], 0.5), 0))


@ti.func
def _chords(sample, side: Template, s):
    a, b = _ray(sample_half(sample, 0, side), s), _ray(sample_half(sample, 1, side), s)
    c = _ray(sample_half(sample, 2, side), s)
    return vec3d((a - b).norm(), (b - c).norm(), (c - a).norm())


@ti.func
def _ray(point, s):
    return unit(vec3d(point.x, point.y, s * point.z))
