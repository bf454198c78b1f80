"""A bundle adjustment as arrays, and the index that its kernels walk."""

import numpy as np

from typecv_tk import segments, threads
from typecv_tk.results import result

LENS_UNKNOWNS = ("focal", "aspect", "cx", "cy", "k1", "k2")
MIN_CHUNK_LINKS = 16


@result
class Geometry:
    """What an adjustment moves: poses (V, 3, 4), lenses (L, 6) and points (P, 3)."""

    poses: np.ndarray
    lenses: np.ndarray
    points: np.ndarray


@result
class Problem:
    """Observations grouped by point (`offsets`), and what is free.

    `free_lenses` (L, 6) follows LENS_UNKNOWNS, as does
    `prior_precision`, the 1/σ² with which each lens is drawn to its row of `prior_lenses`.
    """

    view_lens: np.ndarray
    offsets: np.ndarray
    views: np.ndarray
    pixels: np.ndarray
    free_views: np.ndarray
    free_lenses: np.ndarray
    prior_lenses: np.ndarray
    prior_precision: np.ndarray


class Layout:
    """Which blocks link to which points. A name `a_bs` holds the offsets of each a's bs."""

    def __init__(self, problem: Problem):
        view_count, lens_count = len(problem.view_lens), len(problem.free_lenses)
        seen_views = np.bincount(problem.views, minlength=view_count) > 0
        seen_lenses = np.bincount(problem.view_lens[seen_views], minlength=lens_count) > 0
        views = np.flatnonzero(problem.free_views & seen_views)
        lenses = np.flatnonzero(problem.free_lenses.any(axis=1) & seen_lenses)
        self.pose_block_count, self.block_count = len(views), len(views) + len(lenses)

        # What is fixed goes to a block past the last, which is then dropped.
        view_block = np.full(view_count, self.block_count, np.int32)
        lens_block = np.full(lens_count, self.block_count, np.int32)
        view_block[views] = np.arange(len(views))
        lens_block[lenses] = len(views) + np.arange(len(lenses))
        view_lens_block = lens_block[problem.view_lens]

        # For each block its view or lens, and for a pose the block of its lens, if that is free.
        partners = np.concatenate([view_lens_block[views], np.full(len(lenses), self.block_count)])
        self.lens_members, self.members = segments.group_by(partners, self.block_count + 1)
        partners[partners == self.block_count] = -1
        self.block_owners = np.column_stack([np.concatenate([views, lenses]), partners])

        term_blocks = [threads.take(view_block, problem.views)]
        if len(lenses):
            term_blocks.append(threads.take(view_lens_block, problem.views))
        self._find_links(np.concatenate(term_blocks), segments.owners(problem.offsets))
        self._cut_chunks()
        self.point_links, order = segments.group_by(self.link_points, len(problem.offsets) - 1)
        self.links_by_point = np.column_stack([order, threads.take(self.link_blocks, order)])

    def _find_links(self, term_blocks: np.ndarray, observed_points: np.ndarray) -> None:
        block_terms, order = segments.group_by(term_blocks, self.block_count + 1)
        block_terms = block_terms[:-1]
        self.terms = order[: block_terms[-1]]
        self.terms[block_terms[self.pose_block_count] :] -= len(observed_points)
        points = threads.take(observed_points, self.terms)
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
