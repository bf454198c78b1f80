"""Grey pictures as *quads*: each word holds a pixel and the three to its right and below it.

An interpolated sample then costs one load.
"""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Template, f32, i32, u8, u32, vec3i, vec4


@kernel
def pack(grey: Array[u8], layouts: Array[vec3i], most_pixels: i32, quads: Array[u32]):
    light_tasks()
    for picture, pixel in ti.ndrange(layouts.shape[0], most_pixels):
        start, width, height = layouts[picture]
        if pixel < width * height:
            at = start + pixel
            right = ti.select(pixel % width < width - 1, 1, 0)
            down = ti.select(pixel // width < height - 1, width, 0)
            top = u32(grey[at]) | u32(grey[at + right]) << 8
            quads[at] = top | u32(grey[at + down]) << 16 | u32(grey[at + down + right]) << 24


@kernel
def halve(
    grey: Array[u8], layouts: Array[vec3i], halves: Array[vec3i], most_pixels: i32, out: Array[u8]
):
    """Under the weights 1, 3, 3, 1 each way."""
    light_tasks()
    for picture, pixel in ti.ndrange(layouts.shape[0], most_pixels):
        start, width, height = layouts[picture]
        half = halves[picture]
        if pixel < half[1] * half[2]:
            total = 32
            for j, i in ti.static(ti.ndrange(4, 4)):
                x = ti.math.clamp(2 * (pixel % half[1]) + i - 1, 0, width - 1)
                y = ti.math.clamp(2 * (pixel // half[1]) + j - 1, 0, height - 1)
                weight = ti.static((1, 3, 3, 1)[i] * (1, 3, 3, 1)[j])
                total += weight * i32(grey[start + y * width + x])
            out[half[0] + pixel] = u8(total >> 6)


@ti.func
def quad_at(quads: Template, layout, x, y):
    """Top left, top right, bottom left and bottom right, at the nearest place in the picture."""
    column, row = ti.min(ti.max(x, 0), layout[1] - 1), ti.min(ti.max(y, 0), layout[2] - 1)
    word = ti.bit_cast(quads[layout[0] + row * layout[1] + column], i32)
    return vec4(word & 255, (word >> 8) & 255, (word >> 16) & 255, (word >> 24) & 255)


@ti.func
def sample(quads: Template, layout, x, y):
    """Bilinear."""
    inside_x = ti.min(ti.max(x, 0.0), f32(layout[1] - 1))
    inside_y = ti.min(ti.max(y, 0.0), f32(layout[2] - 1))
    column, row = i32(inside_x), i32(inside_y)
    quad = quad_at(quads, layout, column, row)
    top = quad[0] + (inside_x - column) * (quad[1] - quad[0])
    bottom = quad[2] + (inside_x - column) * (quad[3] - quad[2])
    return top + (inside_y - row) * (bottom - top)
