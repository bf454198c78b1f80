"""Lucas–Kanade for a map: finds where a point's reference patch lies in each view that sees it.

A feature detector places a point afresh in every view, and its errors do not average out along a
track. Aligning one patch to all the views ties them to one spot of the surface.
"""

import taichi as ti

from typecv_tk.kernels import affine_fit
from typecv_tk.kernels.geometry.rotation import split
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses.columns import FX, Lens
from typecv_tk.kernels.lenses.projection import project
from typecv_tk.kernels.linalg import cholesky, substitute
from typecv_tk.kernels.schedule import heavy_tasks, medium_tasks
from typecv_tk.kernels.types import (
    Array,
    Array3,
    Template,
    f32,
    i32,
    mat34d,
    u8,
    vec2,
    vec2i,
    vec3,
    vec3d,
    vec3i,
    vec4,
)

FAILED = 1e9

_SCALE_WEIGHT = 0.5
_ITERATIONS, _EPSILON_PX = 10, 0.01
_DAMPING = 0.01


@kernel
def choose_references(
    poses: Array[mat34d],
    lenses: Array[Lens],
    points: Array[vec3d],
    offsets: Array[i32],
    views: Array[i32],
    penalties: Array[f32],
    chosen: Array[i32],
):
    """For each point, the observation nearest to the middle of them all in direction and scale."""
    medium_tasks()
    for point in points:
        begin, end = offsets[point], offsets[point + 1]
        middle, least = vec4(0), 1e30
        for i in range(begin, end):
            middle += _viewpoint(poses[views[i]], lenses[views[i]], points[point]) / (end - begin)
        for i in range(begin, end):
            own = _viewpoint(poses[views[i]], lenses[views[i]], points[point])
            cost = (own - middle).norm_sqr() + penalties[i]
            if cost < least:
                chosen[point], least = i, cost


@ti.func
def _viewpoint(pose, lens, point):
    """The ray to a point, and the logarithm of a pixel's size there."""
    rotation, t = split(pose)
    ray = (point + rotation.transpose() @ t).cast(f32)
    return vec4(ray.normalized(), _SCALE_WEIGHT * ti.log(ray.norm() / f32(lens[FX])))


@kernel
def align_patches(
    poses: Array[mat34d],
    lenses: Array[Lens],
    points: Array[vec3d],
    pictures: Array[u8],
    layouts: Array[vec3i],
    zooms: Array[vec2],
    references: Array[vec2i],
    patches: Array3[u8],
    origins: Array[vec2],
    observations: Array[vec2i],
    pixels: Array[vec2],
    fits: Array[vec2],
):
    """Move `pixels` by inverse compositional alignment, under an affine warp, gain and bias.

    An observation is (point, view), and a view's layout is (width, height, start) in `pictures`.
    A point's reference is (view, radius), and it lies `origins[point]` from the middle of its
    patch, which has a rim for the gradients. A fit is (correlation, the expected error or FAILED).
    `pixels` and errors are a view's `zooms` times coarser than its picture and its lens.
    """
    heavy_tasks()
    for i in observations:
        point, view = observations[i]
        reference, radius = references[point]
        linear = _expected_warp(poses, lenses, points[point], reference, view)
        patch = ti.static((patches, origins, radius))
        hessian = _hessian(patch, point)
        affine_fit.hold_back(hessian, _DAMPING)
        factor, solvable = cholesky(hessian)

        pixel, fit = (pixels[i] + 0.5) * zooms[view] - 0.5, vec2(0, FAILED)
        for _ in range(_ITERATIONS if solvable else 0):
            reach = ti.abs(linear) @ vec2(radius + 0.5)
            if not ((pixel > reach) & (pixel + reach < layouts[view].xy - 1.01)).all():
                break
            slope, squares = _projections(pictures, layouts[view], patch, point, linear, pixel)
            p = substitute(factor, slope)
            if p[6] < 0.1:
                break
            delta = affine_fit.delta_of(p)
            reshaping = ti.abs(delta[:, :2]).max()
            if reshaping > 0.5:  # beyond any linearisation
                break
            linear, move = affine_fit.undone(linear, delta)
            pixel -= move
            if move.norm() < _EPSILON_PX and reshaping < 2 * _EPSILON_PX:
                correlation = affine_fit.correlation(hessian, slope, squares)
                unexplained = ti.max(1 - correlation**2, 1e-4)
                noise = unexplained * affine_fit.variance(hessian) / hessian[7, 7]
                spread = _shift_variance(factor) * ti.abs(linear.determinant())
                fit = vec2(correlation, ti.sqrt(noise * spread) / zooms[view].x)
                break
        pixels[i], fits[i] = (pixel + 0.5) / zooms[view] - 0.5, fit


@ti.func
def _expected_warp(poses: Template, lenses: Template, point, reference, view):
    """From offsets in the reference to offsets in the view, if the surface faces the reference."""
    ours, theirs = _by_point(poses, lenses, point, reference), _by_point(poses, lenses, point, view)
    return (theirs @ ours.transpose() @ (ours @ ours.transpose()).inverse()).cast(f32)


@ti.func
def _by_point(poses: Template, lenses: Template, point, view):
    rotation, t = split(poses[view])
    _pixel, derivative, _ideal, _seen = project(lenses[view], rotation @ point + t)
    return derivative @ rotation


@ti.func
def _cell(patch: Template, point, dx, dy):
    """A cell's offset from the point, its weight, and how the warp, gain and bias change it."""
    patches, origins, radius = ti.static(patch)
    middle = patches.shape[1] // 2
    row, column = middle + dy, middle + dx
    around = vec4(
        patches[point, row, column - 1],
        patches[point, row, column + 1],
        patches[point, row - 1, column],
        patches[point, row + 1, column],
    )
    value = f32(patches[point, row, column]) - f32(patches[point, middle, middle])
    t = vec3((around[1] - around[0]) / 2, (around[3] - around[2]) / 2, value)
    x = vec2(dx, dy) - origins[point]
    weight = ti.max(1 - vec2(dx, dy).norm_sqr() / (radius + 1.5) ** 2, 0)
    return x, weight, affine_fit.steepest_descent(t, x)


@ti.func
def _hessian(patch: Template, point):
    hessian, radius = ti.Matrix.zero(f32, 8, 8), patch[2]
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            _x, weight, s = _cell(patch, point, dx, dy)
            hessian += (weight * s).outer_product(s)
    return hessian


@ti.func
def _projections(pictures: Template, layout, patch: Template, point, linear, pixel):
    """The warped window's weighted products with each way to change the patch, and with itself."""
    slope, squares, radius = ti.Vector.zero(f32, 8), 0.0, patch[2]
    grey = _sample(pictures, layout, pixel)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            x, weight, s = _cell(patch, point, dx, dy)
            value = _sample(pictures, layout, pixel + linear @ x) - grey
            slope += weight * value * s
            squares += weight * value * value
    return slope, squares


@ti.func
def _sample(pictures: Template, layout, position):
    whole = position.cast(i32)
    t, at = position - whole, layout.z + whole.y * layout.x + whole.x
    above = ti.math.mix(f32(pictures[at]), f32(pictures[at + 1]), t.x)
    below = ti.math.mix(f32(pictures[at + layout.x]), f32(pictures[at + layout.x + 1]), t.x)
    return ti.math.mix(above, below, t.y)


@ti.func
def _shift_variance(factor):
    """Of the two translations together, under noise of variance 1."""
    total = 0.0
    for axis in range(2):
        unit = ti.Vector.zero(f32, 8)
        unit[2 + 3 * axis] = 1
        total += substitute(factor, unit).dot(unit)
    return total
