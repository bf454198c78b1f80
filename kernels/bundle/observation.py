"""One observation's robust cost and derivatives. Here a pose is [R | centre]."""

from typing import Any

import taichi as ti

from typecv_tk.kernels.geometry.rotation import beside, join, skew, small_rotation, split
from typecv_tk.kernels.lenses.columns import CX, FX, FY, R6
from typecv_tk.kernels.lenses.distortion import radial_gain
from typecv_tk.kernels.lenses.projection import readout_phase, sight
from typecv_tk.kernels.types import Template, f64, mat3d, vec2d, vec3d

# The kinds of block, and their unknowns:
#   POSE        a turn in the camera's frame, and the centre
#   LENS        the logarithms of the focal length and of the aspect; CX, CY, R2, R4
#   DISTORTION  R6, R8, P1, P2
#   MOTION      the turn and the shift of the scene over one readout of a rolling shutter
POSE, LENS, DISTORTION, MOTION = range(4)

_mat23d: Any = ti.types.matrix(2, 3, f64)
# Half Huber's cost, then the residual and its Jacobians, all times `weight`, and what they are at.
Linearized: Any = ti.types.struct(
    cost=f64, residual=vec2d, by_point=_mat23d, by_in_camera=_mat23d, by_shift=_mat23d,
    weight=f64, in_camera=vec3d, ideal=vec2d, pixel=vec2d,
)  # fmt: skip


@ti.func
def linearize(cameras: Template, observations: Template, i, point, huber_px):
    poses, lenses, motions = ti.static(cameras)
    views, pixels = ti.static(observations)
    rotation, center = split(poses[views[i]])
    lens, motion, in_camera = lenses[views[i]], motions[views[i]], rotation @ (point - center)
    residual, pixel, derivative, ideal, _seen = sight(lens, motion, in_camera, pixels[i])
    squared, weight = residual.norm_sqr(), f64(1.0)
    cost = squared / 2
    if squared > huber_px * huber_px:
        error = ti.sqrt(squared)
        cost = huber_px * (error - huber_px / 2)
        weight = ti.sqrt(huber_px / error)

    phase = readout_phase(lens, pixels[i].x, pixels[i].y)
    by_moved = weight * derivative
    by_in_camera = by_moved + by_moved @ skew(phase * motion[:3])
    return Linearized(
        cost, weight * residual, by_in_camera @ rotation, by_in_camera, phase * by_moved,
        weight, in_camera, ideal, pixel,
    )  # fmt: skip


@ti.func
def by_block(kind, lens, at):
    """The 2×6 Jacobian of a `Linearized` observation by a block."""
    jacobian = ti.Matrix.zero(f64, 2, 6)
    if kind == POSE:
        jacobian = beside(-at.by_in_camera @ skew(at.in_camera), -at.by_point)
    elif kind == MOTION:
        jacobian = beside(-at.by_shift @ skew(at.in_camera), at.by_shift)
    else:
        weight, ideal = at.weight, at.ideal
        r2, focals = ideal.norm_sqr(), weight * lens[FX : FX + 2]
        _gain, inverse = radial_gain(lens, r2)
        x, y = weight * (at.pixel - lens[CX : CX + 2])
        u, v = ideal * focals * inverse * r2
        jacobian = ti.Matrix([[x, 0, weight, 0, u, u * r2], [y, y, 0, weight, v, v * r2]], f64)
        if kind == DISTORTION:
            r4, mixed = r2 * r2, 2 * ideal.x * ideal.y * focals
            pure = (r2 + 2 * ideal * ideal) * focals
            jacobian = ti.Matrix(
                [
                    [u * r4, u * r4 * r2, mixed.x, pure.x, 0, 0],
                    [v * r4, v * r4 * r2, pure.y, mixed.y, 0, 0],
                ],
                f64,
            )
    return jacobian


@ti.func
def stepped(kind, step, pose, lens, motion):
    """A view's pose, lens and motion after the step of one of its blocks."""
    if kind == POSE:
        rotation, center = split(pose)
        pose = join(small_rotation(step[:3]) @ rotation, center + step[3:])
    elif kind == MOTION:
        motion += step
    elif kind == LENS:
        lens[FX] *= _growth(step[0])
        lens[FY] *= _growth(step[0]) * _growth(step[1])
        for k in ti.static(range(4)):
            lens[CX + k] += step[2 + k]
    else:
        for k in ti.static(range(4)):
            lens[R6 + k] += step[k]
    return pose, lens, motion


@ti.func
def _growth(step):
    """exp(step) to second order, and always positive."""
    half = ti.math.clamp(step / 2, -0.5, 0.5)
    return 1 + 2 * half / (1 - half)


@ti.func
def linearize_point(cameras: Template, observations: Template, begin, end, point, huber_px):
    """The cost of a point's observations, and its Hessian and gradient by the point."""
    cost, hessian, gradient = f64(0.0), mat3d(0), vec3d(0)
    for i in range(begin, end):
        at = linearize(cameras, observations, i, point, huber_px)
        cost += at.cost
        hessian += at.by_point.transpose() @ at.by_point
        gradient += at.by_point.transpose() @ at.residual
    return cost, hessian, gradient
