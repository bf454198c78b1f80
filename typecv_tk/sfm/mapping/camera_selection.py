"""Model selection on a grown map: each camera's lens model, and how it changes from view to view.

Each round tries every single step from the present cameras, on a sample of the points, and each
camera takes the step that lowers its score most. A step may also undo an earlier one.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from typecv_tk import lenses
from typecv_tk.camera import Camera
from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.kernels.lenses import MODELS
from typecv_tk.kernels.lenses.columns import FX, MODEL, R2, R4
from typecv_tk.sfm.lenses.cameras import Change
from typecv_tk.sfm.lenses.score import score
from typecv_tk.sfm.mapping.incremental import MIN_ANGLE_DEG, POINTS_PER_VIEW
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.unknowns import FULL_LENS, OWN_UNKNOWNS

MAX_ROUNDS = 5
TRIAL_POINTS_PER_VIEW = 40
TRIAL_SOLVER = SolverOptions(1.0, 4, 1e-2, "pcg", max_cg_iterations=96, cg_tolerance=0.05)
SETTLING_SOLVER = SolverOptions(huber_px=1.0, max_iterations=25, tolerance=1e-3)
# By `Change`. A rolling shutter's shift follows from the path, so only its turn counts.
PARAMETERS_PER_VIEW = np.array([1, 2, 3])
# Between these angles from the axis, a pinhole and a fisheye differ, and both can serve.
WIDE_DEG, TOO_WIDE_DEG = 42, 80

# Changes some of a model's cameras in place, and gives those that it changed.
Step = Callable[[Model, np.ndarray], np.ndarray]


def with_best_cameras(model: Model, max_error_px: float) -> Model | None:
    """The model under the cameras that score best, or None if those are its own."""
    steps: list[Step] = [_switch_lens, *(partial(_toggle, change) for change in Change)]
    first, of_view = model, model.cameras.of_view
    cameras = np.setdiff1d(of_view[model.free], of_view[model.held])
    for _ in range(MAX_ROUNDS):
        sample = model.thinned(TRIAL_POINTS_PER_VIEW)
        scores = np.full((1 + len(steps), len(model.changes)), np.inf)
        for number, step in enumerate(steps, start=1):
            trial = sample.copy()
            if len(changed := step(trial, cameras)):
                scores[number, changed] = _scores(trial)[changed]
        if np.isinf(scores).all():
            break
        scores[0] = _scores(sample)
        best = scores.argmin(axis=0)
        DEBUG and print(np.round(scores - scores[0], 2)[1:, cameras].T.tolist(), best[cameras])
        if not best.any():
            break
        model = model.copy()
        for number, step in enumerate(steps, start=1):
            step(model, np.flatnonzero(best == number))
        # The wrong camera has shut out the observations that tell most against it.
        for slack in (3, 1):
            model.adjust(SETTLING_SOLVER, FULL_LENS, points_per_view=POINTS_PER_VIEW)
            model.triangulate(slack * max_error_px, MIN_ANGLE_DEG)
    return None if model is first else model


DEBUG = __import__("os").environ.get("DEBUG")


def _scores(sample: Model) -> np.ndarray:
    """Adjusts the sample, and scores each of its cameras."""
    sample.adjust(TRIAL_SOLVER, FULL_LENS)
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
        columns = np.flatnonzero(
            OWN_UNKNOWNS[change] | (np.arange(6) == 1) * OWN_UNKNOWNS[change, 0]
        )
        model.lenses[np.ix_(views, columns)] = np.median(
            model.lenses[views & model.registered], axis=0
        )[columns]
        if change == Change.ROLLING_SHUTTER:
            model.motions[views] = 0
    model.changes[cameras, change] ^= True
    return cameras


def _switch_lens(model: Model, cameras: np.ndarray) -> np.ndarray:
    """From a pinhole to a fisheye or back, with the coefficients that keep the rays as they are."""
    switched = {}
    for camera in cameras[model.cameras.any_model[cameras]].tolist():
        views = model.cameras.of_view == camera
        lens = model.lenses[(views & model.registered).argmax()]
        if (other := _as_other_model(lens)) is not None:
            own = model.lenses[views]
            own[:, lenses.FOCALS] *= other[FX] / lens[FX]
            own[:, R2:] = other[R2:]
            model.lenses[views], switched[camera] = own, Camera.from_lens(other)
    model.cameras = model.cameras.with_cameras(switched)
    return np.array(list(switched), int)


def _as_other_model(lens: np.ndarray) -> np.ndarray | None:
    """None where the lens is too narrow for the model to matter, or too wide for a pinhole."""
    is_pinhole, camera = lenses.model_of(lens).NAME == "pinhole", Camera.from_lens(lens)
    offsets = np.outer(np.linspace(0.05, 1, 20), lens[lenses.SIZE] / 2)
    rays = camera.rays(lens[lenses.CENTER] + offsets)
    known = ~np.isnan(rays[:, 0])
    widest_deg = np.degrees(np.arccos(rays[known, 2].min(initial=1)))
    if lenses.is_panorama(lens) or (
        widest_deg < WIDE_DEG if is_pinhole else widest_deg > TOO_WIDE_DEG
    ):
        return None
    number = lenses.NAMES.index("fisheye" if is_pinhole else "pinhole")
    radii = np.hypot(*MODELS[number].to_plane(*rays[known].T))
    wanted = np.linalg.norm(offsets[known] / lens[lenses.FOCALS], axis=1)
    terms = np.linalg.lstsq(radii[:, None] ** [1, 3, 5], wanted)[0]
    other = lens.copy()
    other[lenses.FOCALS] *= terms[0]
    other[[R2, R4]], other[MODEL] = terms[1:] / terms[0], number
    return other
