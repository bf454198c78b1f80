"""Model: a homography [H | 0]. A row is two rays, or two points of image planes."""

import taichi as ti

from typecv_tk.kernels.geometry import transfer
from typecv_tk.kernels.geometry.rotation import join, sample_half, split, store, unit
from typecv_tk.kernels.types import Template, f64, vec3d

SAMPLE_SIZE = 4
DOF = 8


@ti.func
def solve(sample, context):
    """Through the projective basis: three points are the axes and the fourth fixes their scales."""
    axes0, areas0 = _projective_basis(sample, 0)
    axes1, areas1 = _projective_basis(sample, 1)
    # A view of a plane keeps or mirrors all four triangles, and flattens none.
    kept = areas0 * areas1
    valid = (kept > 1e-14).all() or (kept < -1e-14).all()
    solutions = ti.Matrix.zero(f64, 1, 12)
    if valid:
        scales = ti.Matrix.zero(f64, 3, 3)
        for i in ti.static(range(3)):
            scales[i, i] = areas1[i] / areas0[i]
        matrix = axes1 @ scales @ axes0.inverse() * ti.math.sign(kept[3])
        store(solutions, 0, join(matrix / matrix.norm(), vec3d(0)))
    return solutions, ti.i32(valid)


@ti.func
def squared_error(model, row, context):
    matrix, _ = split(model)
    return transfer.squared_error(matrix @ row[:3], row[3:], _normal(row, context))


@ti.func
def linearize(model, data: Template, i):
    """For H ← H (I + D), where D's last entry stays zero."""
    row = data[0][i].cast(f64)
    matrix, _ = split(model)
    residual, derivative, in_front = transfer.linearize(
        matrix @ row[:3], row[3:], _normal(row, data[1])
    )
    through = derivative @ matrix
    jacobian = ti.Matrix(
        [
            [through[r, k // 3] * row[k % 3] for k in ti.static(range(8))]
            for r in ti.static(range(3))
        ]
    )
    return residual, jacobian, in_front


@ti.func
def retract(model, step, data: Template):
    matrix, last = split(model)
    change = ti.Matrix.rows([step[:3], step[3:6], vec3d(step[6], step[7], 0)])
    moved = matrix + matrix @ change
    return join(moved / moved.norm(), last)


@ti.func
def _normal(row, context):
    """Of the plane in which errors are measured."""
    return row[3:] * ti.Vector([1 - context[0], 1 - context[0], 1])


@ti.func
def _projective_basis(sample, side: Template):
    """The first three points as columns, and the areas of the triangles that leave out each."""
    a, b = unit(sample_half(sample, 0, side)), unit(sample_half(sample, 1, side))
    c, d = unit(sample_half(sample, 2, side)), unit(sample_half(sample, 3, side))
    areas = [d.dot(b.cross(c)), d.dot(c.cross(a)), d.dot(a.cross(b)), a.dot(b.cross(c))]
    return ti.Matrix.cols([a, b, c]), ti.Vector(areas)
