"""Robust triangulation, one track in each thread."""

import taichi as ti

from typecv_tk.kernels.geometry import point as point_model
from typecv_tk.kernels.geometry.least_squares import refine
from typecv_tk.kernels.geometry.rotation import split, unit
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lens import undistort
from typecv_tk.kernels.random import draw_below
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, Template, f32, f64, i32, mat34d, vec2d, vec3d, vec6d

OK, TOO_FEW_OBSERVATIONS, NO_CONSENSUS, TOO_LITTLE_PARALLAX = range(4)
ALL_PAIRS_UP_TO = 8
RANDOM_PAIRS = 48
REFINEMENTS = 10
OUTLIER = -1.0


@kernel
def triangulate(
    poses: Array[mat34d],
    lenses: Array[vec6d],
    offsets: Array[i32],
    views: Array[i32],
    pixels: Array[vec2d],
    max_error_px: f32,
    min_angle_deg: f32,
    points: Array[vec3d],
    status: Array[i32],
    errors_px: Array[f32],
):
    """A track whose status is OK on entry tries its present point first. Outliers get OUTLIER."""
    heavy_tasks()
    for track in points:
        data = ti.static((poses, lenses, views, pixels))
        begin, end = offsets[track], offsets[track + 1]
        verdict = TOO_FEW_OBSERVATIONS
        if end - begin >= 2:
            point = _best_hypothesis(
                data, begin, end, points[track], status[track] == OK, max_error_px
            )
            point = refine(point_model, point, data, begin, end, max_error_px, REFINEMENTS)
            count = 0
            for i in range(begin, end):
                error = ti.sqrt(_squared_error(point, data, i))
                errors_px[i] = error if error < max_error_px else OUTLIER
                count += i32(error < max_error_px)
            if count < 2:
                verdict = NO_CONSENSUS
            elif _widest_angle_deg(point, data, errors_px, begin, end) < min_angle_deg:
                verdict = TOO_LITTLE_PARALLAX
            else:
                verdict = OK
            points[track] = point
        status[track] = verdict
        if verdict != OK:
            for i in range(begin, end):
                errors_px[i] = OUTLIER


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
    poses, lenses, views, pixels = ti.static(data)
    origin = _center(data, first)
    normal, rhs = ti.Matrix.zero(f64, 3, 3), vec3d(0)
    heading, spread = vec3d(0), f64(0.0)
    for k in range(count):
        i = first + k * stride
        rotation, _t = split(poses[views[i]])
        ray = unit(rotation.transpose() @ vec3d(undistort(lenses[views[i]], pixels[i]), 1))
        across = ti.Matrix.identity(f64, 3) - ray.outer_product(ray)
        offset = _center(data, i) - origin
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
    rotation, t = split(data[0][data[2][i]])
    return -rotation.transpose() @ t


@ti.func
def _widest_angle_deg(point, data: Template, errors_px: Template, begin, end):
    """Between the inliers' rays, in linear time: hop three times to the ray farthest away."""
    ray, chord = vec3d(0), f64(0.0)
    for _ in range(3):
        farthest, chord = ray, f64(0.0)
        for i in range(begin, end):
            if errors_px[i] != OUTLIER:
                other = unit(point - _center(data, i))
                if (other - ray).norm_sqr() > chord:
                    farthest, chord = other, (other - ray).norm_sqr()
        ray = farthest
    return ti.math.degrees(2 * ti.asin(ti.min(f32(ti.sqrt(chord)) / 2, 1.0)))
