"""Flow at every pixel: the data term that all three methods share, and Lucas–Kanade's solve.

Linearised about the present flow, brightness constancy at a pixel is Ix u + Iy v + c = 0. Its
square is wᵀ J w, with w = (u, v, 1) and the *motion tensor* J = (Ix, Iy, c)ᵀ (Ix, Iy, c).
Both images lie in one array. Other arrays have the full size, and a coarser level uses a corner.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow import fields
from typecv_tk.kernels.flow.images import contains, sample_spline
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec4i

Tensor: Any = ti.types.vector(6, f32)  # the upper triangle of J: xx, xy, yy, xc, yc, cc

# Lucas–Kanade's damping: shares of the image's mean squared gradient, and of the window's.
DAMPING, OWN_DAMPING = 0.01, 0.001


@ti.func
def _motion_tensors(images: Template, layout, layout1, unit, flow: Template, tensors: Template):
    """Each pixel's J, with intensities times `unit`; zero where the pixel leaves the image."""
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        here, w = vec2(x, y), flow[y, x]
        first = sample_spline(images, layout, here)
        second = sample_spline(images, layout1, here + w)
        seen = ti.select(contains(layout, here + w), unit, 0.0)
        ix, iy = seen * 0.5 * (first.xy + second.xy)
        c = seen * (second.z - first.z) - ix * w.x - iy * w.y
        tensors[y, x] = Tensor(ix * ix, ix * iy, iy * iy, ix * c, iy * c, c * c)


@ti.func
def solve_pixel(tensor, stiffness, anchor):
    """The (u, v) that minimises wᵀ J w + stiffness · |(u, v) − anchor|²."""
    xx, xy, yy, xc, yc, _ = tensor
    m = ti.Matrix([[xx + stiffness, xy], [xy, yy + stiffness]])
    return m.inverse() @ (stiffness * anchor - vec2(xc, yc))


@kernel
def linearise(
    images: Array[f32],
    layout: vec4i,
    layout1: vec4i,
    unit: f32,
    flow: Array2[vec2],
    tensors: Array2[Tensor],
    transposed: Array2[Tensor],
    window: i32,
):
    """The mean of J over each pixel's window, for the global methods."""
    _motion_tensors(images, layout, layout1, unit, flow, tensors)
    fields.window_means(tensors, transposed, layout.xy, window)


@kernel
def lucas_kanade(
    images: Array[f32],
    layout: vec4i,
    layout1: vec4i,
    unit: f32,
    flow: Array2[vec2],
    tensors: Array2[Tensor],
    transposed: Array2[Tensor],
    window: i32,
    spare: Array2[vec2],
    median: i32,
):
    """One warp, in one launch. Along what a window cannot see, the damping holds the flow."""
    _motion_tensors(images, layout, layout1, unit, flow, tensors)
    fields.window_means(tensors, transposed, layout.xy, window)
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        tensor = tensors[y, x]
        damping = DAMPING + OWN_DAMPING * (tensor[0] + tensor[2])
        flow[y, x] = solve_pixel(tensor, damping, flow[y, x])
    fields.median_filter(flow, spare, layout.xy * median)
