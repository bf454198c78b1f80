"""Finds the features of things that move, so that no later stage sees them.

A pair's motion is the one that most of its area supports. Where matches contradict it, something
moves. One pair can be fooled: a mover may happen to fit its pose, or outvote the world for a while.
So the votes are pooled over each thing for as long as it is in view, and taken again without it.
"""

from collections.abc import Callable

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.ransac import Consensus, Problems, squared_errors
from typecv_tk.geometry.spread import CELLS_PER_SIDE, cells_of, spans, spread_sample
from typecv_tk.geometry.two_view import best_poses
from typecv_tk.kernels.geometry import relative_pose
from typecv_tk.sfm.graph.affinity import Affinity
from typecv_tk.sfm.graph.trust import nearest_pairs
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.matching.cells import match_cells
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches
from typecv_tk.sfm.options import Options

# Each view is judged with so many of its nearest. One of those probes whether anything moves, and
# a source is searched if so many probes say so.
REACH, PROBED_RANK, MIN_SIGHTINGS = 3, 2, 2
ROUNDS, TRIALS = 3, 512
# A fit can bend to so many matches that do not belong to it.
POSE_FREEDOMS = 5
# Multiples of `max_error_px`. A pose is fitted under a tight threshold, which no compromise between
# two motions meets. A single probe contradicts it only beyond a loose one.
FIT_SLACK, PROBE_SLACK = 0.5, 1.5
# Under blur or a rolling shutter, a match must also miss by this multiple of its pair's median.
NOISE_MULTIPLE = 6
# A cell moves if so many of its matches contradict the pose, and they are this share of them.
MIN_CELL_MATCHES, CELL_SHARE = 3, 0.6
# A pair shows a mover if such cells hold this many matches.
MIN_MOVER_MATCHES, MIN_MOVER_SHARE = 20, 0.1
CROWDED = 2
# With these shares of the votes, a feature is dropped, or has no say in the next round's poses.
MOVING_SHARE, SUSPECT_SHARE = 0.3, 0.08


def find_movers(
    views: Views,
    keypoints: Keypoints,
    matches: Matches,
    cameras: Cameras,
    calibrate: Callable[[Matches], Cameras],
    searched: np.ndarray,
    options: Options,
) -> tuple[np.ndarray, Cameras]:
    """Flags the moving features of the views `searched`, and gives the cameras without them."""
    moving = np.zeros(len(keypoints.pixels), bool)
    ranks = nearest_pairs(views, keypoints, matches, REACH)
    ranks *= searched[matches.pairs].all(axis=1) & (matches.counts >= options.min_matches)
    probes = matches.of_pairs(np.flatnonzero(ranks == PROBED_RANK))
    if not len(probes.pairs):
        return moving, cameras
    seen = probes.pairs[_Pairs(views, keypoints, probes, options).show_movers(cameras), 0]
    suspects = np.bincount(views.sources[seen], minlength=len(views.source_ids)) >= MIN_SIGHTINGS
    if not suspects.any():
        return moving, cameras
    is_judged = (ranks > 0) & suspects[views.sources[matches.pairs[:, 0]]]
    judged = matches.of_pairs(np.flatnonzero(is_judged))
    pairs, affinity = _Pairs(views, keypoints, judged, options), Affinity(judged, keypoints)
    sources = views.sources[judged.pairs[:, 0]]
    is_nearest = (ranks[is_judged] == 1).repeat(judged.counts)
    suspect, kept = pairs.crowded, np.ones(len(matches.features), bool)
    for _ in range(ROUNDS):
        # A mover distorts the lens that calibration finds, and then the world fits no pose.
        kept[is_judged.repeat(matches.counts)] = ~suspect
        shares = affinity.pooled(*pairs.votes(calibrate(matches.where(kept)), suspect))
        moves, stays = shares > MOVING_SHARE, shares <= MOVING_SHARE
        stillness = np.fmax(1 - shares / MOVING_SHARE, 0)
        excess = pairs.extents(moves & is_nearest) - pairs.extents(stillness * is_nearest)
        # The world is what fills the view. If that seems to move, the poses were a mover's.
        is_inverted = (np.bincount(sources, excess) > 0)[sources].repeat(judged.counts)
        shares = np.where(is_inverted & (moves | stays), stays, shares)
        suspect = shares > np.maximum(pairs.means(shares), SUSPECT_SHARE)
    moving = _by_feature(shares, judged, keypoints, cameras) > MOVING_SHARE
    return moving, calibrate(matches.where(~moving[matches.throughout(keypoints)].any(axis=1)))


def _by_feature(
    shares: np.ndarray, matches: Matches, keypoints: Keypoints, cameras: Cameras
) -> np.ndarray:
    """The shares, given by match. A feature without one takes the mean of its cell."""
    own = np.full(len(keypoints.pixels), np.nan)
    has_share = ~np.isnan(shares)
    own[matches.throughout(keypoints)[has_share]] = shares[has_share, None]
    views, known = segments.owners(keypoints.offsets), ~np.isnan(own)
    long_sides = cameras.long_sides[cameras.of_view][views]
    places = views * CELLS_PER_SIDE**2 + cells_of(keypoints.pixels, long_sides)
    means = np.bincount(places, np.nan_to_num(own)) / (np.bincount(places, known) + 1)
    return np.where(known, own, means[places])


class _Pairs:
    """The matches of some pairs, with where they lie in their pictures. Flags are by match."""

    def __init__(self, views: Views, keypoints: Keypoints, matches: Matches, options: Options):
        self._keypoints, self._matches = keypoints, matches
        self._seeds, self._max_error_px = views.seeds(options.seed), options.max_error_px
        self._fit_px = FIT_SLACK * options.max_error_px
        self._cells = match_cells(matches, views, keypoints)
        self._owners = segments.owners(matches.offsets)
        self._places = self._owners * CELLS_PER_SIDE**2 + self._cells
        self._totals = self._by_cell(None)

    @property
    def crowded(self) -> np.ndarray:
        """Those in cells with several times the matches that is usual for their pair."""
        totals = self._totals
        logs, used = np.log(np.maximum(totals, 1)).sum(axis=1), (totals > 0).sum(axis=1)
        return (totals > CROWDED * np.exp(logs / used)[:, None]).ravel()[self._places]

    def show_movers(self, cameras: Cameras) -> np.ndarray:
        """By pair: whether whole cells contradict the pose that its plainer parts give."""
        problems = self._problems(cameras)
        sample, found = self._fitted(problems, self.crowded)
        errors_px, has_pose = _errors_px(problems, found.models), self._has_pose(sample, found)
        counts = self._by_cell(has_pose & (errors_px > PROBE_SLACK * self._max_error_px))
        counts *= (counts >= MIN_CELL_MATCHES) & (counts >= CELL_SHARE * self._totals)
        least = np.maximum(MIN_MOVER_MATCHES, MIN_MOVER_SHARE * self._matches.counts)
        return counts.sum(axis=1) >= least

    def votes(self, cameras: Cameras, suspect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which contradict the pose that the unsuspected give, and which have such a pose."""
        problems = self._problems(cameras)
        sample, found = self._fitted(problems, suspect)
        # A few matches fit many poses. If that of all the matches serves them too, none moves.
        joint = self._fitted(problems, np.zeros_like(suspect))[1].models
        losses = np.minimum(_errors_px(sample, joint), self._fit_px) ** 2
        joint_costs = np.bincount(segments.owners(sample.offsets), losses, len(joint))
        serves = joint_costs < found.costs + POSE_FREEDOMS * self._fit_px**2
        errors_px = _errors_px(problems, np.where(serves[:, None, None], joint, found.models))

        offsets, rows = segments.filtered(problems.offsets, ~suspect)
        by_pair = np.split(errors_px[rows], offsets[1:-1])
        noise_px = np.array([np.median(own) if len(own) else 0 for own in by_pair])
        limits_px = np.maximum(NOISE_MULTIPLE * noise_px, self._fit_px)
        return errors_px > limits_px[self._owners], self._has_pose(sample, found)

    def extents(self, weights: np.ndarray) -> np.ndarray:
        """How much of each pair's picture these fill. Their spread counts for more than their area,
        since a plain world has few features and lies all round a mover."""
        counts = self._by_cell(weights)
        return np.sqrt((counts / np.maximum(self._totals, 1)).sum(axis=1)) * spans(counts)

    def means(self, values: np.ndarray) -> np.ndarray:
        """For each match, the mean over its pair's area of the values that are not NaN."""
        areas = ~np.isnan(values) / self._totals.ravel()[self._places]
        sums, totals = (
            np.bincount(self._owners, own) for own in (areas * np.nan_to_num(values), areas)
        )
        return (sums / np.maximum(totals, 1e-9))[self._owners]

    def _by_cell(self, values: np.ndarray | None) -> np.ndarray:
        shape = len(self._matches.pairs), CELLS_PER_SIDE**2
        return np.bincount(self._places, values, shape[0] * shape[1]).reshape(shape)

    def _problems(self, cameras: Cameras) -> Problems:
        rays, contexts = cameras.rays(self._keypoints), np.zeros((len(self._matches.pairs), 4))
        return self._matches.problems(self._keypoints, rays, contexts, self._seeds)

    def _fitted(self, problems: Problems, suspect: np.ndarray) -> tuple[Problems, Consensus]:
        """A sample of the unsuspected matches, spread over the picture, and its poses."""
        offsets, still = segments.filtered(problems.offsets, ~suspect)
        offsets, rows, _ = spread_sample(offsets, self._cells[still])
        sample = problems.of_rows(offsets, still[rows])
        return sample, best_poses(sample, self._fit_px, TRIALS)

    def _has_pose(self, sample: Problems, found: Consensus) -> np.ndarray:
        return (2 * found.counts >= np.diff(sample.offsets))[self._owners]


def _errors_px(problems: Problems, poses: np.ndarray) -> np.ndarray:
    return np.sqrt(squared_errors(relative_pose, problems, poses))
