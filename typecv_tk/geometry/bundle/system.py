"""A problem on the device: its state, its reduced system, and the step from one to the next."""

from typing import Any

import numpy as np

from typecv_tk.geometry.bundle.problem import Geometry, Layout, Problem
from typecv_tk.kernels.bundle import reduction, update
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
    vec6d,
)
from typecv_tk.runtime import DeviceArray, download, empty, upload, zeros

SETTLE_STEPS = 1


class ReducedSystem:
    """Holds the accepted state and a trial one. Poses here are [R | centre]."""

    def __init__(self, problem: Problem, start: Geometry, huber_px: float):
        self.layout = layout = Layout(problem)
        self._huber_px = huber_px
        self._state, self._trial = (
            (
                upload(start.poses.copy(), mat34d),
                upload(start.lenses.copy(), vec6d),
                upload(start.points.copy(), vec3d),
            )
            for _ in range(2)
        )
        self._observations = (
            upload(problem.view_lens, i32),
            upload(problem.views, i32),
            upload(problem.pixels, vec2d),
        )
        self._point_observations = upload(problem.offsets, i32)
        priors = [problem.prior_lenses, problem.prior_precision, problem.free_lenses]
        self._priors = upload(np.stack(priors, axis=1), reduction.Prior)
        self._terms = upload(layout.link_terms, i32), _upload_padded(layout.terms, i32)
        self.block_owners = _upload_padded(layout.block_owners, vec2i)
        self.block_chunks = upload(layout.block_chunks, i32)
        self.chunk_links = upload(layout.chunk_links, i32)
        self.link_points = _upload_padded(layout.link_points, i32)
        self.point_links = upload(layout.point_links, i32)
        self.links_by_point = _upload_padded(layout.links_by_point, vec2i)

        points, blocks = len(start.points), max(layout.block_count, 1)
        self._at_points = empty(points, mat3d), empty(points, vec3d)
        groups = -(-points // update.POINTS_PER_SUM)
        self._costs = empty(points, f64), empty(groups, f64), empty(1, f64)
        self._sums = empty((max(len(layout.chunk_links) - 1, 1), reduction.SUMS), f64)
        self.links = empty(max(len(layout.link_points), 1), mat63d)
        self.blocks, self.rhs = empty((blocks, 4), mat6d), empty(blocks, vec6d)

    def reduce(self, damping: float) -> None:
        """Fill `links`, `blocks` and `rhs` for the accepted state."""
        layout = self.layout
        reduction.factor_points(
            *self._state, *self._observations, self._point_observations,
            self._huber_px, damping, *self._at_points,
        )  # fmt: skip
        if layout.block_count:
            reduction.sum_chunks(
                *self._state, *self._observations, self._priors,
                self.chunk_links, self.link_points, *self._terms,
                int(layout.block_links[layout.pose_block_count]), self._huber_px,
                *self._at_points, self.links, self._sums,
            )  # fmt: skip
            reduction.finish_blocks(
                self._state[1], self._priors, self.block_owners, self.block_chunks,
                layout.pose_block_count, damping, self._sums, self.blocks, self.rhs,
            )  # fmt: skip

    def try_step(self, step: DeviceArray | None = None) -> float:
        """The cost after a step of the blocks, or of the points alone where there are no blocks."""
        update.take_step(
            *self._state, self.block_owners, self.layout.pose_block_count, self.layout.block_count,
            self.point_links, self.links_by_point, self.links, *self._at_points,
            zeros(1, vec6d) if step is None else step, *self._trial,
        )  # fmt: skip
        return self.trial_cost(SETTLE_STEPS)

    def trial_cost(self, settle_steps: int = 0) -> float:
        """The cost of the trial state, which starts equal to the accepted one."""
        update.total_cost(
            *self._trial, *self._observations, self._point_observations, self._priors,
            self._huber_px, settle_steps, *self._costs,
        )  # fmt: skip
        return float(download(self._costs[-1])[0])

    def accept(self) -> None:
        self._state, self._trial = self._trial, self._state

    def geometry(self) -> Geometry:
        return Geometry(*map(download, self._state))


def _upload_padded(values: np.ndarray, element: Any) -> DeviceArray:
    """With only points free there are no blocks, but a device array cannot be empty."""
    return upload(values, element) if len(values) else zeros(1, element)
