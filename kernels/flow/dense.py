"""Flow at every pixel: the data term that all three methods share, and Lucas–Kanade's solve.

Linearised about the present flow, brightness constancy at a pixel is Ix u + Iy v + c = 0. Its
square is wᵀ J w, with w = (u, v, 1) and the *motion tensor* J = (Ix, Iy, c)ᵀ (Ix, Iy, c).
Arrays have the full size; a coarser level uses their top-left corner.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow.images import contains, index, sample_spline
from typecv_tk.kernels.flow.tensor import eigenvalues
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, u8, vec2, vec2i, vec3, vec4i

Tensor: Any = ti.types.vector(6, f32)  # the upper triangle of J: xx, xy, yy, xc, yc, cc
Moments: Any = ti.types.vector(6, f32)

GRID = 64  # the exposure is judged from GRID × GRID pixels
UNKNOWN_EXPOSURE = 1, 0, 1e20
_STRETCH = 32  # a running sum starts afresh after this many pixels, or after two windows


@ti.kernel
def enlarge(coarse: Array2[vec2], flow: Array2[vec2], size: vec2i):
    """A level's flow from that of the level above: interpolated, and twice as long."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        low, high = vec2i(x, y) >> 1, ti.min((vec2i(x, y) + 1) >> 1, (size - 1) >> 1)
        upper = coarse[low.y, low.x] + coarse[low.y, high.x]
        flow[y, x] = 0.5 * (upper + coarse[high.y, low.x] + coarse[high.y, high.x])


@ti.func
def _window_means(source: Template, target: Template, lines, length, window):
    """Means down the columns by running sums, written transposed: twice gives a square window."""
    radius, stretch = window >> 1, ti.max(_STRETCH, 2 * window)
    heavy_tasks()
    for part, line in ti.ndrange((length + stretch - 1) // stretch, lines):
        first, total = part * stretch, Tensor(0)
        for i in range(ti.max(first - radius, 0), ti.min(first + radius, length)):
            total += source[i, line]
        for i in range(first, ti.min(first + stretch, length)):
            if i + radius < length:
                total += source[i + radius, line]
            target[line, i] = total / window
            if i >= radius:
                total -= source[i - radius, line]


@ti.func
def _fit_exposure(
    image0: Template, image1: Template, layout, flow: Template, sums: Template, exposure: Template
):
    """Match the means and contrasts of a grid of pixels and their partners, outliers aside."""
    heavy_tasks()
    for row in range(GRID):
        gain, bias, spread = exposure[0]
        total = Moments(0)
        for column in range(GRID):
            x, y = (2 * vec2i(column, row) + 1) * layout.xy // (2 * GRID)
            end = vec2(x, y) + flow[y, x]
            if contains(layout, end):
                nearest = ti.round(end, i32)
                a, b = image0[index(layout, x, y)], image1[index(layout, nearest.x, nearest.y)]
                misfit = (b - gain * a - bias) ** 2
                weight = 1 / (1 + misfit / (4 * spread))  # Cauchy's
                total += weight * Moments(1, a, b, a * a, b * b, misfit)
        sums[row] = total
    for _ in range(1):
        total = Moments(0)
        for row in range(GRID):
            total += sums[row]
        _one, a, b, aa, bb, misfit = total / ti.max(total[0], 1e-30)
        floor = 1e-5 * (aa + bb) + 1e-30  # a blank image tells no gain
        gain = ti.sqrt((bb - b * b + floor) / (aa - a * a + floor))
        exposure[0] = vec3(gain, b - gain * a, misfit + floor)


@ti.kernel
def linearise(
    image0: Array[f32],
    image1: Array[f32],
    layout: vec4i,
    unit: f32,
    flow: Array2[vec2],
    tensors: Array2[Tensor],
    sums: Array[Moments],
    exposure: Array[vec3],
    gain_bias: i32,
):
    """Each pixel's motion tensor, with intensities times `unit`; zero if it leaves the image.

    `exposure` holds the gain, the bias and the mean squared misfit, and improves with each call.
    """
    _fit_exposure(image0, image1, layout, flow, sums, exposure)
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        here, w = vec2(x, y), flow[y, x]
        first, second = sample_spline(image0, layout, here), sample_spline(image1, layout, here + w)
        if gain_bias:
            second = (second - vec3(0, 0, exposure[0].y)) / exposure[0].x
        seen = ti.select(contains(layout, here + w), unit, 0.0)
        ix, iy = seen * 0.5 * (first.xy + second.xy)
        c = seen * (second.z - first.z) - ix * w.x - iy * w.y
        tensors[y, x] = Tensor(ix * ix, ix * iy, iy * iy, ix * c, iy * c, c * c)


@ti.kernel
def average(tensors: Array2[Tensor], transposed: Array2[Tensor], size: vec2i, window: i32):
    """Replace each tensor by its window's mean, at a cost that does not grow with the window."""
    _window_means(tensors, transposed, size.x, size.y, window)
    _window_means(transposed, tensors, size.y, size.x, window)


@ti.func
def solve_pixel(tensor, stiffness, anchor):
    """The (u, v) that minimises wᵀ J w + stiffness · |(u, v) − anchor|²."""
    xx, xy, yy, xc, yc, _ = tensor
    m = ti.Matrix([[xx + stiffness, xy], [xy, yy + stiffness]])
    return m.inverse() @ (stiffness * anchor - vec2(xc, yc))


@ti.kernel
def solve_windows(tensors: Array2[Tensor], flow: Array2[vec2], size: vec2i, damping: f32):
    """Lucas–Kanade. Along what a window cannot see, the damping keeps the coarser level's flow."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        tensor = tensors[y, x]
        flow[y, x] = solve_pixel(tensor, damping + 1e-3 * (tensor[0] + tensor[2]), flow[y, x])


@ti.func
def _median_of_five(flow: Template, size, x, y, step: Template):
    at = [
        ti.math.clamp(vec2i(x, y) + k * vec2i(step), 0, size - 1) for k in ti.static(range(-2, 3))
    ]
    a, b, c, d, e = [flow[at[k].y, at[k].x] for k in ti.static(range(5))]
    # Neither the least nor the greatest of four can be the median.
    f, g = ti.max(ti.min(a, b), ti.min(c, d)), ti.min(ti.max(a, b), ti.max(c, d))
    return ti.max(ti.min(f, g), ti.min(ti.max(f, g), e))


@ti.kernel
def remove_outliers(flow: Array2[vec2], spare: Array2[vec2], size: vec2i):
    """A median of five along the rows, then along the columns."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        spare[y, x] = _median_of_five(flow, size, x, y, (1, 0))
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        flow[y, x] = _median_of_five(spare, size, x, y, (0, 1))


@ti.kernel
def judge(
    tensors: Array2[Tensor],
    flow: Array2[vec2],
    size: vec2i,
    min_eigenvalue: f32,
    min_roundness: f32,
    ok: Array2[u8],
):
    """Which pixels stay in the image, and have a window with enough texture."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        smaller, larger = eigenvalues(tensors[y, x][0], tensors[y, x][1], tensors[y, x][2])
        end = vec2(x, y) + flow[y, x]
        inside = (end >= -0.5).all() and (end <= size - 0.5).all()
        ok[y, x] = u8(inside and smaller > min_eigenvalue and smaller >= min_roundness * larger)
