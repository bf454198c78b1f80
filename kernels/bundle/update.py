"""Takes a step and prices the result."""

import taichi as ti

from typecv_tk.kernels.bundle.observation import linearize_point, stepped
from typecv_tk.kernels.bundle.reduction import gather_at_point, row_product
from typecv_tk.kernels.geometry.least_squares import FIRST_DAMPING, damped
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.linalg import solve_positive
from typecv_tk.kernels.schedule import medium_tasks
from typecv_tk.kernels.types import (
    Array,
    Array2,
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

COSTS_PER_SUM = 256


@kernel
def take_step(
    poses: Array[mat34d],
    lenses: Array[Lens],
    motions: Array[vec6d],
    points: Array[vec3d],
    travelled: Array[vec6d],
    view_blocks: Array2[i32],
    families: Array[vec2i],
    point_links: Array[i32],
    links_by_point: Array[vec2i],
    links: Array[mat63d],
    inverse_factors: Array[mat3d],
    point_gradients: Array[vec3d],
    step: Array[vec6d],
    new_poses: Array[mat34d],
    new_lenses: Array[Lens],
    new_motions: Array[vec6d],
    new_points: Array[vec3d],
    new_travelled: Array[vec6d],
):
    """Move the views by their blocks' `step`, and the points by back-substitution."""
    medium_tasks()
    for view in poses:
        pose, lens, motion = poses[view], lenses[view], motions[view]
        for family in range(view_blocks.shape[1]):
            block = view_blocks[view, family]
            if block >= 0:
                pose, lens, motion = stepped(families[block][1], step[block], pose, lens, motion)
        new_poses[view], new_lenses[view], new_motions[view] = pose, lens, motion
    medium_tasks()
    for block in travelled:
        new_travelled[block] = travelled[block] + step[block]
    medium_tasks()
    for p in points:
        pull = point_gradients[p] + gather_at_point((point_links, links_by_point, links), step, p)
        new_points[p] = points[p] - inverse_factors[p].transpose() @ pull


@kernel
def total_cost(
    poses: Array[mat34d],
    lenses: Array[Lens],
    motions: Array[vec6d],
    points: Array[vec3d],
    travelled: Array[vec6d],
    views: Array[i32],
    pixels: Array[vec2d],
    point_observations: Array[i32],
    row_entries: Array[i32],
    entries_by_row: Array[vec2i],
    prior_hessians: Array[mat6d],
    prior_gradients: Array[vec6d],
    huber_px: f64,
    settle_steps: i32,
    costs: Array[f64],
    group_costs: Array[f64],
    total: Array[f64],
):
    """Every observation counts, in front of its camera or not: no step gains by losing one.

    First each point takes up to `settle_steps` Gauss–Newton steps of its own, while they help. A
    straight step leaves the points beside a curved valley, such as focal length against depth.
    `costs` has a place for each point, and then for how far each block has changed the priors'.
    """
    medium_tasks()
    for p in points:
        point = points[p]
        for step in range(settle_steps + 1):
            begin, end = point_observations[p], point_observations[p + 1]
            cost, hessian, gradient = linearize_point(
                (poses, lenses, motions), (views, pixels), begin, end, point, huber_px
            )
            if step == 0 or cost < costs[p]:
                points[p], costs[p] = point, cost
            change, _positive = solve_positive(damped(hessian, FIRST_DAMPING), gradient)
            point -= change
    medium_tasks()
    for block in travelled:
        pull = row_product((row_entries, entries_by_row), prior_hessians, travelled, block)
        costs[points.shape[0] + block] = travelled[block].dot(prior_gradients[block] + pull / 2)
    medium_tasks()
    for group in group_costs:
        first, cost = group * COSTS_PER_SUM, f64(0.0)
        for p in range(first, ti.min(first + COSTS_PER_SUM, costs.shape[0])):
            cost += costs[p]
        group_costs[group] = cost
    for _ in range(1):
        cost = f64(0.0)
        for group in range(group_costs.shape[0]):
            cost += group_costs[group]
        total[0] = cost
