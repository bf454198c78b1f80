"""Looks beyond the nearest fit of a track: for a better one far away, and for one as good."""

from dataclasses import dataclass, replace

import numpy as np

from typecv_tk.flow.following import Follower, Method, follow
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.flow.scanning import Scanner, best_matches
from typecv_tk.kernels.flow import rivalry
from typecv_tk.kernels.flow.sparse import CONVERGED, OUTCOME, RESIDUAL, UNSETTLED
from typecv_tk.kernels.types import vec2
from typecv_tk.runtime import DeviceArray, empty

# In a level's own pixels. Each level looks from its hole out to where the next one takes over.
_HOLE, _REACH, _COARSEST_REACH = 3, 7, 19
_ALIKE_RESIDUAL = 0.4


@dataclass(frozen=True)
class Rivalry:
    """Two pyramids of two levels or more, and the method whose residuals are compared."""

    first: Pyramid
    second: Pyramid
    method: Method

    def mark_ambiguous(self, points: DeviceArray, flows: DeviceArray, reports: DeviceArray) -> None:
        """Where another end suits a point as well, or another start its end. It uses up both."""
        reaches = [_REACH] * (len(self.first) - 2) + [_COARSEST_REACH]
        scanner, count = (
            Scanner(points.shape[0], reaches, hole=_HOLE),
            points.shape[0] * len(reaches),
        )
        follower = Follower(count, self.first[:2], self._trial_method())
        trial_points, trial_flows = empty(count, vec2), empty(count, vec2)
        # If the true end is hidden or gone, the look-alike that was taken belongs to another start.
        for first, second in (self.first, self.second), (self.second, self.first):
            found = scanner.run(list(zip(first[1:], second[1:], strict=True)), points, flows)
            rivalry.propose(points, found, trial_points, trial_flows)
            follower.run(first[:2], second[:2], trial_points, trial_flows)
            rivalry.weigh(trial_flows, follower.fits, points, flows, reports)

    def far_matches(self, starts: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose best match on the coarsest level is mutual and fits, and their flow."""
        places, scores = self._coarsest_matches(starts, starts + guess)
        rows = np.flatnonzero(scores >= rivalry.LEAST_SCORE)
        moves, residuals = self._tried(starts[rows], places[rows])
        rows, moves = rows[residuals <= _ALIKE_RESIDUAL], moves[residuals <= _ALIKE_RESIDUAL]
        ends = starts[rows] + moves
        returns, _ = self._reversed()._coarsest_matches(ends, ends - guess[rows])
        is_mutual = np.abs(returns - starts[rows]).max(axis=1) <= 1.5 * 2 ** self.first[-1].index
        return rows[is_mutual], moves[is_mutual]

    def _reversed(self) -> "Rivalry":
        return replace(self, first=self.second, second=self.first)

    def _coarsest_matches(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
        pair = self.first[-1], self.second[-1]
        (places,), (scores,), _ = best_matches([pair], starts, ends, reaches=[_COARSEST_REACH])
        return places, scores

    def _trial_method(self) -> Method:
        return replace(self.method, search=False, history=False, iterations=10)

    def _tried(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flow and the residual that Lucas–Kanade reaches from these ends."""
        pyramids = self.first[:2], self.second[:2]
        flow, fits, _ = follow(*pyramids, starts, ends - starts, self._trial_method())
        return flow, np.where(
            np.isin(fits[:, OUTCOME], (CONVERGED, UNSETTLED)), fits[:, RESIDUAL], np.inf
        )
