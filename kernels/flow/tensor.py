"""The structure tensor at every pixel, and the corners that it shows."""

import taichi as ti

from typecv_tk.kernels.flow.images import index, mirrored
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import (
    Array,
    Array2,
    Template,
    f32,
    i32,
    u8,
    vec2,
    vec3,
    vec3i,
    vec4,
    vec4i,
)

_ROUNDING = 1e-5  # a smaller eigenvalue under this share of the larger is the error of f32


@ti.func
def eigenvalues(xx, xy, yy):
    """The smaller and the larger eigenvalue of [[xx, xy], [xy, yy]]."""
    mean = 0.5 * (xx + yy)
    # Relative to the mean, so that squaring neither overflows nor underflows.
    spread = (vec2(0.5 * (xx - yy), xy) / ti.max(mean, 1e-30)).norm()
    return mean * ti.max(1 - spread, 0), mean * (1 + spread)


@ti.func
def _gradient(image: Template, layout, x, y, cross_smoothing):
    """Central differences, smoothed across by [c, 1 − 2c, c]; the image is mirrored outside."""
    xs, ys = mirrored(x + vec3i(-1, 0, 1), layout.x), mirrored(y + vec3i(-1, 0, 1), layout.y)
    around = ti.Matrix(
        [
            [image[index(layout, xs[i], ys[j])] for i in ti.static(range(3))]
            for j in ti.static(range(3))
        ]
    )
    smoothing = vec3(cross_smoothing, 1 - 2 * cross_smoothing, cross_smoothing)
    return 0.5 * vec2(
        smoothing.dot(around[:, 2] - around[:, 0]), smoothing.dot(around[2, :] - around[0, :])
    )


@ti.func
def _planes_at(planes: Template, layout, x, y, count: Template):
    """The values at (x, y) of images that follow one another in an array."""
    return ti.Vector([planes[index(layout, x, y + k * layout.y)] for k in ti.static(range(count))])


@kernel
def gradient_products(
    image: Array[f32], layout: vec4i, cross_smoothing: f32, rim: i32, planes: Array[f32], out: vec4i
):
    """Four images: Ix², IxIy, Iy² and 1. With a rim, all are 0 in it and where no gradient is."""
    light_tasks()
    for row, column in ti.ndrange(out.y, out[3]):
        x, y, products = column - rim, row - rim, vec4(0)
        if rim == 0 or (0 < x < layout.x - 1 and 0 < y < layout.y - 1):
            g = _gradient(image, layout, x, y, cross_smoothing)
            products = vec4(g.x * g.x, g.x * g.y, g.y * g.y, 1)
        for k in ti.static(range(4)):
            planes[index(out, column, row + k * out.y)] = products[k]


@kernel
def weighted_means(
    sums: Array[f32],
    layout: vec4i,
    rim: i32,
    matrices: Array2[vec4],
    smaller: Array2[f32],
    larger: Array2[f32],
):
    """The structure tensor and its eigenvalues, from the blurred `gradient_products`."""
    light_tasks()
    for y, x in ti.ndrange(matrices.shape[0], matrices.shape[1]):
        total = _planes_at(sums, layout, x + rim, y + rim, 4)
        xx, xy, yy = total.xyz / ti.max(total.w, 1e-30)
        matrices[y, x] = vec4(xx, xy, xy, yy)
        smaller[y, x], larger[y, x] = eigenvalues(xx, xy, yy)


@kernel
def score_corners(
    sums: Array[f32], layout: vec4i, harris: i32, k: f32, scores: Array2[f32], peaks: Array2[u8]
):
    """Shi and Tomasi's smaller eigenvalue or Harris's measure, and where that is a 3×3 maximum."""
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        xx, xy, yy = _planes_at(sums, layout, x, y, 3)
        smaller, larger = eigenvalues(xx, xy, yy)
        shi_tomasi = ti.select(smaller > _ROUNDING * larger, smaller, 0.0)
        scores[y, x] = ti.select(harris, smaller * larger - k * (xx + yy) ** 2, shi_tomasi)
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        is_peak = 0 < x < layout.x - 1 and 0 < y < layout.y - 1
        if is_peak:
            for j, i in ti.static(ti.ndrange((-1, 2), (-1, 2))):
                is_peak &= scores[y, x] >= scores[y + j, x + i]
        peaks[y, x] = u8(is_peak)
