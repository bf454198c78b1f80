"""Linearises the problem and eliminates the points."""

from typing import Any

import taichi as ti

from typecv_tk.kernels.bundle.observation import lens_offset, linearize, linearize_point
from typecv_tk.kernels.geometry.least_squares import damped
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.linalg import cholesky, substitute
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
    vec6d,
)

# The matrices of a block: U, its diagonal block of S, a pose's U with its lens, and S's factor.
HESSIAN, DIAGONAL, WITH_LENS, FACTOR = range(4)
# A chunk sums the first three of those, then the right-hand side.
SUMS = 3 * 36 + 6
# The rows of a lens prior: the lens it pulls to, 1/σ² of each unknown, and which are free.
Prior: Any = ti.types.matrix(3, 6, f64)


@ti.func
def prior_row(prior, row: Template):
    return vec6d([prior[row, j] for j in ti.static(range(6))])


@kernel
def factor_points(
    poses: Array[mat34d],
    lenses: Array[vec6d],
    points: Array[vec3d],
    view_lens: Array[i32],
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
            (poses, lenses), (view_lens, views, pixels), begin, end, points[p], huber_px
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
    lenses: Array[vec6d],
    points: Array[vec3d],
    view_lens: Array[i32],
    views: Array[i32],
    pixels: Array[vec2d],
    priors: Array[Prior],
    chunk_links: Array[i32],
    link_points: Array[i32],
    link_terms: Array[i32],
    terms: Array[i32],
    pose_link_count: i32,
    huber_px: f64,
    inverse_factors: Array[mat3d],
    point_gradients: Array[vec3d],
    links: Array[mat63d],
    sums: Array2[f64],
):
    """Z for each link, and each chunk's share of its block's sums."""
    heavy_tasks()
    for chunk in range(sums.shape[0]):
        hessian, eliminated, with_lens, rhs = mat6d(0), mat6d(0), mat6d(0), vec6d(0)
        for link in range(chunk_links[chunk], chunk_links[chunk + 1]):
            p = link_points[link]
            cross = mat63d(0)
            for term in range(link_terms[link], link_terms[link + 1]):
                i = terms[term]
                _cost, residual, by_point, by_pose, by_lens = linearize(
                    (poses, lenses), (view_lens, views, pixels), i, points[p], huber_px
                )
                free = prior_row(priors[view_lens[views[i]]], 2)
                by_lens *= ti.Matrix.rows([free, free])
                by_block = by_lens.transpose()
                if link < pose_link_count:
                    by_block = by_pose.transpose()
                    with_lens += by_block @ by_lens
                hessian += by_block @ by_block.transpose()
                cross += by_block @ by_point
                rhs -= by_block @ residual
            z = cross @ inverse_factors[p].transpose()
            links[link] = z
            eliminated += z @ z.transpose()
            rhs += z @ point_gradients[p]
        for k in range(36):
            i, j = k // 6, k % 6
            sums[chunk, 36 * HESSIAN + k] = hessian[i, j]
            sums[chunk, 36 * DIAGONAL + k] = hessian[i, j] - eliminated[i, j]
            sums[chunk, 36 * WITH_LENS + k] = with_lens[i, j]
        for k in ti.static(range(6)):
            sums[chunk, SUMS - 6 + k] = rhs[k]


@kernel
def finish_blocks(
    lenses: Array[vec6d],
    priors: Array[Prior],
    block_owners: Array[vec2i],
    block_chunks: Array[i32],
    pose_block_count: i32,
    damping: f64,
    sums: Array2[f64],
    blocks: Array2[mat6d],
    rhs: Array[vec6d],
):
    """Sum the chunks of each block, add its prior and damping, and factor it."""
    light_tasks()
    for block, k in ti.ndrange(rhs.shape[0], SUMS):
        total = f64(0.0)
        for chunk in range(block_chunks[block], block_chunks[block + 1]):
            total += sums[chunk, k]
        if k < SUMS - 6:
            blocks[block, k // 36][k % 36 // 6, k % 6] = total
        else:
            rhs[block][k % 6] = total

    medium_tasks()
    for block in rhs:
        added = vec6d(0)
        if block >= pose_block_count:
            lens = block_owners[block][0]
            precision, free = prior_row(priors[lens], 1), prior_row(priors[lens], 2)
            pull = free * precision * lens_offset(lenses[lens], prior_row(priors[lens], 0))
            rhs[block] = rhs[block] - pull
            added = precision + (1 - free)
        hessian, diagonal = blocks[block, HESSIAN], blocks[block, DIAGONAL]
        extra = mat6d(0)
        for k in ti.static(range(6)):
            extra[k, k] = added[k]
        extra = damped(hessian + extra, damping) - hessian
        blocks[block, HESSIAN], blocks[block, DIAGONAL] = hessian + extra, diagonal + extra
        blocks[block, FACTOR], _positive = cholesky(diagonal + extra)


@ti.func
def precondition(blocks: Template, block, residual):
    return substitute(blocks[block, FACTOR], residual)


@ti.func
def gather_at_point(structure: Template, vector: Template, p):
    """Σ Zᵀ x over the links of a point; `structure` is (point_links, links_by_point, links)."""
    point_links, links_by_point, links = ti.static(structure)
    total = vec3d(0)
    for k in range(point_links[p], point_links[p + 1]):
        link, block = links_by_point[k]
        total += links[link].transpose() @ vector[block]
    return total
