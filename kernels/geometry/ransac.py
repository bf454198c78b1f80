"""One round of RANSAC over many problems at once."""

from typing import Any

import taichi as ti

from typecv_tk.kernels.geometry.least_squares import refine
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.random import draw_below
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, f64, i32, mat34d, u8, u32, vec4

Row: Any = ti.types.vector(6, f32)
# The cost of the best trial as it was drawn; the cost and inlier count of the best refined one.
Score: Any = ti.types.vector(3, f32)
NO_COST = 1e30
REFINEMENTS = 25


@kernel
def run_trials(
    model: Template,
    rows: Array[Row],
    offsets: Array[i32],
    contexts: Array[vec4],
    seeds: Array[u32],
    active: Array[i32],
    first_trial: i32,
    max_error: f32,
    trial_models: Array2[mat34d],
    trial_costs: Array2[f32],
    scores: Array[Score],
):
    """Draw and score trials for the active problems; drop those that an earlier round beats."""
    heavy_tasks()
    for slot, trial in trial_costs:
        problem = active[slot]
        begin, end, context = offsets[problem], offsets[problem + 1], contexts[problem]
        sample = _draw_sample(model, rows, begin, end, seeds[problem], first_trial + trial)
        solutions, count = model.solve(sample, context.cast(f64))
        to_beat = scores[problem][0]
        trial_costs[slot, trial] = NO_COST
        for k in range(count):
            solution = ti.Matrix(
                [
                    [solutions[k, 4 * i + j] for j in ti.static(range(4))]
                    for i in ti.static(range(3))
                ]
            )
            cost = f32(0.0)
            for i in range(begin, end):
                cost += _truncated(
                    model.squared_error(solution.cast(f32), rows[i], context), max_error
                )
                if cost >= to_beat:
                    break
            if cost < to_beat:
                to_beat = cost
                trial_costs[slot, trial] = cost
                trial_models[slot, trial] = solution


@kernel
def keep_winners(
    model: Template,
    rows: Array[Row],
    offsets: Array[i32],
    contexts: Array[vec4],
    active: Array[i32],
    max_error: f32,
    trial_models: Array2[mat34d],
    trial_costs: Array2[f32],
    scores: Array[Score],
    best_models: Array[mat34d],
    inliers: Array[u8],
):
    """Refine each problem's best new trial, the earliest of equals, and keep it if it leads."""
    heavy_tasks()
    for slot in active:
        problem = active[slot]
        begin, end, context = offsets[problem], offsets[problem + 1], contexts[problem]
        score, winner = scores[problem], -1
        for trial in range(trial_costs.shape[1]):
            if trial_costs[slot, trial] < score[0]:
                score[0], winner = trial_costs[slot, trial], trial
        if winner >= 0:
            start = trial_models[slot, winner]
            refined = refine(model, start, (rows, context), begin, end, max_error, REFINEMENTS)
            # The first pass scores; only a model that wins takes the second, which marks.
            for marking in range(2):
                cost, count = f32(0.0), 0
                for i in range(begin, end):
                    squared = model.squared_error(refined.cast(f32), rows[i], context)
                    cost += _truncated(squared, max_error)
                    count += i32(squared < max_error**2)
                    if marking:
                        inliers[i] = u8(squared < max_error**2)
                if cost >= score[1]:
                    break
                if marking:
                    score[1], score[2] = cost, f32(count)
                    best_models[problem] = refined
        scores[problem] = score


@kernel
def measure_rows(
    model: Template,
    rows: Array[Row],
    owners: Array[i32],
    contexts: Array[vec4],
    models: Array[mat34d],
    squared_errors: Array[f32],
):
    """Each row's error under the model of the problem that owns it."""
    light_tasks()
    for i in rows:
        squared_errors[i] = model.squared_error(
            models[owners[i]].cast(f32), rows[i], contexts[owners[i]]
        )


@ti.func
def _truncated(squared_error, max_error):
    return squared_error if squared_error < max_error**2 else max_error**2


@ti.func
def _draw_sample(model: Template, rows: Template, begin, end, seed, trial):
    """Distinct rows; a repeated draw moves on to the next free row."""
    size = ti.static(model.SAMPLE_SIZE)
    chosen = ti.Vector([-1] * size)
    sample = ti.Matrix.zero(f64, size, 6)
    for k in range(size):
        index = draw_below(seed, trial * size + k, end - begin)
        while (chosen == index).any():
            index = (index + 1) % (end - begin)
        chosen[k] = index
        for j in ti.static(range(6)):
            sample[k, j] = f64(rows[begin + index][j])
    return sample
