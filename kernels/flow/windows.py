"""The window around a tracked point: sampling it, and the sums over it that Lucas–Kanade needs.

A team keeps its window in `PLANES` planes of a scratch array. A plane is the window with a rim
of one pixel, for the gradients; sums run straight through it, and the rim has no weight.
A *box*, (left, top, right, bottom) with the ends left out, is the part of a plane in the image.
"""

from typing import Any, NamedTuple

import taichi as ti

from typecv_tk.kernels.flow import lanes
from typecv_tk.kernels.flow.images import index, tap_weights
from typecv_tk.kernels.flow.lanes import LANES, load, store
from typecv_tk.kernels.types import Template, f32, i32, mat3, vec2i, vec3, vec4i

PLANES = 5
WEIGHT, TEMPLATE, GRADIENT_X, GRADIENT_Y, WARPED = range(PLANES)

Shape: Any = ti.types.struct(
    width=i32,
    height=i32,
    channels=i32,  # which follow one another, in a plane and in an image
    falloff=f32,  # 1 / 2σ² of the Gaussian weights; 0 for uniform ones
    cross_smoothing=f32,  # of the gradients: 0 for central differences, 3/16 for Scharr's
    pitch=i32,
    area=i32,  # the cells that a sum visits
    plane=i32,  # the cells of a plane
)
# A template's weighted means over a box, with f = (Tx, Ty, T − grey). Taking T about one of its
# own grey levels keeps the digits of f32. A weight of 0 marks the means as out of date.
Patch: Any = ti.types.struct(box=vec4i, weight=f32, grey=f32, mean_f=vec3, mean_ff=mat3)
Difference: Any = ti.types.struct(mean_f_it=vec3, mean_it=f32, mean_it_it=f32, mean_abs_it=f32)


class Window(NamedTuple):
    """A thread's view of its team's planes. It exists only while a kernel compiles."""

    scratch: Any
    shape: Any
    start: Any
    lane: Any
    layout: Any  # of the images that it is sampled from
    taps: int


@ti.func
def _cell(window: Template, plane: Template, x: Template, y: Template):
    return window.start + plane * window.shape.plane + y * window.shape.pitch + x


@ti.func
def _column(window: Template, turn: Template):
    """Where this lane's run starts, when the team takes its `turn`-th helping."""
    return (turn * LANES.team + window.lane) * LANES.run


@ti.func
def _turns(cells: Template):
    return ti.raw_div(cells + (LANES.run * LANES.team - 1), LANES.run * LANES.team)


@ti.func
def locate(window: Template, centre):
    """Where a plane's first cell lies in the image, and the box that can be interpolated."""
    size, reach = vec2i(window.shape.width, window.shape.height), ti.static(window.taps // 2 - 1)
    corner = ti.min(ti.max(centre, -1e6), 1e6) - 0.5 * (size + 1)
    first = ti.ceil(reach - corner, i32)
    last = ti.floor(window.layout.xy - (1 + reach) - corner, i32)
    return corner, vec4i(ti.max(first, 0), ti.min(last + 1, size + 2))


@ti.func
def is_empty(box: Template):
    return (box.z <= box.x) | (box.w <= box.y)


@ti.func
def _along(pixels: Template, start, weights):
    row = lanes.filled(0.0)
    for i in ti.static(range(weights.n)):
        row += weights[i] * load(pixels, start + i)
    return row


@ti.func
def sample(window: Template, plane: Template, image: Template, corner: Template, box: Template):
    """Fill a plane's box from the image. All its cells share one set of interpolation weights."""
    pixels, shift = ti.static(image)  # how much later in its array than the layout says it starts
    taps = ti.static(window.taps)
    whole = ti.floor(corner, i32)
    across, down = tap_weights(corner.x - whole.x, taps), tap_weights(corner.y - whole.y, taps)
    first = whole - (taps // 2 - 1)
    lanes.team_wait()
    for channel in range(window.shape.channels):
        top, image_top = channel * (window.shape.height + 2), channel * window.layout.y + first.y
        for turn in range(_turns(box.z)):
            x = _column(window, turn)
            if (box.x - LANES.run < x) & (x < box.z) & (box.y < box.w):
                source = shift + index(window.layout, first.x + x, image_top + box.y)
                target = _cell(window, plane, x, top + box.y)
                # Each row of the image is interpolated once, and serves `taps` rows of the plane.
                rows = ti.Matrix.zero(f32, taps, LANES.run)
                for j in ti.static(range(1, taps)):
                    rows[j, :] = _along(pixels, source, across)
                    source += window.layout[3]
                for _ in range(box.y, box.w):
                    for j in ti.static(range(1, taps)):
                        rows[j - 1, :] = rows[j, :]
                    rows[taps - 1, :] = _along(pixels, source, across)
                    store(window.scratch, target, rows.transpose() @ down)
                    source, target = source + window.layout[3], target + window.shape.pitch
    lanes.team_wait()


@ti.func
def differentiate(window: Template):
    """The template's gradients: differences along one axis, smoothed along the other."""
    side, pitch = 0.5 * window.shape.cross_smoothing, window.shape.pitch
    middle = 0.5 - 2 * side
    cell = _cell(window, TEMPLATE, 0, 1)
    for is_smoothed in ti.static((False, True)):
        for turn in range(ti.select((side > 0) == is_smoothed, _turns(window.shape.area), 0)):
            x = _column(window, turn)
            dx = middle * _rise(window, cell + x, 1)
            dy = middle * _rise(window, cell + x, pitch)
            for way in ti.static((-1, 1) if is_smoothed else ()):
                dx += side * _rise(window, cell + x + way * pitch, 1)
                dy += side * _rise(window, cell + x + way, pitch)
            store(window.scratch, _cell(window, GRADIENT_X, x, 1), dx)
            store(window.scratch, _cell(window, GRADIENT_Y, x, 1), dy)


@ti.func
def _rise(window: Template, cell, step):
    return load(window.scratch, cell + step) - load(window.scratch, cell - step)


@ti.func
def _bell(shape: Template, i, centre: Template, first: Template, end: Template):
    return ti.select((first <= i) & (i < end), ti.exp(-shape.falloff * (i - centre) ** 2), 0.0)


@ti.func
def _weigh(window: Template, box: Template):
    """The weights g: uniform or Gaussian in the box, and zero around it."""
    shape = window.shape
    centre, rows = 0.5 * (vec2i(shape.width, shape.height) + 1), shape.height + 2
    lanes.team_wait()
    for turn in range(_turns(shape.pitch)):
        x = _column(window, turn)
        if x < shape.pitch:
            across = _bell(shape, lanes.columns(x), centre.x, box.x, box.z)
            for y in range(shape.channels * rows):
                down = _bell(shape, ti.raw_mod(y, rows), centre.y, box.y, box.w)
                store(window.scratch, _cell(window, WEIGHT, x, y), down * across)
    lanes.team_wait()


@ti.func
def _read(window: Template, plane: Template, turn: Template, k: Template):
    x = (turn * LANES.team + window.lane) * LANES.terms + k
    return window.scratch[_cell(window, plane, x, 1)]


@ti.func
def restrict(window: Template, patch: Template, box: Template):
    """Bring the weights and the template's means up to date for this box."""
    if (box != patch.box).any():
        _weigh(window, box)
        patch.box, patch.weight = box, 0
    if patch.weight == 0:
        grey = window.scratch[_cell(window, TEMPLATE, (box.x + box.z) >> 1, (box.y + box.w) >> 1)]
        sums = ti.Vector.zero(f32, 10)
        for turn in range(ti.raw_div(window.shape.area, LANES.team * LANES.terms)):
            for k in range(LANES.terms):
                g, t = _read(window, WEIGHT, turn, k), _read(window, TEMPLATE, turn, k) - grey
                x, y = _read(window, GRADIENT_X, turn, k), _read(window, GRADIENT_Y, turn, k)
                sums += g * ti.Vector([1, x, y, t, x * x, x * y, x * t, y * y, y * t, t * t])
        sums = lanes.team_sum(sums)
        patch.grey, patch.weight = grey, ti.max(sums[0], 1e-30)
        _, x, y, t, xx, xy, xt, yy, yt, tt = sums / patch.weight
        patch.mean_f = vec3(x, y, t)
        patch.mean_ff = mat3([[xx, xy, xt], [xy, yy, yt], [xt, yt, tt]])


@ti.func
def compare(window: Template, patch: Template):
    """The weighted means that hold It, the warped window less the template."""
    sums = ti.Vector.zero(f32, 6)
    for turn in range(ti.raw_div(window.shape.area, LANES.team * LANES.terms)):
        for k in range(LANES.terms):
            g, t = _read(window, WEIGHT, turn, k), _read(window, TEMPLATE, turn, k)
            tx, ty = _read(window, GRADIENT_X, turn, k), _read(window, GRADIENT_Y, turn, k)
            it = _read(window, WARPED, turn, k) - t
            sums += g * ti.Vector(
                [tx * it, ty * it, (t - patch.grey) * it, it, it * it, ti.abs(it)]
            )
    means = lanes.team_sum(sums) / patch.weight
    return Difference(means[:3], means[3], means[4], means[5])
