"""A world point as a model for `least_squares`.

`data` is (poses, lenses, motions, views, pixels, listed), and row i is the observation `listed[i]`.
"""

import taichi as ti

from typecv_tk.kernels.geometry.rotation import split
from typecv_tk.kernels.lenses.projection import sight
from typecv_tk.kernels.types import Template

DOF = 3


@ti.func
def observation(data: Template, i):
    """The rotation, translation, lens, shutter motion and pixel of a row."""
    poses, lenses, motions, views, pixels, listed = ti.static(data)
    view = views[listed[i]]
    rotation, t = split(poses[view])
    return rotation, t, lenses[view], motions[view], pixels[listed[i]]


@ti.func
def linearize(point, data: Template, i):
    rotation, t, lens, motion, seen_at = observation(data, i)
    residual, _pixel, derivative, _ideal, seen = sight(lens, motion, rotation @ point + t, seen_at)
    return residual, derivative @ rotation, seen


@ti.func
def retract(point, step, data: Template):
    return point + step
