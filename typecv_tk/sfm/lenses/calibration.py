"""Finds a first lens, model and focal length, for each camera from the pairs that it is in."""

from collections.abc import Mapping, Sequence

import numpy as np

from typecv_tk import lenses, segments
from typecv_tk.camera import Camera
from typecv_tk.geometry.ransac import find_consensus
from typecv_tk.geometry.two_view import TRANSFER_SLACK, lens_costs
from typecv_tk.kernels.geometry import pan
from typecv_tk.sfm.ingest.keyframes import has_panorama_shape
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import FOCAL_RATIOS, USUAL_FOCAL_RATIOS, Cameras
from typecv_tk.sfm.lenses.conversion import converted
from typecv_tk.sfm.lenses.score import score
from typecv_tk.sfm.lenses.trials import LensTrials
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches
from typecv_tk.sfm.options import Options

SWEEP_PAIRS = 16
SWEEP_TRIALS = 32
# A pair's cost is known to about this many truncated matches.
SWEEP_NOISE = 2.0
# A long lens fits a stray match or two more in every pair, which must not outvote the usual one.
PRIOR_PER_PAIR = 0.4
# The focal lengths of fisheyes whose barrel distortion, which goes with 1 / f², rises evenly.
BARREL_RATIOS = np.linspace(0.8, 8, 10) ** -0.5
PAN_PAIRS, PAN_TRIALS = 4, 16
# Such a lens is wider than this ratio, and its pan fits this share of the matches.
MAX_BARREL_RATIO, PAN_SHARE = 1.0, 0.85


def self_calibrate(
    cameras: Cameras,
    unsettled: np.ndarray,
    views: Views,
    keypoints: Keypoints,
    matches: Matches,
    options: Options,
) -> Cameras:
    """Give each camera flagged `unsettled` the lens under which its pairs fit a pose best.

    Motion that cannot tell (a straight line, a perfect orbit) leaves the usual one, and bundle
    adjustment takes it from there.
    """
    pair_cameras = cameras.of_view[matches.pairs]
    own = pair_cameras[:, 0] == pair_cameras[:, 1]
    strong = matches.counts >= options.min_matches
    own_counts = np.bincount(pair_cameras[own & strong, 0], minlength=len(cameras.cameras))
    candidates = {c: _candidates(cameras, c) for c in np.flatnonzero(unsettled).tolist()}
    # Cameras that have pairs of their own go first; the rest lean on those, and on each other.
    alone, start = own_counts < 3, cameras
    graph = views, keypoints, matches, options.seed
    for by_own_pairs in (True, False, False):
        swept, usable = (~alone, own & strong) if by_own_pairs else (alone, strong)
        pairs = {
            number: _telling_pairs(matches, usable & (pair_cameras == number).any(axis=1))
            for number, tried in candidates.items()
            if swept[number] and len(tried) > 1
        }
        if pairs := {number: chosen for number, chosen in pairs.items() if len(chosen)}:
            trials = LensTrials(cameras, candidates, pairs, *graph)
            tried = trials.problems, trials.lenses, trials.lens_pairs
            costs = lens_costs(*tried, options.max_error_px, SWEEP_TRIALS) / options.max_error_px**2
            found = {n: _best(candidates[n], own) for n, own in trials.by_camera(costs).items()}
            free = [
                n for n in pairs if by_own_pairs and cameras.guessed[n] and cameras.any_model[n]
            ]
            if free:
                few = {n: pairs[n][:: 1 + len(pairs[n]) // (PAN_PAIRS + 1)] for n in free}
                barrels = {n: _barrels(cameras.cameras[n]) for n in free}
                trials = LensTrials(cameras, barrels, few, *graph)
                found |= _turning_lenses(trials, barrels, options.max_error_px)
            cameras = start.with_cameras(dict(enumerate(cameras.cameras)) | found)
    return cameras


def _candidates(cameras: Cameras, number: int) -> list[Camera]:
    """Every lens that a camera may have, by model and then by focal length."""
    start, any_model = cameras.cameras[number], cameras.any_model[number]
    size, ratio = (start.width, start.height), start.fx / cameras.long_sides[number]
    if cameras.guessed[number]:
        models = FOCAL_RATIOS if any_model else [start.model]
        found = [_refocused(start, r, model) for model in models for r in FOCAL_RATIOS[model]]
    elif any_model and ratio <= FOCAL_RATIOS["fisheye"][-1]:
        found = [start, _refocused(start, ratio, "fisheye")]
    else:
        found = [start]
    return found + [Camera.equirectangular(*size)] * bool(any_model and has_panorama_shape(size))


def _barrels(camera: Camera) -> list[Camera]:
    """A pinhole, and then fisheyes that bend more and more."""
    return [camera, *(_refocused(camera, ratio, "fisheye") for ratio in BARREL_RATIOS)]


def _refocused(camera: Camera, focal_ratio: float, model: str) -> Camera:
    zoom = focal_ratio * max(camera.width, camera.height) / camera.fx
    focals = camera.fx * zoom, camera.fy * zoom
    return Camera(camera.width, camera.height, *focals, camera.cx, camera.cy, model=model)


def _telling_pairs(matches: Matches, usable: np.ndarray) -> np.ndarray:
    """An even spread of the better-matched two thirds."""
    pairs = np.flatnonzero(usable)
    pairs = pairs[np.argsort(-matches.counts[pairs], kind="stable")][: (2 * len(pairs) + 2) // 3]
    return pairs[segments.select(np.array([0, len(pairs)]), np.array([0]), SWEEP_PAIRS)[1]]


def _turning_lenses(
    trials: LensTrials, candidates: Mapping[int, Sequence[Camera]], max_error_px: float
) -> dict[int, Camera]:
    """The cameras that only turn, behind so strong a barrel that it would pass for depth.

    A pose hardly tells lenses apart without travel, so a rotation with a free focal length judges.
    """
    problems, tried = trials.problems, trials.lenses[trials.lens_pairs[:, 0]]
    ratios = tried[:, :1] / lenses.long_sides(tried)[:, None]
    problems.contexts[:, 1:3] = FOCAL_RATIOS["pinhole"][[0, -1]] / ratios
    found = find_consensus(pan, problems, TRANSFER_SLACK * max_error_px, PAN_TRIALS, 0)
    columns = found.costs, found.counts / np.diff(problems.offsets), found.models[:, 0, 3]
    tables, turning = list(map(trials.by_camera, columns)), {}
    for number in tables[0]:
        costs, shares, zooms = (np.median(table[number], axis=0) for table in tables)
        best = int(score(costs, np.arange(len(costs)) > 0).argmin())
        if best and shares[best] >= PAN_SHARE:
            camera = converted(candidates[number][best], "fisheye", zooms[best])
            if camera.fx < MAX_BARREL_RATIO * max(camera.width, camera.height):
                turning[number] = camera
    return turning


def _best(candidates: Sequence[Camera], costs: np.ndarray) -> Camera:
    """The model with the best score, at its best focal length. `costs` is (pairs, candidates)."""
    models = np.array([candidate.model for candidate in candidates])
    scores = score(costs.sum(axis=0) + SWEEP_NOISE * len(costs), models != "pinhole")
    best = candidates[int(scores.argmin())]
    own = models == best.model
    return (
        best
        if own.sum() == 1
        else _refocused(best, _best_ratio(best.model, costs[:, own]), best.model)
    )


def _best_ratio(model: str, costs: np.ndarray) -> float:
    """The minimum, between the samples, of the pairs' robust votes and a mild prior."""
    logs = np.log(FOCAL_RATIOS[model])
    excess = costs - costs.min(axis=1, keepdims=True)
    prior = (1 + PRIOR_PER_PAIR * len(costs)) * (logs - np.log(USUAL_FOCAL_RATIOS[model])) ** 2
    votes = np.log1p(excess / SWEEP_NOISE).sum(axis=0) + prior
    around = np.clip(votes.argmin(), 1, len(logs) - 2) + np.arange(-1, 2)
    fine = np.linspace(logs[around[0]], logs[around[2]], 41)
    parabola = np.polynomial.Polynomial.fit(logs[around], votes[around], 2)
    return float(np.exp(fine[parabola(fine).argmin()]))
