"""The exact solve of a large reduced system in which each view meets few others.

The soft modes of an extended map, such as its bend, take PCG thousands of iterations. Here the
device forms S, and SuperLU factors it on the host.
"""

import numpy as np
from scipy.sparse import bsr_array, csr_array, triu
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, SuperLU, cg, splu

from typecv_tk import segments
from typecv_tk.geometry.bundle.layout import Layout
from typecv_tk.geometry.bundle.system import ReducedSystem
from typecv_tk.kernels.bundle import sparse as kernel
from typecv_tk.kernels.types import mat6d, vec3i, vec6d
from typecv_tk.runtime import DeviceArray, download, empty, lapack, upload

LINKS_PER_TASK = 4096
# The time to factor grows with the square of the bandwidth, in blocks.
MAX_BANDWIDTH = 1000
# An earlier step's factors serve as long as they solve the system so well in so many iterations.
REUSE_TOLERANCE, REUSE_ITERATIONS = 1e-3, 30


class SparseCholesky:
    """Forms the blocks of S that are not zero, and factors it."""

    name = "cholesky"

    def __init__(self, system: ReducedSystem):
        self._system, self.cg_iterations = system, 0
        self._pattern = _upper_pattern(system.layout)
        self._factors: SuperLU | None = None

    @property
    def is_affordable(self) -> bool:
        """Whether the views can be ordered so that S is a narrow band."""
        count = np.count_nonzero(self._system.layout.families[:, 0] == 0)
        among_views = self._pattern[:count, :count] + self._pattern[:count, :count].T
        order = reverse_cuthill_mckee(among_views, symmetric_mode=True)
        band = among_views[order][:, order]
        widths = np.arange(count) - np.minimum.reduceat(band.indices, band.indptr[:-1])
        return bool(np.sqrt(np.mean(widths**2.0)) <= min(count / 3, MAX_BANDWIDTH))

    def assembled(self) -> bsr_array:
        """All of S."""
        system, layout, pattern = self._system, self._system.layout, self._pattern
        rows, columns = segments.owners(pattern.indptr).astype(int), pattern.indices
        blocks, apart = np.zeros((len(rows), 6, 6)), np.flatnonzero(rows != columns)
        if len(apart):
            blocks[apart] = -_products(system, rows[apart], columns[apart])
        count = layout.block_count
        places = (rows * count + columns).searchsorted(layout.entries @ (count, 1))
        blocks[places] += download(system.hessians)
        blocks[rows == columns] = download(system.diagonals) / 2
        upper = bsr_array((blocks, columns, pattern.indptr), shape=(6 * count,) * 2)
        return upper + upper.T

    def solve(self) -> DeviceArray | None:
        matrix, rhs = self.assembled(), download(self._system.rhs).ravel()
        with lapack.one_thread():
            step = self._by_earlier_factors(matrix, rhs)
            if step is None:
                self._factors = None  # their memory is needed
                self._factors = factored(matrix)
                step = self._factors.solve(rhs) if self._factors else None
        if step is None or not np.isfinite(step).all():
            return None
        return upload(step.reshape(-1, 6), vec6d)

    def _by_earlier_factors(self, matrix: bsr_array, rhs: np.ndarray) -> np.ndarray | None:
        if self._factors is None:
            return None

        def count(_: np.ndarray) -> None:
            self.cg_iterations += 1

        inverse = LinearOperator(matrix.shape, self._factors.solve, dtype=float)
        step, failed = cg(
            matrix, rhs, rtol=REUSE_TOLERANCE, maxiter=REUSE_ITERATIONS, M=inverse, callback=count
        )
        return None if failed else step


def factored(matrix: bsr_array) -> SuperLU | None:
    """Without pivoting, this is L D Lᵀ in an order that keeps L sparse. None if it is singular."""
    try:
        return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:
        return None


def _upper_pattern(layout: Layout) -> csr_array:
    """Flags the blocks a ≤ b that share a point or an entry of U."""
    shape = layout.block_count, len(layout.point_links) - 1
    ones = np.ones(len(layout.link_points), bool)
    sees = csr_array((ones, layout.link_points, layout.block_links), shape)
    entries = csr_array((np.ones(len(layout.entries), bool), layout.entries.T), shape[:1] * 2)
    pattern = triu(sees @ sees.T + entries, format="csr")
    pattern.sort_indices()
    return pattern


def _products(system: ReducedSystem, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Σ Z_a Z_bᵀ for these pairs of blocks. Each is summed over the one with fewer links."""
    block_links = system.layout.block_links
    counts = np.diff(block_links)
    is_turned = counts[columns] < counts[rows]
    walked, other = np.where(is_turned, (columns, rows), (rows, columns))
    pair_tasks = segments.offsets_of(1 + counts[walked] // LINKS_PER_TASK)
    pairs = segments.owners(pair_tasks)
    begins = block_links[walked[pairs]] + LINKS_PER_TASK * segments.ranks(pair_tasks)
    ends = np.minimum(begins + LINKS_PER_TASK, block_links[walked[pairs] + 1])
    tasks, sums = np.column_stack([other[pairs], begins, ends]), empty(len(pairs), mat6d)
    kernel.sum_products(
        upload(tasks, vec3i), system.link_points, system.point_links, system.links_by_point,
        system.links, sums,
    )  # fmt: skip
    products = np.add.reduceat(download(sums), pair_tasks[:-1])
    products[is_turned] = products[is_turned].mT
    return products
