"""The end of mapping: closes loops, adjusts on every point, and drops what is weakly held."""

from collections.abc import Sequence

import numpy as np

from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.lenses import CENTER
from typecv_tk.sfm.lenses.cameras import Change
from typecv_tk.sfm.mapping.flatness import flattened
from typecv_tk.sfm.mapping.incremental import (
    GROWTH_SLACK,
    GROWTH_SOLVER,
    MIN_ANGLE_DEG,
    POINTS_PER_VIEW,
)
from typecv_tk.sfm.mapping.loop_closure import spread_gap, views_on_seams
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.patch_alignment import refine_observations
from typecv_tk.sfm.mapping.registration import register_again
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.mapping.unknowns import CENTERED_LENS, FULL_LENS, SIMPLE_LENS
from typecv_tk.sfm.options import Options

MAX_SEAMS = 4
# What is left of a seam's gap is pulled shut under these multiples of the threshold, in turn.
SEAM_SLACKS = (16, 2)
CLOSING_SOLVER = SolverOptions(huber_px=2.0, max_iterations=20, tolerance=1e-3)
# Most features are good to about this, and a tight loss keeps the rest from bending the map.
FINAL_SOLVER = SolverOptions(
    huber_px=0.3, max_iterations=20, tolerance=5e-4, first_damping=1e-8, is_final=True
)
# A larger map is adjusted on a sample, since each observation takes 250 bytes on the device.
MAX_OBSERVATIONS = 2**24
# The features' own bias moves a principal point by up to this share of the long side.
MIN_CENTER_SHIFT = 0.002


def settle(model: Model, seeds: np.ndarray, options: Options) -> None:
    """Adjust a grown model once more, as the steps of its finish expect."""
    slack_px = GROWTH_SLACK * options.max_error_px
    # A lens that is still wrong has shut out the very observations that would mend it.
    model.triangulate(2 * slack_px, MIN_ANGLE_DEG)
    if register_again(model, doubtful := views_on_seams(model), seeds, slack_px):
        model.triangulate(2 * slack_px, MIN_ANGLE_DEG, doubtful)
    model.adjust(GROWTH_SOLVER, SIMPLE_LENS, points_per_view=POINTS_PER_VIEW)
    model.triangulate(slack_px, MIN_ANGLE_DEG)


def close_loops(model: Model, options: Options) -> Model:
    """Shut one seam after another, as long as more observations fit: it may be a false one."""
    max_error_px = GROWTH_SLACK * options.max_error_px
    for _ in range(MAX_SEAMS):
        views = views_on_seams(model)
        if not len(views):
            break
        closed = model.copy()
        closed.held[:] = False
        spread_gap(closed, views[0], max_error_px, MIN_ANGLE_DEG)
        for slack in SEAM_SLACKS:
            closed.triangulate(max_error_px, MIN_ANGLE_DEG)
            closed.triangulate(slack * max_error_px, MIN_ANGLE_DEG, views)
            closed.adjust(CLOSING_SOLVER, SIMPLE_LENS, points_per_view=POINTS_PER_VIEW)
        closed.triangulate(max_error_px, MIN_ANGLE_DEG)
        if closed.inliers.sum() <= model.inliers.sum():
            break
        model = closed
    return model


def polish(model: Model, pictures: Sequence[np.ndarray], options: Options) -> Model:
    """The last adjustments, under a threshold that tightens to `max_error_px`."""
    max_error_px = options.max_error_px
    rough = refine_observations(model, pictures) if options.refine_tracks else None
    per_view = MAX_OBSERVATIONS / model.size
    model.adjust(FINAL_SOLVER, FULL_LENS, points_per_view=per_view, ignored=rough)
    model.triangulate(max_error_px, MIN_ANGLE_DEG)
    model.adjust(FINAL_SOLVER, _recenter_lenses(model), points_per_view=per_view, ignored=rough)
    model.triangulate(max_error_px, MIN_ANGLE_DEG)
    model = flattened(model, rough, max_error_px)
    while True:
        weak = model.view_counts(model.inliers) < options.min_pnp_inliers
        dropped = np.flatnonzero(model.free & weak)
        if not len(dropped):
            return model
        model.registered[dropped] = False
        model.triangulate(max_error_px, MIN_ANGLE_DEG, dropped)


def restore_points(model: Model, kept: Solution, max_error_px: float) -> None:
    """Put back the points of the held solution, which are the first tracks."""
    tracks, count = model.tracks, len(kept.points)
    model.points[:count] = kept.points
    model.errors_px[: tracks.offsets[count]] = np.nan
    model.errors_px[tracks.observations_of(kept)] = kept.errors_px
    others = np.flatnonzero(model.free[tracks.views[: tracks.offsets[count]]])
    errors_px = model.reprojection_errors_px(others)
    fits = errors_px < max_error_px
    model.errors_px[others[fits]] = errors_px[fits]


def _recenter_lenses(model: Model) -> np.ndarray:
    """Undo each shift of a principal point too small to trust; give what each lens keeps free."""
    of_view = model.cameras.of_view
    start = model.cameras.lenses[of_view, CENTER]
    shifts = np.linalg.norm(model.lenses[:, CENTER] - start, axis=1)
    centered = ~model.changes[:, Change.STABILIZATION]
    centered[
        of_view[model.held | (shifts >= MIN_CENTER_SHIFT * model.cameras.long_sides[of_view])]
    ] = False
    model.lenses[centered[of_view], CENTER] = start[centered[of_view]]
    return np.where(centered[:, None], CENTERED_LENS, FULL_LENS)
