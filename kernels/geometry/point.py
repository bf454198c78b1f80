"""A world point as a model for `least_squares`.

`data` is (poses, lenses, views, pixels, listed), and row i is the observation `listed[i]`.
"""

import taichi as ti

from typecv_tk.kernels.geometry.rotation import split
from typecv_tk.kernels.lens import project, radial_slope
from typecv_tk.kernels.types import Template, vec3d

DOF = 3


@ti.func
def observation(data: Template, i):
    """The rotation, translation, lens and pixel of a row."""
    poses, lenses, views, pixels, listed = ti.static(data)
    view = views[listed[i]]
    rotation, t = split(poses[view])
    return rotation, t, lenses[view], pixels[listed[i]]


@ti.func
def linearize(point, data: Template, i):
    rotation, t, lens, seen_at = observation(data, i)
    in_camera = rotation @ point + t
    visible = in_camera.z > 1e-3 * ti.abs(in_camera).max()
    if not visible:
        in_camera = vec3d(0, 0, 1)
    pixel, derivative = project(lens, in_camera)
    unfolded = radial_slope(lens, in_camera[:2].norm_sqr() / in_camera.z**2) > 0
    return pixel - seen_at, derivative @ rotation, visible and unfolded


@ti.func
def retract(point, step, data: Template):
    return point + step
