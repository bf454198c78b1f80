"""The relative pose of two views, and whether a plane or a rotation explains them as well."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, segments
from typecv_tk.camera import Camera, Pose
from typecv_tk.geometry.coordinates import camera_rays
from typecv_tk.geometry.ransac import (
    Consensus,
    Problems,
    RansacOptions,
    find_consensus,
    require_inliers,
)
from typecv_tk.kernels.geometry import homography, pan
from typecv_tk.kernels.geometry import relative_pose as essential
from typecv_tk.kernels.geometry.ransac import Row
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.types import f32, i32, mat34d, vec2i
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device, upload

# A pair is degenerate (planar, or a pure rotation) if that model fits this share of its inliers.
EXPLAINED_SHARE = 0.9
# Transfer error is 2D and has both views' noise, so its threshold is wider than Sampson's.
TRANSFER_SLACK = 1.5
# The share of random matches that are inliers of an essential matrix by chance.
CHANCE_SHARE = 0.04
# The degeneracy tests sample this many inliers, which gives their shares to a few per cent.
SIMPLER_MODEL_ROWS = 256


@result
class RelativePose:
    """View 1 from view 0, with |t| = 1.

    `parallax_deg` is the median angle between the inliers' rays. If `planar`, a homography
    explains the pair, and a second pose may fit as well. If `pure_rotation`, a turn alone explains
    it: `pose.R` holds, but the direction of `pose.t` means nothing.
    """

    pose: Pose
    inliers: np.ndarray
    parallax_deg: float
    planar: bool
    pure_rotation: bool
    trials: int


@result
class TwoViews:
    """The fields of `RelativePose` for a batch, and the focal scale of each fitted rotation."""

    consensus: Consensus
    parallax_deg: np.ndarray
    planar: np.ndarray
    pure_rotation: np.ndarray
    rotation_zoom: np.ndarray


def relative_pose(
    pixels0: ArrayLike,
    pixels1: ArrayLike,
    camera0: Camera,
    camera1: Camera,
    *,
    max_error_px: float = 2.0,
    max_trials: int = 10_000,
    min_inliers: int | None = None,
    seed: int = 0,
) -> RelativePose:
    """The pose of view 1 from view 0, by five-point RANSAC on six or more matched pixels (N, 2).

    The error is Sampson's distance in pixels. Raises `GeometryEstimationError` with
    fewer than `min_inliers`, which by default is more than unrelated pixels would give.
    """
    options = RansacOptions(max_error_px, max_trials, min_inliers, seed)
    pixels0, pixels1 = checks.points("pixels0", pixels0), checks.points("pixels1", pixels1)
    checks.same_length(pixels0=pixels0, pixels1=pixels1)
    rows = np.hstack(
        [camera_rays("camera0", camera0, pixels0), camera_rays("camera1", camera1, pixels1)]
    )
    required = options.required_inliers("a relative pose", len(rows), 6, CHANCE_SHARE)
    problem = Problems.single(rows, seed)
    found = estimate_two_views(problem, max_error_px, max_trials, required)
    if found.planar[0] and not found.pure_rotation[0]:
        found = _without_strays(problem, found, options, required)
    require_inliers("a relative pose", found.consensus, required)
    return RelativePose(
        Pose.from_matrix(found.consensus.models[0]),
        found.consensus.inliers,
        float(found.parallax_deg[0]),
        bool(found.planar[0]),
        bool(found.pure_rotation[0]),
        int(found.consensus.trials[0]),
    )


def _without_strays(
    problem: Problems, found: TwoViews, options: RansacOptions, required: int
) -> TwoViews:
    """Refit on the homography's inliers, if the others are few enough to be chance.

    A plane constrains the essential matrix so weakly that a few outliers can bias it.
    """
    limits = options.max_trials, required
    plane = find_consensus(homography, problem, TRANSFER_SLACK * options.max_error, *limits).inliers
    strays = found.consensus.inliers & ~plane
    if strays.sum() > 2 + CHANCE_SHARE * (~plane).sum():
        return found
    on_plane = replace(problem, rows=problem.rows[plane], offsets=np.array([0, plane.sum()]))
    refit = estimate_two_views(on_plane, options.max_error, *limits)
    plane[plane.copy()] = refit.consensus.inliers
    return replace(refit, consensus=replace(refit.consensus, inliers=plane))


@on_device
def estimate_two_views(
    problems: Problems,
    max_error_px: float,
    max_trials: int,
    min_inliers: ArrayLike,
) -> TwoViews:
    """Each pair's essential matrix, and whether a homography or a pure rotation fits its inliers.

    The rotation may rescale the focal length, within the bounds in the problem's context.
    """
    found = find_consensus(essential, problems, max_error_px, max_trials, min_inliers)
    offsets, chosen = segments.select(
        segments.offsets_of(found.counts), np.arange(len(found.counts)), SIMPLER_MODEL_ROWS
    )
    inliers = problems.of_rows(offsets, np.flatnonzero(found.inliers)[chosen])
    enough = np.maximum(EXPLAINED_SHARE * np.diff(offsets), 1)
    plane, turn = (
        find_consensus(model, inliers, TRANSFER_SLACK * max_error_px, max_trials, enough)
        for model in (homography, pan)
    )
    turns = turn.counts >= enough
    parallax_deg = _median_parallax_deg(inliers, found.models)
    return TwoViews(
        found, parallax_deg, (plane.counts >= enough) | turns, turns, turn.models[:, 0, 3]
    )


def best_poses(problems: Problems, max_error_px: float, max_trials: int) -> Consensus:
    return find_consensus(essential, problems, max_error_px, max_trials, 0)


@on_device
def lens_costs(
    matches: Problems, lenses: np.ndarray, lens_pairs: np.ndarray, max_error_px: float, trials: int
) -> np.ndarray:
    """Each pair's truncated Sampson cost under its two `lenses`, in pixels, so lenses compare."""
    found = best_poses(matches, max_error_px, trials)
    costs = empty(len(lens_pairs), f32)
    essential.exact_costs(
        upload(matches.rows, Row), upload(matches.offsets, i32), upload(lenses, Lens),
        upload(lens_pairs, vec2i), upload(found.models, mat34d), max_error_px, costs,
    )  # fmt: skip
    return np.where(found.counts > 0, download(costs), found.costs)


def _median_parallax_deg(inliers: Problems, poses: np.ndarray) -> np.ndarray:
    if not len(inliers.rows):
        return np.zeros(len(poses), np.float32)
    medians = empty(len(poses), f32)
    essential.median_parallax_deg(
        upload(inliers.rows, Row),
        upload(inliers.offsets, i32),
        upload(poses, mat34d),
        empty(len(inliers.rows), f32),
        medians,
    )
    return download(medians)
