"""Drops the matches on the backdrop of a camera that stands still."""

import numpy as np

from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches

# A match moves by less than this share of the long side if it is on the backdrop.
NUDGE_SHARE = 0.01


def without_backdrops(matches: Matches, views: Views, keypoints: Keypoints) -> Matches:
    """A backdrop shows no depth, and would outvote the thing before it."""
    first, second = matches.pairs.T
    own = views.before_backdrop[first] & (views.sources[first] == views.sources[second])
    if not own.any():
        return matches
    limits_px = (
        NUDGE_SHARE * np.array([max(frame.grey.shape) for frame in views.frames])[first] * own
    )
    ends = matches.ends(keypoints)
    return matches.where(np.abs(ends[:, 0] - ends[:, 1]) >= limits_px.repeat(matches.counts))
