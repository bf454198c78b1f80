"""Chooses the pairs of views to match, about N·k of them."""

import itertools

import numpy as np

from typecv_tk.features import retrieval
from typecv_tk.sfm.views import Keypoints, Views

# Neighbours in time are tried anyway, so retrieval looks past this many.
NEAR_IN_TIME = 10
MAX_EXHAUSTIVE_PHOTOS = 50


def similarity_by(method: str, views: Views, keypoints: Keypoints) -> np.ndarray:
    """How alike every two views look (N, N), by one of `retrieval.METHODS`."""
    if method == "thumbnail":
        return retrieval.thumbnail_similarity([frame.grey for frame in views.frames])
    compare = retrieval.vlad_similarity if method == "vlad" else retrieval.word_similarity
    return compare(keypoints.descriptors)


def retrievable(views: Views) -> np.ndarray:
    """Which views (N, N) retrieval may offer for each other."""
    numbers = np.arange(len(views))
    return _distinct(views) & (views.steps_apart(numbers[:, None], numbers) > NEAR_IN_TIME)


def _distinct(views: Views) -> np.ndarray:
    _, pictures = np.unique([frame.key for frame in views.frames], return_inverse=True)
    return pictures[:, None] != pictures


def choose_pairs(
    views: Views, similarity: np.ndarray, temporal: int, k: int, reserve: int
) -> np.ndarray:
    """Pairs (P, 2) of views, the lower first, in ascending order. Ties go to the lower view."""
    numbers = np.arange(len(views))
    chosen = views.steps_apart(numbers[:, None], numbers) <= temporal
    ranked = np.where(retrievable(views), similarity, -np.inf)
    best = np.argsort(-ranked, axis=1, kind="stable")
    photos = ~views.in_video
    # A photo has no neighbours in time, so it takes that many more by likeness.
    quota = k + 2 * temporal * photos
    chosen[numbers[:, None], best] |= (
        numbers < np.minimum(quota, np.isfinite(ranked).sum(1))[:, None]
    )

    members = [np.flatnonzero(views.sources == source) for source in np.unique(views.sources)]
    for first, second in itertools.combinations(members, 2):
        top = np.argsort(-ranked[np.ix_(first, second)], axis=None, kind="stable")[:reserve]
        chosen[first[top // len(second)], second[top % len(second)]] = True
    if photos.sum() <= MAX_EXHAUSTIVE_PHOTOS:
        chosen |= photos[:, None] & photos
    return np.argwhere(np.triu((chosen | chosen.T) & _distinct(views)))
