"""One observation's robust cost and derivatives. Here a pose is [R | centre]."""

import taichi as ti

from typecv_tk.kernels.geometry.rotation import beside, skew, split
from typecv_tk.kernels.lens import project
from typecv_tk.kernels.types import Template, f64, mat3d, vec3d, vec6d


@ti.func
def linearize(cameras: Template, observations: Template, i, point, huber_px):
    """Half Huber's cost; the reweighted residual; its Jacobians by point, pose and lens."""
    poses, lenses = ti.static(cameras)
    view_lens, views, pixels = ti.static(observations)
    rotation, center = split(poses[views[i]])
    lens = lenses[view_lens[views[i]]]
    in_camera = rotation @ (point - center)
    if in_camera.z == 0:
        in_camera.z = 1e-15
    pixel, derivative = project(lens, in_camera)
    residual, weight = pixel - pixels[i], f64(1.0)
    squared = residual.norm_sqr()
    cost = squared / 2
    if squared > huber_px * huber_px:
        error = ti.sqrt(squared)
        cost = huber_px * (error - huber_px / 2)
        weight = ti.sqrt(huber_px / error)

    by_point = weight * derivative @ rotation
    by_pose = beside(-weight * derivative @ skew(in_camera), -by_point)
    xy = in_camera[:2] / in_camera.z
    r2, offset, ideal = xy.norm_sqr(), pixel - lens[2:4], xy * lens[:2]
    by_lens = ti.Matrix(
        [
            [offset.x, 0, 1, 0, ideal.x * r2, ideal.x * r2 * r2],
            [offset.y, offset.y, 0, 1, ideal.y * r2, ideal.y * r2 * r2],
        ],
        f64,
    )
    return cost, weight * residual, by_point, by_pose, weight * by_lens


@ti.func
def linearize_point(cameras: Template, observations: Template, begin, end, point, huber_px):
    """The cost of a point's observations, and its Hessian and gradient by the point."""
    cost, hessian, gradient = f64(0.0), mat3d(0), vec3d(0)
    for i in range(begin, end):
        share, residual, by_point, _by_pose, _by_lens = linearize(
            cameras, observations, i, point, huber_px
        )
        cost += share
        hessian += by_point.transpose() @ by_point
        gradient += by_point.transpose() @ residual
    return cost, hessian, gradient


@ti.func
def moved_lens(lens, step):
    """The first two numbers of a step are relative."""
    focal = ti.max(1 + step[0], 0.5)
    return vec6d(lens[0] * focal, lens[1] * focal * (1 + step[1]), lens[2:] + step[2:])


@ti.func
def lens_offset(lens, reference):
    """The step that `moved_lens` would take from the reference to the lens."""
    focal = lens[0] / reference[0]
    return vec6d(focal - 1, lens[1] / reference[1] / focal - 1, lens[2:] - reference[2:])
