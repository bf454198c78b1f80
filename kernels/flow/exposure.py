"""Takes the light out of images: what is left is their detail, over its own local contrast.

The arrays have one layout. Between the kernels, the caller blurs `means`.
"""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, f32, vec2i


@kernel
def copy(source: Array[f32], span: vec2i, target: Array[f32]):
    light_tasks()
    for k in range(span.x, span.y):
        target[k] = source[k]


@kernel
def subtract(images: Array[f32], span: vec2i, means: Array[f32], detail: Array[f32]):
    """The detail is what the local mean leaves. Its square then takes the mean's place."""
    light_tasks()
    for k in range(span.x, span.y):
        rest = images[k] - means[k]
        detail[k], means[k] = rest, rest * rest


@kernel
def divide(means: Array[f32], span: vec2i, floor: f32, detail: Array[f32]):
    light_tasks()
    for k in range(span.x, span.y):
        detail[k] *= ti.rsqrt(means[k] + floor)
