"""The index that the adjuster's kernels walk. A name `a_bs` holds the offsets of each a's bs."""

import itertools

import numpy as np
import scipy.sparse

from typecv_tk import segments, threads
from typecv_tk.geometry.bundle.problem import MOTION, POSE, Problem

MIN_CHUNK_LINKS = 16


class Layout:
    """Numbers the blocks that can move, and finds which of them meet which points and each other.

    `numbers[family]` has the number of each block of that family, or -1. The adjuster's unit of
    length is `unit` of the problem's.
    """

    def __init__(self, problem: Problem, unit: float):
        self._number_blocks(problem)
        self._find_links(problem)
        self._cut_chunks()
        self.point_links, order = segments.group_by(self.link_points, len(problem.offsets) - 1)
        self.links_by_point = np.column_stack([order, threads.take(self.link_blocks, order)])
        self._list_entries(*self._linearize_priors(problem, unit))

    def _number_blocks(self, problem: Problem) -> None:
        seen = np.bincount(problem.views, minlength=len(problem.families[0].of_view)) > 0
        self.numbers, self.block_count = {}, 0
        columns: list[np.ndarray] = []
        free, families = [], []
        for family in problem.families:
            count, of_view = len(family.free), family.of_view
            users, seen_users = (
                np.bincount(own + 1, minlength=count + 1)[1:] for own in (of_view, of_view[seen])
            )
            moves = family.free.any(axis=1) & ((seen_users > 0) | (users == 0))
            numbers = np.where(moves, self.block_count + np.cumsum(moves) - 1, -1)
            self.numbers[family] = numbers
            self.block_count += int(moves.sum())
            free.append(family.free[moves])
            families.append(np.tile([len(columns), family.kind], (moves.sum(), 1)))
            if moves.any() or not columns:
                columns.append(np.append(numbers, -1)[of_view])
        self.view_blocks = np.column_stack(columns).astype(np.int32)
        self.free, self.families = np.vstack(free), np.vstack(families)
        self._seen_blocks = self.view_blocks[seen]

    def _find_links(self, problem: Problem) -> None:
        # The terms of what is fixed go to a block past the last, which is then dropped.
        columns = np.where(self.view_blocks < 0, self.block_count, self.view_blocks).T.copy()
        term_blocks = np.concatenate([threads.take(column, problem.views) for column in columns])
        block_terms, order = segments.group_by(term_blocks, self.block_count + 1)
        block_terms = block_terms[:-1]
        self.terms = order[: block_terms[-1]]
        for first in block_terms[self.families[:, 0].searchsorted(range(1, len(columns)))]:
            self.terms[first:] -= len(problem.views)
        points = threads.take(segments.owners(problem.offsets), self.terms)
        starts = np.ones(len(points) + 1, bool)
        starts[1:-1] = points[1:] != points[:-1]
        starts[block_terms] = True
        self.link_terms = np.flatnonzero(starts)
        self.link_points = threads.take(points, self.link_terms[:-1])
        self.block_links = np.searchsorted(self.link_terms, block_terms)
        self.link_blocks = segments.owners(self.block_links)

    def _cut_chunks(self) -> None:
        """Near √n links a chunk keeps both levels of a block's sum short."""
        counts = np.diff(self.block_links)
        sizes = np.maximum(np.sqrt(counts).astype(int) // 2, MIN_CHUNK_LINKS)
        self.block_chunks = segments.offsets_of(-(-counts // sizes))
        block = segments.owners(self.block_chunks)
        starts = self.block_links[block] + segments.ranks(self.block_chunks) * sizes[block]
        self.chunk_links = np.append(starts, self.block_links[-1])

    def _linearize_priors(
        self, problem: Problem, unit: float
    ) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """The Jacobian of all the priors' errors by the free unknowns, and those errors."""
        firsts = segments.offsets_of([prior.errors.size for prior in problem.priors])
        listed = [np.empty((4, 0))]
        for first, (errors, terms) in zip(firsts, problem.priors, strict=False):
            rows = first + np.arange(errors.size).reshape(errors.shape)
            for family, blocks, unknowns, weights in terms:
                numbers = self.numbers[family][np.asarray(blocks)]
                is_length = (family.kind in (POSE, MOTION)) & np.greater_equal(unknowns, 3)
                scaled = np.where(is_length, unit, 1) * weights
                listed.append(
                    np.reshape(np.broadcast_arrays(rows, numbers, unknowns, scaled), (4, -1))
                )
        table = np.hstack(listed)
        rows, numbers, unknowns = table[:3].astype(int)
        kept = np.vstack([self.free, [False] * 6])[numbers, unknowns]
        places = rows[kept], (6 * numbers + unknowns)[kept]
        jacobian = scipy.sparse.csr_array((table[3, kept], places), (firsts[-1], self.free.size))
        return jacobian, np.concatenate([[], *(prior.errors.ravel() for prior in problem.priors)])

    def _list_entries(self, jacobian: scipy.sparse.csr_array, errors: np.ndarray) -> None:
        """U's entries (a, b) with a ≤ b, the diagonal first, with their priors and their tasks."""
        count, prior = self.block_count, (jacobian.T @ jacobian).tocoo()
        self.prior_cost = errors @ errors / 2
        self.prior_gradients = (jacobian.T @ errors).reshape(-1, 6)
        upper = prior.row // 6 <= prior.col // 6
        (rows, i), (columns, j) = (np.divmod(at[upper].astype(int), 6) for at in prior.coords)
        in_views = [np.empty(0, int)]
        for first, second in itertools.combinations(self._seen_blocks.T.astype(int), 2):
            in_views.append(self.key(first, second)[np.minimum(first, second) >= 0])
        observed = np.union1d(np.arange(count), np.concatenate(in_views))
        self.entry_keys = np.union1d(observed, self.key(rows, columns))
        self.prior_hessians = np.zeros((len(self.entry_keys), 6, 6))
        self.prior_hessians[self.entry_keys.searchsorted(self.key(rows, columns)), i, j] = (
            prior.data[upper]
        )
        gaps, a = np.divmod(self.entry_keys, max(count, 1))
        self.entries, b, numbers = np.column_stack([a, a + gaps]), a + gaps, np.arange(len(a))
        self.row_entries, order = segments.group_by(np.append(a, b[count:]), count)
        both_ways = np.append(numbers, numbers[count:]), np.append(b, a[count:])
        self.entries_by_row = np.column_stack(both_ways)[order]

        # An entry is summed over the chunks of its block with fewer terms.
        term_counts = np.diff(self.link_terms[self.block_links])
        walked = np.where(term_counts[a] <= term_counts[b], a, b)
        chunk_counts = np.diff(self.block_chunks)[walked] * np.isin(self.entry_keys, observed)
        self.entry_tasks = segments.offsets_of(chunk_counts)
        entry = segments.owners(self.entry_tasks)
        chunks = self.block_chunks[walked[entry]] + segments.ranks(self.entry_tasks)
        links = self.chunk_links[chunks], self.chunk_links[chunks + 1]
        self.tasks = np.column_stack([walked[entry], (a + b - walked)[entry], *links])

    def key(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Names the entry of blocks a ≤ b, so that the diagonal sorts first."""
        return (b - a) * self.block_count + a
