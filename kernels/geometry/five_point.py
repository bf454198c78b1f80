"""The essential matrices of five ray pairs (Nistér, PAMI 2004)."""

import itertools

import taichi as ti

from typecv_tk.kernels.geometry.polynomial import evaluate, multiply
from typecv_tk.kernels.random import draw_below
from typecv_tk.kernels.types import Template, f64, vec3d

# E = x·N0 + y·N1 + z·N2 + w·N3 with w = 1. Elimination removes the first ten of these monomials.
_MONOMIALS = "xxx yyy xxy xyy xxz wxx yyz wyy xyz wxy wwx wxz xzz wwy wyz yzz www wwz wzz zzz"
_COLUMN_OF_PRODUCT = [
    _MONOMIALS.split().index("".join(sorted(factors)))
    for factors in itertools.product("xyzw", repeat=3)
]


@ti.func
def null_space(sample):
    """An orthonormal basis of 3×3 matrices; the last four satisfy all five epipolar equations."""
    pairs = sample
    basis = ti.Matrix.zero(f64, 9, 9)
    for k in range(9):
        for j in range(9):
            if k < 5:
                basis[k, j] = pairs[k, 3 + j // 3] * pairs[k, j % 3]
            else:
                basis[k, j] = f64(draw_below(k, j, 2001) - 1000)
        for earlier in range(k + 1):
            overlap = f64(0.0)
            for j in range(9):
                overlap += basis[k, j] * basis[earlier, j]
            for j in range(9):
                if earlier < k:
                    basis[k, j] -= overlap * basis[earlier, j]
                else:
                    basis[k, j] /= ti.sqrt(overlap + f64(1e-280))
    return basis


@ti.func
def hidden_variable_matrix(basis: Template):
    """B(z) with B(z) · (x, y, 1) = 0: row 3i + j holds the polynomial of entry (i, j)."""
    system = _cubic_constraints(basis)
    _eliminate(system)
    hidden = ti.Matrix.zero(f64, 9, 5)
    for i in range(3):
        # Rows 4 + 2i and 5 + 2i lead with m·z and m, so the first less z times the second has no m.
        for column in range(10):
            j = ti.min(column // 3, 2)
            power = column - 3 * j
            hidden[3 * i + j, power] += system[4 + 2 * i, 10 + column]
            hidden[3 * i + j, power + 1] -= system[5 + 2 * i, 10 + column]
    return hidden


@ti.func
def determinant(hidden: Template):
    """det B(z), of degree ten."""
    total = ti.Vector.zero(f64, 11)
    for term in range(6):
        i, odd = term // 2, term % 2
        a, b = 3 * ((i + 1 + odd) % 3), 3 * ((i + 2 - odd) % 3) + 1
        minor = multiply(_polynomial(hidden, a, 4), _polynomial(hidden, b, 4))
        total += (1 - 2 * odd) * multiply(minor, _polynomial(hidden, 3 * i + 2, 5))
    return total


@ti.func
def essential_at(basis: Template, hidden: Template, z):
    """The essential matrix of a root z of the determinant, up to scale."""
    at_z = ti.Matrix.zero(f64, 3, 3)
    for entry in range(9):
        at_z[entry // 3, entry % 3] = evaluate(_polynomial(hidden, entry, 5), z)
    x, y, w = null_vector(at_z)
    weights = ti.Vector([x, y, z * w, w])
    essential = ti.Matrix.zero(f64, 3, 3)
    for k in range(4):
        essential += weights[k] * _basis_matrix(basis, k)
    return essential


@ti.func
def null_vector(matrix):
    """Of a 3×3 matrix of rank two: the longest cross product of its rows."""
    m = matrix
    longest = vec3d(0)
    for i in range(3):
        j = (i + 1) % 3
        cross = vec3d(m[i, 0], m[i, 1], m[i, 2]).cross(vec3d(m[j, 0], m[j, 1], m[j, 2]))
        if cross.norm_sqr() > longest.norm_sqr():
            longest = cross
    return longest


@ti.func
def _polynomial(hidden: Template, row, length: Template):
    return ti.Vector([hidden[row, power] for power in ti.static(range(length))])


@ti.func
def _basis_matrix(basis: Template, k):
    return ti.Matrix(
        [[basis[5 + k, 3 * i + j] for j in ti.static(range(3))] for i in ti.static(range(3))]
    )


@ti.func
def _cubic_constraints(basis: Template):
    """2 E Eᵀ E − tr(E Eᵀ) E = 0 and det E = 0, as ten rows over twenty monomials."""
    column_of_product = ti.Vector(_COLUMN_OF_PRODUCT)
    system = ti.Matrix.zero(f64, 10, 20)
    for pair in range(16):
        a, b = _basis_matrix(basis, pair // 4), _basis_matrix(basis, pair % 4)
        gram = a @ b.transpose()
        gram = 2 * gram - gram.trace() * ti.Matrix.identity(f64, 3)
        cross = vec3d(a[0, 0], a[0, 1], a[0, 2]).cross(vec3d(b[1, 0], b[1, 1], b[1, 2]))
        for k in range(4):
            c = _basis_matrix(basis, k)
            column = column_of_product[4 * pair + k]
            product = gram @ c
            for entry in ti.static(range(9)):
                system[entry, column] += product[entry // 3, entry % 3]
            system[9, column] += cross.dot(vec3d(c[2, 0], c[2, 1], c[2, 2]))
    return system


@ti.func
def _eliminate(system: Template):
    """Gauss–Jordan with partial pivoting, far enough to reduce the last six rows."""
    for k in range(10):
        pivot = k
        for i in range(k + 1, 10):
            if ti.abs(system[i, k]) > ti.abs(system[pivot, k]):
                pivot = i
        scale = f64(0.0)
        if ti.abs(system[pivot, k]) > 1e-30:
            scale = 1 / system[pivot, k]
        for j in range(k, 20):
            value = system[pivot, j]
            system[pivot, j] = system[k, j]
            system[k, j] = value * scale
        for i in range(ti.min(k, 4), 10):
            if i != k:
                factor = system[i, k]
                for j in range(k, 20):
                    system[i, j] -= factor * system[k, j]
