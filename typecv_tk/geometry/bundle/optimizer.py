"""Levenberg–Marquardt over a `Problem`, in a frame that hides the scene's units and origin."""

import math
from dataclasses import dataclass, replace

import numpy as np

from typecv_tk import checks
from typecv_tk.camera import centers
from typecv_tk.geometry.bundle import solvers
from typecv_tk.geometry.bundle.problem import Geometry, Problem
from typecv_tk.geometry.bundle.system import ReducedSystem
from typecv_tk.geometry.coordinates import center_and_radius
from typecv_tk.kernels.geometry.least_squares import FIRST_DAMPING, MAX_DAMPING, next_damping
from typecv_tk.progress import Advance, silent
from typecv_tk.results import result
from typecv_tk.runtime import on_device

# A mean cost below this is rounding error.
NEGLIGIBLE_COST = 1e-20


@dataclass(frozen=True)
class SolverOptions:
    """`huber_px` may be infinite. `tolerance` is the relative gain at which to stop."""

    huber_px: float
    max_iterations: int
    tolerance: float
    solver: str = "auto"
    max_cg_iterations: int = 500
    cg_tolerance: float = 0.03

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
        free_views = problem.free_views.copy()
        free_views[gauge[0]] = True
        problem = replace(problem, free_views=free_views)
    origin, radius = center_and_radius(start.points[:: len(start.points) // 256 + 1])
    unit_poses = start.poses.copy()
    unit_poses[:, :, 3] = (centers(start.poses) - origin) / radius
    unit_start = Geometry(unit_poses, start.lenses, (start.points - origin) / radius)
    system = ReducedSystem(problem, unit_start, min(options.huber_px, 1e100))
    summary = _descend(system, options, NEGLIGIBLE_COST * len(problem.views), advance)
    if not summary.cost < summary.initial_cost:
        return Geometry(start.poses.copy(), start.lenses.copy(), start.points.copy()), summary

    found = system.geometry()
    moved = np.zeros(len(start.poses), bool)
    moved[system.layout.block_owners[: system.layout.pose_block_count, 0]] = True
    if gauge is not None:
        found = _restore_gauge(found, unit_poses, *gauge)
        moved[gauge[0]] = False
    poses = found.poses
    poses[:, :, 3] = -np.einsum("nij,nj->ni", poses[:, :, :3], poses[:, :, 3] * radius + origin)
    poses[~moved] = start.poses[~moved]
    seen = np.diff(problem.offsets)[:, None] > 0
    points = np.where(seen, found.points * radius + origin, start.points)
    return Geometry(poses, found.lenses, points), summary


def _descend(
    system: ReducedSystem, options: SolverOptions, negligible: float, advance: Advance
) -> Summary:
    solver = _make_solver(system, options)
    cost = initial_cost = system.trial_cost()
    damping, iterations, failed_solves = FIRST_DAMPING, 0, 0
    reason = "converged" if cost <= negligible else None
    while reason is None and iterations < options.max_iterations:
        system.reduce(damping)
        step = solver.solve() if solver else None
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


def _make_solver(
    system: ReducedSystem, options: SolverOptions
) -> solvers.Cholesky | solvers.ConjugateGradients | None:
    count = system.layout.block_count
    if count == 0:
        return None
    name = solvers.better_solver(system.layout) if options.solver == "auto" else options.solver
    if name == "pcg":
        return solvers.ConjugateGradients(system, options.max_cg_iterations, options.cg_tolerance)
    if count > solvers.MAX_CHOLESKY_BLOCKS:
        raise ValueError(
            f"solver='cholesky' takes at most {solvers.MAX_CHOLESKY_BLOCKS} free views and"
            f" cameras, and there are {count}: use 'pcg'"
        )
    return solvers.Cholesky(system)


def _restore_gauge(found: Geometry, start: np.ndarray, anchor: int, scale_view: int) -> Geometry:
    """Poses here are [R | centre]."""
    before, after = start[:, :, 3], found.poses[:, :, 3]
    scale = math.dist(before[scale_view], before[anchor]) / math.dist(
        after[scale_view], after[anchor]
    )
    turn = start[anchor, :, :3].T @ found.poses[anchor, :, :3]

    def move(points: np.ndarray) -> np.ndarray:
        return np.einsum("ij,nj->ni", scale * turn, points - after[anchor]) + before[anchor]

    poses = np.concatenate([found.poses[:, :, :3] @ turn.T, move(after)[:, :, None]], axis=2)
    return Geometry(poses, found.lenses, move(found.points))
