"""Linearises the problem and eliminates the points."""

import taichi as ti

from typecv_tk.kernels.bundle.observation import by_block, linearize, linearize_point
from typecv_tk.kernels.geometry.least_squares import damped
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.linalg import cholesky
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks, medium_tasks
from typecv_tk.kernels.types import (
    Array,
    Array2,
    Template,
    f64,
    i32,
    mat3d,
    mat6d,
    mat34d,
    mat63d,
    vec2d,
    vec2i,
    vec3d,
    vec4i,
    vec6d,
)


@kernel
def factor_points(
    poses: Array[mat34d],
    lenses: Array[Lens],
    motions: Array[vec6d],
    points: Array[vec3d],
    views: Array[i32],
    pixels: Array[vec2d],
    point_observations: Array[i32],
    huber_px: f64,
    damping: f64,
    inverse_factors: Array[mat3d],
    point_gradients: Array[vec3d],
):
    """L⁻¹ and L⁻¹ g for each point."""
    medium_tasks()
    for p in points:
        begin, end = point_observations[p], point_observations[p + 1]
        _cost, hessian, gradient = linearize_point(
            (poses, lenses, motions), (views, pixels), begin, end, points[p], huber_px
        )
        # The floor keeps a point with one ray solvable, whichever way that ray lies.
        floor = 1e-12 * hessian.trace() * ti.Matrix.identity(f64, 3)
        lower, positive = cholesky(damped(hessian + floor, damping))
        lower[0, 1], lower[0, 2], lower[1, 2] = 0, 0, 0
        inverse = lower.inverse() if positive else mat3d(0)
        inverse_factors[p], point_gradients[p] = inverse, inverse @ gradient


@kernel
def sum_chunks(
    poses: Array[mat34d],
    lenses: Array[Lens],
    motions: Array[vec6d],
    points: Array[vec3d],
    views: Array[i32],
    pixels: Array[vec2d],
    view_blocks: Array2[i32],
    families: Array[vec2i],
    tasks: Array[vec4i],
    link_points: Array[i32],
    link_terms: Array[i32],
    terms: Array[i32],
    free: Array[vec6d],
    huber_px: f64,
    inverse_factors: Array[mat3d],
    point_gradients: Array[vec3d],
    links: Array[mat63d],
    hessians: Array[mat6d],
    eliminated: Array[mat6d],
    rhs: Array[vec6d],
):
    """A task (a, b, first link, last link) is a chunk of block a, and sums its share of U's entry.

    Those with a = b come first, and also give Z for each link, and their shares of Σ Z Zᵀ and of
    the right-hand side. A block's family is its column of `view_blocks`, and its kind.
    """
    heavy_tasks()
    for task in tasks:
        a, b, begin, end = tasks[task]
        hessian, own, pull = mat6d(0), mat6d(0), vec6d(0)
        for link in range(begin, end):
            p = link_points[link]
            cross = mat63d(0)
            for term in range(link_terms[link], link_terms[link + 1]):
                i = terms[term]
                if view_blocks[views[i], families[b][0]] == b:
                    at = linearize(
                        (poses, lenses, motions), (views, pixels), i, points[p], huber_px
                    )
                    by_a = by_block(families[a][1], lenses[views[i]], at)
                    by_b = by_a
                    if a == b:
                        cross += by_a.transpose() @ at.by_point
                        pull -= by_a.transpose() @ at.residual
                    else:
                        by_b = by_block(families[b][1], lenses[views[i]], at)
                    hessian += by_a.transpose() @ by_b
            if a == b:
                z = (cross @ inverse_factors[p].transpose()) * free[a].outer_product(vec3d(1))
                links[link] = z
                own += z @ z.transpose()
                pull += z @ point_gradients[p]
        hessian *= free[a].outer_product(free[b])
        hessians[task] = hessian if a <= b else hessian.transpose()
        if a == b:
            eliminated[task], rhs[task] = own, pull * free[a]


@kernel
def finish_blocks(
    entry_tasks: Array[i32],
    row_entries: Array[i32],
    entries_by_row: Array[vec2i],
    prior_hessians: Array[mat6d],
    prior_gradients: Array[vec6d],
    travelled: Array[vec6d],
    free: Array[vec6d],
    damping: f64,
    task_hessians: Array[mat6d],
    task_eliminated: Array[mat6d],
    task_rhs: Array[vec6d],
    hessians: Array[mat6d],
    diagonals: Array[mat6d],
    factors: Array[mat6d],
    rhs: Array[vec6d],
):
    """Sum the tasks and the priors into U, damp it, and factor the diagonal blocks of S.

    U's first entries are its diagonal blocks. `travelled` is the sum of a block's steps so far.
    """
    light_tasks()
    for entry, i, j in ti.ndrange(hessians.shape[0], 6, 6):
        total, eliminated, pull = prior_hessians[entry][i, j], f64(0.0), f64(0.0)
        for task in range(entry_tasks[entry], entry_tasks[entry + 1]):
            total += task_hessians[task][i, j]
            if entry < rhs.shape[0]:
                eliminated += task_eliminated[task][i, j]
                pull += task_rhs[task][i]
        if entry < rhs.shape[0]:
            if i == j:
                total += 1 - free[entry][i]
                total += damping * total + f64(1e-24)
                rhs[entry][i] = pull - prior_gradients[entry][i]
            diagonals[entry][i, j] = total - eliminated
        hessians[entry][i, j] = total

    medium_tasks()
    for block in rhs:
        rows = ti.static((row_entries, entries_by_row))
        rhs[block] = rhs[block] - row_product(rows, prior_hessians, travelled, block)
        factors[block], _positive = cholesky(diagonals[block])


@ti.func
def row_product(structure: Template, entries: Template, vector: Template, block):
    """One row of blocks times a vector, for a symmetric matrix whose upper `entries` are held."""
    row_entries, entries_by_row = ti.static(structure)
    total = vec6d(0)
    for k in range(row_entries[block], row_entries[block + 1]):
        entry, other = entries_by_row[k]
        matrix = entries[entry] if block <= other else entries[entry].transpose()
        total += matrix @ vector[other]
    return total


@ti.func
def gather_at_point(structure: Template, vector: Template, p):
    """Σ Zᵀ x over the links of a point; `structure` is (point_links, links_by_point, links)."""
    point_links, links_by_point, links = ti.static(structure)
    total = vec3d(0)
    for k in range(point_links[p], point_links[p + 1]):
        link, block = links_by_point[k]
        total += links[link].transpose() @ vector[block]
    return total
