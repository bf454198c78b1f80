"""Horn–Schunck and CLG: minimise Σ ψ(wᵀ J w) + α ψ(|∇u|² + |∇v|²) over the whole flow field.

The two differ only in whether J was averaged over a window. ψ is the identity, or Charbonnier's
ψ(s²) = 2 √(s² + ε²), which is minimised by freezing the weights ψ′ and solving what remains.
With Charbonnier's, smoothness also counts for less across the edges of the `guide` image.
"""

import taichi as ti

from typecv_tk.kernels.flow.dense import Tensor, solve_pixel
from typecv_tk.kernels.flow.images import index
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, vec2, vec3, vec4i

SWEEPS = 5  # for each set of weights, all in one launch
DATA_EPSILON, SMOOTHNESS_EPSILON = 0.05, 0.01
EDGE_EASE = 0.5  # how much a link weakens across a rise by the image's RMS gradient
OVER_RELAXATION = 1.8


@ti.func
def _weight(square, epsilon, robust):
    """ψ′(square)."""
    return ti.select(robust, ti.rsqrt(ti.max(square, 0) + epsilon**2), 1.0)


@ti.func
def _relax(tensors: Template, weights: Template, flow: Template, size, colour: Template):
    """Solve for the pixels of one colour of a chessboard, given their neighbours of the other."""
    light_tasks()
    for y, pair in ti.ndrange(size.y, (size.x + 1) >> 1):
        x = 2 * pair + ((y + colour) & 1)
        if x < size.x:
            left, up = ti.max(x - 1, 0), ti.max(y - 1, 0)
            right, down = ti.min(x + 1, size.x - 1), ti.min(y + 1, size.y - 1)
            data, to_right, to_down = weights[y, x]
            to_left, to_up = weights[y, left].y * (x - left), weights[up, x].z * (y - up)
            stiffness = to_left + to_right + to_up + to_down
            pull = to_left * flow[y, left] + to_right * flow[y, right]
            pull += to_up * flow[up, x] + to_down * flow[down, x]
            best = solve_pixel(tensors[y, x] * (data / stiffness), 1.0, pull / stiffness)
            flow[y, x] = ti.math.mix(flow[y, x], best, OVER_RELAXATION)


@kernel
def improve(
    tensors: Array2[Tensor],
    weights: Array2[vec3],
    flow: Array2[vec2],
    guide: Array[f32],
    layout: vec4i,
    unit: f32,
    smoothness: f32,
    robust: i32,
):
    """Weigh each pixel's data term and its links right and down, then sweep (red–black SOR)."""
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        xx, xy, yy, xc, yc, cc = tensors[y, x]
        u, v = flow[y, x]
        misfit = xx * u * u + 2 * xy * u * v + yy * v * v + 2 * (xc * u + yc * v) + cc
        right, down = ti.min(x + 1, layout.x - 1), ti.min(y + 1, layout.y - 1)
        roughness = (flow[y, right] - flow[y, x]).norm_sqr() + (
            flow[down, x] - flow[y, x]
        ).norm_sqr()
        link = smoothness * _weight(roughness, SMOOTHNESS_EPSILON, robust)
        beyond = vec2(guide[index(layout, right, y)], guide[index(layout, x, down)])
        ease = 1 / (1 + robust * EDGE_EASE * unit * ti.abs(beyond - guide[index(layout, x, y)]))
        links = link * ease * vec2(right - x, down - y)
        weights[y, x] = vec3(_weight(misfit, DATA_EPSILON, robust), links)
    for half_sweep in ti.static(range(2 * SWEEPS)):
        _relax(tensors, weights, flow, layout.xy, half_sweep % 2)
