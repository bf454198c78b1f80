"""The pinhole with radial distortion. A lens is (fx, fy, cx, cy, k1, k2)."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Array2, f32, f64, i32, vec2d, vec3, vec6d


@ti.func
def distort(lens, xy):
    """The pixel of the normalised point (x/z, y/z)."""
    r2 = xy.norm_sqr()
    return xy * (1 + r2 * (lens[4] + r2 * lens[5])) * lens[:2] + lens[2:4]


@ti.func
def radial_slope(lens, r2):
    """d(distorted radius) / d(radius). Where it is negative, the model has folded back."""
    return 1 + r2 * (3 * lens[4] + 5 * r2 * lens[5])


@ti.func
def undistort(lens, pixel):
    """The normalised point of a pixel, by Newton's method along the radius."""
    distorted = (pixel - lens[2:4]) / lens[:2]
    scale = f64(1.0)
    for _ in range(20):
        r2 = distorted.norm_sqr() * scale * scale
        excess = scale * (1 + r2 * (lens[4] + r2 * lens[5])) - 1
        slope = radial_slope(lens, r2)
        if ti.abs(excess) < 1e-14 or slope < 0.05:
            break
        scale -= excess / slope
    return distorted * scale


@ti.func
def project(lens, in_camera):
    """The pixel of a point in the camera's frame, and its 2×3 derivative by that point."""
    inverse_depth = 1 / in_camera.z
    x, y = in_camera.x * inverse_depth, in_camera.y * inverse_depth
    r2 = x * x + y * y
    gain = 1 + r2 * (lens[4] + r2 * lens[5])
    bend = 2 * lens[4] + 4 * r2 * lens[5]
    xx, xy, yy = gain + bend * x * x, bend * x * y, gain + bend * y * y
    sx, sy = lens[0] * inverse_depth, lens[1] * inverse_depth
    derivative = ti.Matrix(
        [
            [sx * xx, sx * xy, -sx * (xx * x + xy * y)],
            [sy * xy, sy * yy, -sy * (xy * x + yy * y)],
        ]
    )
    return distort(lens, vec2d(x, y)), derivative


@kernel
def undistort_pixels(
    lenses: Array[vec6d], lens_of: Array[i32], pixels: Array2[None], rays: Array[vec3]
):
    """`pixels` is (N, 2), of either precision. A ray is (x, y, 1)."""
    light_tasks()
    for i in rays:
        normalised = undistort(lenses[lens_of[i]], vec2d(pixels[i, 0], pixels[i, 1]))
        rays[i] = vec3(normalised.cast(f32), 1)
