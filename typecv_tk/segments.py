"""Ragged data as one flat array, in which segment i runs from offsets[i] to offsets[i + 1]."""

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components


def offsets_of(lengths: ArrayLike) -> np.ndarray:
    """The offsets of segments of these lengths."""
    lengths = np.asarray(lengths)
    offsets = np.empty(len(lengths) + 1, np.int64)
    offsets[0], offsets[1:] = 0, lengths
    return offsets.cumsum(out=offsets)


def owners(offsets: np.ndarray) -> np.ndarray:
    """The segment of each element."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def ranks(offsets: np.ndarray) -> np.ndarray:
    """The position of each element within its segment."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def group_by(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the stable order that group elements by a key in [0, count)."""
    # Transposing a sparse matrix is a counting sort, several times faster than argsort.
    rows = scipy.sparse.csr_array(
        (np.ones(len(keys), bool), keys, np.arange(len(keys) + 1, dtype=np.int32)),
        shape=(len(keys), count),
    )
    columns = rows.tocsc()
    return columns.indptr, columns.indices


def select(
    offsets: np.ndarray, segments: np.ndarray, at_most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """New offsets and element indices for some segments, each thinned evenly to `at_most`."""
    starts = offsets[segments]
    lengths = offsets[segments + 1] - starts
    kept = lengths if at_most is None else np.minimum(lengths, at_most)
    new_offsets = offsets_of(kept)
    if at_most is None:
        rows = np.repeat(starts - new_offsets[:-1], kept)
        rows += np.arange(len(rows))
        return new_offsets, rows
    within = ranks(new_offsets) * np.repeat(lengths, kept) // np.repeat(kept, kept)
    return new_offsets, np.repeat(starts, kept) + within


def filtered(offsets: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New offsets and element indices for the elements that are flagged."""
    rows = np.flatnonzero(flags)
    return rows.searchsorted(offsets), rows


def count_true(offsets: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """How many flags are set in each segment."""
    return np.diff(offsets_of(flags)[offsets])


def connected(count: int, edges: np.ndarray) -> np.ndarray:
    """The component of each node of a graph (E, 2), numbered in order of their lowest nodes."""
    graph = scipy.sparse.coo_array((np.ones(len(edges), bool), edges.T), (count, count))
    return connected_components(graph, directed=False)[1]
