"""Where dense flow can be trusted.

Two things speak against it, each as a mean over a window: the flow back misses, and the two images
differ along the flow. Noise raises the second alone, and a coarse flow back the first, so a pixel's
*doubt* is their product.
"""

import taichi as ti

from typecv_tk.kernels.flow import fields
from typecv_tk.kernels.flow.dense import Tensor
from typecv_tk.kernels.flow.images import contains, sample_spline
from typecv_tk.kernels.flow.tensor import eigenvalues
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Array2, f32, i32, u8, vec2, vec2i, vec4i

WINDOW = 25
# Unrelated images have a mismatch near 1, so they are over the limit even if no flow back misses.
LEAST_MISS_PX, MAX_DOUBT_PX = 0.3, 0.24
FAR_MISS_PX = 3.0
BLANK = 1e-4  # windows that vary less than this show nothing, and count as unrelated


@kernel
def check_flow(
    images: Array[f32],
    layout: vec4i,
    layout1: vec4i,
    unit: f32,
    flow: Array2[vec2],
    sums: Array2[Tensor],
    transposed: Array2[Tensor],
    back: Array2[vec2],
    back_level: i32,
    max_backward_px: f32,
    max_doubt_px: f32,
    ok: Array2[u8],
):
    """Which pixels stay in the image, come back, and leave no doubt. A level of -1 has no flow."""
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        end, miss = vec2(x, y) + flow[y, x], 0.0
        if back_level >= 0:
            last = (layout.xy - 1) >> back_level
            there = ti.round(ti.math.clamp(end / (1 << back_level), 0, last), i32)
            miss = (flow[y, x] + back[there.y, there.x] * (1 << back_level)).norm()
        a = unit * sample_spline(images, layout, vec2(x, y)).z
        b = unit * sample_spline(images, layout1, end).z
        terms = Tensor(1, a, b, a * a + b * b, (a - b) ** 2, ti.min(miss, FAR_MISS_PX))
        sums[y, x] = contains(layout, end) * terms
        ok[y, x] = u8(
            (end >= -0.5).all() and (end <= layout.xy - 0.5).all() and miss <= max_backward_px
        )
    fields.window_means(sums, transposed, layout.xy, WINDOW)
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        _, a, b, squares, difference, miss = sums[y, x] / ti.max(sums[y, x][0], 1e-6)
        mismatch = (difference + BLANK) / (ti.max(squares - a * a - b * b, 0) + BLANK)
        if mismatch * (miss + LEAST_MISS_PX) > max_doubt_px:
            ok[y, x] = u8(0)


@kernel
def check_texture(
    tensors: Array2[Tensor], size: vec2i, min_eigenvalue: f32, min_roundness: f32, ok: Array2[u8]
):
    """Take out the pixels whose window has too little texture to be solved alone."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        smaller, larger = eigenvalues(tensors[y, x][0], tensors[y, x][1], tensors[y, x][2])
        if smaller <= min_eigenvalue or smaller < min_roundness * larger:
            ok[y, x] = u8(0)
