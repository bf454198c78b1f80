"""Draws from the uncertainty of a problem too large for its covariances to be written out."""

import numpy as np
from scipy.sparse import bsr_array, coo_array, csc_array, triu
from scipy.sparse.linalg import splu

from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle.frames import UnitFrame
from typecv_tk.geometry.bundle.problem import Geometry, Problem
from typecv_tk.geometry.bundle.system import ReducedSystem
from typecv_tk.runtime import download, on_device

_DAMPING = 1e-12


@on_device
def draw_center_errors(problem: Problem, found: Geometry, anchor: int, count: int) -> np.ndarray:
    """Errors (V, 3, count) that 1 px of noise could leave in the centres, in the scene's units.

    The `anchor` view is held. The scale is not, so each draw includes a large change of it.
    """
    held, frame = problem.with_pose(anchor, free=False), UnitFrame(found.points)
    system = ReducedSystem(held, frame.enter(found), frame.unit, np.inf)
    system.reduce(_DAMPING)
    # Without pivoting, this is L D Lᵀ in an order that keeps L sparse.
    factors = splu(_reduced_matrix(system), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    pivots = factors.U.diagonal()
    if not (pivots > 0).all():
        raise GeometryEstimationError("the observations leave some unknown free")
    noise = np.random.default_rng(0).standard_normal((len(pivots), count))
    steps = factors.solve((factors.L @ (np.sqrt(pivots)[:, None] * noise))[factors.perm_r])
    by_block = np.vstack([steps, np.zeros((6, count))]).reshape(-1, 6, count)
    return frame.unit * by_block[system.layout.view_blocks[:, 0], 3:]


def _reduced_matrix(system: ReducedSystem) -> csc_array:
    layout, size = system.layout, system.layout.free.size
    links = bsr_array((download(system.links), layout.link_points, layout.block_links))
    rows, columns = np.indices((6, 6))[:, None] + 6 * layout.entries.T[:, :, None, None]
    places = rows.ravel(), columns.ravel()
    upper = triu(coo_array((download(system.hessians).ravel(), places), (size, size)))
    return csc_array(upper + triu(upper, 1).T - links @ links.T)
