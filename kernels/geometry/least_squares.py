"""Levenberg–Marquardt: the damping policy of the toolkit, and a small problem in one thread."""

import taichi as ti

from typecv_tk.kernels.linalg import solve_positive
from typecv_tk.kernels.types import Template, f64

FIRST_DAMPING = 1e-4
MIN_DAMPING = 1e-10
MAX_DAMPING = 1e8


@ti.pyfunc
def next_damping(damping, accepted):
    """Bundle adjustment calls this on the host."""
    return max(damping / 5, MIN_DAMPING) if accepted else damping * 10


@ti.func
def damped(hessian, damping):
    """Marquardt's scaling, which makes a step independent of the units of the unknowns."""
    result = hessian
    for i in ti.static(range(hessian.n)):
        result[i, i] += damping * hessian[i, i] + f64(1e-24)
    return result


@ti.func
def refine(model: Template, start, data: Template, begin, end, max_error, iterations):
    """Minimise the robust cost of the rows begin..end, from `start`.

    A row costs e² / (1 + e²/T²) up to the threshold T, and no more beyond it, so that rows join
    and leave the consensus as the model moves.
    """
    limit = f64(max_error) ** 2
    best, trial = start, start
    best_cost, damping = f64(1e300), f64(FIRST_DAMPING)
    best_hessian = ti.Matrix.zero(f64, model.DOF, model.DOF)
    best_gradient = ti.Vector.zero(f64, model.DOF)
    for _ in range(iterations + 1):
        cost = f64(0.0)
        hessian = ti.Matrix.zero(f64, model.DOF, model.DOF)
        gradient = ti.Vector.zero(f64, model.DOF)
        for i in range(begin, end):
            residual, jacobian, counts = model.linearize(trial, data, i)
            squared = residual.norm_sqr()
            if counts and squared < limit:
                shrink = limit / (limit + squared)
                weighted = jacobian.transpose() * (shrink * shrink)
                cost += squared * shrink
                hessian += weighted @ jacobian
                gradient += weighted @ residual
            else:
                cost += limit / 2
        gain = best_cost - cost
        if gain > 0:
            best, best_cost, best_hessian, best_gradient = trial, cost, hessian, gradient
        damping = next_damping(damping, gain > 0)
        step, _positive = solve_positive(damped(best_hessian, damping), -best_gradient)
        if -step.dot(best_gradient) <= 1e-5 * best_cost + 1e-18 * limit:
            break
        trial = model.retract(best, step, data)
    return best
