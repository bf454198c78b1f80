"""Finds a first lens for each camera that nothing but the footage tells of."""

from dataclasses import replace

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import Camera
from typecv_tk.geometry.ransac import Problems, find_consensus
from typecv_tk.geometry.two_view import TRANSFER_SLACK
from typecv_tk.kernels.geometry import pan, relative_pose
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import FOCAL_RATIOS, USUAL_FOCAL_RATIO, Cameras
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches
from typecv_tk.sfm.options import Options

SWEEP_PAIRS = 16
SWEEP_MATCHES = 200
SWEEP_TRIALS = 32
# A pair's cost is known to about this many truncated matches.
SWEEP_NOISE = 2.0
# A long lens fits a stray match or two more in every pair, which must not outvote the usual one.
PRIOR_PER_PAIR = 0.4
# An action camera's barrel distortion, as λ in r / (1 + λ r²), with r over the long side.
BARRELS = np.linspace(0, -1.5, 7)
BARREL_PAIRS, BARREL_TRIALS = 4, 16
# Such a lens is wider than this ratio, and its pan fits this share of the matches.
MAX_BARREL_RATIO, PAN_SHARE = 1.0, 0.85


def self_calibrate(
    cameras: Cameras,
    unknown: np.ndarray,
    views: Views,
    keypoints: Keypoints,
    matches: Matches,
    options: Options,
) -> Cameras:
    """Give each `unknown` camera the focal length under which its pairs fit a pose best.

    Motion that cannot tell (a straight line, a perfect orbit) leaves the usual one, and bundle
    adjustment takes it from there.
    """
    pair_cameras = cameras.of_view[matches.pairs]
    own = pair_cameras[:, 0] == pair_cameras[:, 1]
    strong = matches.counts >= options.min_matches
    own_counts = np.bincount(pair_cameras[own & strong, 0], minlength=len(cameras.cameras))
    # Cameras that have pairs of their own go first; the rest lean on those, and on each other.
    alone = own_counts < 3
    for by_own_pairs in (True, False, False):
        swept, usable = (~alone, own & strong) if by_own_pairs else (alone, strong)
        chosen = np.flatnonzero(swept & unknown)
        pairs = [_telling_pairs(matches, usable & (pair_cameras == c).any(axis=1)) for c in chosen]
        if sum(map(len, pairs)):
            sweep = cameras, chosen, pairs, views, keypoints, matches, options
            found = {
                number: _with_ratio(cameras.cameras[number], _best_ratio(costs))
                for number, costs in zip(chosen.tolist(), _sweep(*sweep), strict=True)
            }
            if by_own_pairs:
                found |= _wide_pans(*sweep)
            updated = (found.get(number, camera) for number, camera in enumerate(cameras.cameras))
            cameras = replace(cameras, cameras=tuple(updated))
    return cameras


def _telling_pairs(matches: Matches, usable: np.ndarray) -> np.ndarray:
    """An even spread of the better-matched two thirds."""
    pairs = np.flatnonzero(usable)
    pairs = pairs[np.argsort(-matches.counts[pairs], kind="stable")][: (2 * len(pairs) + 2) // 3]
    return pairs[segments.select(np.array([0, len(pairs)]), np.array([0]), SWEEP_PAIRS)[1]]


def _sweep(
    cameras: Cameras,
    chosen: np.ndarray,
    pairs: list[np.ndarray],
    views: Views,
    keypoints: Keypoints,
    matches: Matches,
    options: Options,
) -> list[np.ndarray]:
    """For each chosen camera, the truncated cost of each of its pairs under each focal ratio."""
    counts = [len(item) for item in pairs]
    trials = matches.of_pairs(np.repeat(np.concatenate(pairs), len(FOCAL_RATIOS)), SWEEP_MATCHES)
    swept = np.repeat(np.repeat(chosen, counts), len(FOCAL_RATIOS))[:, None]
    sides = cameras.of_view[trials.pairs]
    focals = cameras.lenses[sides, :2]
    wanted = np.tile(FOCAL_RATIOS, sum(counts))[:, None] * cameras.long_sides[sides]
    zoom = np.where(sides == swept, wanted / focals[..., 0], 1)[..., None]
    contexts = np.pad((focals * zoom).reshape(-1, 4), ((0, 0), (0, 2)))
    problems = trials.problems(
        keypoints, cameras.rays(keypoints), contexts, views.seeds(options.seed)
    )
    problems.rows.reshape(-1, 2, 3)[..., :2] /= np.repeat(zoom, trials.counts, axis=0)
    found = find_consensus(relative_pose, problems, options.max_error_px, SWEEP_TRIALS, 0)
    costs = found.costs.reshape(-1, len(FOCAL_RATIOS)) / options.max_error_px**2
    return np.split(costs, np.cumsum(counts)[:-1])


def _best_ratio(costs: np.ndarray) -> float:
    """The minimum, between the samples, of the pairs' robust votes and a mild prior."""
    logs = np.log(FOCAL_RATIOS)
    excess = costs - costs.min(axis=1, keepdims=True)
    prior = (1 + PRIOR_PER_PAIR * len(costs)) * (logs - np.log(USUAL_FOCAL_RATIO)) ** 2
    votes = np.log1p(excess / SWEEP_NOISE).sum(axis=0) + prior
    around = np.clip(votes.argmin(), 1, len(logs) - 2) + np.arange(-1, 2)
    fine = np.linspace(logs[around[0]], logs[around[2]], 41)
    parabola = np.polynomial.Polynomial.fit(logs[around], votes[around], 2)
    return float(np.exp(fine[parabola(fine).argmin()]))


def _with_ratio(camera: Camera, focal_ratio: float) -> Camera:
    zoom = focal_ratio * max(camera.width, camera.height) / camera.fx
    return replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom)


def _wide_pans(
    cameras: Cameras,
    chosen: np.ndarray,
    pairs: list[np.ndarray],
    views: Views,
    keypoints: Keypoints,
    matches: Matches,
    options: Options,
) -> dict[int, Camera]:
    """The cameras that only turn, behind so strong a barrel that it would pass for depth."""
    few = [own[:: 1 + len(own) // (BARREL_PAIRS + 1)] for own in pairs]
    owners = np.repeat(chosen, [len(own) * len(BARRELS) for own in few])
    trials = matches.of_pairs(np.repeat(np.concatenate(few), len(BARRELS)), SWEEP_MATCHES)
    of_row, sides = segments.owners(trials.offsets), cameras.long_sides[owners]
    pixels = keypoints.pixels[trials.throughout(keypoints)]
    rays = (pixels - cameras.lenses[owners[of_row], None, 2:4]) / sides[of_row, None, None]
    rays /= 1 + BARRELS[of_row % len(BARRELS), None, None] * (rays**2).sum(axis=2, keepdims=True)
    rows = np.pad(rays, ((0, 0), (0, 0), (0, 1)), constant_values=1).reshape(-1, 6)
    contexts = np.column_stack([*[sides] * 4, np.tile(FOCAL_RATIOS[[0, -1]], (len(sides), 1))])
    problems = Problems(
        rows, trials.offsets, contexts, views.seeds(options.seed)[trials.pairs[:, 0]]
    )
    found = find_consensus(pan, problems, TRANSFER_SLACK * options.max_error_px, BARREL_TRIALS, 0)

    wide = {}
    for number in np.unique(owners).tolist():
        costs, shares, ratios = (
            np.median(values[owners == number].reshape(-1, len(BARRELS)), axis=0)
            for values in (found.costs, found.counts / trials.counts, found.models[:, 0, 3])
        )
        best = costs.argmin()
        if best and shares[best] >= PAN_SHARE and ratios[best] < MAX_BARREL_RATIO:
            wide[number] = _with_barrel(cameras.cameras[number], ratios[best], BARRELS[best])
    return wide


def _with_barrel(camera: Camera, focal_ratio: float, barrel: float) -> Camera:
    corner = np.hypot(camera.width, camera.height) / 2 / max(camera.width, camera.height)
    distorted = np.linspace(0, corner, 20)
    ideal = distorted / (1 + barrel * distorted**2) / focal_ratio
    powers = np.column_stack([ideal**3, ideal**5])
    k1, k2 = np.linalg.lstsq(powers, distorted / focal_ratio - ideal)[0]
    return replace(_with_ratio(camera, focal_ratio), k1=k1, k2=k2)
