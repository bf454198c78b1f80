"""Preconditioned conjugate gradients on the reduced system, which is never formed."""

import taichi as ti

from typecv_tk.kernels.bundle.reduction import gather_at_point, row_product
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.linalg import substitute
from typecv_tk.kernels.schedule import medium_tasks
from typecv_tk.kernels.types import (
    Array,
    Template,
    f64,
    i32,
    mat6d,
    mat63d,
    vec2i,
    vec3d,
    vec6d,
)

# The solver's scalars. ENERGY is rᵀ M⁻¹ r, and FACTOR is α or β, whichever comes next.
OUTCOME, ITERATIONS, TARGET, ENERGY, FACTOR = range(5)
SCALARS = 5
RUNNING, CONVERGED, BROKEN = range(3)


@ti.func
def _sum(values: Template):
    total = f64(0.0)
    for i in range(values.shape[0]):
        total += values[i]
    return total


@kernel
def start(
    factors: Array[mat6d],
    residual: Array[vec6d],
    direction: Array[vec6d],
    step: Array[vec6d],
    dots: Array[f64],
    scalars: Array[f64],
    tolerance: f64,
):
    """`residual` holds the right-hand side."""
    medium_tasks()
    for block in residual:
        step[block] = vec6d(0)
        direction[block] = substitute(factors[block], residual[block])
        dots[block] = direction[block].dot(residual[block])
    for _ in range(1):
        energy = _sum(dots)
        scalars[OUTCOME] = CONVERGED if energy == 0 else RUNNING
        scalars[ITERATIONS], scalars[TARGET], scalars[ENERGY] = 0, energy * tolerance**2, energy


@kernel
def iterate(
    factors: Array[mat6d],
    residual: Array[vec6d],
    direction: Array[vec6d],
    step: Array[vec6d],
    dots: Array[f64],
    scalars: Array[f64],
    row_entries: Array[i32],
    entries_by_row: Array[vec2i],
    hessians: Array[mat6d],
    block_chunks: Array[i32],
    chunk_links: Array[i32],
    link_points: Array[i32],
    point_links: Array[i32],
    links_by_point: Array[vec2i],
    links: Array[mat63d],
    at_points: Array[vec3d],
    at_chunks: Array[vec6d],
    product: Array[vec6d],
):
    """One iteration, or nothing once the solve has ended, so the host need not look every time."""
    medium_tasks()
    for p in at_points:
        if scalars[OUTCOME] == RUNNING:
            at_points[p] = gather_at_point((point_links, links_by_point, links), direction, p)
    medium_tasks()
    for chunk in at_chunks:
        if scalars[OUTCOME] == RUNNING:
            total = vec6d(0)
            for link in range(chunk_links[chunk], chunk_links[chunk + 1]):
                total += links[link] @ at_points[link_points[link]]
            at_chunks[chunk] = total
    medium_tasks()
    for block in product:
        total = row_product((row_entries, entries_by_row), hessians, direction, block)
        for chunk in range(block_chunks[block], block_chunks[block + 1]):
            total -= at_chunks[chunk]
        product[block], dots[block] = total, total.dot(direction[block])
    for _ in range(1):
        curvature = _sum(dots)
        if scalars[OUTCOME] == RUNNING:
            if curvature > 0:
                scalars[FACTOR] = scalars[ENERGY] / curvature
            else:
                scalars[OUTCOME] = BROKEN
    medium_tasks()
    for block in product:
        if scalars[OUTCOME] == RUNNING:
            step[block] = step[block] + scalars[FACTOR] * direction[block]
            remaining = residual[block] - scalars[FACTOR] * product[block]
            residual[block], product[block] = remaining, substitute(factors[block], remaining)
            dots[block] = product[block].dot(remaining)
    for _ in range(1):
        if scalars[OUTCOME] == RUNNING:
            energy = _sum(dots)
            scalars[FACTOR], scalars[ENERGY] = energy / scalars[ENERGY], energy
            scalars[ITERATIONS] = scalars[ITERATIONS] + 1
            if energy <= scalars[TARGET]:
                scalars[OUTCOME] = CONVERGED
    medium_tasks()
    for block in product:
        if scalars[OUTCOME] == RUNNING:
            direction[block] = product[block] + scalars[FACTOR] * direction[block]
