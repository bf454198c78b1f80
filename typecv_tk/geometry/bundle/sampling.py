"""Draws from the uncertainty of a problem too large for its covariances to be written out."""

import numpy as np

from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle.frames import UnitFrame
from typecv_tk.geometry.bundle.problem import Geometry, Problem
from typecv_tk.geometry.bundle.sparse import SparseCholesky, factored
from typecv_tk.geometry.bundle.system import ReducedSystem
from typecv_tk.runtime import on_device

_DAMPING = 1e-12


@on_device
def draw_center_errors(problem: Problem, found: Geometry, anchor: int, count: int) -> np.ndarray:
    """Errors (V, 3, count) that 1 px of noise could leave in the centres, in the scene's units.

    The `anchor` view is held. The scale is not, so each draw includes a large change of it.
    """
    held, frame = problem.with_pose(anchor, free=False), UnitFrame(found.points)
    system = ReducedSystem(held, frame.enter(found), frame.unit, np.inf)
    system.reduce(_DAMPING)
    factors = factored(SparseCholesky(system).assembled())
    if factors is None or not ((pivots := factors.U.diagonal()) > 0).all():
        raise GeometryEstimationError("the observations leave some unknown free")
    noise = np.random.default_rng(0).standard_normal((len(pivots), count))
    steps = factors.solve((factors.L @ (np.sqrt(pivots)[:, None] * noise))[factors.perm_r])
    by_block = np.vstack([steps, np.zeros((6, count))]).reshape(-1, 6, count)
    return frame.unit * by_block[system.layout.view_blocks[:, 0], 3:]
