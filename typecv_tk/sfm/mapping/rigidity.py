"""Finds movers that fit every pair's pose, and that only three views or more can expose."""

import numpy as np

from typecv_tk.geometry.spread import CELLS_PER_SIDE, cells_of
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.model import Model

MAX_STEP = 3
# A track moves if, in the cells that it passes, this share of all the tracks' steps break.
BROKEN_SHARE = 0.3
# They matter if they are this share, and so many, of the steps of a few views.
MIN_VIEW_SHARE, MIN_STEPS, MIN_VIEWS = 0.1, 30, 2


def moving_features(component: Component, model: Model) -> np.ndarray | None:
    """Flags by feature, or None if too few move to matter.

    A step goes from one observation of a track to the next, a few keyframes later. It breaks if the
    track's point fits only one of the two, or neither.
    """
    tracks, inliers = model.tracks, model.inliers
    views, usable = tracks.views, (model.registered & component.in_video)[tracks.views]
    is_step = (
        (np.diff(tracks.owners) == 0) & (np.diff(views) <= MAX_STEP) & usable[1:] & usable[:-1]
    )
    steps = np.flatnonzero(is_step & model.has_point[tracks.owners[1:]])
    steps = steps[component.sources[views[steps]] == component.sources[views[steps + 1]]]
    broken, views, owners = (
        ~(inliers[steps] & inliers[steps + 1]),
        views[steps],
        tracks.owners[steps],
    )
    totals = np.bincount(views)

    def matter(flags: np.ndarray) -> bool:
        return bool(
            (np.bincount(views, flags) >= np.maximum(MIN_VIEW_SHARE * totals, MIN_STEPS)).sum()
            >= MIN_VIEWS
        )

    if not matter(broken):
        return None
    long_sides = model.cameras.long_sides[model.cameras.of_view[views]]
    places = views * CELLS_PER_SIDE**2 + cells_of(tracks.pixels[steps], long_sides)
    # One sound step more in each cell keeps a lone false match from condemning it.
    in_cells = (np.bincount(places, broken) / (np.bincount(places) + 1))[places]
    moves = np.bincount(owners, in_cells, len(tracks)) > BROKEN_SHARE * np.bincount(
        owners, None, len(tracks)
    )
    if not matter(moves[owners]):
        return None
    moving = np.zeros(len(component.keypoints.pixels), bool)
    moving[tracks.features[moves[tracks.owners]]] = True
    return moving
