"""Filters of fields that hold a vector at each pixel. A size is (width, height)."""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow.images import index
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec2i, vec3, vec4i

TAPS = 9
EDGE_DOUBT = 2.0  # a rise by the image's RMS gradient over this halves a pixel's weight
_Taps: Any = ti.types.vector(TAPS, f32)
_STRETCH = 16  # a running sum starts afresh after this many pixels, or after a window's length


@kernel
def enlarge(coarse: Array2[vec2], flow: Array2[vec2], size: vec2i):
    """A level's flow from that of the level above: interpolated, and twice as long."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        low, high = vec2i(x, y) >> 1, ti.min((vec2i(x, y) + 1) >> 1, (size - 1) >> 1)
        upper = coarse[low.y, low.x] + coarse[low.y, high.x]
        flow[y, x] = 0.5 * (upper + coarse[high.y, low.x] + coarse[high.y, high.x])


@ti.func
def _running_means(source: Template, target: Template, lines, length, window):
    """Means down the columns, written transposed. Beyond the border lie zeros."""
    radius, stretch = window >> 1, ti.max(_STRETCH, window)
    parts = ti.select(window > 1, (length + stretch - 1) // stretch, 0)
    ti.loop_config(block_dim=64)
    for part, line in ti.ndrange(parts, lines):
        first, total = part * stretch, ti.zero(source[0, 0])
        for i in range(ti.max(first - radius, 0), ti.min(first + radius, length)):
            total += source[i, line]
        for i in range(first, ti.min(first + stretch, length)):
            if i + radius < length:
                total += source[i + radius, line]
            target[line, i] = total / window
            if i >= radius:
                total -= source[i - radius, line]


@ti.func
def window_means(field: Template, transposed: Template, size, window):
    """Replace each vector by its window's mean, at a cost that does not grow with the window."""
    _running_means(field, transposed, size.x, size.y, window)
    _running_means(transposed, field, size.y, size.x, window)


@ti.func
def _median_of_five(flow: Template, size, x, y, step: Template):
    at = [
        ti.math.clamp(vec2i(x, y) + k * vec2i(step), 0, size - 1) for k in ti.static(range(-2, 3))
    ]
    a, b, c, d, e = [flow[at[k].y, at[k].x] for k in ti.static(range(5))]
    # Neither the least nor the greatest of four can be the median.
    f, g = ti.max(ti.min(a, b), ti.min(c, d)), ti.min(ti.max(a, b), ti.max(c, d))
    return ti.max(ti.min(f, g), ti.min(ti.max(f, g), e))


@ti.func
def median_filter(flow: Template, spare: Template, size):
    """A median of five along the rows, then along the columns."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        spare[y, x] = _median_of_five(flow, size, x, y, (1, 0))
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        flow[y, x] = _median_of_five(spare, size, x, y, (0, 1))


@ti.func
def _guided_medians(
    guide: Template,
    layout,
    unit,
    stride,
    fits: Template,
    source: Template,
    target: Template,
    step: Template,
):
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        us, vs, weights = _Taps(0), _Taps(0), _Taps(0)
        for k in ti.static(range(TAPS)):
            i, j = ti.math.clamp(
                vec2i(x, y) + (k - TAPS // 2) * stride * vec2i(step), 0, layout.xy - 1
            )
            rise = EDGE_DOUBT * unit * (guide[index(layout, i, j)] - guide[index(layout, x, y)])
            us[k], vs[k] = source[j, i]
            weights[k] = fits[j, i].x / (1 + rise * rise)
        target[y, x] = vec2(_weighted_median(us, weights), _weighted_median(vs, weights))


@ti.func
def _weighted_median(values, weights):
    """The least value that has half the weight at or under it."""
    under = _Taps(0)
    for k in ti.static(range(TAPS)):
        under += ti.select(values[k] <= values, weights[k], 0.0)
    return ti.select(under >= 0.5 * weights.sum(), values, values.max()).min()


@kernel
def follow_edges(
    guide: Array[f32],
    layout: vec4i,
    unit: f32,
    stride: i32,
    fits: Array2[vec3],
    flow: Array2[vec2],
    spare: Array2[vec2],
):
    """Weighted medians along the rows and then the columns, of `TAPS` pixels `stride` apart.

    A pixel counts for more if it looks like the middle one in the `guide` image, and if its data
    term (the first of `fits`) has weight, which a hidden pixel's has not (Sun and others 2010).
    """
    _guided_medians(guide, layout, unit, stride, fits, flow, spare, (1, 0))
    _guided_medians(guide, layout, unit, stride, fits, spare, flow, (0, 1))
