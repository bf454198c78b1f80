"""The pairs that are true beyond doubt, against which the others are judged."""

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.spread import spread_sample
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.cells import match_cells
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches


def areas_of(matches: Matches, views: Views, keypoints: Keypoints) -> np.ndarray:
    """How many cells of its first picture each pair's matches touch."""
    return spread_sample(matches.offsets, match_cells(matches, views, keypoints)).areas


def nearest_pairs(views: Views, keypoints: Keypoints, matches: Matches, count: int) -> np.ndarray:
    """Ranks, from 1 to `count`, each keyframe's next ones, and the photos that share most of a
    photo's area with it. All other pairs get 0."""
    steps = views.steps_apart(*matches.pairs.T)
    ranks = np.where(steps <= count, steps, 0).astype(int)
    photos = np.flatnonzero(~views.in_video[matches.pairs].any(axis=1))
    if len(photos):
        ends = matches.pairs[photos].ravel()
        order = np.lexsort((-areas_of(matches.of_pairs(photos), views, keypoints).repeat(2), ends))
        places = np.empty(len(ends), int)
        places[order] = 1 + segments.ranks(segments.offsets_of(np.bincount(ends)))
        best = places.reshape(-1, 2).min(axis=1)
        ranks[photos] = np.where(best <= count, best, 0)
    return ranks
