"""Model: a pose [R | t]. A row is a world point of about unit size, then its ray."""

import taichi as ti

from typecv_tk.kernels.geometry import transfer
from typecv_tk.kernels.geometry.polynomial import evaluate, multiply, real_roots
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
DOF = 6


@ti.func
def solve(sample, context):
    """P3P. With depths d·(1, u, v), the three laws of cosines give u(v) and a quartic in v."""
    p0, p1, p2 = sample_half(sample, 0, 0), sample_half(sample, 1, 0), sample_half(sample, 2, 0)
    ray0, ray1 = unit(sample_half(sample, 0, 1)), unit(sample_half(sample, 1, 1))
    ray2 = unit(sample_half(sample, 2, 1))
    solutions = ti.Matrix.zero(f64, 4, 12)
    count = 0
    if spans_plane(p1 - p0, p2 - p0):
        side02 = (p2 - p0).norm_sqr()
        side01, side12 = (p1 - p0).norm_sqr() / side02, (p2 - p1).norm_sqr() / side02
        cos01 = ray0.dot(ray1)
        law02 = vec3d(1, -2 * ray0.dot(ray2), 1)
        above = (side12 - side01) * law02 + vec3d(1, 0, -1)
        below = vec3d(2 * cos01, -2 * ray1.dot(ray2), 0)
        quartic = multiply(above, above - 2 * cos01 * below) + multiply(
            vec3d(1, 0, 0) - side01 * law02, multiply(below[:2], below[:2])
        )
        roots, root_count = real_roots(quartic)
        world = triad(p1 - p0, p2 - p0)
        for k in range(root_count):
            v = roots[k]
            numerator, denominator = evaluate(above, v), evaluate(below, v)
            if v > 0 and numerator * denominator > 1e-24 and evaluate(law02, v) > 1e-24:
                u = numerator / denominator
                rotation = triad(u * ray1 - ray0, v * ray2 - ray0) @ world.transpose()
                depth = ti.sqrt(side02 / evaluate(law02, v))
                store(solutions, count, join(rotation, depth * ray0 - rotation @ p0))
                count += 1
    return solutions, count


@ti.func
def squared_error(pose, row, context):
    rotation, t = split(pose)
    return transfer.squared_error(rotation @ row[:3] + t, row[3:], row[3:])


@ti.func
def linearize(pose, data: Template, i):
    row = data[0][i].cast(f64)
    rotation, t = split(pose)
    turned = rotation @ row[:3]
    residual, derivative, in_front = transfer.linearize(turned + t, row[3:], row[3:])
    return residual, beside(-derivative @ skew(turned), derivative), in_front


@ti.func
def retract(pose, step, data: Template):
    rotation, t = split(pose)
    return join(small_rotation(step[:3]) @ rotation, t + step[3:])
