"""The solvers of the reduced system. Each gives a step on the device, or None if it fails."""

from typing import TypeAlias

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.bundle.dense import solve_dense
from typecv_tk.geometry.bundle.layout import Layout
from typecv_tk.geometry.bundle.sparse import SparseCholesky
from typecv_tk.geometry.bundle.system import ReducedSystem
from typecv_tk.kernels.bundle import conjugate_gradients as cg
from typecv_tk.kernels.bundle import dense
from typecv_tk.kernels.types import f64, i32, mat6d, u32, vec3d, vec4i, vec6d
from typecv_tk.runtime import DeviceArray, download, empty, upload, zeros

# The dense matrix of so many blocks takes 1.2 GB, and its factor as much again.
MAX_CHOLESKY_BLOCKS = 2048
MAX_AUTO_BLOCKS = 600
MAX_AUTO_TRACK_LENGTH = 200
LINKS_PER_TASK = 512
CG_ITERATIONS_PER_LOOK = 8


def exact_solver(system: ReducedSystem, may_be_sparse: bool) -> "Cholesky | SparseCholesky | None":
    """None if it would cost too much. Forming S costs the square of a track's length, and factoring
    it the cube of the blocks, unless it is sparse."""
    lengths = np.diff(system.layout.point_links).astype(float)
    if (lengths**2).sum() > MAX_AUTO_TRACK_LENGTH * lengths.sum():
        return None
    if system.layout.block_count <= MAX_AUTO_BLOCKS:
        return Cholesky(system)
    return sparse if may_be_sparse and (sparse := SparseCholesky(system)).is_affordable else None


class Cholesky:
    """Forms S and factors it."""

    name = "cholesky"
    cg_iterations = 0

    def __init__(self, system: ReducedSystem):
        self._system, layout = system, system.layout
        if layout.block_count > MAX_CHOLESKY_BLOCKS:
            raise ValueError(
                f"solver='cholesky' and covariances take at most {MAX_CHOLESKY_BLOCKS} free views"
                f" and cameras, and there are {layout.block_count}: use 'pcg', or a window"
            )
        shape = layout.block_count, int(layout.link_points.max()) // 32 + 1
        self._index = zeros(shape, u32), empty(shape, i32)
        dense.index_links(upload(layout.link_blocks, i32), system.link_points, *self._index)
        tasks, pair_tasks, pair_entries = _assembly_tasks(layout)
        self._tasks = upload(tasks, vec4i), upload(pair_tasks, i32), upload(pair_entries, i32)
        self._shares = empty(len(tasks), mat6d)
        self._matrix = zeros((6 * layout.block_count,) * 2, f64)

    def assembled(self) -> DeviceArray:
        """The upper triangle of S."""
        system = self._system
        dense.assemble(
            *self._tasks, *self._index, system.links, system.hessians, system.diagonals,
            self._shares, self._matrix,
        )  # fmt: skip
        return self._matrix

    def solve(self) -> DeviceArray | None:
        return solve_dense(self.assembled(), self._system.rhs)


def _assembly_tasks(layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of blocks that U has or whose ranges of points overlap, in bounded tasks."""
    links, words_of_links = np.diff(layout.block_links), np.append(layout.link_points, 0) // 32
    first = words_of_links[layout.block_links[:-1]]
    last = np.where(links, words_of_links[layout.block_links[1:] - 1], -1)
    entries = np.full((layout.block_count,) * 2, -1, np.int32)
    entries[*layout.entries.T] = np.arange(len(layout.entries))
    overlap = (first[:, None] <= last) & (first <= last[:, None])
    a, b = np.nonzero(np.triu(overlap) | (entries >= 0))
    begin = np.maximum(first[a], first[b])
    words = np.where((a < b) & overlap[a, b], np.minimum(last[a], last[b]) + 1 - begin, 0)
    cuts = np.where(a == b, 1, 1 + np.minimum(links[a], links[b]) // LINKS_PER_TASK)
    pair_tasks = segments.offsets_of(cuts)
    tasks = np.column_stack([a, b, begin, begin]).astype(np.int32).repeat(cuts, axis=0)
    tasks[:, 2] += words.repeat(cuts) * segments.ranks(pair_tasks) // cuts.repeat(cuts)
    # A task ends where the next one begins, unless it is the last of its pair.
    tasks[:-1, 3] = tasks[1:, 2]
    tasks[pair_tasks[1:] - 1, 3] = begin + words
    return tasks, pair_tasks, entries[a, b]


class ConjugateGradients:
    """Matrix-free, preconditioned by the diagonal blocks of S."""

    name = "pcg"

    def __init__(self, system: ReducedSystem, max_iterations: int, tolerance: float):
        self.cg_iterations = 0
        self._max_iterations, self._tolerance = max_iterations, tolerance
        layout, count = system.layout, system.layout.block_count
        self._step, self._scalars = empty(count, vec6d), zeros(cg.SCALARS, f64)
        direction, dots = empty(count, vec6d), empty(count, f64)
        self._state = system.factors, system.rhs, direction, self._step, dots, self._scalars
        self._operator = (
            *system.rows,
            system.hessians,
            upload(layout.block_chunks, i32),
            upload(layout.chunk_links, i32),
            system.link_points,
            system.point_links,
            system.links_by_point,
            system.links,
            zeros(len(layout.point_links) - 1, vec3d),
            zeros(len(layout.chunk_links) - 1, vec6d),
            empty(count, vec6d),
        )

    def solve(self) -> DeviceArray | None:
        cg.start(*self._state, self._tolerance)
        for done in range(0, self._max_iterations, CG_ITERATIONS_PER_LOOK):
            for _ in range(min(CG_ITERATIONS_PER_LOOK, self._max_iterations - done)):
                cg.iterate(*self._state, *self._operator)
            scalars = download(self._scalars)
            if scalars[cg.OUTCOME] != cg.RUNNING:
                break
        self.cg_iterations += int(scalars[cg.ITERATIONS])
        return self._step if scalars[cg.OUTCOME] == cg.CONVERGED else None


Solver: TypeAlias = Cholesky | SparseCholesky | ConjugateGradients
