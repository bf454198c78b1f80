"""How well the footage determines each view's focal length and place, from marginal covariances."""

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle.covariance import Covariances
from typecv_tk.geometry.bundle.problem import LENS, Prior, Problem
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.unknowns import FULL_LENS

POINTS_PER_VIEW = 300
# The inverse is dense, so a larger map is judged in runs of views, each against the rest as fixed.
MAX_VIEWS = 450
# A feature's errors are correlated between views, so they average out far less than its residuals
# suggest. The verdicts benchmark checks this factor against ground truth.
NOISE_PER_RESIDUAL = 3.0
UNDETERMINED = 10.0


def view_sigmas(model: Model) -> np.ndarray:
    """Standard deviations (V, 2): of focal length, relative; of centre, over the path's radius."""
    sigmas, views = np.zeros((len(model.poses), 2)), np.flatnonzero(model.registered)
    noise_px = NOISE_PER_RESIDUAL * float(np.nanmean(model.errors_px))
    places = centers(model.poses)
    radius = np.sqrt(places[views].var(axis=0).sum())
    for window in np.array_split(views, -(-len(views) // MAX_VIEWS)):
        floats = len(window) == len(views)
        posed = model.posed(FULL_LENS, None if floats else window, POINTS_PER_VIEW, as_new=True)
        problem = _priors_scaled(posed.problem, noise_px)
        try:
            found = Covariances(problem, posed.start, np.inf, posed.gauge)
        except GeometryEstimationError:
            sigmas[window] = UNDETERMINED
            continue
        families = [number for number, family in enumerate(problem.families) if family.kind == LENS]
        focals = [found.unknowns(n, problem.families[n].of_view[window])[:, 0] for n in families]
        sigmas[window, 0] = sum(found.between(a, b) for a in focals for b in focals)
        rows = found.unknowns(0, window)[:, 3:].ravel()
        covariance = found.between(rows[:, None], rows)
        variances = (
            _after_alignment(covariance, places[window]) if floats else covariance.diagonal()
        )
        sigmas[window, 1] = variances.reshape(-1, 3).sum(axis=1) / radius**2
        sigmas[window] = noise_px * np.sqrt(sigmas[window].clip(0))
    return np.minimum(sigmas, UNDETERMINED)


def _priors_scaled(problem: Problem, noise_px: float) -> Problem:
    """The adjuster takes the noise for 1 px, and priors must not shrink with the real one."""
    priors = [
        Prior(
            errors, [term._replace(weights=noise_px * np.asarray(term.weights)) for term in terms]
        )
        for errors, terms in problem.priors
    ]
    return Problem(problem.offsets, problem.views, problem.pixels, problem.families, priors)


def _after_alignment(covariance: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The variances of the centres' coordinates that no similarity accounts for."""
    offsets = places - places.mean(axis=0)
    moves = [offsets, *(np.cross(axis, offsets) for axis in np.eye(3))]
    moves += [np.tile(axis, (len(places), 1)) for axis in np.eye(3)]
    basis, variances = np.reshape(moves, (7, -1)).T, np.ones(len(covariance))
    # The fit leans on the firm views, so that a few loose ones do not seem to loosen all.
    for _ in range(4):
        roots = 1 / np.sqrt(
            variances.reshape(-1, 3).sum(axis=1).repeat(3) + np.median(variances) * 9 + 1e-30
        )
        fit = np.linalg.pinv(basis * roots[:, None]) * roots
        along = covariance @ fit.T
        variances = (
            covariance.diagonal() - ((2 * along - basis @ (fit @ along)) * basis).sum(axis=1)
        ).clip(0)
    return variances
