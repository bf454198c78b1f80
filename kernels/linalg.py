"""Small dense algebra inside one thread. Loops stay rolled, which keeps compiling quick."""

import taichi as ti


@ti.func
def cholesky(matrix):
    """L with L Lᵀ = matrix, in the lower triangle, and whether the matrix is positive definite."""
    lower = matrix
    positive = True
    for j in range(ti.static(matrix.n)):
        for i in range(j, ti.static(matrix.n)):
            value = lower[i, j]
            for k in range(j):
                value -= lower[i, k] * lower[j, k]
            if i > j:
                lower[i, j] = value / lower[j, j]
            elif value > 0:
                lower[j, j] = ti.sqrt(value)
            else:
                lower[j, j] = 1
                positive = False
    return lower, positive


@ti.func
def substitute(lower, rhs):
    """x with L Lᵀ x = rhs."""
    factor = lower
    x = rhs
    n = ti.static(rhs.n)
    for i in range(n):
        for k in range(i):
            x[i] -= factor[i, k] * x[k]
        x[i] /= factor[i, i]
    for back in range(n):
        i = n - 1 - back
        for k in range(i + 1, n):
            x[i] -= factor[k, i] * x[k]
        x[i] /= factor[i, i]
    return x


@ti.func
def solve_positive(matrix, rhs):
    """x with matrix @ x = rhs, and whether the matrix is positive definite."""
    lower, positive = cholesky(matrix)
    return substitute(lower, rhs), positive
