"""Whether another place suits a track as well: a scan names places, and Lucas–Kanade tries them.

Each level that was scanned has a trial for every point, and trials follow one another by level.
"""

import taichi as ti

from typecv_tk.kernels.flow import sparse
from typecv_tk.kernels.flow.images import NOWHERE, is_somewhere
from typecv_tk.kernels.flow.verdicts import AMBIGUOUS, RESIDUAL, STATUS, Report
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import few_tasks
from typecv_tk.kernels.types import Array, vec2, vec4

# A match is worth a trial if it correlates so well, and not much less than the track's own.
LEAST_SCORE, _SCORE_SLACK = 0.7, 0.15
_APART_PX = 2
# A fit is as good as another if its squared residual is within this factor, and this much more.
_FACTOR, _EXTRA = 2.5, 0.05**2
_MOST_EXTRA = 0.25**2  # what the factor may add: a poor fit is rivalled by chance


@kernel
def propose(
    points: Array[vec2], found: Array[vec4], trial_points: Array[vec2], trial_flows: Array[vec2]
):
    """Start a trial from each match that `scanning.scan` has `found` good enough."""
    few_tasks()
    for trial in range(found.shape[0]):
        match = found[trial]
        is_worthy = match.z >= ti.max(match.w - _SCORE_SLACK, LEAST_SCORE)
        trial_points[trial] = ti.select(is_worthy, points[trial % points.shape[0]], NOWHERE)
        trial_flows[trial] = match.xy


@kernel
def weigh(
    trial_flows: Array[vec2],
    trial_fits: Array[sparse.Fit],
    points: Array[vec2],
    flows: Array[vec2],
    reports: Array[Report],
):
    """Mark the tracks that a trial rivals. Turn round those that had only poorer look-alikes."""
    few_tasks()
    for i in range(points.shape[0]):
        point, flow, own = points[i], flows[i], reports[i][RESIDUAL] ** 2
        has_other, is_rivalled = False, False
        for level in range(trial_flows.shape[0] // points.shape[0]):
            trial = level * points.shape[0] + i
            outcome, residual = (
                trial_fits[trial][sparse.OUTCOME],
                trial_fits[trial][sparse.RESIDUAL],
            )
            was_fitted = outcome == sparse.CONVERGED or outcome == sparse.UNSETTLED
            if (
                is_somewhere(point)
                and was_fitted
                and (trial_flows[trial] - flow).norm() > _APART_PX
            ):
                has_other = True
                is_rivalled |= residual**2 <= ti.min(_FACTOR * own, own + _MOST_EXTRA) + _EXTRA
        if is_rivalled:
            reports[i][STATUS] = AMBIGUOUS
        points[i], flows[i] = ti.select(has_other and not is_rivalled, point + flow, NOWHERE), -flow
