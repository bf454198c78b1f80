"""Finds a gradual zoom, which one focal length would take for a move along the line of sight."""

import numpy as np

from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.sfm.mapper import MIN_ANGLE_DEG, POINTS_PER_VIEW
from typecv_tk.sfm.model import SIMPLE_LENS, Model

# A video is cut into so many stretches of at least so many views, each with a trial lens.
STRETCHES, MIN_STRETCH_VIEWS = 4, 2
TRIAL_SOLVER = SolverOptions(huber_px=1.0, max_iterations=5, tolerance=5e-3, cg_tolerance=0.1)
TRIAL_POINTS_PER_VIEW = 50
# It zooms if those differ by this factor, and leave this share of its error.
MIN_ZOOM, MAX_ERROR_SHARE = 1.05, 0.9
SETTLING_SOLVER = SolverOptions(huber_px=1.0, max_iterations=30, tolerance=1e-3)


def with_zooms_solved(model: Model, max_error_px: float) -> Model | None:
    """A model with a lens for each view of the videos that zoom, or None if none does.

    `model` must be freshly adjusted, so that a trial's gain is the lenses' own.
    """
    of_view, trial = model.cameras.of_view, model.copy()
    videos = {}
    for camera in np.unique(of_view[model.free & model.cameras.may_zoom[of_view]]):
        views = np.flatnonzero(model.free & (of_view == camera))
        if (count := min(STRETCHES, len(views) // MIN_STRETCH_VIEWS)) > 1:
            trial.split_cameras(views, np.arange(len(views)) * count // len(views))
            videos[camera] = views
    if not videos:
        return None
    trial.adjust(TRIAL_SOLVER, SIMPLE_LENS, points_per_view=TRIAL_POINTS_PER_VIEW)
    focals = trial.lenses[trial.cameras.of_view, 0]
    videos = {c: v for c, v in videos.items() if focals[v].max() > MIN_ZOOM * focals[v].min()}
    if not videos:
        return None

    trial.triangulate(max_error_px, MIN_ANGLE_DEG)
    zooming = [
        camera
        for camera, views in videos.items()
        if _error_share(model, trial, model.tracks.in_views(views)) < MAX_ERROR_SHARE
    ]
    if not zooming:
        return None
    views = np.flatnonzero(np.isin(of_view, zooming) & ~model.held)
    view_lenses = trial.lenses[trial.cameras.of_view[views]]
    trial.cameras, trial.lenses = model.cameras, model.lenses.copy()
    trial.split_cameras(views)
    trial.lenses[trial.cameras.of_view[views]] = view_lenses
    for slack in (4, 2, 1):
        trial.adjust(SETTLING_SOLVER, SIMPLE_LENS, points_per_view=POINTS_PER_VIEW)
        trial.triangulate(slack * max_error_px, MIN_ANGLE_DEG)
    return trial


def _error_share(before: Model, after: Model, observations: np.ndarray) -> float:
    errors = np.array([before.errors_px[observations], after.errors_px[observations]])
    old, new = errors[:, ~np.isnan(errors).any(axis=0)].sum(axis=1)
    return new / old if old else 1.0
