"""Finds the features of things that move, so that no later stage sees them.

A pair's motion is the one that most of its area supports. Where the matches of a whole patch
contradict it, something moves. One pair can be fooled, since a mover may happen to fit some pose
together with the world, so the votes are pooled along matches and over neighbours in the picture.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse
from scipy import ndimage

from typecv_tk import segments
from typecv_tk.geometry.ransac import squared_errors
from typecv_tk.geometry.spread import CELLS_PER_SIDE, spread_sample
from typecv_tk.geometry.two_view import best_poses
from typecv_tk.kernels.geometry import relative_pose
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
# The pose is fitted under a tight threshold, which no compromise between two motions meets, and a
# match contradicts it beyond a loose one. Both are multiples of `max_error_px`.
FIT_SLACK, CONTRADICTION_SLACK = 0.5, 1.5
# A cell moves if so many of its matches contradict the pose, and they are this share of them.
MIN_CELL_MATCHES, CELL_SHARE = 3, 0.6
# A pair shows a mover if such cells hold this many matches.
MIN_MOVER_MATCHES, MIN_MOVER_SHARE = 20, 0.1
CROWDED = 2
POOLING_STEPS = 4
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
    seen = probes.pairs[_Votes(views, keypoints, cameras, probes, None, options).shows_mover, 0]
    suspects = np.bincount(views.sources[seen], minlength=len(views.source_ids)) >= MIN_SIGHTINGS
    judged = matches.of_pairs(
        np.flatnonzero((ranks > 0) & suspects[views.sources[matches.pairs[:, 0]]])
    )
    suspected = None
    for _ in range(ROUNDS if suspects.any() else 0):
        votes = _Votes(views, keypoints, cameras, judged, suspected, options)
        shares = votes.pooled(keypoints, cameras)
        moving, suspected = shares > MOVING_SHARE, shares > SUSPECT_SHARE
        cameras = calibrate(matches.where(~moving[matches.throughout(keypoints)].any(axis=1)))
    return moving, cameras


def _crowded(totals: np.ndarray) -> np.ndarray:
    """Flags the cells with several times the matches that is usual for their pair."""
    by_pair = totals.reshape(-1, CELLS_PER_SIDE**2)
    usual = np.exp(
        np.log(np.maximum(by_pair, 1)).sum(axis=1) / np.maximum((by_pair > 0).sum(axis=1), 1)
    )
    return (by_pair > CROWDED * usual[:, None]).ravel()


class _Votes:
    """For each match of some pairs, whether it lies on something that moves."""

    def __init__(
        self,
        views: Views,
        keypoints: Keypoints,
        cameras: Cameras,
        matches: Matches,
        suspected: np.ndarray | None,
        options: Options,
    ):
        """The features that are `suspected` have no say in the poses, but are judged by them.

        At first none is known, and the most richly textured cells are left out instead.
        """
        self.matches, self._features = matches, matches.throughout(keypoints)
        cells = match_cells(matches, views, keypoints)
        problems = matches.problems(
            keypoints,
            cameras.rays(keypoints),
            np.zeros((len(matches.pairs), 4)),
            views.seeds(options.seed),
        )
        places = segments.owners(matches.offsets) * CELLS_PER_SIDE**2 + cells
        totals = np.bincount(places, minlength=len(matches.pairs) * CELLS_PER_SIDE**2)
        suspect = (
            _crowded(totals)[places] if suspected is None else suspected[self._features].any(axis=1)
        )
        offsets, still = segments.filtered(matches.offsets, ~suspect)
        offsets, rows, _ = spread_sample(offsets, cells[still])
        sample = problems.of_rows(offsets, still[rows])
        found = best_poses(sample, FIT_SLACK * options.max_error_px, TRIALS)
        errors = squared_errors(relative_pose, problems, found.models)
        # A pair without a clear motion says nothing.
        self._heard = (2 * found.counts >= np.diff(offsets)).repeat(matches.counts)
        against = self._heard & (errors > (CONTRADICTION_SLACK * options.max_error_px) ** 2)
        counts = np.bincount(places, against, len(totals))
        self._against = (
            against & ((counts >= MIN_CELL_MATCHES) & (counts >= CELL_SHARE * totals))[places]
        )

    @property
    def shows_mover(self) -> np.ndarray:
        """By pair."""
        return segments.count_true(self.matches.offsets, self._against) >= np.maximum(
            MIN_MOVER_MATCHES, MIN_MOVER_SHARE * self.matches.counts
        )

    def pooled(self, keypoints: Keypoints, cameras: Cameras) -> np.ndarray:
        """For each feature, the share of the votes near it that say that it moves."""
        count, features = len(keypoints.pixels), self._features
        votes = np.column_stack(
            [
                np.bincount(features.ravel(), own.repeat(2), count)
                for own in (self._against, self._heard)
            ]
        )
        links = scipy.sparse.coo_array((np.ones(len(features)), features.T), (count, count)).tocsr()
        links = links + links.T + scipy.sparse.eye_array(count)
        for _ in range(POOLING_STEPS):
            votes = links @ votes
        shares = votes[:, 0] / np.maximum(votes[:, 1], 1e-9)
        is_heard, side = votes[:, 1] > 0, 2 * CELLS_PER_SIDE
        views = segments.owners(keypoints.offsets)
        x, y = (
            (keypoints.pixels.T * side / cameras.long_sides[cameras.of_view][views])
            .astype(int)
            .clip(0, side - 1)
        )
        places, shape = (views * side + y) * side + x, (len(cameras.of_view), side, side)
        sums, totals = (
            ndimage.gaussian_filter(
                np.bincount(places, own, np.prod(shape)).reshape(shape), (0, 0.7, 0.7)
            )
            for own in (shares, is_heard)
        )
        around = sums.ravel()[places] / np.maximum(totals.ravel()[places], 1)
        return np.where(is_heard, np.minimum(shares, 2 * around), around)
