"""Hands the points from one frame's tracking to the next without a visit to the host."""

import taichi as ti

from typecv_tk.kernels.flow import sparse
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, f32, vec2, vec2i, vec3

POOR_FIT = sparse.UNSETTLED + 1  # one more outcome
_NOWHERE = -1e9  # outside on every level, where a lost point costs nothing


@kernel
def move_on(
    size: vec2i,
    max_residual: f32,
    fits: Array[sparse.Fit],
    points: Array[vec2],
    flows: Array[vec2],
    reports: Array[vec3],
):
    """Move the points by their flows, and clear those. A report keeps the first failure."""
    light_tasks()
    for i in range(points.shape[0]):
        end, fit = points[i] + flows[i], fits[i]
        outcome = fit[sparse.OUTCOME]
        if outcome != sparse.FLAT:
            if outcome == sparse.OUTSIDE or ((end < -0.5) | (end > size - 0.5)).any():
                outcome = sparse.OUTSIDE
            elif ti.max(fit[sparse.RESIDUAL], fit[sparse.COARSE_RESIDUAL]) > max_residual:
                outcome = POOR_FIT
        if reports[i].z == sparse.CONVERGED:
            reports[i] = vec3(end, outcome)
        points[i], flows[i] = ti.select(reports[i].z == sparse.CONVERGED, end, _NOWHERE), vec2(0)
