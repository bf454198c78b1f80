"""Marginal covariances of the blocks: the inverse of the reduced system, under a gauge."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle import solvers
from typecv_tk.geometry.bundle.frames import UnitFrame
from typecv_tk.geometry.bundle.problem import MOTION, POSE, Geometry, Problem
from typecv_tk.geometry.bundle.system import ReducedSystem
from typecv_tk.runtime import download, on_device

# Just enough to factor a system with an undetermined unknown, whose variance comes out huge.
_DAMPING = 1e-12


class Covariances:
    """Of a solved problem's unknowns, for observations with 1 px of noise, in the scene's units.

    `gauge` is as for `optimize`: the anchor's pose and its distance to the scale view are exact.
    """

    @on_device
    def __init__(
        self, problem: Problem, found: Geometry, huber_px: float, gauge: tuple[int, int] | None
    ):
        held = problem if gauge is None else problem.with_pose(gauge[0], free=False)
        frame = UnitFrame(found.points)
        inside = frame.enter(found)
        system = ReducedSystem(held, inside, frame.unit, huber_px)
        layout = system.layout
        self._numbers = [layout.numbers[family] for family in held.families]
        # One more block, of zeros, stands for those that are fixed.
        self._matrix = np.zeros((layout.free.size + 6,) * 2)
        if not layout.block_count:
            return
        system.reduce(_DAMPING)
        upper = np.triu(download(solvers.Cholesky(system).assembled()))
        baseline = np.zeros(layout.free.shape)
        if gauge is not None:
            places = inside.poses[list(gauge), :, 3]
            baseline[layout.view_blocks[gauge[1], 0], 3:] = places[1] - places[0]
        is_length = np.isin(layout.families[:, 1:], (POSE, MOTION)) & (np.arange(6) >= 3)
        scales = (layout.free * np.where(is_length, frame.unit, 1)).ravel()
        self._matrix[:-6, :-6] = _inverse(upper, baseline.ravel()) * scales * scales[:, None]

    def of(self, families: Sequence[int]) -> np.ndarray:
        """For each i, the joint covariance of block i of these families, given by their places."""
        numbers = np.column_stack([self._numbers[family] for family in families])
        unknowns = (6 * numbers[..., None] + np.arange(6)).reshape(len(numbers), -1)
        return self._matrix[unknowns[:, :, None], unknowns[:, None]]


def _inverse(upper: np.ndarray, constraint: np.ndarray) -> np.ndarray:
    """The inverse of a symmetric matrix among the vectors at right angles to `constraint`."""
    if constraint.any():
        stiffness = upper.diagonal()[constraint != 0].max() / (constraint @ constraint)
        upper = upper + stiffness * np.outer(constraint, constraint)
    try:
        inverse = scipy.linalg.cho_solve(scipy.linalg.cho_factor(upper), np.eye(len(upper)))
    except np.linalg.LinAlgError as error:
        raise GeometryEstimationError(
            "the observations leave some unknown free, so it has no covariance: refine less"
        ) from error
    along = inverse @ constraint
    return inverse - np.outer(along, along) / (along @ constraint) if along.any() else inverse
