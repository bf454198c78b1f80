"""Finds a gradual zoom, which one focal length would take for a move along the line of sight."""

import numpy as np

from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.sfm.mapping.incremental import MIN_ANGLE_DEG, POINTS_PER_VIEW
from typecv_tk.sfm.mapping.model import FOCAL_ONLY, SIMPLE_LENS, Model

# A quick trial gives each view a focal length of its own.
TRIAL_SOLVER = SolverOptions(1.0, 4, 1e-2, "pcg", max_cg_iterations=48, cg_tolerance=0.05)
TRIAL_POINTS_PER_VIEW = 40
# A video is suspect if those of its quarters differ by this factor.
MIN_ZOOM = 1.03
# It zooms if they then leave under this share of its error.
MAX_ERROR_SHARE = 0.93
SETTLING_SOLVER = SolverOptions(huber_px=1.0, max_iterations=15, tolerance=2e-3)


def with_zooms_solved(model: Model, max_error_px: float) -> Model | None:
    """A model with a lens for each view of the videos that zoom, or None if none does.

    `model` must be freshly adjusted, so that a trial's gain is the lenses' own.
    """
    of_view = model.cameras.of_view
    cameras = np.unique(of_view[model.free & model.cameras.may_zoom[of_view]])
    videos = {camera: np.flatnonzero(model.free & (of_view == camera)) for camera in cameras}
    if not videos:
        return None
    trial = _split(model, list(videos))
    trial.adjust(TRIAL_SOLVER, FOCAL_ONLY, points_per_view=TRIAL_POINTS_PER_VIEW)
    focals = trial.view_lenses[:, 0]
    suspects = [camera for camera, views in videos.items() if _range(focals[views]) > MIN_ZOOM]
    while suspects:
        trial = _split(model, suspects)
        trial.adjust(SETTLING_SOLVER, FOCAL_ONLY, points_per_view=POINTS_PER_VIEW)
        trial.triangulate(max_error_px, MIN_ANGLE_DEG)
        zooming = [c for c in suspects if _error_share(model, trial, videos[c]) < MAX_ERROR_SHARE]
        if zooming == suspects:
            trial.triangulate(2 * max_error_px, MIN_ANGLE_DEG)
            trial.adjust(SETTLING_SOLVER, SIMPLE_LENS, points_per_view=POINTS_PER_VIEW)
            trial.triangulate(max_error_px, MIN_ANGLE_DEG)
            return trial
        suspects = zooming
    return None


def _split(model: Model, cameras: list[int]) -> Model:
    trial = model.copy()
    trial.split_cameras(np.flatnonzero(np.isin(model.cameras.of_view, cameras) & ~model.held))
    return trial


def _range(focals: np.ndarray) -> float:
    quarters = [part.mean() for part in np.array_split(focals, min(4, len(focals)))]
    return float(max(quarters) / min(quarters))


def _error_share(before: Model, after: Model, views: np.ndarray) -> float:
    observations = before.tracks.in_views(views)
    errors = np.array([before.errors_px[observations], after.errors_px[observations]])
    old, new = errors[:, ~np.isnan(errors).any(axis=0)].sum(axis=1)
    return float(new / old) if old else 1.0
