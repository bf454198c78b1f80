"""Rotations and poses without f64 trigonometry, which Vulkan lacks."""

import taichi as ti

from typecv_tk.kernels.types import Template, f64, vec3d


@ti.func
def skew(v):
    """The matrix of the cross product with v."""
    return ti.Matrix([[0, -v.z, v.y], [v.z, 0, -v.x], [-v.y, v.x, 0]], f64)


@ti.func
def small_rotation(w):
    """The rotation of the quaternion (1, w/2): about w by |w|, to second order."""
    turn = w.outer_product(w) - w.norm_sqr() * ti.Matrix.identity(f64, 3)
    return ti.Matrix.identity(f64, 3) + (skew(w) + turn / 2) / (1 + w.norm_sqr() / 4)


@ti.func
def unit(v):
    """v over its length; zero stays zero."""
    return v / ti.sqrt(v.norm_sqr() + f64(1e-280))


@ti.func
def triad(u, v):
    """The rotation whose first column is along u and whose second lies in the plane of u and v."""
    x = unit(u)
    z = unit(u.cross(v))
    return ti.Matrix.cols([x, z.cross(x), z])


@ti.func
def spans_plane(u, v):
    """Whether a triangle with these sides is taller than the rounding of unit-sized f32 points."""
    return u.cross(v).norm_sqr() > 1e-10 * ti.max(u.norm_sqr(), v.norm_sqr())


@ti.func
def tangents(direction):
    """Two unit vectors at right angles to a unit direction."""
    axis = vec3d(1, 0, 0) if ti.abs(direction.x) < 0.7 else vec3d(0, 1, 0)
    first = unit(direction.cross(axis))
    return first, direction.cross(first)


@ti.func
def join(left, last):
    """The 3×4 matrix [left | last]."""
    return ti.Matrix([[left[i, 0], left[i, 1], left[i, 2], last[i]] for i in ti.static(range(3))])


@ti.func
def split(matrix):
    """The inverse of `join`."""
    left = ti.Matrix([[matrix[i, j] for j in ti.static(range(3))] for i in ti.static(range(3))])
    return left, ti.Vector([matrix[0, 3], matrix[1, 3], matrix[2, 3]])


@ti.func
def store(solutions: Template, index, matrix):
    """Write a 3×4 matrix as one row of a minimal solver's solutions."""
    for i, j in ti.static(ti.ndrange(3, 4)):
        solutions[index, 4 * i + j] = matrix[i, j]


@ti.func
def sample_half(sample, row: Template, side: Template):
    """The first (side 0) or last (side 1) three numbers of a row of a sample."""
    return vec3d(sample[row, 3 * side], sample[row, 3 * side + 1], sample[row, 3 * side + 2])


@ti.func
def beside(left, right):
    """Two matrices side by side."""
    both = ti.Matrix.zero(f64, left.n, ti.static(left.m + right.m))
    for i in ti.static(range(left.n)):
        for j in ti.static(range(left.m)):
            both[i, j] = left[i, j]
        for j in ti.static(range(right.m)):
            both[i, left.m + j] = right[i, j]
    return both
