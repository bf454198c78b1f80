"""Where in their pictures matches lie, for the estimators that judge by area."""

import numpy as np

from typecv_tk.geometry.spread import cells_of
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches


def match_cells(matches: Matches, views: Views, keypoints: Keypoints) -> np.ndarray:
    """The cell of each match, in the first picture of its pair."""
    firsts = matches.pairs[:, 0].tolist()
    cells = {
        v: cells_of(keypoints.pixels_of(v), max(views.frames[v].grey.shape)) for v in set(firsts)
    }
    features = np.split(matches.features[:, 0], matches.offsets[1:-1])
    parts = (cells[view].take(own) for view, own in zip(firsts, features, strict=False))
    return np.concatenate([np.empty(0, np.uint8), *parts])
