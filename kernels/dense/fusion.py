"""Compares each view's planes with those of other views.

A *measurement* is a plane and the standard deviation of its depth, as a share of that. View v is
grid v, and `moves[v, i]` takes its frame to that of grid `others[v, i]`, of which -1 is none.
"""

import taichi as ti

from typecv_tk.kernels.dense.search import mat34
from typecv_tk.kernels.dense.windows import faces, ray_of
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import medium_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, u8, vec3, vec3i, vec4

# Depths agree within so many standard deviations, and normals within this cosine.
SIGMAS, SAME_NORMAL = 3.0, 0.6
# Views from one place repeat each other's mistakes: a witness must look from 1° aside.
SAME_DIRECTION = 0.99985
# A view that sees this many tolerances beyond a point says that there is nothing there.
SEEN_THROUGH = 4.0
# A view should have measured a surface that it faces within this cosine, unless that is hidden.
CLEAR_VIEW = 0.3


@kernel
def confirm(
    measurements: Array[f32], grids: Array[vec3i], lenses: Array[vec4], others: Array2[i32],
    moves: Array2[mat34], most_cells: i32, least_px: f32, most_px: f32, witnesses: i32,
    quorum: f32, confirmed: Array[vec4],
):  # fmt: skip
    """Averages each measurement with those that agree, or clears it if too few do.

    It takes `witnesses`, or a `quorum` of those that could see it, and one more for each that
    sees through it. Whatever their deviations, depths agree within `least_px` and never beyond
    `most_px`, in pixels' widths at that depth.
    """
    medium_tasks()
    for view, cell in ti.ndrange(others.shape[0], most_cells):
        start, width, height = grids[view]
        if cell >= width * height:
            continue
        own, result = _measurement(measurements, start + cell), vec4(0.0)
        if own.w > 0:
            ray = ray_of(lenses[view], cell % width, cell // width)
            point, normal = ray / own.xyz.dot(ray), own.xyz.normalized()
            total, shift, normals = 1 / own.w**2, 0.0, normal / own.w**2
            agreeing, denying, able = 0, 0, 0
            for rank in range(others.shape[1]):
                other = others[view, rank]
                if other < 0:
                    break
                R, t = moves[view, rank][:, :3], moves[view, rank][:, 3]
                sight = R @ point
                theirs = _measured_at(measurements, grids[other], lenses[other], sight + t)
                direction = (sight + t).normalized()
                is_aside = sight.normalized().dot(direction) < SAME_DIRECTION
                is_able = is_aside and theirs.w >= 0 and direction.dot(R @ normal) > CLEAR_VIEW
                if theirs.w > 0:
                    behind = theirs.xyz.dot(sight + t) - 1
                    pixel = 1 / lenses[other][0]
                    tolerance = SIGMAS * ti.sqrt(own.w**2 + theirs.w**2)
                    tolerance = ti.math.clamp(tolerance, least_px * pixel, most_px * pixel)
                    their_normal = theirs.xyz.normalized() @ R
                    if ti.abs(behind) < tolerance and their_normal.dot(normal) > SAME_NORMAL:
                        rate = theirs.xyz.dot(sight)  # of `behind`, as our depth grows
                        total += (rate / theirs.w) ** 2
                        shift -= behind * rate / theirs.w**2
                        normals += their_normal / theirs.w**2
                        if is_aside:
                            agreeing += 1
                    elif behind < -SEEN_THROUGH * tolerance:
                        denying += 1
                    elif behind > SEEN_THROUGH * tolerance:
                        is_able = False
                if is_able:
                    able += 1
            if agreeing >= ti.max(witnesses, quorum * able) + denying and faces(normals, ray):
                result = vec4(normals / (normals.dot(point) * (1 + shift / total)), own.w)
        confirmed[start + cell] = result


@kernel
def choose(
    measurements: Array[f32], grids: Array[vec3i], lenses: Array[vec4], others: Array2[i32],
    moves: Array2[mat34], most_cells: i32, most_px: f32, enough: f32, chosen: Array[u8],
):  # fmt: skip
    """Flags the cells that the cloud needs.

    One is spared if the views that sample its surface more densely give `enough` points between
    them, for each square of its pixels' width.
    """
    medium_tasks()
    for view, cell in ti.ndrange(others.shape[0], most_cells):
        start, width, height = grids[view]
        if cell >= width * height:
            continue
        own, lens, given = _measurement(measurements, start + cell), lenses[view], enough
        if own.w > 0:
            ray = ray_of(lens, cell % width, cell // width)
            point, given = ray / own.xyz.dot(ray), 0.0
            normal = own.xyz.normalized()
            density = normal.dot(ray)
            for rank in range(others.shape[1]):
                other = others[view, rank]
                if other < 0 or given >= enough:
                    break
                R, t = moves[view, rank][:, :3], moves[view, rank][:, 3]
                there = R @ point + t
                theirs = _measured_at(measurements, grids[other], lenses[other], there)
                if ti.abs(theirs.xyz.dot(there) - 1) * lenses[other][0] < most_px:
                    zoom = lenses[other][0] * point.z / (lens[0] * there.z)
                    their_density = zoom**2 * (R @ normal).dot(there) / there.z
                    if their_density > 1.001 * density:
                        given += their_density
        chosen[start + cell] = u8(ti.select(given < enough, 1, 0))


@ti.func
def _measured_at(measurements: Template, grid, lens, point: vec3):
    """Out of the picture, its deviation is negative."""
    found = vec4(0.0, 0.0, 0.0, -1.0)
    if point.z > 0:
        x, y = 0.5 * (point.xy / point.z * lens.xy + lens.zw + 0.5)
        if 0 <= x < grid[1] and 0 <= y < grid[2]:
            found = _measurement(measurements, grid[0] + i32(y) * grid[1] + i32(x))
    return found


@ti.func
def _measurement(measurements: Template, cell):
    return vec4([measurements[4 * cell + k] for k in ti.static(range(4))])
