"""Looks beyond the nearest fit of a track: for a better one far away, and for one as good."""

from dataclasses import dataclass, replace

import numpy as np

from typecv_tk.flow.following import Method, follow
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.flow.scanning import best_matches
from typecv_tk.kernels.flow.sparse import CONVERGED, OUTCOME, RESIDUAL, UNSETTLED

# In a level's own pixels. Each level looks from its hole out to where the next one takes over.
_HOLE, _REACH, _COARSEST_REACH = 3, 7, 19
# A match is worth a fit if it correlates so well, and not much less than the track's own.
_LEAST_SCORE, _SCORE_SLACK = 0.7, 0.15
_APART_PX = 2
# A fit is as good as another if its squared residual is within this factor, and this much more.
_FACTOR, _EXTRA = 2.5, 0.05**2
_MOST_EXTRA = 0.25**2  # what the factor may add: a poor fit is rivalled by chance
_ALIKE_RESIDUAL = 0.4


@dataclass(frozen=True)
class Rivalry:
    """Two pyramids of two levels or more, and the method whose residuals are compared."""

    first: Pyramid
    second: Pyramid
    method: Method

    def is_ambiguous(
        self, starts: np.ndarray, ends: np.ndarray, residuals: np.ndarray
    ) -> np.ndarray:
        """Whether another end suits each start as well, or another start its end."""
        bar = np.minimum(_FACTOR * residuals**2, residuals**2 + _MOST_EXTRA) + _EXTRA
        rivals = self._best_other(starts, ends)
        # If the true end is hidden or gone, the look-alike that was taken belongs to another start.
        rows = np.flatnonzero((rivals**2 > bar) & np.isfinite(rivals))
        rivals[rows] = self._reversed()._best_other(ends[rows], starts[rows])
        return rivals**2 <= bar

    def far_matches(self, starts: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose best match on the coarsest level is mutual and fits, and their flow."""
        places, scores = self._coarsest_matches(starts, starts + guess)
        rows = np.flatnonzero(scores >= _LEAST_SCORE)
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

    def _best_other(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The least residual at another end. Each coarse level names one to try."""
        pairs = list(zip(self.first[1:], self.second[1:], strict=True))
        reaches = [_REACH] * (len(pairs) - 1) + [_COARSEST_REACH]
        places, scores, own = best_matches(pairs, starts, ends, reaches=reaches, hole=_HOLE)
        levels, rows = np.nonzero(scores >= np.maximum(own - _SCORE_SLACK, _LEAST_SCORE))
        moves, residuals = self._tried(starts[rows], places[levels, rows])
        is_other = np.hypot(*(starts[rows] + moves - ends[rows]).T) > _APART_PX
        least = np.full(len(starts), np.inf)
        np.minimum.at(least, rows[is_other], residuals[is_other])
        return least

    def _tried(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flow and the residual that Lucas–Kanade reaches from these ends."""
        plain = replace(self.method, search=False, history=False, iterations=10)
        flow, fits, _ = follow(self.first[:2], self.second[:2], starts, ends - starts, plain)
        return flow, np.where(
            np.isin(fits[:, OUTCOME], (CONVERGED, UNSETTLED)), fits[:, RESIDUAL], np.inf
        )
