"""The error of a predicted ray against an observed one, which several models share."""

import taichi as ti

from typecv_tk.kernels.geometry.ransac import NO_COST
from typecv_tk.kernels.types import f64

MIN_DEPTH = 1e-9


@ti.func
def squared_error(predicted, row, context):
    """In the pixels of the row's second ray. A prediction behind the camera is an outlier."""
    offset = (predicted[:2] / ti.max(predicted.z, MIN_DEPTH) - row[3:5]) * context[2:4]
    return offset.norm_sqr() if predicted.z > MIN_DEPTH else NO_COST


@ti.func
def linearize(predicted, row, context):
    """The residual in pixels, its 2×3 derivative by the prediction, and whether it is in front."""
    inverse_depth = 1 / ti.max(predicted.z, MIN_DEPTH)
    xy = predicted[:2] * inverse_depth
    sx, sy = context[2] * inverse_depth, context[3] * inverse_depth
    derivative = ti.Matrix([[sx, 0, -sx * xy.x], [0, sy, -sy * xy.y]], f64)
    return (xy - row[3:5]) * context[2:4], derivative, predicted.z > MIN_DEPTH
