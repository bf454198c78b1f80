"""Tests the geometry of each matched pair, once."""

from dataclasses import fields, replace

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.ransac import Problems, squared_errors
from typecv_tk.geometry.spread import spread_sample
from typecv_tk.geometry.two_view import TwoViews, estimate_two_views
from typecv_tk.kernels.geometry import relative_pose
from typecv_tk.lenses import is_panorama
from typecv_tk.progress import Advance
from typecv_tk.results import result
from typecv_tk.runtime import backend
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import FOCAL_RATIOS, Cameras, Change
from typecv_tk.sfm.matching.cells import match_cells
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches, in_order
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.spreading import HERE, Spread

# Neighbours in time need only this many matches and inliers.
NEIGHBOUR_MINIMUM = 15
# Enough to find 98% of the poses that only a quarter of the matches fit.
MAX_TRIALS = 4096
# A pose from so many matches sorts the rest as well as one from all.
MIN_SAMPLE = 256
# A pair costs its matches and this much more. A GPU wants large batches; elsewhere, small ones
# keep a cancel quick and a cluster busy.
PAIR_COST, GPU_BATCH_COST, BATCH_COST = 500, 2_500_000, 100_000
# A sideways move over flat ground fits a rotation under an infinite focal length. A rotation that
# needs a focal length this long, over the long side, is taken for such a move.
MAX_PAN_FOCAL_RATIO = 3.5


@result
class Verified:
    """For every candidate pair: its inlier matches and its two-view geometry, zero if not tried."""

    inliers: Matches
    match_counts: np.ndarray
    tried: np.ndarray
    neighbours: np.ndarray
    poses: np.ndarray
    parallax_deg: np.ndarray
    planar: np.ndarray
    pure_rotation: np.ndarray

    @property
    def pairs(self) -> np.ndarray:
        return self.inliers.pairs

    @property
    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def of_pairs(self, chosen: np.ndarray) -> "Verified":
        return Verified(self.inliers.of_pairs(chosen), *(c[chosen] for c in self._columns))

    def renumbered(self, numbers: np.ndarray) -> "Verified":
        """With view v called `numbers[v]`. They must keep their order."""
        return replace(self, inliers=self.inliers.renumbered(numbers))

    def merged(self, other: "Verified") -> "Verified":
        """The pairs of both, in order."""
        columns = map(np.concatenate, zip(self._columns, other._columns, strict=True))
        both = Verified(self.inliers.followed_by(other.inliers), *columns)
        return both.of_pairs(in_order(both.pairs))


def verify(
    views: Views,
    keypoints: Keypoints,
    cameras: Cameras,
    matches: Matches,
    options: Options,
    advance: Advance,
    spread: Spread = HERE,
) -> Verified:
    """Essential matrix, homography and pure rotation for each pair with enough matches."""
    neighbours = views.steps_apart(*matches.pairs.T) <= options.temporal
    tried = matches.counts >= _minimum_for(options.min_matches, neighbours)
    rays, seeds = cameras.rays(keypoints), views.seeds(options.seed)
    needed = _minimum_for(options.min_edge_inliers, neighbours)
    contexts = _contexts(cameras, matches.pairs)
    guessed = cameras.guessed[cameras.of_view[matches.pairs[:, 0]]]
    budget = GPU_BATCH_COST if spread.is_local and backend() != "cpu" else BATCH_COST
    numbers = segments.offsets_of(tried * (matches.counts + PAIR_COST))[:-1] // budget
    batches = [np.flatnonzero(tried & (numbers == number)) for number in np.unique(numbers[tried])]

    def job(chosen: np.ndarray) -> tuple[int, tuple[object, ...]]:
        own = matches.of_pairs(chosen)
        problems = own.problems(keypoints, rays, contexts[chosen], seeds)
        cells = match_cells(own, views, keypoints)
        return len(chosen), (problems, cells, needed[chosen], options.max_error_px)

    count = len(matches.pairs)
    poses, parallax_deg = np.zeros((count, 3, 4)), np.zeros(count)
    planar, pure_rotation = np.zeros((2, count), bool)
    inliers = [np.empty(0, bool)]
    for chosen, found in zip(batches, spread.run(_verify, map(job, batches), advance), strict=True):
        inliers.append(found.consensus.inliers)
        poses[chosen], parallax_deg[chosen] = found.consensus.models, found.parallax_deg
        slides = guessed[chosen] & (found.rotation_zoom > 0.99 * contexts[chosen, 2])
        planar[chosen], pure_rotation[chosen] = found.planar, found.pure_rotation & ~slides
    kept = np.repeat(tried, matches.counts)
    kept[kept.copy()] = np.concatenate(inliers)
    return Verified(
        matches.where(kept), matches.counts, tried, neighbours,
        poses, parallax_deg, planar, pure_rotation,
    )  # fmt: skip


def _verify(
    problems: Problems, cells: np.ndarray, needed: np.ndarray, max_error_px: float, advance: Advance
) -> TwoViews:
    """A sample spread over the picture finds the geometry, which then sorts all the matches."""
    offsets, rows, _ = spread_sample(problems.offsets, cells, MIN_SAMPLE)
    needed = needed * np.diff(offsets) / np.diff(problems.offsets)
    found = estimate_two_views(problems.of_rows(offsets, rows), max_error_px, MAX_TRIALS, needed)
    inliers = squared_errors(relative_pose, problems, found.consensus.models) < max_error_px**2
    advance(len(problems.seeds))
    return replace(found, consensus=replace(found.consensus, inliers=inliers))


def has_enough_inliers(verified: Verified, min_edge_inliers: int) -> np.ndarray:
    return verified.inliers.counts >= _minimum_for(min_edge_inliers, verified.neighbours)


def _minimum_for(usual: int, neighbours: np.ndarray) -> np.ndarray:
    """The matches or inliers that each pair needs."""
    return np.where(neighbours, min(usual, NEIGHBOUR_MINIMUM), usual)


def _contexts(cameras: Cameras, pairs: np.ndarray) -> np.ndarray:
    """How far a pan may alter each pair's focal length, as a wrong one fakes parallax."""
    lenses = cameras.lenses
    ratios = lenses[:, :1] / cameras.long_sides[:, None]
    zooms = np.array([FOCAL_RATIOS["pinhole"][0], MAX_PAN_FOCAL_RATIO]) / ratios
    zooms = np.where(cameras.guessed[:, None], zooms, [0.85, 1.15])
    zooms[is_panorama(lenses)] = 1
    first, second = cameras.of_view[pairs].T
    may_zoom = (first == second) & cameras.may_change[first, Change.ZOOM]
    return np.column_stack([np.zeros(len(pairs)), zooms[first], may_zoom])
