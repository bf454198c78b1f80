"""Robust triangulation, one track in each thread."""

import taichi as ti

from typecv_tk.kernels.geometry import point as point_model
from typecv_tk.kernels.geometry.least_squares import refine
from typecv_tk.kernels.geometry.rotation import unit
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.lenses.projection import readout_phase, unproject
from typecv_tk.kernels.random import draw_below
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, Template, f32, f64, i32, mat34d, vec2d, vec3d, vec6d

OK, TOO_FEW_OBSERVATIONS, NO_CONSENSUS, TOO_LITTLE_PARALLAX = range(4)
ALL_PAIRS_UP_TO = 8
RANDOM_PAIRS = 48
REFINEMENTS = 10


@kernel
def triangulate(
    poses: Array[mat34d],
    lenses: Array[Lens],
    motions: Array[vec6d],
    is_posed: Array[i32],
    offsets: Array[i32],
    views: Array[i32],
    pixels: Array[vec2d],
    chosen: Array[i32],
    max_error_px: f32,
    min_angle_deg: f32,
    nan: f32,
    listed: Array[i32],
    status: Array[i32],
    points: Array[vec3d],
    errors_px: Array[f32],
):
    """The `chosen` tracks, from the views that are posed. `listed` is scratch, by observation.

    `status` is by choice, and one that is OK on entry tries its present point first. What fails
    gets `nan`, which is an argument because fast maths would fold a constant one away.
    """
    heavy_tasks()
    for choice in chosen:
        data = ti.static((poses, lenses, motions, views, pixels, listed))
        track = chosen[choice]
        begin, end = offsets[track], offsets[track]
        for i in range(begin, offsets[track + 1]):
            errors_px[i] = nan
            if is_posed[views[i]]:
                listed[end] = i
                end += 1
        verdict, present = TOO_FEW_OBSERVATIONS, vec3d(0)
        if status[choice] == OK:
            present = points[track]
        points[track] = vec3d(nan)
        if end - begin >= 2:
            point = _best_hypothesis(data, begin, end, present, status[choice] == OK, max_error_px)
            point = refine(point_model, point, data, begin, end, max_error_px, REFINEMENTS)
            inliers_end = begin
            for k in range(begin, end):
                error = ti.sqrt(_squared_error(point, data, k))
                if error < max_error_px:
                    errors_px[listed[k]], listed[inliers_end] = error, listed[k]
                    inliers_end += 1
            if inliers_end - begin < 2:
                verdict = NO_CONSENSUS
            elif _widest_angle_deg(point, data, begin, inliers_end) < min_angle_deg:
                verdict = TOO_LITTLE_PARALLAX
            else:
                verdict, points[track] = OK, point
            for k in range(begin, begin if verdict == OK else inliers_end):
                errors_px[listed[k]] = nan
        status[choice] = verdict


@ti.func
def _best_hypothesis(data: Template, begin, end, present, has_present, max_error_px):
    """The present point, then all the rays together, then pairs, until enough of them agree."""
    length = end - begin
    exhaustive = length <= ALL_PAIRS_UP_TO
    pair_count = length * length if exhaustive else RANDOM_PAIRS
    best, least, best_count = present, 1e30, 0
    for trial in range(-2 if has_present else -1, pair_count):
        first, stride, count = 0, 1, length
        if trial >= 0:
            first, second = trial // length, trial % length
            if not exhaustive:
                first, second = _wide_pair(data, begin, length, trial)
            stride, count = second - first, 2
            if stride == 0 or (exhaustive and stride < 0):
                continue
        point = present
        if trial >= -1:
            point = _nearest_to_rays(data, begin + first, stride, count)
        cost, agreeing = 0.0, 0
        for i in range(begin, end):
            squared = _squared_error(point, data, i)
            cost += ti.min(squared, max_error_px**2)
            agreeing += i32(squared < max_error_px**2)
        if cost < least:
            best, least, best_count = point, cost, agreeing
        if best_count == length or (best_count >= 4 and 4 * best_count >= 3 * length):
            break
    return best


@ti.func
def _wide_pair(data: Template, begin, length, trial):
    """A random observation, and the more distant of two random partners."""
    first = draw_below(0, trial, length)
    a, b = draw_below(1, trial, length), draw_below(2, trial, length)
    here = _center(data, begin + first)
    to_a, to_b = _center(data, begin + a) - here, _center(data, begin + b) - here
    return first, a if to_a.norm_sqr() >= to_b.norm_sqr() else b


@ti.func
def _nearest_to_rays(data: Template, first, stride, count):
    """The point of least squared distance to the rays; a far one if they meet nowhere in front."""
    origin = _center(data, first)
    normal, rhs = ti.Matrix.zero(f64, 3, 3), vec3d(0)
    heading, spread = vec3d(0), f64(0.0)
    for k in range(count):
        i = first + k * stride
        rotation, _t, lens, motion, pixel = point_model.observation(data, i)
        in_camera, moved = unproject(lens, pixel), readout_phase(lens, pixel.x, pixel.y) * motion
        ray = unit(rotation.transpose() @ (in_camera - moved[:3].cross(in_camera)))
        across = ti.Matrix.identity(f64, 3) - ray.outer_product(ray)
        offset = _center(data, i) - rotation.transpose() @ moved[3:] - origin
        normal += across
        rhs += across @ offset
        spread += offset.norm()
        if k == 0:
            heading = ray
    point = heading * (1e6 * spread + 1e-6 * origin.norm() + 1e-9)
    if normal.determinant() > 1e-14 * count**3:
        nearest = normal.inverse() @ rhs
        if nearest.dot(heading) > 1e-9 * (spread + origin.norm()):
            point = nearest
    return origin + point


@ti.func
def _squared_error(point, data: Template, i):
    residual, _jacobian, visible = point_model.linearize(point, data, i)
    return f32(ti.min(residual.norm_sqr(), 1e30)) if visible else 1e30


@ti.func
def _center(data: Template, i):
    rotation, t, _lens, _motion, _pixel = point_model.observation(data, i)
    return -rotation.transpose() @ t


@ti.func
def _widest_angle_deg(point, data: Template, begin, end):
    """Between the rays, in linear time: hop three times to the ray farthest away."""
    ray, chord = vec3d(0), f64(0.0)
    for _ in range(3):
        farthest, chord = ray, f64(0.0)
        for i in range(begin, end):
            other = unit(point - _center(data, i))
            if (other - ray).norm_sqr() > chord:
                farthest, chord = other, (other - ray).norm_sqr()
        ray = farthest
    return ti.math.degrees(2 * ti.asin(ti.min(f32(ti.sqrt(chord)) / 2, 1.0)))
