"""The error of a predicted direction against an observed ray, which several models share.

It is measured in a plane through the tip of the ray: at right angles to it, or the image plane.
"""

import taichi as ti

from typecv_tk.kernels.geometry.ransac import NO_COST
from typecv_tk.kernels.types import f64

MIN_DEPTH = 1e-9


@ti.func
def squared_error(predicted, ray, normal):
    """In pixels. A prediction that points away from the plane is an outlier."""
    along = predicted.dot(normal)
    offset = predicted * (ray.dot(normal) / ti.max(along, MIN_DEPTH)) - ray
    return offset.norm_sqr() if along > MIN_DEPTH else NO_COST


@ti.func
def linearize(predicted, ray, normal):
    """The residual in pixels, its 3×3 derivative by the prediction, and whether it is in front."""
    along = ti.max(predicted.dot(normal), MIN_DEPTH)
    scale = ray.dot(normal) / along
    derivative = scale * (ti.Matrix.identity(f64, 3) - predicted.outer_product(normal / along))
    return scale * predicted - ray, derivative, along > MIN_DEPTH
