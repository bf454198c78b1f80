"""A problem on the device: its state, its reduced system, and the step from one to the next."""

from typing import Any

import numpy as np

from typecv_tk.geometry.bundle.layout import Layout
from typecv_tk.geometry.bundle.problem import Geometry, Problem
from typecv_tk.kernels.bundle import reduction, update
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.types import (
    f64,
    i32,
    mat3d,
    mat6d,
    mat34d,
    mat63d,
    vec2d,
    vec2i,
    vec3d,
    vec4i,
    vec6d,
)
from typecv_tk.runtime import DeviceArray, download, empty, upload, zeros

SETTLE_STEPS = 1


class ReducedSystem:
    """Holds the accepted state and a trial one, in the unit frame of `UnitFrame`."""

    def __init__(self, problem: Problem, start: Geometry, unit: float, huber_px: float):
        self.layout = layout = Layout(problem, unit)
        points, blocks = len(start.points), max(layout.block_count, 1)
        self._huber_px = min(huber_px, 1e100)
        # The last array of a state has the sum of each block's steps.
        self._state, self._trial = (
            (
                upload(start.poses.copy(), mat34d),
                upload(start.lenses.copy(), Lens),
                upload(start.motions.copy(), vec6d),
                upload(start.points.copy(), vec3d),
                zeros(blocks, vec6d),
            )
            for _ in range(2)
        )
        self._observations = upload(problem.views, i32), upload(problem.pixels, vec2d)
        self._point_observations = upload(problem.offsets, i32)
        self._owners = upload(layout.view_blocks, i32), _upload_padded(layout.families, vec2i)
        self._free = _upload_padded(layout.free, vec6d)
        self._terms = upload(layout.link_terms, i32), _upload_padded(layout.terms, i32)
        self._tasks = _upload_padded(layout.tasks, vec4i)
        self._entry_tasks = upload(layout.entry_tasks, i32)
        self._priors = (
            _upload_padded(layout.prior_hessians, mat6d),
            _upload_padded(layout.prior_gradients, vec6d),
        )
        row_entries = layout.row_entries if layout.block_count else [0, 0]
        self.rows = upload(row_entries, i32), _upload_padded(layout.entries_by_row, vec2i)
        self.link_points = _upload_padded(layout.link_points, i32)
        self.point_links = upload(layout.point_links, i32)
        self.links_by_point = _upload_padded(layout.links_by_point, vec2i)

        self._at_points = empty(points, mat3d), empty(points, vec3d)
        groups = -(-(points + blocks) // update.COSTS_PER_SUM)
        self._costs = empty(points + blocks, f64), empty(groups, f64), empty(1, f64)
        tasks, chunks = max(len(layout.tasks), 1), max(len(layout.chunk_links) - 1, 1)
        self._sums = empty(tasks, mat6d), empty(chunks, mat6d), empty(chunks, vec6d)
        self.links = empty(max(len(layout.link_points), 1), mat63d)
        self.hessians = empty(max(len(layout.entries), 1), mat6d)
        self.diagonals, self.factors = empty(blocks, mat6d), empty(blocks, mat6d)
        self.rhs = empty(blocks, vec6d)

    def reduce(self, damping: float) -> None:
        """Fill `links`, U's `hessians`, S's `diagonals` with their `factors`, and `rhs`."""
        *geometry, travelled = self._state
        reduction.factor_points(
            *geometry, *self._observations, self._point_observations,
            self._huber_px, damping, *self._at_points,
        )  # fmt: skip
        if self.layout.block_count:
            reduction.sum_chunks(
                *geometry, *self._observations, *self._owners, self._tasks, self.link_points,
                *self._terms, self._free, self._huber_px, *self._at_points, self.links, *self._sums,
            )  # fmt: skip
            reduction.finish_blocks(
                self._entry_tasks, *self.rows, *self._priors, travelled, self._free, damping,
                *self._sums, self.hessians, self.diagonals, self.factors, self.rhs,
            )  # fmt: skip

    def try_step(self, step: DeviceArray | None = None) -> float:
        """The cost after a step of the blocks, or of the points alone where there are no blocks."""
        update.take_step(
            *self._state, *self._owners, self.point_links, self.links_by_point, self.links,
            *self._at_points, zeros(1, vec6d) if step is None else step, *self._trial,
        )  # fmt: skip
        return self.trial_cost(SETTLE_STEPS)

    def trial_cost(self, settle_steps: int = 0) -> float:
        """The cost of the trial state, which starts equal to the accepted one."""
        update.total_cost(
            *self._trial, *self._observations, self._point_observations, *self.rows, *self._priors,
            self._huber_px, settle_steps, *self._costs,
        )  # fmt: skip
        return float(download(self._costs[-1])[0] + self.layout.prior_cost)

    def accept(self) -> None:
        self._state, self._trial = self._trial, self._state

    def geometry(self) -> Geometry:
        return Geometry(*map(download, self._state[:-1]))


def _upload_padded(values: np.ndarray, element: Any) -> DeviceArray:
    """With only points free there are no blocks, but a device array cannot be empty."""
    return upload(values, element) if len(values) else zeros(1, element)
