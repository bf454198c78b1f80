"""Draws pictures (H, W, channels) through a warp, for steadied videos and mosaics."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import (
    Array2,
    Array3,
    Template,
    f32,
    i32,
    mat3,
    u8,
    vec2,
    vec2i,
    vec3,
    vec4,
)


@ti.func
def _catmull_rom(t):
    s = 1 - t
    return vec4(-t * s * s, 2 - t * t * (2 + 3 * s), 2 - s * s * (2 + 3 * t), -s * t * t) / 2


@ti.func
def _colour(picture: Template, position):
    """RGB by cubic interpolation, with the border repeated. A grey picture has one channel."""
    last = vec2i(picture.shape[1], picture.shape[0]) - 1
    inside = ti.math.clamp(position, 0, last)
    whole = ti.floor(inside, i32)
    across, down = _catmull_rom(inside.x - whole.x), _catmull_rom(inside.y - whole.y)
    channels, total = ti.min(ti.Vector([0, 1, 2]), picture.shape[2] - 1), vec3(0)
    for j in range(4):
        for i in range(4):
            x, y = ti.math.clamp(whole + vec2i(i, j) - 1, 0, last)
            value = vec3([picture[y, x, channels[c]] for c in ti.static(range(3))])
            total += down[j] * across[i] * value
    return total


@kernel
def redraw(picture: Array3[u8], source_from_target: mat3, target: Array3[u8]):
    """Fill an RGB target through an affine warp."""
    light_tasks()
    for y, x in ti.ndrange(target.shape[0], target.shape[1]):
        colour = _colour(picture, (source_from_target @ vec3(x, y, 1)).xy)
        for c in ti.static(range(3)):
            target[y, x, c] = u8(ti.math.clamp(colour[c] + 0.5, 0, 255))


@kernel
def redraw_values(picture: Array3[f32], source_from_target: mat3, target: Array2[vec3]):
    """As `redraw`, for a picture of any depth."""
    light_tasks()
    for y, x in ti.ndrange(target.shape[0], target.shape[1]):
        target[y, x] = _colour(picture, (source_from_target @ vec3(x, y, 1)).xy)


@kernel
def blend_in(
    picture: Array3[f32], source_from_box: mat3, corner: vec2i, size: vec2i, canvas: Array2[vec4]
):
    """Add (weight · RGB, weight) to a box of the canvas. The weight fades out to the borders."""
    light_tasks()
    for y, x in ti.ndrange(size.y, size.x):
        projective = source_from_box @ vec3(x, y, 1)
        position, sides = (
            projective.xy / ti.max(projective.z, 1e-9),
            vec2(picture.shape[1], picture.shape[0]),
        )
        depth = 1 - ti.abs(2 * (position + 0.5) / sides - 1)  # 0 on the border, 1 in the middle
        if projective.z > 0 and depth.min() > 0:
            weight = ti.max(depth.x * depth.y, 1e-9) ** 2
            at = corner + vec2i(x, y)
            canvas[at.y, at.x] = canvas[at.y, at.x] + weight * vec4(_colour(picture, position), 1)
