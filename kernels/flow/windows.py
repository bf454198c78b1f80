"""The window around a tracked point: sampling it, and the sums over it that Lucas–Kanade needs.

A team keeps its template in `PLANES` planes of a scratch array. A plane is the window with a rim
of one pixel, for the gradients. A *box*, (left, top, right, bottom) with the ends left out, is the
part of a plane in the image. Each lane goes down its own run of a box's columns.
"""

from typing import Any, NamedTuple

import taichi as ti

from typecv_tk.kernels.flow import lanes
from typecv_tk.kernels.flow.images import CUBIC, index, tap_weights
from typecv_tk.kernels.flow.lanes import LANES, filled, load, store
from typecv_tk.kernels.types import Template, f32, i32, u8, u32, vec2i, vec3, vec4i

PLANES = 3
GRADIENT_X, TEMPLATE, GRADIENT_Y = range(PLANES)  # a gradient reads a cell past the template

Shape: Any = ti.types.struct(
    width=i32,
    height=i32,
    channels=i32,  # which follow one another, in a plane and in an image
    cross_smoothing=f32,  # of the gradients: 0 for central differences, 3/16 for Scharr's
    pitch=i32,
    plane=i32,  # the cells of a plane
)
# A template's weighted means over a box, with f = (Tx, Ty, T − grey). Taking T about one of its
# own grey levels keeps the digits of f32. The squares are (xx, yy, tt), the products (xy, xt, yt).
Patch: Any = ti.types.struct(
    box=vec4i, weight=f32, grey=f32, mean_f=vec3, mean_squares=vec3, mean_products=vec3
)
Difference: Any = ti.types.struct(mean_f_it=vec3, mean_it=f32, mean_it_it=f32, mean_abs_it=f32)


class Window(NamedTuple):
    """A thread's view of its team's planes. It exists only while a kernel compiles."""

    scratch: Any
    shape: Any
    start: Any
    lane: Any
    bells: Any  # an array with the weights of a plane's columns, and then those of its rows
    bell_start: Any
    taps: int


class Image(NamedTuple):
    pixels: Any
    layout: Any
    unit: Any  # the intensity that a value of 1 stands for

    @property
    def is_bare(self) -> bool:
        """Bytes are the caller's own array, which has no margins for a run to overhang."""
        return bool(self.pixels.get_type().element_type == u8)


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
def _blocks(rows: Template):
    return ti.raw_div(rows + (LANES.rows - 1), LANES.rows)


@ti.func
def _row(box: Template, block: Template, k: Template):
    """Row k of a block, and whether it is in the box. The box's last stands in for any beyond."""
    y = box.y + block * LANES.rows + k
    if ti.static(k == 0):
        return y, True
    return ti.min(y, box.w - 1), y < box.w


@ti.func
def _meets(x: Template, box: Template):
    return (box.x - LANES.run < x) & (x < box.z)


@ti.func
def locate(window: Template, image: Template, centre):
    """Where a plane's first cell lies in the image, and the box that can be interpolated."""
    size = vec2i(window.shape.width, window.shape.height)
    corner = ti.min(ti.max(centre, -1e6), 1e6) - 0.5 * (size + 1)
    return corner, overlap(_extent(window, image, corner), vec4i(0, 0, size + 2))


@ti.func
def _extent(window: Template, image: Template, corner: Template):
    """All that can be interpolated, as a box of a plane that starts at `corner`."""
    reach = ti.static(window.taps // 2 - 1)
    first, last = ti.ceil(reach - corner), ti.floor(image.layout.xy - (1 + reach) - corner)
    return vec4i(lanes.each(i32, first), lanes.each(i32, last) + 1)


@ti.func
def overlap(a, b):
    return vec4i(ti.max(a.x, b.x), ti.max(a.y, b.y), ti.min(a.z, b.z), ti.min(a.w, b.w))


@ti.func
def is_empty(box: Template):
    return (box.z <= box.x) | (box.w <= box.y)


@ti.func
def _reader(window: Template, image: Template, corner: Template, channel, x, box: Template):
    """Ready to interpolate a run of a box's columns from the top. All share their weights."""
    taps = ti.static(window.taps)
    start = x
    if ti.static(image.is_bare):  # the run moves over into the image
        extent = _extent(window, image, corner)
        start = ti.math.clamp(x, extent.x, extent.z - LANES.run)
    whole = lanes.each(i32, ti.floor(corner))
    first = whole - (taps // 2 - 1) + vec2i(start, channel * image.layout.y + box.y)
    reader = ti.Struct(
        x=start,
        source=index(image.layout, first.x, first.y),
        last=index(image.layout, first.x, first.y + box.w - box.y + taps - 2),
        across=tap_weights(corner.x - whole.x, taps),
        down=tap_weights(corner.y - whole.y, taps) * image.unit,
        oldest=filled(0.0),
        older=filled(0.0),
        old=filled(0.0),
    )
    for _ in range(taps - 1):
        _next_row(image, reader)
    return reader


@ti.func
def _next_row(image: Template, reader: Template):
    """Each row of the image is interpolated once, and serves `taps` rows of the plane."""
    taps = ti.static(reader.across.n)
    new = filled(0.0)
    for i in range(taps):
        source = reader.source + i
        if ti.static(image.is_bare):  # a tap without weight may still lie beyond either end
            source = i32(ti.min(u32(source), u32(image.pixels.shape[0] - LANES.run)))
        new += reader.across[i] * load(image.pixels, source)
    row = reader.down[taps - 1] * new + reader.down[taps - 2] * reader.old
    if ti.static(taps == CUBIC):
        row += reader.down[1] * reader.older + reader.down[0] * reader.oldest
        reader.oldest, reader.older = reader.older, reader.old
    reader.old, reader.source = new, reader.source + image.layout[3]
    if ti.static(LANES.rows > 1):
        reader.source = ti.min(reader.source, reader.last)
    return row


@ti.func
def take_template(window: Template, image: Template, corner: Template, box: Template):
    """Fill the template's box, which is not empty, and its gradients."""
    lanes.team_wait()
    for channel in range(window.shape.channels):
        top = channel * (window.shape.height + 2)
        for turn in range(_turns(box.z)):
            x = _column(window, turn)
            if _meets(x, box):
                reader = _reader(window, image, corner, channel, x, box)
                for block in range(_blocks(box.w - box.y)):
                    rows = [_next_row(image, reader) for _ in ti.static(range(LANES.rows))]
                    for k in ti.static(range(LANES.rows)):
                        y, is_inside = _row(box, block, k)
                        if is_inside:
                            store(
                                window.scratch, _cell(window, TEMPLATE, reader.x, top + y), rows[k]
                            )
    lanes.team_wait()
    _differentiate(window)
    lanes.team_wait()


@ti.func
def _differentiate(window: Template):
    """Differences along one axis, smoothed along the other."""
    side, pitch = 0.5 * window.shape.cross_smoothing, window.shape.pitch
    middle, cell = 0.5 - 2 * side, _cell(window, TEMPLATE, 0, 1)
    cells = (window.shape.channels * (window.shape.height + 2) - 2) * pitch
    turns = ti.raw_div(cells - 1, LANES.wide * LANES.team) + 1
    for block in range(_blocks(turns)):
        own = [ti.min(block * LANES.rows + k, turns - 1) for k in ti.static(range(LANES.rows))]
        xs = [(turn * LANES.team + window.lane) * LANES.wide for turn in ti.static(own)]
        dx = [middle * _rise(window, cell + x, 1) for x in ti.static(xs)]
        dy = [middle * _rise(window, cell + x, pitch) for x in ti.static(xs)]
        if side > 0:
            for way in range(2):
                for k in ti.static(range(LANES.rows)):
                    dx[k] += side * _rise(window, cell + xs[k] + (2 * way - 1) * pitch, 1)
                    dy[k] += side * _rise(window, cell + xs[k] + (2 * way - 1), pitch)
        for k in ti.static(range(LANES.rows)):
            store(window.scratch, _cell(window, GRADIENT_X, xs[k], 1), dx[k])
            store(window.scratch, _cell(window, GRADIENT_Y, xs[k], 1), dy[k])


@ti.func
def _rise(window: Template, cell, step):
    return load(window.scratch, cell + step, LANES.wide) - load(
        window.scratch, cell - step, LANES.wide
    )


@ti.func
def _read(window: Template, channel, x, box: Template, block, k: Template):
    """The weight of row k of a block, and the run of each plane in it."""
    y, is_inside = _row(box, block, k)
    weight = window.bells[window.bell_start + window.shape.pitch + y]
    y += channel * (window.shape.height + 2)
    tx, t, ty = [load(window.scratch, _cell(window, i, x, y)) for i in ti.static(range(PLANES))]
    return ti.select(is_inside, weight, 0.0), tx, t, ty


@ti.func
def _column_weights(window: Template, x: Template, box: Template):
    """A weight g is its column's times its row's, and zero outside the box."""
    columns = lanes.columns(f32(x))
    inside = ti.math.clamp(ti.min(columns - f32(box.x - 1), f32(box.z) - columns), 0.0, 1.0)
    return inside * load(window.bells, window.bell_start + x)


@ti.func
def measure(window: Template, box: Template):
    """The template's means over a box."""
    grey = window.scratch[_cell(window, TEMPLATE, (box.x + box.z) >> 1, (box.y + box.w) >> 1)]
    totals = lanes.sums(10)
    for channel in range(window.shape.channels):
        for turn in range(_turns(box.z)):
            x = _column(window, turn)
            if _meets(x, box):
                own = lanes.sums(10)
                for block in range(_blocks(box.w - box.y)):
                    for k in ti.static(range(LANES.rows)):
                        g, tx, t, ty = _read(window, channel, x, box, block, k)
                        _add_moments(own, g, tx, ty, t - grey)
                lanes.add_scaled(totals, own, _column_weights(window, x, box))
    sums = lanes.total(totals)
    weight = ti.max(sums[0], 1e-30)
    means = sums * (1 / weight)
    return Patch(box, weight, grey, means[1:4], means[4:7], means[7:])


@ti.func
def _add_moments(sums: Template, g, x, y, t):
    gx, gy, gt = g * x, g * y, g * t
    lanes.add(sums, (g, gx, gy, gt, gx * x, gy * y, gt * t, gx * y, gx * t, gy * t))


@ti.func
def compare(window: Template, patch: Template, image: Template, corner: Template):
    """The weighted means that hold It, which is the image from `corner` on, less the template."""
    box, totals = patch.box, lanes.sums(6)
    for channel in range(window.shape.channels):
        for turn in range(_turns(box.z)):
            x = _column(window, turn)
            if _meets(x, box):
                reader, own = _reader(window, image, corner, channel, x, box), lanes.sums(6)
                for block in range(_blocks(box.w - box.y)):
                    for k in ti.static(range(LANES.rows)):
                        g, tx, t, ty = _read(window, channel, reader.x, box, block, k)
                        _add_differences(
                            own, g, tx, ty, t - patch.grey, _next_row(image, reader) - t
                        )
                share = overlap(box, vec4i(x, box.y, x + LANES.run, box.w))
                lanes.add_scaled(totals, own, _column_weights(window, reader.x, share))
    means = lanes.total(totals) * (1 / patch.weight)
    return Difference(means[:3], means[3], means[4], means[5])


@ti.func
def _add_differences(sums: Template, g, x, y, t, it):
    git = g * it
    lanes.add(sums, (git * x, git * y, git * t, git, git * it, lanes.each(ti.abs, git)))
