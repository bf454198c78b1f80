"""Levenberg–Marquardt over a `Problem`."""

import math
from dataclasses import dataclass

import numpy as np

from typecv_tk import checks
from typecv_tk.geometry.bundle import solvers
from typecv_tk.geometry.bundle.frames import UnitFrame, with_gauge_restored
from typecv_tk.geometry.bundle.problem import Geometry, Problem
from typecv_tk.geometry.bundle.system import ReducedSystem
from typecv_tk.kernels.geometry.least_squares import FIRST_DAMPING, MAX_DAMPING, next_damping
from typecv_tk.progress import Advance, silent
from typecv_tk.results import result
from typecv_tk.runtime import on_device

# A mean cost below this is rounding error.
NEGLIGIBLE_COST = 1e-20


@dataclass(frozen=True)
class SolverOptions:
    """`huber_px` may be infinite. `tolerance` is the relative gain at which to stop.

    Damping holds back the modes that the observations tell least, such as a long path's bend, and
    its small gains then pass for convergence. A solve that starts near the minimum wants little.
    PCG hardly finds those modes either, so "auto" leaves it for a sparse factorisation once it
    fails, or from the start if the solve `is_final`.
    """

    huber_px: float
    max_iterations: int
    tolerance: float
    solver: str = "auto"
    max_cg_iterations: int = 500
    cg_tolerance: float = 0.03
    first_damping: float = FIRST_DAMPING
    is_final: bool = False

    def __post_init__(self) -> None:
        checks.integer("max_iterations", self.max_iterations, 0)
        checks.number("tolerance", self.tolerance, 0, 1)
        checks.choice("solver", self.solver, ("auto", "cholesky", "pcg"))
        checks.integer("max_cg_iterations", self.max_cg_iterations, 1)
        checks.positive("cg_tolerance", self.cg_tolerance, 1)


@result
class Summary:
    """How a solve went. Costs are half the sum of the (robust) squared pixel errors."""

    cost: float
    initial_cost: float
    reason: str
    solver: str
    iterations: int
    cg_iterations: int
    failed_solves: int


@on_device
def optimize(
    problem: Problem,
    start: Geometry,
    options: SolverOptions,
    gauge: tuple[int, int] | None,
    advance: Advance = silent,
) -> tuple[Geometry, Summary]:
    """Adjust what is free; the rest comes back bit for bit.

    `gauge` names an anchor and a scale view, for a problem whose fixed views do not hold it. The
    anchor then floats with the rest, which PCG solves in far fewer iterations, and a similarity
    takes the result back to the anchor's pose and its distance from the scale view.
    """
    if gauge is not None:
        problem = problem.with_pose(gauge[0], free=True)
    frame = UnitFrame(start.points)
    inside = frame.enter(start)
    system = ReducedSystem(problem, inside, frame.unit, options.huber_px)
    summary = _descend(system, options, NEGLIGIBLE_COST * len(problem.views), advance)
    if not summary.cost < summary.initial_cost:
        return Geometry(*(array.copy() for array in vars(start).values())), summary

    found, moved = system.geometry(), system.layout.view_blocks[:, 0] >= 0
    if gauge is not None:
        found = with_gauge_restored(found, inside, *gauge)
        moved[gauge[0]] = False
    stepped = (found.motions != inside.motions).any(axis=1)
    found, unseen = frame.leave(found), np.diff(problem.offsets) == 0
    found.poses[~moved], found.motions[~stepped] = start.poses[~moved], start.motions[~stepped]
    found.points[unseen] = start.points[unseen]
    return found, summary


def _descend(
    system: ReducedSystem, options: SolverOptions, negligible: float, advance: Advance
) -> Summary:
    solver = _make_solver(system, options)
    may_switch = options.solver == "auto" and isinstance(solver, solvers.ConjugateGradients)
    cost = initial_cost = system.trial_cost()
    damping, iterations, failed_solves = options.first_damping, 0, 0
    reason = "converged" if cost <= negligible else None
    while reason is None and iterations < options.max_iterations:
        system.reduce(damping)
        step = solver.solve() if solver else None
        if step is None and may_switch:
            may_switch = False
            if exact := solvers.exact_solver(system, may_be_sparse=True):
                solver = exact
                continue
        failed = solver is not None and step is None
        gain = -math.inf if failed else cost - (trial_cost := system.try_step(step))
        if gain > 0:
            system.accept()
            cost = trial_cost
        damping = next_damping(damping, gain > 0)
        iterations, failed_solves = iterations + 1, failed_solves + failed
        if abs(gain) <= options.tolerance * cost or cost <= negligible:
            reason = "converged"
        elif damping > MAX_DAMPING:
            reason = "solver failed" if failed else "no better step"
        advance(1)
    name, cg_iterations = (solver.name, solver.cg_iterations) if solver else ("points only", 0)
    return Summary(
        cost,
        initial_cost,
        reason or "max iterations",
        name,
        iterations,
        cg_iterations,
        failed_solves,
    )


def _make_solver(system: ReducedSystem, options: SolverOptions) -> solvers.Solver | None:
    if system.layout.block_count == 0:
        return None
    if options.solver == "cholesky":
        return solvers.Cholesky(system)
    exact = solvers.exact_solver(system, options.is_final) if options.solver == "auto" else None
    return exact or solvers.ConjugateGradients(
        system, options.max_cg_iterations, options.cg_tolerance
    )
