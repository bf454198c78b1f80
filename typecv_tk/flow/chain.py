"""Carries given points from each frame to the next, and no more: quick, but errors add up."""

import numpy as np

from typecv_tk.flow import sparse
from typecv_tk.flow.following import Follower
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.kernels.flow import verdicts
from typecv_tk.kernels.types import i32, vec2, vec2i
from typecv_tk.runtime import download, upload, zeros


class Chain:
    """As `Pursuit`, but a point that is lost stays so."""

    def __init__(
        self, first: Pyramid, grey: np.ndarray, points: np.ndarray, window: int, max_residual: float
    ):
        self._follower = Follower(len(points), first, sparse.usual_method(window, grey))
        self._previous, self._max_residual = first, max_residual
        self._state = upload(points.copy(), vec2), zeros(len(points), vec2)
        self._reports = upload(points.view(np.int32).copy(), vec2i), zeros(len(points), i32)

    def advance(self, current: Pyramid) -> None:
        self._follower.run(self._previous, current, *self._state)
        limits = current[0].size, self._max_residual
        verdicts.move_on(*limits, self._follower.fits, *self._state, *self._reports)
        self._previous = current

    def report(self) -> tuple[np.ndarray, np.ndarray]:
        place_bits, status = map(download, self._reports)
        return place_bits.view(np.float32).copy(), status.astype(np.uint8)
