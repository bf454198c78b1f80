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
        # One more block, with scales of zero, stands for those that are fixed.
        self._scales, self._along = np.zeros((2, layout.free.size + 6))
        self._lower = np.zeros((1, 1))
        if not layout.block_count:
            return
        system.reduce(_DAMPING)
        upper = download(solvers.Cholesky(system).assembled())
        baseline = np.zeros(layout.free.shape)
        if gauge is not None:
            places = inside.poses[list(gauge), :, 3]
            baseline[layout.view_blocks[gauge[1], 0], 3:] = places[1] - places[0]
        is_length = np.isin(layout.families[:, 1:], (POSE, MOTION)) & (np.arange(6) >= 3)
        self._scales[:-6] = (layout.free * np.where(is_length, frame.unit, 1)).ravel()
        self._lower, self._along[:-6] = _inverse(upper, baseline.ravel())

    def unknowns(self, family: int, blocks: np.ndarray) -> np.ndarray:
        """The unknowns' numbers (N, 6) for some blocks, or -1, of the family at this place."""
        return 6 * np.append(self._numbers[family], -1)[blocks, None] + np.arange(6)

    def of(self, families: Sequence[int]) -> np.ndarray:
        """For each i, the joint covariance of block i of these families."""
        blocks = np.arange(len(self._numbers[families[0]]))
        unknowns = np.hstack([self.unknowns(family, blocks) for family in families])
        return self.between(unknowns[:, :, None], unknowns[:, None])

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariances of unknowns, whose numbers broadcast together."""
        rows, columns = (
            np.minimum(numbers, len(self._lower) - 1).clip(0) for numbers in (first, second)
        )
        entries = self._lower[np.maximum(rows, columns), np.minimum(rows, columns)]
        entries -= self._along[first] * self._along[second]
        return entries * self._scales[first] * self._scales[second]


def _inverse(upper: np.ndarray, constraint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of a symmetric matrix among the vectors at right angles to `constraint`.

    It is the first result, of which only the lower triangle is filled, less the second's outer
    product with itself. Most callers need few of its entries.
    """
    if len(rows := np.flatnonzero(constraint)):
        stiffness = upper.diagonal()[rows].max() / (constraint @ constraint)
        upper[np.ix_(rows, rows)] += stiffness * np.outer(constraint[rows], constraint[rows])
    # The transpose is in LAPACK's order, with the filled triangle below.
    factor, failed = scipy.linalg.lapack.dpotrf(upper.T, lower=True, overwrite_a=True)
    if failed:
        raise GeometryEstimationError(
            "the observations leave some unknown free, so it has no covariance: refine less"
        )
    lower = scipy.linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    along = scipy.linalg.blas.dsymv(1, lower, constraint, lower=True)
    return lower, along / np.sqrt(along @ constraint) if len(rows) else along
