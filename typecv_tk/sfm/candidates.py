"""Chooses the pairs of views to match, about N·k of them."""

import itertools

import numpy as np

from typecv_tk.sfm.views import Views

# Neighbours in time are tried anyway, so retrieval looks past this many.
NEAR_IN_TIME = 10
MAX_EXHAUSTIVE_PHOTOS = 50


def choose_pairs(
    views: Views, similarity: np.ndarray, temporal: int, k: int, reserve: int
) -> np.ndarray:
    """Pairs (P, 2) of views, the lower first, in ascending order. Ties go to the lower view."""
    numbers = np.arange(len(views))
    steps = views.steps_apart(numbers[:, None], numbers)
    _, pictures = np.unique([frame.key for frame in views.frames], return_inverse=True)
    distinct = pictures[:, None] != pictures

    chosen = steps <= temporal
    ranked = np.where(distinct & (steps > NEAR_IN_TIME), similarity, -np.inf)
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
    return np.argwhere(np.triu((chosen | chosen.T) & distinct))
