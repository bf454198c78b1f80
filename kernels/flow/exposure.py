"""The change of exposure between two images, image1 = gain · image0 + bias, given their flow.

An array of `ROWS` holds sums over the rows of a grid of pixels, and last their means, which are
the estimate. Zeros stand for no estimate yet.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.flow.images import contains, index, next_channel
from typecv_tk.kernels.types import Template, f32, i32, vec2, vec2i

# For a pixel a and its partner b: 1, a, b, a², b² and the squared misfit, all weighted.
Moments: Any = ti.types.vector(6, f32)

_GRID = 48
ROWS = _GRID + 1


@ti.func
def _floor(light: Template):
    """A variance too small to tell a gain by."""
    return 1e-5 * (light[_GRID][3] + light[_GRID][4]) + 1e-30


@ti.func
def gain_and_bias(light: Template):
    """Those that match the two means and the two contrasts."""
    _, a, b, aa, bb, _misfit = light[_GRID]
    gain = ti.sqrt((bb - b * b + _floor(light)) / (aa - a * a + _floor(light)))
    return gain, b - gain * a


@ti.func
def refit(images: Template, layout, flow: Template, light: Template, wanted):
    """Improve the estimate. Pixels that misfit the last one count for less (Cauchy's weights)."""
    ti.loop_config(block_dim=16)
    for row in range(_GRID * wanted):
        gain, bias = gain_and_bias(light)
        sharpness, total = light[_GRID][0] / (4 * (light[_GRID][5] + _floor(light))), Moments(0)
        for column in range(_GRID):
            x, y = (2 * vec2i(column, row) + 1) * layout.xy // (2 * _GRID)
            end = vec2(x, y) + flow[y, x]
            nearest = ti.math.clamp(ti.round(end, i32), 0, layout.xy - 1)
            a = images[index(layout, x, y)]
            b = images[index(next_channel(layout), nearest.x, nearest.y)]
            misfit = (b - gain * a - bias) ** 2
            weight = ti.select(contains(layout, end), 1 / (1 + sharpness * misfit), 0.0)
            total += weight * Moments(1, a, b, a * a, b * b, misfit)
        light[row] = total
    for _ in range(wanted):
        total = Moments(0)
        for row in range(_GRID):
            total += light[row]
        light[_GRID] = total / ti.max(total[0], 1e-30)
