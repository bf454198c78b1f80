"""The end of mapping: closes loops, adjusts on every point, and drops what is weakly held."""

import numpy as np

from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.sfm.mapper import GROWTH_SLACK, GROWTH_SOLVER, MIN_ANGLE_DEG, POINTS_PER_VIEW
from typecv_tk.sfm.model import CENTERED_LENS, FULL_LENS, SIMPLE_LENS, Model
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.seams import spread_gap, views_on_seams

MAX_SEAMS = 4
# What is left of a seam's gap is pulled shut under these multiples of the threshold, in turn.
SEAM_SLACKS = (16, 2)
CLOSING_SOLVER = SolverOptions(huber_px=2.0, max_iterations=20, tolerance=1e-3)
# Most features are good to about this, and a tight loss keeps the rest from bending the map.
FINAL_SOLVER = SolverOptions(huber_px=0.3, max_iterations=20, tolerance=1e-4)
# The features' own bias moves a principal point by up to this share of the long side.
MIN_CENTER_SHIFT = 0.002


def finish(model: Model, options: Options) -> Model:
    """The finished model, under a threshold that tightens to `max_error_px`. Uses up `model`."""
    slack_px, max_error_px = GROWTH_SLACK * options.max_error_px, options.max_error_px
    # A lens that is still wrong has shut out the very observations that would mend it.
    model.triangulate(2 * slack_px, MIN_ANGLE_DEG)
    model.adjust(GROWTH_SOLVER, SIMPLE_LENS, points_per_view=POINTS_PER_VIEW)
    model.triangulate(slack_px, MIN_ANGLE_DEG)
    model = _close_loops(model, slack_px)
    model.adjust(FINAL_SOLVER, FULL_LENS)
    model.triangulate(max_error_px, MIN_ANGLE_DEG)
    model.adjust(FINAL_SOLVER, _recenter_lenses(model))
    model.triangulate(max_error_px, MIN_ANGLE_DEG)
    while True:
        weak = model.view_counts(model.inliers) < options.min_pnp_inliers
        dropped = np.flatnonzero(model.registered & weak)
        if not len(dropped):
            return model
        model.registered[dropped] = False
        model.triangulate(max_error_px, MIN_ANGLE_DEG, dropped)


def _close_loops(model: Model, max_error_px: float) -> Model:
    """Shut one seam after another, as long as more observations fit: it may be a false one."""
    for _ in range(MAX_SEAMS):
        views = views_on_seams(model)
        if not len(views):
            break
        closed = model.copy()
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


def _recenter_lenses(model: Model) -> np.ndarray:
    """Undo each shift of a principal point too small to trust; give what each lens keeps free."""
    start = model.cameras.lenses
    shifts = np.linalg.norm((model.lenses - start)[:, 2:4], axis=1)
    centered = shifts < MIN_CENTER_SHIFT * model.cameras.long_sides
    model.lenses[centered, 2:4] = start[centered, 2:4]
    return np.where(centered[:, None], CENTERED_LENS, FULL_LENS)
