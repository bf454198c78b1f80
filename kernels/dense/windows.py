"""The window round a cell, and where a plane carries it in another picture."""

import taichi as ti

from typecv_tk.kernels.dense.pictures import quad_at, sample
from typecv_tk.kernels.types import Template, f32, i32, vec3

# In grey levels: a window with less contrast is blank, and any has about this much noise.
MIN_CONTRAST, NOISE = 1.0, 0.5
# A plane that is seen more nearly edge-on than this cosine cannot be matched.
MIN_FACING = 0.05


@ti.func
def ray_of(lens, x, y):
    """Through the middle of a cell."""
    return vec3((2 * x + 0.5 - lens[2]) / lens[0], (2 * y + 0.5 - lens[3]) / lens[1], 1.0)


@ti.func
def faces(plane, ray):
    return plane.dot(ray) > MIN_FACING * plane.norm() * ray.norm()


@ti.func
def read_window(
    quads: Template, layout, x, y, across: Template, down: Template, likeness,
    weights: Template, greys: Template,
):  # fmt: skip
    """Fills the weights, which sum to 1, and the greys less their mean. Gives their variance.

    A sample counts less as its grey departs from the cell's by `likeness`, since it may then lie
    on another surface.
    """
    own = 0.25 * quad_at(quads, layout, 2 * x, 2 * y).sum()
    total, mean, variance = 1e-9, 0.0, 0.0
    for k in range(weights.n):
        column, row = 2 * x + i32(across[k]), 2 * y + i32(down[k])
        grey = 0.25 * quad_at(quads, layout, column, row).sum() - own
        inside = (column >= 0) & (column < layout[1] - 1) & (row >= 0) & (row < layout[2] - 1)
        weight = ti.select(inside, 1.0, 0.0) / (1 + (grey / likeness) ** 2) ** 2
        weights[k], greys[k] = weight, grey
        total += weight
        mean += weight * grey
    for k in range(weights.n):
        weights[k] /= total
        greys[k] -= mean / total
        variance += weights[k] * greys[k] ** 2
    return variance


@ti.func
def homography(projection, lens, ray, plane):
    """Its columns take a sample's (across, down, 1) to a homogeneous pixel of the other picture."""
    carry = projection[:, :3] + projection[:, 3].outer_product(plane)
    return ti.Matrix.cols([carry[:, 0] / lens[0], carry[:, 1] / lens[1], carry @ ray])


@ti.func
def is_shown(warp, layout, center, plane):
    """Whether a picture, taken from `center`, has the cell in it and sees its plane's front."""
    x, y, z = warp[:, 2]
    is_inside = (x > 0) & (x < z * (layout[1] - 1)) & (y > 0) & (y < z * (layout[2] - 1))
    return is_inside & (plane.dot(center) < 0.95)


@ti.func
def warped(quads: Template, layout, warp, across, down):
    """The other picture's grey at a sample, about mid-grey, so that its square sums well in f32."""
    x, y, z = warp @ vec3(across, down, 1.0)
    scale = 1 / ti.max(z, f32(1e-6))
    return sample(quads, layout, x * scale, y * scale) - 128


@ti.func
def correlation(covariance, variance, other_variance):
    return covariance * ti.rsqrt((variance + NOISE**2) * (ti.max(other_variance, 0.0) + NOISE**2))
