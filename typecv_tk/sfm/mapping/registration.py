"""Places a batch of views in a map by the points that they see."""

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import Camera, Pose
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.ransac import Consensus, Problems
from typecv_tk.geometry.resection import absolute_pose, estimate_poses
from typecv_tk.geometry.spread import cells_of, spread_sample
from typecv_tk.lenses import FOCALS, long_sides, rays
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.options import Options

# A sample spread over the picture has at least so many, where the view does.
MIN_CORRESPONDENCES = 150
MAX_TRIALS = 4096
MIN_INLIER_SHARE = 0.25
# A camera new to the map tries these multiples of its focal length.
ZOOMS = 1.1 ** np.array(sorted(range(-14, 20), key=abs))
ZOOM_TRIALS = 128


def register(
    model: Model, views: np.ndarray, seeds: np.ndarray, max_error_px: float, min_inliers: int
) -> np.ndarray:
    """Register those of the views, best supported first, that have a firm pose; return them."""
    _focus_new_cameras(model, views, seeds, max_error_px)
    lenses = model.lenses[views]
    found, sizes = _resect(model, views, lenses, seeds, max_error_px, min_inliers, MAX_TRIALS)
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
    lenses = model.lenses[views]
    found, sizes = _resect(model, views, lenses, seeds, max_error_px, 4, MAX_TRIALS)
    agreed = model.agreement()[views]
    better = found.counts > np.maximum(0.5, agreed + MIN_INLIER_SHARE) * sizes
    model.poses[views[better]] = found.models[better]
    return bool(better.any())


def localize(
    points: np.ndarray, pixels: np.ndarray, camera: Camera, max_error_px: float, options: Options
) -> Pose | None:
    """The pose of a picture that joins no map, if its points would have registered it."""
    try:
        return absolute_pose(
            points,
            pixels,
            camera,
            max_error_px=max_error_px,
            max_trials=MAX_TRIALS,
            min_inliers=int(required_inliers(options.min_pnp_inliers, np.array(len(points)))),
            seed=options.seed,
        ).pose
    except GeometryEstimationError:
        return None


def required_inliers(min_inliers: int, sizes: np.ndarray) -> np.ndarray:
    return np.maximum(min_inliers, MIN_INLIER_SHARE * sizes)


def _focus_new_cameras(
    model: Model, views: np.ndarray, seeds: np.ndarray, max_error_px: float
) -> None:
    """Known points tell a focal length where pairs of views could not."""
    of_view = model.cameras.of_view
    cameras, first = np.unique(of_view[views], return_index=True)
    new = model.cameras.guessed[cameras] & ~np.isin(cameras, of_view[model.registered])
    if not new.any():
        return
    cameras, scouts = cameras[new], views[first[new]].repeat(len(ZOOMS))
    lenses = np.repeat(model.cameras.lenses[cameras, None], len(ZOOMS), axis=1)
    lenses[..., FOCALS] *= ZOOMS[:, None]
    found, _ = _resect(model, scouts, np.concatenate(lenses), seeds, max_error_px, 4, ZOOM_TRIALS)
    costs = found.costs.reshape(len(cameras), -1) / max_error_px**2
    # The nearest zoom that is as good as any, give or take a correspondence.
    best = (costs <= costs.min(axis=1, keepdims=True) + 1).argmax(axis=1)
    for camera, tried, choice in zip(cameras, lenses, best, strict=True):
        model.lenses[of_view == camera] = tried[choice]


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
    distinct, numbers = np.unique(views, return_inverse=True)
    offsets, rows = segments.select(tracks.view_offsets, distinct)
    seen = tracks.by_view.take(rows)
    offsets, known = segments.filtered(
        offsets, ~np.isnan(model.points[tracks.owners.take(seen), 0])
    )
    seen, sides = seen.take(known), long_sides(model.lenses[distinct]).repeat(np.diff(offsets))
    offsets, spread, _ = spread_sample(
        offsets, cells_of(tracks.pixels[seen], sides), MIN_CORRESPONDENCES
    )
    offsets, rows = segments.select(offsets, numbers)
    observations, sizes = seen.take(spread).take(rows), np.diff(offsets)
    points = model.points.take(tracks.owners.take(observations), axis=0)
    directions = rays(lenses, segments.owners(offsets), tracks.pixels.take(observations, axis=0))
    problems = Problems(
        np.hstack([points, directions]), offsets, np.zeros((len(views), 4)), seeds[views]
    )
    return estimate_poses(
        problems, max_error_px, max_trials, required_inliers(min_inliers, sizes)
    ), sizes
