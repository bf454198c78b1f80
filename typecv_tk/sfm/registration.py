"""Places a batch of views in a map by the points that they see."""

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.coordinates import rays
from typecv_tk.geometry.ransac import Consensus, Problems
from typecv_tk.geometry.resection import estimate_poses
from typecv_tk.sfm.model import Model

MAX_CORRESPONDENCES = 600
MAX_TRIALS = 4096
MIN_INLIER_SHARE = 0.25
# A camera new to the map tries these multiples of its focal length.
ZOOMS = 1.1 ** np.array(sorted(range(-14, 20), key=abs))
ZOOM_TRIALS = 256
# A video has zoomed if a view that agrees with under the first share of its points, and sees this
# many, agrees with the second share under another focal length.
DOUBTFUL_SHARE, ZOOMED_SHARE, MIN_ZOOM_POINTS = 0.5, 0.8, 50


def register(
    model: Model, views: np.ndarray, seeds: np.ndarray, max_error_px: float, min_inliers: int
) -> np.ndarray:
    """Register those of the views, best supported first, that have a firm pose; return them."""
    cameras = model.cameras
    own = cameras.of_view[views]
    scouts = _first_of_each(model, views[cameras.guessed[own] & ~np.isin(own, _placed(model))])
    if len(scouts):
        model.lenses[cameras.of_view[scouts]], _ = _best_lenses(model, scouts, seeds, max_error_px)

    found, sizes = _resect(
        model, views, model.lenses[own], seeds, max_error_px, min_inliers, MAX_TRIALS
    )
    doubtful = (found.counts < DOUBTFUL_SHARE * sizes) & (sizes >= MIN_ZOOM_POINTS)
    scouts = _first_of_each(model, views[doubtful & cameras.may_zoom[own]])
    if len(scouts):
        _, shares = _best_lenses(model, scouts, seeds, max_error_px)
        zooming = np.isin(cameras.of_view, cameras.of_view[scouts[shares >= ZOOMED_SHARE]])
        if (zooming & ~model.held).any():
            model.split_cameras(np.flatnonzero(zooming & ~model.held))
            return register(model, views, seeds, max_error_px, min_inliers)
    firm = found.counts >= required_inliers(min_inliers, sizes)
    model.poses[views[firm]] = found.models[firm]
    model.registered[views[firm]] = True
    return views[firm]


def register_again(model: Model, views: np.ndarray, seeds: np.ndarray, max_error_px: float) -> bool:
    """Move those of the views that most of their points would have elsewhere. Whether any moved.

    A view may have been placed by a look-alike, before the points of its own place were known.
    """
    if not len(views):
        return False
    lenses = model.lenses[model.cameras.of_view[views]]
    found, sizes = _resect(model, views, lenses, seeds, max_error_px, 4, MAX_TRIALS)
    agreed = model.agreement()[views]
    better = found.counts > np.maximum(DOUBTFUL_SHARE, agreed + MIN_INLIER_SHARE) * sizes
    model.poses[views[better]] = found.models[better]
    return bool(better.any())


def _placed(model: Model) -> np.ndarray:
    return model.cameras.of_view[model.registered]


def _first_of_each(model: Model, views: np.ndarray) -> np.ndarray:
    return views[np.unique(model.cameras.of_view[views], return_index=True)[1]]


def required_inliers(min_inliers: int, sizes: np.ndarray) -> np.ndarray:
    return np.maximum(min_inliers, MIN_INLIER_SHARE * sizes)


def _best_lenses(
    model: Model, views: np.ndarray, seeds: np.ndarray, max_error_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Known points tell a focal length where pairs of views could not. Gives its share of them."""
    lenses = np.repeat(model.cameras.lenses[model.cameras.of_view[views], None], len(ZOOMS), axis=1)
    lenses[..., :2] *= ZOOMS[:, None]
    lenses = lenses.reshape(-1, 6)
    found, sizes = _resect(
        model, views.repeat(len(ZOOMS)), lenses, seeds, max_error_px, 4, ZOOM_TRIALS
    )
    costs = found.costs.reshape(len(views), -1) / max_error_px**2
    # The nearest zoom that is as good as any, give or take a correspondence.
    best = (costs <= costs.min(axis=1, keepdims=True) + 1).argmax(axis=1)
    best += len(ZOOMS) * np.arange(len(views))
    return lenses[best], found.counts[best] / sizes[best]


def _resect(
    model: Model,
    views: np.ndarray,
    lenses: np.ndarray,
    seeds: np.ndarray,
    max_error_px: float,
    min_inliers: int,
    max_trials: int,
) -> tuple[Consensus, np.ndarray]:
    """A pose for each view under its row of `lenses`, and how many points it was fitted to."""
    tracks = model.tracks
    offsets, rows = segments.select(tracks.view_offsets, views)
    observations = tracks.by_view[rows]
    known = model.has_point[tracks.owners[observations]]
    offsets, rows = segments.select(
        segments.offsets_of(known)[offsets], np.arange(len(views)), MAX_CORRESPONDENCES
    )
    observations, sizes = observations[known][rows], np.diff(offsets)
    points = model.points[tracks.owners[observations]]
    directions = rays(lenses, segments.owners(offsets), tracks.pixels[observations])
    problems = Problems(
        np.hstack([points, directions]), offsets, np.tile(lenses[:, :2], 3), seeds[views]
    )
    return estimate_poses(
        problems, max_error_px, max_trials, required_inliers(min_inliers, sizes)
    ), sizes
