"""Chooses about N·k pairs of views to match: sequential neighbours, and by image retrieval."""

from collections.abc import Mapping

import numpy as np

from typecv_tk import segments
from typecv_tk.features import retrieval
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


def similarity_by(method: str, views: Views, keypoints: Keypoints) -> np.ndarray:
    """How alike every two views look (N, N), by one of `retrieval.METHODS`."""
    if method == "thumbnail":
        return retrieval.thumbnail_similarity([frame.grey for frame in views.frames])
    compare = retrieval.vlad_similarity if method == "vlad" else retrieval.word_similarity
    return compare(keypoints.descriptors)


def retrievable(views: Views) -> np.ndarray:
    """Flags the pairs (N, N) open to retrieval: neither equal frames nor close in one video."""
    pictures = _pictures(views)
    allowed = pictures[:, None] != pictures
    first, second = _in_time(views, np.arange(len(views)), NEAR_IN_TIME).T
    allowed[first, second] = allowed[second, first] = False
    return allowed


def choose_pairs(
    views: Views,
    feature_counts: np.ndarray,
    similarity: np.ndarray,
    temporal: int,
    k: int,
    reserve: int,
) -> np.ndarray:
    """Pairs (P, 2) of views, the lower first, in ascending order. Ties go to the lower view."""
    ranked = np.where(retrievable(views), similarity, -np.inf)
    photos = np.flatnonzero(~views.in_video)
    by_source = np.split(feature_counts, np.flatnonzero(np.diff(views.sources)) + 1)
    usual = np.concatenate([np.full(len(own), np.median(own)) for own in by_source])
    chosen = [
        _in_time(views, np.arange(len(views)), temporal),
        # Also skip over poor keyframes, so that a blurred stretch does not split the video.
        _in_time(views, np.flatnonzero(feature_counts >= POOR_SHARE * usual), temporal),
        # A photo has no neighbours in time, so it retrieves that many more instead.
        _best_of_rows(ranked, k + 2 * temporal * ~views.in_video),
        *_reserved(views, ranked, reserve),
    ]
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


def _pictures(views: Views) -> np.ndarray:
    return np.unique([frame.key for frame in views.frames], return_inverse=True)[1]


def _distinct(views: Views, pairs: np.ndarray) -> np.ndarray:
    """The pairs sorted and deduplicated, without those of two equal frames."""
    first, second = _pictures(views)[pairs].T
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


def _reserved(views: Views, ranked: np.ndarray, reserve: int) -> list[np.ndarray]:
    """The `reserve` most similar pairs of views between each source and its likeliest partners."""
    starts = np.unique(views.sources, return_index=True)[1]
    spans = list(map(slice, starts, [*starts[1:], None]))
    likeness = np.maximum.reduceat(np.maximum.reduceat(ranked, starts, axis=1), starts)
    np.fill_diagonal(likeness, -np.inf)
    partners = _best_of_rows(likeness, np.full(len(starts), MAX_RESERVED_SOURCES))
    pairs = []
    for a, b in np.unique(np.sort(partners), axis=0):
        block = ranked[spans[a], spans[b]]
        top = np.argsort(-block, axis=None, kind="stable")[:reserve]
        pairs.append(np.column_stack(np.divmod(top, block.shape[1])) + starts[[a, b]])
    return pairs
