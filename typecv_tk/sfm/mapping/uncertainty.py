"""How well the footage determines each view's focal length and place, from marginal covariances."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from typecv_tk import segments
from typecv_tk.camera import centers
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle.covariance import Covariances
from typecv_tk.geometry.bundle.problem import LENS, Problem
from typecv_tk.geometry.bundle.sampling import draw_center_errors
from typecv_tk.geometry.similarity import similarity_modes
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.unknowns import FULL_LENS

POINTS_PER_VIEW = 300
# The inverse is dense, so a larger map is judged in runs of views, each against the rest as fixed.
# Its drift as a whole is then found from so many random draws.
MAX_VIEWS, DRAWS = 450, 64
# A feature's errors are correlated between views, so they average out far less than its residuals
# suggest. The verdicts benchmark checks this factor against ground truth.
NOISE_PER_RESIDUAL = 3.0
UNDETERMINED = 10.0
# A view that seems so many times as uncertain as most is judged again, on all its points.
LOOSE_RATIO = 10


def view_sigmas(model: Model) -> np.ndarray:
    """Standard deviations (V, 2): of focal length, relative; of centre, over the path's radius."""
    sigmas = _sampled_sigmas(model)
    limit = min(LOOSE_RATIO * np.median(sigmas[model.registered, 1]), UNDETERMINED)
    loose = np.flatnonzero(sigmas[:, 1] >= limit)
    if not len(loose):
        return sigmas
    # The sample may have missed the few points that tie these views to the rest.
    model = model.copy()
    model.lots[model.tracks.seen_by(loose)] = 0
    return _sampled_sigmas(model)


def _sampled_sigmas(model: Model) -> np.ndarray:
    variances, views = np.zeros((len(model.poses), 2)), np.flatnonzero(model.registered)
    noise_px = NOISE_PER_RESIDUAL * float(np.nanmean(model.errors_px))
    for run in np.array_split(views, -(-len(views) // MAX_VIEWS)):
        try:
            variances[run] = _variances(model, run, noise_px)
        except GeometryEstimationError:
            variances[run] = np.inf
    if len(views) > MAX_VIEWS:
        try:
            variances[views, 1] = np.maximum(variances[views, 1], _drift(model, noise_px))
        except GeometryEstimationError:
            variances[views, 1] = np.inf
    variances[:, 1] /= centers(model.poses[views]).var(axis=0).sum()
    return np.minimum(noise_px * np.sqrt(variances.clip(0)), UNDETERMINED)


def _variances(model: Model, run: np.ndarray, noise_px: float) -> np.ndarray:
    """Of these views' focal lengths and centres, for each square pixel of noise."""
    floats = len(run) == model.size
    posed = model.posed(FULL_LENS, None if floats else run, POINTS_PER_VIEW, as_new=True)
    problem = _priors_scaled(posed.problem, noise_px)
    found = Covariances(problem, posed.start, np.inf, posed.gauge)
    families = [number for number, family in enumerate(problem.families) if family.kind == LENS]
    focals = [found.unknowns(n, problem.families[n].of_view[run])[:, 0] for n in families]
    rows = found.unknowns(0, run)[:, 3:].ravel()
    covariance = found.between(rows[:, None], rows)
    of_axes = covariance.diagonal()
    if floats:
        of_axes = _after_alignment(of_axes, covariance.dot, centers(model.poses[run]))
    of_focals = sum(found.between(a, b) for a in focals for b in focals)
    return np.column_stack([of_focals, of_axes.reshape(-1, 3).sum(axis=1)])


def _drift(model: Model, noise_px: float) -> np.ndarray:
    """The variance of each registered view's centre, with all the views free."""
    sample = model.thinned(POINTS_PER_VIEW)
    tracks, kept = sample.tracks, _uncrowded_views(sample)
    ignored = ~kept[tracks.views]
    ignored |= (segments.count_true(tracks.offsets, ~ignored) < 2)[tracks.owners]
    views = np.flatnonzero(sample.view_counts(~ignored))
    posed = sample.posed(FULL_LENS, None, np.inf, ignored, as_new=True)
    assert posed.gauge is not None
    problem = _priors_scaled(posed.problem, noise_px)
    draws = draw_center_errors(problem, posed.start, posed.gauge[0], DRAWS)[views]
    root = draws.reshape(-1, DRAWS) / np.sqrt(DRAWS)
    of_axes = _after_alignment(
        (root**2).sum(axis=1), lambda matrix: root @ (root.T @ matrix), centers(model.poses[views])
    )
    return np.interp(np.flatnonzero(model.registered), views, of_axes.reshape(-1, 3).sum(axis=1))


def _uncrowded_views(model: Model) -> np.ndarray:
    """Flags all the views, but for an even share of those that see one spot with very many."""
    seen: csr_array = model.tracks.track_table
    neighbours = np.diff((seen @ seen.T).indptr)
    shares = np.minimum(MAX_VIEWS / np.maximum(neighbours, 1), 1)
    return np.diff(np.floor(shares.cumsum()), prepend=0) > 0


def _priors_scaled(problem: Problem, noise_px: float) -> Problem:
    return replace(problem, priors=[prior.against_noise(noise_px) for prior in problem.priors])


def _after_alignment(
    diagonal: np.ndarray, covariance_times: Callable[[np.ndarray], np.ndarray], places: np.ndarray
) -> np.ndarray:
    """The variances of the centres' coordinates that no similarity accounts for."""
    basis = similarity_modes(places - places.mean(axis=0)).reshape(-1, 7)
    variances = np.ones(len(diagonal))
    # The fit leans on the firm views, so that a few loose ones do not seem to loosen all.
    for _ in range(4):
        roots = 1 / np.sqrt(
            variances.reshape(-1, 3).sum(axis=1).repeat(3) + np.median(variances) * 9 + 1e-30
        )
        fit = np.linalg.pinv(basis * roots[:, None]) * roots
        along = covariance_times(fit.T)
        variances = (diagonal - ((2 * along - basis @ (fit @ along)) * basis).sum(axis=1)).clip(0)
    return variances
