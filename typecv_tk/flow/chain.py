"""Carries given points from each frame to the next, and no more: quick, but errors add up."""

import numpy as np

from typecv_tk.flow import sparse
from typecv_tk.flow.following import Follower
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.flow.sparse import TrackStatus
from typecv_tk.kernels.flow import chaining
from typecv_tk.kernels.types import vec2, vec3
from typecv_tk.runtime import download, upload, zeros

_STATUS_OF_OUTCOME = np.array(
    [
        TrackStatus[name]
        for name in ("OK", "FLAT_OR_EDGE", "LEFT_IMAGE", "NOT_CONVERGED", "RESIDUAL")
    ],
    np.uint8,
)


class Chain:
    """As `Pursuit`, but a point that is lost stays so."""

    def __init__(
        self, first: Pyramid, grey: np.ndarray, points: np.ndarray, window: int, max_residual: float
    ):
        self._follower = Follower(len(points), first, sparse.usual_method(window, grey))
        self._previous, self._max_residual = first, max_residual
        self._state = upload(points.copy(), vec2), zeros(len(points), vec2)
        self._reports = zeros(len(points), vec3)
        self.points, self.status = points, np.zeros(len(points), np.uint8)

    def advance(self, current: Pyramid) -> None:
        self._follower.run(self._previous, current, *self._state)
        limits = current[0].size, self._max_residual
        chaining.move_on(*limits, self._follower.fits, *self._state, self._reports)
        reports, self._previous = download(self._reports), current
        self.status = _STATUS_OF_OUTCOME.take(reports[:, 2].astype(np.uint8))
        self.points = np.column_stack([reports[:, 0], reports[:, 1]])
        self.points[np.flatnonzero(self.status)] = np.nan
