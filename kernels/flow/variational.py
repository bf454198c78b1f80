"""Horn–Schunck and CLG: minimise Σ ψ(wᵀ J w) + α ψ(|∇u|² + |∇v|²) over the whole flow field.

The two differ only in whether J was averaged over a window. ψ is the identity, or Charbonnier's
ψ(s²) = 2 √(s² + ε²), which is minimised by freezing the weights ψ′ and solving what remains.
"""

import taichi as ti

from typecv_tk.kernels.flow.dense import Tensor, solve_pixel
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array2, Template, f32, i32, vec2, vec2i, vec3

SWEEPS = 5  # for each set of weights, all in one launch
DATA_EPSILON, SMOOTHNESS_EPSILON = 0.05, 0.01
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
    size: vec2i,
    smoothness: f32,
    robust: i32,
):
    """Weigh each pixel's data term and its links right and down, then sweep (red–black SOR)."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        xx, xy, yy, xc, yc, cc = tensors[y, x]
        u, v = flow[y, x]
        misfit = xx * u * u + 2 * xy * u * v + yy * v * v + 2 * (xc * u + yc * v) + cc
        right, down = ti.min(x + 1, size.x - 1), ti.min(y + 1, size.y - 1)
        roughness = (flow[y, right] - flow[y, x]).norm_sqr() + (
            flow[down, x] - flow[y, x]
        ).norm_sqr()
        link = smoothness * _weight(roughness, SMOOTHNESS_EPSILON, robust)
        weights[y, x] = vec3(
            _weight(misfit, DATA_EPSILON, robust), link * (right - x), link * (down - y)
        )
    for half_sweep in ti.static(range(2 * SWEEPS)):
        _relax(tensors, weights, flow, size, half_sweep % 2)
