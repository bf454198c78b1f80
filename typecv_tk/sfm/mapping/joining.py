"""Joins another map to a model, by the similarity between the points that they share."""

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import centers
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.geometry.similarity import align_similarity
from typecv_tk.sfm.mapping.bridging import MIN_AGREEMENT, MIN_LINKS
from typecv_tk.sfm.mapping.incremental import GROWTH_SLACK, MIN_ANGLE_DEG, POINTS_PER_VIEW
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.mapping.unknowns import SIMPLE_LENS
from typecv_tk.sfm.options import Options

# Each map has its own errors of depth and lens, so twins may lie this share of their depth apart.
DEPTH_TOLERANCE = 0.05
# So many of the links take part in every later adjustment.
VITAL_LINKS = 100
JOINING_SOLVER = SolverOptions(huber_px=2.0, max_iterations=15, tolerance=3e-3, cg_tolerance=0.1)


def links_of(model: Model, part: Solution) -> tuple[np.ndarray, np.ndarray]:
    """The points of a part that the model has too, and their tracks."""
    tracks = model.tracks.owners[model.tracks.observations_of(part)[part.offsets[:-1]]]
    points = np.flatnonzero(model.has_point[tracks])
    return points, tracks[points]


def joined(model: Model, part: Solution, options: Options) -> Model | None:
    """The model with the part moved into its world, or None if their links are few or disagree."""
    points, links = links_of(model, part)
    required = max(MIN_LINKS, int(MIN_AGREEMENT * len(links)))
    if len(links) < required:
        return None
    try:
        move = align_similarity(
            part.points[points],
            model.points[links],
            max_error=DEPTH_TOLERANCE * _median_depth(model, links),
            max_trials=1000,
            min_inliers=required,
            seed=options.seed,
        )
    except GeometryEstimationError:
        return None
    both, trusted = model.copy(), np.zeros(len(part.points), bool)
    trusted[points[move.inliers]] = True
    both.absorb(part.moved(move), trusted)
    agreeing = links[move.inliers]
    both.lots[agreeing[:: 1 + len(agreeing) // VITAL_LINKS]] = 0
    both.adjust(JOINING_SOLVER, SIMPLE_LENS, points_per_view=POINTS_PER_VIEW)
    both.triangulate(GROWTH_SLACK * options.max_error_px, MIN_ANGLE_DEG)

    offsets, observations = segments.select(both.tracks.offsets, links)
    fits = both.errors_px[observations] < options.max_error_px
    ours = model.registered[both.tracks.views[observations]]
    sides = (segments.count_true(offsets, fits & side) for side in (ours, ~ours))
    return both if (np.minimum(*sides) >= 2).sum() >= required else None


def _median_depth(model: Model, tracks: np.ndarray) -> float:
    _, observations = segments.select(model.tracks.offsets, tracks)
    observations = observations[model.inliers[observations]]
    points = model.points[model.tracks.owners[observations]]
    rays = points - centers(model.poses)[model.tracks.views[observations]]
    return float(np.median(np.linalg.norm(rays, axis=1)))
