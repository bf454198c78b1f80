"""Takes a step and prices the result."""

import taichi as ti

from typecv_tk.kernels.bundle.observation import lens_offset, linearize_point, moved_lens
from typecv_tk.kernels.bundle.reduction import Prior, gather_at_point, prior_row
from typecv_tk.kernels.geometry.least_squares import FIRST_DAMPING, damped
from typecv_tk.kernels.geometry.rotation import join, small_rotation, split
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.linalg import solve_positive
from typecv_tk.kernels.schedule import medium_tasks
from typecv_tk.kernels.types import (
    Array,
    f64,
    i32,
    mat3d,
    mat34d,
    mat63d,
    vec2d,
    vec2i,
    vec3d,
    vec6d,
)

POINTS_PER_SUM = 256


@kernel
def take_step(
    poses: Array[mat34d],
    lenses: Array[vec6d],
    points: Array[vec3d],
    block_owners: Array[vec2i],
    pose_block_count: i32,
    block_count: i32,
    point_links: Array[i32],
    links_by_point: Array[vec2i],
    links: Array[mat63d],
    inverse_factors: Array[mat3d],
    point_gradients: Array[vec3d],
    step: Array[vec6d],
    new_poses: Array[mat34d],
    new_lenses: Array[vec6d],
    new_points: Array[vec3d],
):
    """Move the blocks by `step` and the points by back-substitution. Writes nothing fixed."""
    medium_tasks()
    for block in range(block_count):
        owner, change = block_owners[block][0], step[block]
        if block < pose_block_count:
            rotation, center = split(poses[owner])
            new_poses[owner] = join(small_rotation(change[:3]) @ rotation, center + change[3:])
        else:
            new_lenses[owner] = moved_lens(lenses[owner], change)
    medium_tasks()
    for p in points:
        pull = point_gradients[p] + gather_at_point((point_links, links_by_point, links), step, p)
        new_points[p] = points[p] - inverse_factors[p].transpose() @ pull


@kernel
def total_cost(
    poses: Array[mat34d],
    lenses: Array[vec6d],
    points: Array[vec3d],
    view_lens: Array[i32],
    views: Array[i32],
    pixels: Array[vec2d],
    point_observations: Array[i32],
    priors: Array[Prior],
    huber_px: f64,
    settle_steps: i32,
    point_costs: Array[f64],
    group_costs: Array[f64],
    total: Array[f64],
):
    """Every observation counts, in front of its camera or not: no step gains by losing one.

    First each point takes up to `settle_steps` Gauss–Newton steps of its own, while they help. A
    straight step leaves the points beside a curved valley, such as focal length against depth.
    """
    medium_tasks()
    for p in points:
        point = points[p]
        for step in range(settle_steps + 1):
            begin, end = point_observations[p], point_observations[p + 1]
            cost, hessian, gradient = linearize_point(
                (poses, lenses), (view_lens, views, pixels), begin, end, point, huber_px
            )
            if step == 0 or cost < point_costs[p]:
                points[p], point_costs[p] = point, cost
            change, _positive = solve_positive(damped(hessian, FIRST_DAMPING), gradient)
            point -= change
    medium_tasks()
    for group in group_costs:
        first, cost = group * POINTS_PER_SUM, f64(0.0)
        for p in range(first, ti.min(first + POINTS_PER_SUM, points.shape[0])):
            cost += point_costs[p]
        group_costs[group] = cost
    for _ in range(1):
        cost = f64(0.0)
        for group in range(group_costs.shape[0]):
            cost += group_costs[group]
        for lens in range(lenses.shape[0]):
            offset = lens_offset(lenses[lens], prior_row(priors[lens], 0))
            cost += prior_row(priors[lens], 1).dot(offset * offset) / 2
            if lenses[lens][0] <= 0 or lenses[lens][1] <= 0:  # no camera has such a focal length
                cost = f64(1e300)
        total[0] = cost
