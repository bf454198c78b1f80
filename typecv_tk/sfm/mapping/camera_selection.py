"""Model selection on a grown map: each camera's lens model, and how it changes from view to view.

Each round tries every single step from the present cameras, on a sample of the points, and each
camera takes the step that lowers its score most. A step may also undo an earlier one.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from typecv_tk import lenses
from typecv_tk.camera import Camera
from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.kernels.lenses.columns import R2
from typecv_tk.sfm.lenses.cameras import Change
from typecv_tk.sfm.lenses.conversion import converted, widest_angle_deg
from typecv_tk.sfm.lenses.score import score
from typecv_tk.sfm.mapping.incremental import MIN_ANGLE_DEG, POINTS_PER_VIEW, SMALL_MAP
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.unknowns import FULL_LENS

MAX_ROUNDS = 5
SETTLING_SOLVER = SolverOptions(huber_px=1.0, max_iterations=15, tolerance=1e-3, first_damping=1e-6)


class _Look(NamedTuple):
    points_per_view: int
    solvers: Sequence[SolverOptions]


QUICK_LOOK = _Look(
    40, [SolverOptions(1.0, 4, 1e-2, "pcg", max_cg_iterations=96, cg_tolerance=0.05)]
)
# The second solve has the priors reweighted.
CLOSE_LOOK = _Look(100, [SETTLING_SOLVER] * 2)
# A step gets a close look if the quick one leaves it short of a gain by less than this.
SUSPECT_GAIN = -0.05
# By `Change`. A rolling shutter's shift follows from the path, so only its turn counts.
PARAMETERS_PER_VIEW = np.array([1, 2, 3])
# What else a lens may be, if its corners lie between these angles from its axis: a narrow pinhole
# gains nothing as a fisheye, and no pinhole can be as wide as some fisheyes are.
OTHER_MODELS = {"pinhole": ("fisheye", 42, 180), "fisheye": ("pinhole", 5, 80)}

# Changes some of a model's cameras in place, and gives those that it changed.
Step = Callable[[Model, np.ndarray], np.ndarray]


def with_best_cameras(model: Model, max_error_px: float) -> Model | None:
    """The model under the cameras that score best, or None if those are its own."""
    steps: list[Step] = [_switch_lens, *(partial(_toggle, change) for change in Change)]
    first, of_view = model, model.cameras.of_view
    cameras = np.setdiff1d(of_view[model.free], of_view[model.held])
    for _ in range(MAX_ROUNDS):
        # Most footage needs no step, and a quick look shows that.
        suspects = cameras[
            _gains(model, steps, cameras, QUICK_LOOK).max(axis=0)[cameras] > SUSPECT_GAIN
        ]
        gains = _gains(model, steps, suspects, CLOSE_LOOK)
        best = np.where(gains.max(axis=0) > 0, gains.argmax(axis=0), -1)
        if (best < 0).all():
            break
        model = model.copy()
        for number, step in enumerate(steps):
            step(model, np.flatnonzero(best == number))
        # The wrong camera has shut out the observations that tell most against it.
        for slack in (3, 1):
            model.adjust(SETTLING_SOLVER, FULL_LENS, points_per_view=POINTS_PER_VIEW)
            model.triangulate(slack * max_error_px, MIN_ANGLE_DEG)
    return None if model is first else model


def _gains(model: Model, steps: Sequence[Step], cameras: np.ndarray, look: _Look) -> np.ndarray:
    """How much each step would lower the score of each of these cameras; -inf for the others."""
    gains = np.full((len(steps), len(model.changes)), -np.inf)
    if not len(cameras):
        return gains
    sample = _freed_around(model, cameras).thinned(look.points_per_view)
    for number, step in enumerate(steps):
        trial = sample.copy()
        if len(changed := step(trial, cameras)):
            gains[number, changed] = -_scores(trial, look)[changed]
    return gains + _scores(sample, look) if np.isfinite(gains).any() else gains


def _freed_around(model: Model, cameras: np.ndarray) -> Model:
    """In a large map, only these cameras' views and those that share points with them move."""
    if model.size <= SMALL_MAP:
        return model
    is_seen, local = np.zeros(len(model.tracks), bool), copy.copy(model)
    is_seen[model.tracks.seen_by(np.flatnonzero(np.isin(model.cameras.of_view, cameras)))] = True
    local.held = model.held | (model.registered & (model.tracks.track_table @ is_seen == 0))
    return local


def _scores(sample: Model, look: _Look) -> np.ndarray:
    """Adjusts the sample, and scores each of its cameras."""
    for solver in look.solvers:
        sample.adjust(solver, FULL_LENS)
    tracks, of_view, count = sample.tracks, sample.cameras.of_view, len(sample.changes)
    total = partial(np.bincount, of_view[tracks.views], minlength=count)
    observations = np.maximum(total(), 1)
    mean_errors_px = (
        total(sample.reprojection_errors_px(np.arange(len(tracks.views)))) / observations
    )
    per_view = sample.changes @ PARAMETERS_PER_VIEW
    unknowns = total(3 / np.diff(tracks.offsets)[tracks.owners])
    unknowns += (6 + per_view) * np.bincount(of_view[sample.free], minlength=count)
    return score(
        mean_errors_px**2, per_view + ~sample.cameras.are_pinholes, unknowns / (2 * observations)
    )


def _toggle(change: Change, model: Model, cameras: np.ndarray) -> np.ndarray:
    cameras = cameras[model.cameras.may_change[cameras, change]]
    for camera in cameras[model.changes[cameras, change]]:
        views = model.cameras.of_view == camera
        if change == Change.ROLLING_SHUTTER:
            model.motions[views] = 0
        else:
            own = lenses.FOCALS if change == Change.ZOOM else lenses.CENTER
            model.lenses[views, own] = model.lenses[views & model.registered, own].mean(axis=0)
    model.changes[cameras, change] ^= True
    return cameras


def _switch_lens(model: Model, cameras: np.ndarray) -> np.ndarray:
    """From a pinhole to a fisheye or back, with the coefficients that keep the rays as they are."""
    switched = {}
    for number in cameras[model.cameras.any_model[cameras]].tolist():
        views = model.cameras.of_view == number
        camera = Camera.from_lens(model.lenses[(views & model.registered).argmax()])
        other, least_deg, most_deg = OTHER_MODELS.get(camera.model, ("", 0, 0))
        if least_deg < widest_angle_deg(camera) < most_deg:
            fitted, rows = converted(camera, other), model.lenses[views]
            rows[:, lenses.FOCALS] *= fitted.fx / camera.fx
            rows[:, R2:] = fitted.lens[R2:]
            model.lenses[views], switched[number] = rows, replace(fitted, k1=0, k2=0)
    model.cameras = model.cameras.with_cameras(switched)
    return np.array(list(switched), int)
