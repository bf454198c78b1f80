"""Lets places that are known on Earth join a finished map's adjustment, as priors.

The map is taken to fit its pictures exactly, and to be as stiff as its uncertainty says. So only
what the priors ask for changes, and nothing that the mapper settled is opened again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from typecv_tk.camera import residuals_px
from typecv_tk.geometry.bundle.optimizer import SolverOptions, optimize
from typecv_tk.geometry.bundle.problem import POSE, Blocks, Geometry, Prior, Problem
from typecv_tk.geometry.similarity import similarity_modes
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.mapping.uncertainty import NOISE_PER_RESIDUAL, POINTS_PER_VIEW
from typecv_tk.sfm.mapping.unknowns import FULL_LENS
from typecv_tk.sfm.matching.keypoints import Keypoints

SOLVER = SolverOptions(
    huber_px=np.inf, max_iterations=12, tolerance=1e-3, first_damping=1e-8, is_final=True
)
POINTS_SOLVER = replace(SOLVER, max_iterations=4)

# The priors on some families of blocks, given each tie's errors and weights (N, 3).
PriorsOf = Callable[[Sequence[Blocks], np.ndarray, np.ndarray], list[Prior]]


class Bender:
    """Adjusts one solution, afresh each time. `keypoints` and `cameras` are of all views."""

    def __init__(self, solution: Solution, keypoints: Keypoints, cameras: Cameras):
        self._solution = solution
        self._exact_pixels = solution.pixels + _residuals_px(solution)
        self._noise_px = NOISE_PER_RESIDUAL * float(solution.errors_px.mean(dtype=float))
        exact = replace(solution, views=np.arange(solution.size), pixels=self._exact_pixels)
        views = solution.views
        model = Model.of(exact, keypoints.places_in(views), cameras.of_views(views))
        self._posed = model.posed(FULL_LENS, None, POINTS_PER_VIEW)

    def bent(
        self, points: np.ndarray, targets: np.ndarray, weights: np.ndarray, priors_of: PriorsOf
    ) -> Solution:
        """With some of its `points` (N, 3) pulled towards the shape of the `targets`."""
        solution, (problem, start, gauge, _) = self._solution, self._posed
        roots = np.sqrt(weights)
        modes = (roots[..., None] * similarity_modes(points)).reshape(-1, 7)
        errors = (roots * (points - targets)).ravel()
        # The fit of a similarity comes afterwards, so only the errors of shape are kept.
        errors -= modes @ np.linalg.lstsq(modes, errors)[0]
        priors = [Prior(np.zeros_like(errors), terms) for errors, terms in problem.priors]
        priors += priors_of(problem.families, errors.reshape(-1, 3), roots)
        problem = replace(problem, priors=[own.against_noise(self._noise_px) for own in priors])
        found, _ = optimize(problem, start, SOLVER, gauge)

        lenses = solution.lenses.copy()
        lenses[solution.view_lenses] = found.lenses
        fixed = [Blocks.by_view(POSE, np.zeros(solution.size, bool))]
        observed = solution.offsets, solution.observed_views, self._exact_pixels
        everything = Geometry(found.poses, found.lenses, found.motions, solution.points)
        settled, _ = optimize(Problem(*observed, fixed), everything, POINTS_SOLVER, None)
        bent = replace(
            solution, poses=found.poses, lenses=lenses, motions=found.motions, points=settled.points
        )
        return replace(bent, errors_px=np.linalg.norm(_residuals_px(bent), axis=1).astype("f4"))


def _residuals_px(solution: Solution) -> np.ndarray:
    views = solution.observed_views
    return residuals_px(
        solution.poses[views], solution.lenses[solution.view_lenses[views]],
        solution.motions[views], solution.points[solution.observed_points], solution.pixels,
    )  # fmt: skip
