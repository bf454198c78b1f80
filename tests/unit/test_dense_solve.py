import numpy as np
import pytest

from typecv_tk.geometry.bundle.dense import solve_dense
from typecv_tk.kernels.types import f64, vec6d
from typecv_tk.runtime import download, upload


def system(blocks):
    """A positive definite matrix whose eigenvalues span eight decades, and a solution."""
    rng, size = np.random.default_rng(blocks), 6 * blocks
    axes = np.linalg.qr(rng.normal(size=(size, size))).Q
    return (axes * np.geomspace(1e-2, 1e6, size)) @ axes.T, rng.normal(size=size)


def solved(matrix, rhs):
    return solve_dense(upload(np.triu(matrix), f64), upload(rhs.reshape(-1, 6), vec6d))


@pytest.mark.parametrize("blocks", [1, 5, 6, 16, 43, 97])
def test_recovers_the_solution(backend, blocks):
    matrix, solution = system(blocks)
    found = download(solved(matrix, matrix @ solution)).ravel()
    np.testing.assert_allclose(found, solution, atol=1e-6)


@pytest.mark.parametrize("row", [0, 40, 71])
@pytest.mark.parametrize("value", [-1, np.nan])
def test_refuses_what_is_not_positive_definite(backend, row, value):
    matrix, rhs = system(12)
    matrix[row, row] = value
    assert solved(matrix, rhs) is None
