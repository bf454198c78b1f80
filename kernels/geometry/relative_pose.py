"""Model: the pose [R | t] of a second view, with |t| = 1. A row is two rays."""

import taichi as ti

from typecv_tk.kernels.geometry import five_point
from typecv_tk.kernels.geometry.polynomial import real_roots
from typecv_tk.kernels.geometry.ransac import NO_COST, Row
from typecv_tk.kernels.geometry.rotation import (
    join,
    skew,
    small_rotation,
    split,
    store,
    tangents,
    triad,
    unit,
)
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.lenses.projection import project
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, Template, f32, f64, i32, mat34d, vec2i, vec3d

SAMPLE_SIZE = 5
DOF = 5
# Noise can put a distant point this far beyond infinity.
PARALLAX_SLACK_PX = 2.0


@ti.func
def solve(sample, context):
    basis = five_point.null_space(sample)
    hidden = five_point.hidden_variable_matrix(basis)
    roots, root_count = real_roots(five_point.determinant(hidden))
    solutions = ti.Matrix.zero(f64, 10, 12)
    count = 0
    for k in range(root_count):
        pose, found = _decompose(five_point.essential_at(basis, hidden, roots[k]), sample)
        if found:
            store(solutions, count, pose)
            count += 1
    return solutions, count


@ti.func
def squared_error(pose, row, context):
    """Sampson's distance; a point that would lie behind a camera is an outlier."""
    rotation, t = split(pose)
    ray0, ray1 = rotation @ row[:3], row[3:]
    slope0, slope1 = ray1.cross(t), t.cross(ray0)
    squared = ray1.dot(slope1) ** 2 / (slope0.norm_sqr() + slope1.norm_sqr() + 1e-30)
    return squared if _forwardness_px(t, ray0, ray1) > -PARALLAX_SLACK_PX else NO_COST


@ti.func
def linearize(pose, data: Template, i):
    row = data[0][i].cast(f64)
    rotation, t = split(pose)
    ray0, ray1 = rotation @ row[:3], row[3:]
    slope0, slope1 = ray1.cross(t), t.cross(ray0)
    offset, scale = ray1.dot(slope1), 1 / ti.sqrt(slope0.norm_sqr() + slope1.norm_sqr() + 1e-30)
    # The slopes change too. That acts as if each ray had moved to its corrected position.
    moved0, moved1 = offset * scale * scale * slope0, offset * scale * scale * slope1
    by_rotation = ray0.cross((ray1 - moved1).cross(t)) - moved0.cross(slope0)
    by_t = ray0.cross(ray1 - moved1) - moved0.cross(ray1)
    first, second = tangents(t)
    jacobian = ti.Matrix(
        [[by_rotation.x, by_rotation.y, by_rotation.z, by_t.dot(first), by_t.dot(second)]]
    )
    in_front = _forwardness_px(t.cast(f32), ray0.cast(f32), ray1.cast(f32)) > -PARALLAX_SLACK_PX
    return ti.Vector([offset * scale]), jacobian * scale, in_front


@ti.func
def retract(pose, step, data: Template):
    rotation, t = split(pose)
    first, second = tangents(t)
    return join(small_rotation(step[:3]) @ rotation, unit(t + step[3] * first + step[4] * second))


@kernel
def median_parallax_deg(
    rows: Array[Row],
    offsets: Array[i32],
    poses: Array[mat34d],
    angles: Array[f32],
    medians: Array[f32],
):
    """The median angle between the two rays of a problem's rows. `angles` is scratch."""
    heavy_tasks()
    for problem in medians:
        rotation, _t = split(poses[problem].cast(f32))
        begin, end = offsets[problem], offsets[problem + 1]
        for i in range(begin, end):
            row = rows[i]
            ray0, ray1 = rotation @ row[:3], row[3:]
            angles[i] = ti.atan2(ray0.cross(ray1).norm(), ray0.dot(ray1))
        low, high = 0.0, 3.2
        for _ in range(20):
            middle, below = (low + high) / 2, 0
            for i in range(begin, end):
                below += i32(angles[i] < middle)
            if 2 * below < end - begin:
                low = middle
            else:
                high = middle
        medians[problem] = ti.math.degrees(low)


@kernel
def exact_costs(
    rows: Array[Row],
    offsets: Array[i32],
    lenses: Array[Lens],
    lens_pairs: Array[vec2i],
    poses: Array[mat34d],
    max_error: f32,
    costs: Array[f32],
):
    """Each problem's truncated cost, with Sampson's distance through the lenses themselves.

    A ray's length takes a lens to magnify alike in all directions, which would flatter some lenses.
    """
    heavy_tasks()
    for problem in costs:
        rotation, t = split(poses[problem])
        cost = 0.0
        for i in range(offsets[problem], offsets[problem + 1]):
            ray0, ray1, squared = rows[i][:3].cast(f64), rows[i][3:].cast(f64), max_error**2
            if _forwardness_px(t, rotation @ ray0, ray1) > -PARALLAX_SLACK_PX:
                slope1, steepness = t.cross(rotation @ ray0), f64(1e-30)
                for side in range(2):
                    lens = lenses[lens_pairs[problem][side]]
                    _pixel, by_ray, _ideal, _seen = project(lens, ray1 if side else ray0)
                    slope = slope1 if side else rotation.transpose() @ ray1.cross(t)
                    steepness += (
                        (by_ray @ by_ray.transpose()).inverse() @ (by_ray @ slope)
                    ).norm_sqr()
                squared = ti.min(squared, f32(ray1.dot(slope1) ** 2 / steepness))
            cost += squared
        costs[problem] = cost


@ti.func
def _forwardness_px(t, ray0, ray1):
    """About the parallax; negative if the rays meet behind either camera. Both are in frame 1."""
    normal, plane0, plane1 = ray0.cross(ray1), ray0.cross(t), ray1.cross(t)
    size = ti.sqrt(ti.max(plane0.norm_sqr(), plane1.norm_sqr()) * ray0.norm_sqr() + 1e-30)
    has_rays = ti.min(ray0.norm_sqr(), ray1.norm_sqr()) > 0
    return ti.min(normal.dot(plane0), normal.dot(plane1)) / size if has_rays else -NO_COST


@ti.func
def _decompose(essential, sample):
    """Of the four poses with E = ±[t]× R, the one that has the sample most in front."""
    pairs = sample
    e = essential * ti.sqrt(2 / (essential.norm_sqr() + f64(1e-280)))
    t = unit(five_point.null_vector(e.transpose()))
    rows = ti.static([vec3d(e[i, 0], e[i, 1], e[i, 2]) for i in ti.static(range(3))])
    cofactors = ti.Matrix.rows(
        [rows[1].cross(rows[2]), rows[2].cross(rows[0]), rows[0].cross(rows[1])]
    )
    best, best_total, found = ti.Matrix.zero(f64, 3, 4), f64(-1e30), False
    for choice in range(4):
        near = cofactors + (1 - 2 * (choice // 2)) * (skew(t) @ e)
        rotation = triad(near @ vec3d(1, 0, 0), near @ vec3d(0, 1, 0))
        direction = (1 - 2 * (choice % 2)) * t
        least, total = f64(1e30), f64(0.0)
        for k in range(5):
            ray0, ray1 = (
                vec3d(pairs[k, 0], pairs[k, 1], pairs[k, 2]),
                vec3d(pairs[k, 3], pairs[k, 4], pairs[k, 5]),
            )
            forwardness = _forwardness_px(direction, rotation @ ray0, ray1)
            least, total = ti.min(least, forwardness), total + forwardness
        if least > -PARALLAX_SLACK_PX and total > best_total:
            best, best_total, found = join(rotation, direction), total, True
    return best, found and t.norm_sqr() > 0.5
