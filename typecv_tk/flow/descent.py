"""Gauss–Newton descent of a warp on one level of a pyramid."""

from dataclasses import dataclass, replace

import numpy as np

from typecv_tk.flow import warps
from typecv_tk.flow.normal_equations import BIAS, Equations, Estimate, Frame, Objective, Problem
from typecv_tk.flow.pyramid import Level, Pyramid
from typecv_tk.kernels.flow.align import TEMPLATE
from typecv_tk.kernels.flow.sparse import UNRELATED

_LONGEST_STEP_PX = 2  # on any level; no linearisation holds further
_ROUGH_PX = 0.05  # a step so small ends any stage but the last
_PATIENCE = 6  # a coarse level goes back to its best after so many steps that do not better it
_SINGULAR = 1e-5  # the least eigenvalue of a Hessian that fixes the warp, over the greatest


@dataclass(frozen=True)
class State:
    """What one level hands to the next."""

    estimate: Estimate
    settled: bool = False
    residual: float = UNRELATED
    overlap: float = 0.0
    steps: tuple[tuple[np.ndarray, int, float], ...] = ()  # warp, level and residual


@dataclass(frozen=True)
class Descent:
    """The settings of one call of `align`."""

    family: str
    algorithm: warps.Algorithm
    objective: Objective
    iterations: int
    epsilon_px: float
    frame: Frame
    corners: np.ndarray  # of the template, in the frame's coordinates
    masks: Pyramid | None

    def refine(self, template: Level, image: Level, state: State) -> State:
        level, count = template.index, len(warps.GENERATORS[self.family])
        mask = self.masks[level] if self.masks else None
        problem = Problem(template, mask, image, self.frame, self.objective)
        # Far from the answer a supple warp goes astray, so the parameters are freed by and by.
        stages = [count] if state.steps or level == 0 else sorted({2, min(count, 4)})
        for free in stages:
            state = self._descend(problem, level, free, state)
        return state

    def _descend(self, problem: Problem, level: int, free: int, state: State) -> State:
        epsilon_px = max(self.epsilon_px, _ROUGH_PX) if level else self.epsilon_px
        best, estimate, moved_px, is_fixed = state, state.estimate, np.inf, False
        for done in range(self.iterations + 1):
            equations = problem.equations(estimate)
            if equations is None:
                return replace(state, settled=False)
            estimate, residual = equations.estimate, equations.residual
            steps = (*state.steps, (estimate.warp, level, residual)) if done else state.steps
            stops = moved_px <= epsilon_px
            state = State(estimate, stops and is_fixed, residual, equations.overlap, steps)
            if done <= 1 or residual < best.residual:
                best = state
            if level and len(steps) > len(best.steps) + _PATIENCE:
                return best
            if stops or done == self.iterations:
                break

            directions = self.algorithm.directions(self.family, estimate.warp)
            step, bias_step, is_fixed = self._solve(equations, directions, free)
            moved_px = self._reach(np.tensordot(step, directions, 1)) * 0.5**level
            share = _LONGEST_STEP_PX / max(moved_px, _LONGEST_STEP_PX)
            warp = self.algorithm.update(self.family, estimate.warp, share * step)
            estimate = replace(estimate, warp=warp, bias=estimate.bias + share * bias_step)
        return state

    def _solve(
        self, equations: Equations, directions: np.ndarray, free: int
    ) -> tuple[np.ndarray, float, bool]:
        """The step of the first `free` parameters, that of the bias, and whether they are fixed."""
        hessian = equations.hessian
        basis = np.pad(directions[:free].reshape(free, 9)[:, :8], ((0, 0), (0, 2)))
        # The bias is eliminated: it takes the weighted mean out of every row.
        means = self.objective.gain_bias * hessian[BIAS] / hessian[BIAS, BIAS]
        reduced = basis @ (hessian - np.outer(means, hessian[BIAS])) @ basis.T
        slope = basis @ (equations.slope - means * equations.slope[BIAS])
        solution, _, rank, _ = np.linalg.lstsq(reduced, -slope, _SINGULAR)
        bias_step = -float(means @ (solution @ basis))
        if self.objective.gradient == TEMPLATE:
            solution /= equations.estimate.gain  # the image's gradients are so many times stronger
        return np.pad(solution, (0, len(directions) - free)), bias_step, rank == free

    def _reach(self, change: np.ndarray) -> float:
        """How far a small change of a warp's entries moves a corner, in full-size pixels."""
        moved = self.corners @ change[:, :2].T + change[:, 2]
        moves = moved[:, :2] - self.corners * moved[:, 2:]
        return float(np.hypot(*moves.T).max() * self.frame.radius)
