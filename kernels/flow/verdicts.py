"""Judges tracks between the runs of Lucas–Kanade, so that the host need not look until the end.

Each kernel leaves the next run's points and flows. A point that needs no run is `NOWHERE`.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow import sparse
from typecv_tk.kernels.flow.images import NOWHERE
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import few_tasks
from typecv_tk.kernels.types import Array, Template, f32, i32, vec2, vec2i

# As `TrackStatus` numbers them.
OK, FLAT_OR_EDGE, LEFT_IMAGE, POOR_FIT, INCONSISTENT, NOT_CONVERGED, _, AMBIGUOUS = range(8)
# What is known of a track: its flow, and then these.
SMALLER, LARGER, RESIDUAL, BACKWARD_PX, STATUS, IS_POLISHED = range(2, 8)
Report: Any = ti.types.vector(8, f32)
UNMEASURED = -1.0

FORWARD, BACKWARD, POLISH = range(3)  # the runs that a track goes through
_MAX_POLISH_PX = 0.25  # linear interpolation never errs by more
_NAN_BITS = 0x7FC00000


@ti.func
def _is_outside(point, size: Template):
    return ((point < -0.5) | (point > size - 0.5)).any()


@ti.func
def _status(fit, end, size: Template, max_residual):
    """The most telling reason why a forward run failed."""
    outcome, status = fit[sparse.OUTCOME], OK
    if outcome == sparse.FLAT:
        status = FLAT_OR_EDGE
    elif outcome == sparse.OUTSIDE or _is_outside(end, size):
        status = LEFT_IMAGE
    elif ti.max(fit[sparse.RESIDUAL], fit[sparse.COARSE_RESIDUAL]) > max_residual:
        status = POOR_FIT
    elif outcome == sparse.UNSETTLED:
        status = NOT_CONVERGED
    return status


@kernel
def review(
    run: i32,
    next_run: i32,
    size: vec2i,
    max_residual: f32,
    max_backward_px: f32,
    starts: Array[vec2],
    guesses: Array[vec2],
    fits: Array[sparse.Fit],
    points: Array[vec2],
    flows: Array[vec2],
    reports: Array[Report],
):
    """Enter the `fits` and `flows` of a run in the reports. Tracks that are still OK go on."""
    few_tasks()
    for i in range(starts.shape[0]):
        report, fit, flow = reports[i], fits[i], flows[i]
        outcome, residual = fit[sparse.OUTCOME], fit[sparse.RESIDUAL]
        if run == FORWARD:
            if outcome == sparse.FLAT or outcome == sparse.OUTSIDE:
                residual = UNMEASURED
            status = _status(fit, starts[i] + flow, size, max_residual)
            report = Report(flow, fit[:2], residual, UNMEASURED, status, 0)
        elif report[STATUS] == OK:
            if run == BACKWARD:
                report[BACKWARD_PX] = (report[:2] + flow).norm()
                if report[BACKWARD_PX] > max_backward_px:
                    report[STATUS] = INCONSISTENT
            elif outcome == sparse.CONVERGED and (flow - report[:2]).norm() <= _MAX_POLISH_PX:
                report[:2], report[RESIDUAL], report[IS_POLISHED] = flow, residual, 1
                if _is_outside(starts[i] + flow, size):
                    report[STATUS] = LEFT_IMAGE
        point, flow = starts[i], report[:2]
        if next_run == BACKWARD:
            point, flow = point + flow, -guesses[i]
        reports[i], flows[i] = report, flow
        points[i] = ti.select(report[STATUS] == OK, point, NOWHERE)


@kernel
def move_on(
    size: vec2i,
    max_residual: f32,
    fits: Array[sparse.Fit],
    points: Array[vec2],
    flows: Array[vec2],
    place_bits: Array[vec2i],
    statuses: Array[i32],
):
    """Move points to a video's next frame. A status keeps the first failure, whose place is NaN."""
    few_tasks()
    for i in range(points.shape[0]):
        end = points[i] + flows[i]
        if statuses[i] == OK:
            statuses[i] = _status(fits[i], end, size, max_residual)
        points[i], flows[i] = ti.select(statuses[i] == OK, end, NOWHERE), vec2(0)
        place_bits[i] = ti.select(statuses[i] == OK, ti.bit_cast(end, i32), _NAN_BITS)
