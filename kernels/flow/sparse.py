"""Lucas–Kanade at chosen points, down the levels of a pyramid.

The template T is the window in the first image. Each iteration warps the second image by the flow
w, takes It = I(x + w) − T(x), and solves M Δw = −Σ g ∇T It, where M = Σ g ∇T ∇Tᵀ.
"""

from typing import Any, NamedTuple

import taichi as ti

from typecv_tk.kernels.flow import lanes, windows
from typecv_tk.kernels.flow.images import is_somewhere
from typecv_tk.kernels.flow.lanes import LANES, RUN
from typecv_tk.kernels.flow.tensor import eigenvalues
from typecv_tk.kernels.flow.windows import Image, Shape, Window
from typecv_tk.kernels.launch import simd_kernel
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import Array, Array2, Array3, Template, f32, i32, vec2, vec3, vec4i

CONVERGED, FLAT, OUTSIDE, UNSETTLED = range(4)
# What is known of a point. COARSE_RESIDUAL is the least on the levels above the finest, or 0.
SMALLER, LARGER, RESIDUAL, COARSE_RESIDUAL, MEAN_ABS_IT, OUTCOME = range(6)
Fit: Any = ti.types.vector(6, f32)

Rules: Any = ti.types.struct(
    iterations=i32,
    epsilon_px=f32,
    min_eigenvalue=f32,
    min_roundness=f32,  # the smaller eigenvalue over the larger
    gain_bias=i32,
    history=i32,
    search=i32,
    coarsest=i32,
)

Run: Any = ti.types.struct(flow=vec2, outcome=i32, residual=f32, mean_abs_it=f32)

_BELLS = len(Shape.members) + len(Rules.members) + RUN  # where the settings' weights start

NO_STEP = -1.0  # ends a level's history
UNRELATED = 2**0.5  # the residual between two patches that have nothing in common
_SINGULAR, _LEAST_GAIN = 1e-6, 0.01
_COARSE_SLACK = 10  # a coarse level need only bring the next one near
_SETTLED_PX = 0.01  # out of iterations with no more than this left to go, a run has converged
# A search tries a square grid of starts, when the fit from the given one is poor.
_POOR_RESIDUAL, _GRID_SIDE, _GRID_STEP_PX = 0.4, 9, 1.5


class _Task(NamedTuple):
    """What stays the same while one point is tracked. It exists only while a kernel compiles."""

    window: Window
    image: Any
    centre: Any
    rules: Any
    history: Any
    point: Any
    level: Any


def pack(**settings: float) -> list[float]:
    """A `Shape` and `Rules` as one list. A launch takes twice as long with structs as arguments.

    The weights of the finest level's window must follow, and then those of the others. A run may
    overhang them into the zeros.
    """
    return [settings[name] for name in (*Shape.members, *Rules.members)] + [0] * RUN


@ti.func
def _unpack(struct: Template, values: Template, start: Template):
    return struct(*[values[start + k] for k in ti.static(range(len(struct.members)))])


@ti.func
def _solve(diagonal, off_diagonal, b):
    """Δ with M Δ = b, for a structure tensor M that may be singular."""
    scale = 1 / ti.max(diagonal.sum(), 1e-30)
    d, o = diagonal * scale + _SINGULAR, off_diagonal * scale
    return (d.yx * b - o * b.yx) * (scale / (d.x * d.y - o * o))


@ti.func
def _step(patch: Template, difference: Template, gain_bias: Template):
    """The Gauss–Newton step, and the RMS difference over the template's contrast."""
    mean_f, b = patch.mean_f, difference.mean_f_it.xy
    diagonal, off_diagonal = patch.mean_squares.xy, patch.mean_products.x
    variance = ti.max(patch.mean_squares.z - mean_f.z**2, 1e-30)
    mismatch = difference.mean_it_it / variance
    if gain_bias:
        # In I(x + w) = gain · T(x) + bias, the bias explains the means, and the gain explains
        # whatever looks like T. The motion is left with the rest.
        t_gradient = patch.mean_products.yz - mean_f.xy * mean_f.z
        t_it = (difference.mean_f_it.z - mean_f.z * difference.mean_it) / variance
        explained = t_gradient / variance
        diagonal = diagonal - mean_f.xy * mean_f.xy - t_gradient * explained
        off_diagonal -= mean_f.x * mean_f.y + t_gradient.x * explained.y
        b = b - mean_f.xy * difference.mean_it - t_gradient * t_it
        mismatch -= difference.mean_it**2 / variance
        gain = ti.sqrt(ti.max(1 + 2 * t_it + mismatch, 0))  # the ratio of the two contrasts
        if gain > _LEAST_GAIN:
            b, mismatch = b / gain, ti.max(mismatch - (gain - 1) ** 2, 0) / gain
        else:
            b, mismatch = vec2(0), UNRELATED**2
    return _solve(diagonal, off_diagonal, -1 * b), ti.sqrt(mismatch)


@ti.func
def _iterate(task: Template, patch: Template, box, start, iterations):
    """Warp, compare and step from the flow `start`, until a step is small."""
    window = ti.static(task.window)
    rules = task.rules
    run, last_step = Run(start, UNSETTLED, UNRELATED, 0), vec2(0)
    # The last pass takes no step. It measures the residual, which coarse levels can do without.
    for done in range(iterations + 1):
        corner, seen = windows.locate(window, task.image, task.centre + run.flow)
        # The box only shrinks, or a window on the border could flip between two answers.
        box = windows.overlap(box, seen)
        if windows.is_empty(box):
            run.outcome, run.residual = OUTSIDE, UNRELATED
            break
        if (box - patch.box).norm_sqr() > 0:
            patch = windows.measure(window, box)
        difference = windows.compare(window, patch, task.image, corner)
        step, residual = _step(patch, difference, rules.gain_bias)

        if rules.history and done > 0 and window.lane == 0:
            lanes.put(task.history, (task.point, task.level, done - 1), vec3(run.flow, residual))
            task.history[task.point, task.level, done][2] = NO_STEP
        if task.level == 0 or run.outcome != CONVERGED:
            run.residual, run.mean_abs_it = residual, difference.mean_abs_it
        if run.outcome == CONVERGED or done == iterations:
            run.outcome = ti.select(step.norm() <= _SETTLED_PX, CONVERGED, run.outcome)
            break

        # Differences understate sharp gradients, so steps may overshoot and turn back.
        if step.dot(last_step) < -0.5 * last_step.norm_sqr():
            step *= 0.5
        run.flow, last_step = run.flow + step, step
        if step.norm() <= rules.epsilon_px * ti.select(task.level > 0, _COARSE_SLACK, 1):
            run.outcome = CONVERGED
            if task.level > 0 and not rules.history:
                break
    return run


@ti.func
def _search(task: Template, patch: Template, guess):
    """Iterate from the guess. If that fits poorly, look over a grid, and iterate from its best."""
    rules = task.rules
    probes = ti.select(rules.search and task.level == rules.coarsest, _GRID_SIDE**2, 0)
    best, box, whole_weight = Run(), patch.box, patch.weight
    start, least = guess, UNRELATED
    # One loop serves all three stages, since each call of `_iterate` would be compiled anew.
    for attempt in range(-1, probes + 1):
        is_probe = 0 <= attempt < probes
        node = vec2(attempt % _GRID_SIDE, attempt // _GRID_SIDE) - _GRID_SIDE // 2
        begin = ti.select(is_probe, guess + _GRID_STEP_PX * node, start)
        run = _iterate(task, patch, box, begin, ti.select(is_probe, 0, rules.iterations))
        if not is_probe:
            best, least = run, run.residual
        elif run.residual < least and patch.weight > 0.5 * whole_weight:
            start, least = begin, run.residual
        nothing_better = attempt == probes - 1 and least == best.residual
        if best.residual < _POOR_RESIDUAL or nothing_better:
            break
    return best


@ti.func
def _refine(task: Template, first: Template, guess):
    """A point's run on one level, and the eigenvalues of its window."""
    corner, box = windows.locate(task.window, first, task.centre)
    inner = box + vec4i(1, 1, -1, -1)  # the outermost cells have no gradient
    run, smaller, larger = Run(guess, OUTSIDE, UNRELATED, 0), 0.0, 0.0
    if not windows.is_empty(inner):
        windows.take_template(task.window, first, corner, box)
        patch = windows.measure(task.window, inner)
        squares = patch.mean_squares
        smaller, larger = eigenvalues(squares.x, patch.mean_products.x, squares.y)
        run.outcome, run.residual = FLAT, 0  # a flat window speaks against no flow
        if smaller > task.rules.min_eigenvalue and smaller >= task.rules.min_roundness * larger:
            run = _search(task, patch, guess)
    return run, smaller, larger


@simd_kernel
def descend(
    pixels0: Array[None],
    pixels1: Array[None],
    layouts: Array2[vec4i],
    finest: i32,
    unit0: f32,
    unit1: f32,
    points: Array[vec2],
    flows: Array[vec2],
    fits: Array[Fit],
    history: Array3[vec3],
    scratch: Array[f32],
    settings: Array[f32],
    teams: i32,
    taps: Template,
):
    """Improve each point's flow on some levels, whose `layouts` in each image start at `finest`.

    Points and flows are in full-size pixels, the history is not.
    """
    ti.loop_config(block_dim=ti.static(1 if on_cpu() else 64))
    for thread in range(teams * LANES.team):
        team, lane = thread // LANES.team, thread % LANES.team
        shape = _unpack(Shape, settings, 0)
        rules = _unpack(Rules, settings, ti.static(len(Shape.members)))
        start = team * windows.PLANES * shape.plane
        share = (points.shape[0] + teams - 1) // teams
        for i in range(team * share, ti.min((team + 1) * share, points.shape[0])):
            flow, fit = lanes.get(flows, i), lanes.get(fits, i)
            point = lanes.get(points, i)
            if not is_somewhere(point):
                fit = Fit(0, 0, UNRELATED, UNRELATED, 0, OUTSIDE)
            for done in range(ti.select(is_somewhere(point), layouts.shape[0], 0)):
                row = layouts.shape[0] - 1 - done
                level, scale = finest + row, f32(1 << (finest + row))
                bell = _BELLS + ti.select(level == 0, 0, shape.pitch + shape.height + 2)
                window = ti.static(Window(scratch, shape, start, lane, settings, bell, taps))
                layout0, layout1 = [lanes.get(layouts, (row, k)) for k in ti.static((0, 1))]
                centre = point / scale
                first = ti.static(Image(pixels0, layout0, unit0))
                second = ti.static(Image(pixels1, layout1, unit1))
                task = ti.static(_Task(window, second, centre, rules, history, i, level))
                run, smaller, larger = _refine(task, first, flow / scale)

                coarse = ti.select(level == rules.coarsest, 0.0, fit[COARSE_RESIDUAL])
                if level > 0 and (level == rules.coarsest or run.residual < coarse):
                    coarse = run.residual
                fit = Fit(smaller, larger, run.residual, coarse, run.mean_abs_it, run.outcome)
                if level == 0 or run.outcome != OUTSIDE:
                    flow = run.flow * scale
            lanes.team_wait()
            if lane == 0:
                lanes.put(flows, i, flow)
                lanes.put(fits, i, fit)
