"""Between points and pixels, through a lens of any model and under a rolling shutter."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses import MODELS, distortion
from typecv_tk.kernels.lenses.columns import CX, FX, HEIGHT, MODEL, WIDTH, Lens
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.shared import shared_func
from typecv_tk.kernels.types import Array, Array2, Template, f64, i32, vec2d, vec3d

# At a panorama's poles a pixel spans no angle at all.
MAX_MAGNIFICATION = 8
ROUND_TRIP_PX = 0.01


@ti.func
def project(lens, point):
    """For a point in the camera's frame: its pixel, the 2×3 derivative of that by the point, its
    place in the ideal plane, and whether the lens sees it."""
    ideal, by_point, seen = vec2d(0), ti.Matrix.zero(f64, 2, 3), False
    for number in ti.static(range(len(MODELS))):
        if lens[MODEL] == number:
            ideal.x, ideal.y = MODELS[number].to_plane(point.x, point.y, point.z)
            by_point, seen = MODELS[number].slope(point, ideal), MODELS[number].sees(point)
    x, y = distortion.distort(lens, ideal.x, ideal.y)
    by_ideal, focals = distortion.slope(lens, ideal), lens[FX : FX + 2]
    derivative = (ti.Matrix.cols([focals, focals]) * by_ideal) @ by_point
    pixel = vec2d(x, y) * focals + lens[CX : CX + 2]
    return pixel, derivative, ideal, seen and distortion.is_unfolded(by_ideal, 0)


@ti.func
def unproject(lens, pixel):
    """The unit ray of a pixel."""
    ideal = distortion.undistort(lens, (pixel - lens[CX : CX + 2]) / lens[FX : FX + 2])
    ray = vec3d(0)
    for number in ti.static(range(len(MODELS))):
        if lens[MODEL] == number:
            ray = MODELS[number].from_plane(ideal)
    return ray.normalized()


@ti.func
def difference(lens, pixel, other):
    """`pixel - other`, the short way round in a panorama."""
    offset = pixel - other
    for number in ti.static(range(len(MODELS))):
        if ti.static(MODELS[number].IS_PANORAMA):
            if lens[MODEL] == number and 2 * ti.abs(offset.x) > lens[WIDTH]:
                offset.x -= ti.select(offset.x > 0, lens[WIDTH], -lens[WIDTH])
    return offset


@shared_func
def readout_phase(lens, x, y):
    """When a pixel was exposed, from -½ to ½. A sensor's rows run along its long side."""
    along_short_side = ti.select(lens[WIDTH] >= lens[HEIGHT], y, x)
    return (along_short_side + 0.5) / ti.min(lens[WIDTH], lens[HEIGHT]) - 0.5


@ti.func
def sight(lens, motion, point, seen_at):
    """A point in the frame of the camera's middle row, against the pixel where it was seen.

    Over one readout, the scene turns by `motion[:3]` and shifts by `motion[3:]` in that frame.
    Gives the residual, and then the same as `project`, with the derivative for a still camera.
    """
    moved = readout_phase(lens, seen_at.x, seen_at.y) * motion
    pixel, derivative, ideal, seen = project(lens, point + moved[:3].cross(point) + moved[3:])
    return difference(lens, pixel, seen_at), pixel, derivative, ideal, seen


@kernel
def pixel_rays(
    lenses: Array[Lens],
    lens_of: Array[i32],
    pixels: Array2[None],
    precision: Template,
    rays: Array2[None],
):
    """`pixels` (N, 2) as `rays` (N, 3), each as long as there are pixels to a radian there.

    Where no ray lands, beyond a fold or a fisheye's circle, it is zero, which fits no model.
    """
    light_tasks()
    for i in lens_of:
        lens, pixel = lenses[lens_of[i]], vec2d(pixels[i, 0], pixels[i, 1])
        ray = unproject(lens, pixel)
        landed, derivative, _ideal, _seen = project(lens, ray)
        area = ti.sqrt(ti.abs((derivative @ derivative.transpose()).determinant()))
        ray *= ti.math.clamp(
            ti.sqrt(area), lens[FX] / MAX_MAGNIFICATION, lens[FX] * MAX_MAGNIFICATION
        )
        if difference(lens, landed, pixel).norm_sqr() > ROUND_TRIP_PX**2:
            ray = vec3d(0)
        for axis in ti.static(range(3)):
            rays[i, axis] = ti.cast(ray[axis], precision)
