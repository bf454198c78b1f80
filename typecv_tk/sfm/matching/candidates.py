"""Chooses about N·k pairs of views to match: sequential neighbours, and by image retrieval."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from typecv_tk import segments
from typecv_tk.features import retrieval
from typecv_tk.progress import Advance, silent
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.own_functions import OwnFunction, pairs_by

# Retrieval skips this many keyframes on either side in the same video, which would crowd out loops.
NEAR_IN_TIME = 10
MAX_EXHAUSTIVE_PHOTOS = 50
# Each source is guaranteed `reserve` pairs with at most this many others, the most similar.
MAX_RESERVED_SOURCES = 20
# A keyframe with under this share of its video's median feature count is blurred or dark.
POOR_SHARE = 0.4
# So many views are compared with all the others at a time, which bounds the memory.
QUERIES_AT_ONCE = 256

# How alike some views look to every view (Q, N).
Likeness: TypeAlias = Callable[[np.ndarray], np.ndarray]


def similarity_by(method: str, views: Views, keypoints: Keypoints) -> Likeness:
    """By one of `retrieval.METHODS`."""
    if method == "thumbnail":
        vectors = retrieval.thumbnail_vectors([frame.grey for frame in views.frames])
    else:
        describe = retrieval.vlad_vectors if method == "vlad" else retrieval.word_vectors
        vectors = describe(keypoints.descriptors)
    return partial(retrieval.cosines, vectors)


def retrievable(views: Views, queries: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """Flags (Q, N) the pairs open to retrieval: of views that are both `offered`, and neither equal
    frames nor close in one video."""
    own = queries[:, None]
    allowed = (views.pictures[own] != views.pictures) & offered[own] & offered
    near = np.clip(own + np.arange(-NEAR_IN_TIME, NEAR_IN_TIME + 1), 0, len(views) - 1)
    rows, columns = np.nonzero(np.isfinite(views.steps_apart(own, near)))
    allowed[rows, near[rows, columns]] = False
    return allowed


def choose_pairs(
    views: Views,
    feature_counts: np.ndarray,
    offered: np.ndarray,
    similarity: Likeness,
    temporal: int,
    k: int,
    reserve: int,
    advance: Advance = silent,
) -> np.ndarray:
    """Pairs (P, 2) of views, the lower first, in ascending order. Ties go to the lower view."""
    photos = np.flatnonzero(~views.in_video)
    starts = np.unique(views.sources, return_index=True)[1]
    by_source = np.split(np.arange(len(views)), starts[1:])
    usual = np.concatenate([np.full(len(own), np.median(feature_counts[own])) for own in by_source])
    chosen = [
        _in_time(views, np.arange(len(views)), temporal),
        # Also skip over poor keyframes, so that a blurred stretch does not split the video.
        _in_time(views, np.flatnonzero(feature_counts >= POOR_SHARE * usual), temporal),
    ]
    for source in by_source:
        for queries in np.array_split(source, -(-len(source) // QUERIES_AT_ONCE)):
            ranked = np.where(retrievable(views, queries, offered), similarity(queries), -np.inf)
            # A photo has no neighbours in time, so it retrieves that many more instead.
            best = _best_of_rows(ranked, k + 2 * temporal * ~views.in_video[queries])
            found = [best, *_reserved(ranked, starts, source[0], reserve)]
            chosen.append(np.concatenate(found) + np.array([queries[0], 0]))
            advance(len(queries))
    if len(photos) <= MAX_EXHAUSTIVE_PHOTOS:
        chosen.append(photos[np.transpose(np.triu_indices(len(photos)))])
    return _distinct(views, np.concatenate(chosen))


def own_pairs(
    chooser: OwnFunction, views: Views, offered: np.ndarray, labels: Mapping[str, str]
) -> np.ndarray:
    """As `choose_pairs`, by the user's function among some views. `labels` are by source id."""
    sources = [labels[views.source_ids[source]] for source in views.sources[offered]]
    return _distinct(views, offered[pairs_by(chooser, [views.frames[v] for v in offered], sources)])


def expanded_pairs(views: Views, edges: np.ndarray) -> np.ndarray:
    """Query expansion: each edge between sources, with one end moved to an adjacent keyframe."""
    edges = edges[np.diff(views.sources[edges])[:, 0] != 0]
    steps = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
    pairs = np.clip(edges[:, None] + steps, 0, len(views) - 1)
    stepped = (views.steps_apart(pairs, edges[:, None]) == 1).any(axis=2)
    return _distinct(views, pairs[stepped])


def _distinct(views: Views, pairs: np.ndarray) -> np.ndarray:
    """The pairs sorted and deduplicated, without those of two equal frames."""
    first, second = views.pictures[pairs].T
    return np.unique(np.sort(pairs[first != second]), axis=0)


def _in_time(views: Views, chain: np.ndarray, steps: int) -> np.ndarray:
    """Pairs of views of one video that are at most `steps` places apart in the list `chain`."""
    reaches = range(1, min(steps, len(chain)) + 1)
    pairs = [np.column_stack([chain[:-reach], chain[reach:]]) for reach in reaches]
    near = np.concatenate([np.empty((0, 2), int), *pairs])
    return near[np.isfinite(views.steps_apart(*near.T))]


def _best_of_rows(scores: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """(row, column) of the `quotas[row]` highest finite scores of each row."""
    rank = scores.shape[1] - np.clip(quotas.max(), 1, scores.shape[1])
    least = np.partition(scores, rank, axis=1)[:, rank, None]
    rows, columns = np.nonzero((scores >= least) & np.isfinite(scores))
    order = np.lexsort((-scores[rows, columns], rows))
    ranks = segments.ranks(segments.offsets_of(np.bincount(rows)))
    return np.column_stack([rows, columns])[order[ranks < quotas[rows]]]


def _reserved(
    ranked: np.ndarray, starts: np.ndarray, own_start: int, reserve: int
) -> list[np.ndarray]:
    """(row, column) of the `reserve` highest scores in each of the likeliest other sources.

    The sources' columns begin at `starts`.
    """
    peaks = np.where(starts == own_start, -np.inf, np.maximum.reduceat(ranked.max(axis=0), starts))
    ends, pairs = np.append(starts[1:], ranked.shape[1]), []
    for _, partner in _best_of_rows(peaks[None], np.array([MAX_RESERVED_SOURCES])):
        block = ranked[:, starts[partner] : ends[partner]]
        # Both sources break a tie alike: by the views of the lower one first.
        order: Literal["C", "F"] = "C" if own_start < starts[partner] else "F"
        top = _best_of_rows(block.ravel(order)[None], np.array([reserve]))[:, 1]
        rows, columns = np.unravel_index(top, block.shape, order)
        pairs.append(np.column_stack([rows, columns + starts[partner]]))
    return pairs
