"""Separable filters of grey images, mirrored at the borders: taking in, blurring and halving."""

import taichi as ti

from typecv_tk.kernels.flow.images import MARGIN, index, mirrored
from typecv_tk.kernels.flow.lanes import LANES, filled, load, runs_in, store
from typecv_tk.kernels.launch import kernel, simd_kernel
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks, on_cpu
from typecv_tk.kernels.types import Array, Template, f32, i32, vec2i, vec4i

X, Y = 0, 1
_RIM, _PAIRED_TAPS = 2, ((0, (1.0, 4.0)), (2, (6.0, 2.0)), (3, (2.0, 1.0)))
BANDS, SPARE = 64, 4 * MARGIN  # halving needs so many rows of scratch, each this much longer


@ti.func
def _filter_row(images: Template, old, top, y, new_row, runs, taps: Template, way: Template):
    """Correlate the range `runs` of output row y, for the channel whose first row is `top`.

    `way` holds the axis, the number of taps, and the step from one output to the next.
    """
    source, target = ti.static(images)
    axis, count, step = ti.static(way)
    x_step, y_step = ti.static((step, 1) if axis == X else (1, step))
    origin = vec2i(0, y_step * y)  # the pixel under the first tap, for x = 0
    origin[axis] -= count >> 1
    old_row = index(old, origin.x, top + origin.y)
    # The runs that start between these columns need no mirror.
    low, high = -origin.x, (old.x - origin.x - count) // x_step - LANES.run
    if ti.static(axis == Y):
        high = ti.select(0 <= origin.y <= old.y - count, old.x, -1)
    for run in range(runs.x, runs.y):
        x = run * LANES.run
        if (low <= x) & (x <= high):
            total = filled(0.0)
            if ti.static(x_step == 1):
                for k in range(count):
                    total += taps[k] * load(
                        source, old_row + x + k * ti.select(axis == Y, old[3], 1)
                    )
            else:  # strided loads are slow, so each value is loaded once
                span = load(source, old_row + x_step * x, x_step * (LANES.run - 1) + count)
                for i in ti.static(range(LANES.run)):
                    total[i] = taps.dot(span[x_step * i : x_step * i + count])
            store(target, new_row + x, total)
        else:
            for i in range(x, x + LANES.run):
                value = 0.0
                for k in range(count):
                    at = origin + vec2i(x_step * i, 0)
                    at[axis] = mirrored(at[axis] + k, old[axis])
                    value += taps[k] * source[index(old, at.x, top + at.y)]
                target[new_row + i] = value


@ti.func
def _filter(images: Template, old, new, channels, taps: Template, way: Template):
    """Every row of every channel. A task is a row on the CPU, and one run on a GPU."""
    runs_per_task = runs_in(new.x) if ti.static(on_cpu()) else 1
    tasks_per_row = 1 if ti.static(on_cpu()) else runs_in(new.x)
    ti.loop_config(block_dim=ti.static(16 if on_cpu() else 128))
    for task in range(channels * new.y * tasks_per_row):
        row, runs = task // tasks_per_row, task % tasks_per_row + vec2i(0, runs_per_task)
        top, y = row // new.y * old.y, row % new.y
        _filter_row(images, old, top, y, index(new, 0, row), runs, taps, way)


@kernel
def take_in(values: Array[None], unit: f32, image: Array[f32], layout: vec4i, channels: i32):
    """Lay out densely packed `values` times `unit` as an image, and clear the array's margins."""
    packed, scale = vec4i(layout.x, layout.y, 0, layout.x), ti.Vector([unit])
    _filter((values, image), packed, layout, channels, scale, (X, 1, 1))
    ti.loop_config(serialize=ti.static(on_cpu()))
    for k in range(MARGIN + layout[3]):
        image[ti.min(k, MARGIN - 1)], image[image.shape[0] - 1 - k] = 0.0, 0.0


@kernel
def blur(image: Array[f32], layout: vec4i, channels: i32, taps: Array[f32], scratch: Array[f32]):
    """Filter in place with the same taps along both axes."""
    between = vec4i(layout.x, layout.y, 0, layout[3])
    _filter((image, scratch), layout, between, channels, taps, (Y, taps.shape[0], 1))
    _filter((scratch, image), between, layout, channels, taps, (X, taps.shape[0], 1))


@ti.func
def _binomial(a, b, c, d, e):
    return a + e + 4 * (b + d) + 6 * c


@ti.func
def _halve_row(images: Template, fine, coarse, row, scale, scratch: Template, own):
    """Filter down the columns into a row of scratch with a mirrored rim, and then along that."""
    source, target = ti.static(images)
    starts, first = index(fine, 0, _rows_above(fine, coarse, row)), index(coarse, 0, row)
    wide = ti.static(LANES.wide)
    for run in range((fine.x + wide - 1) // wide):
        x = ti.max(ti.min(run * wide, fine.x - wide), 0)  # bytes have no margin to overhang
        a, b, c, d, e = [load(source, starts[k] + x, wide) for k in ti.static(range(5))]
        store(scratch, own + x, _binomial(a, b, c, d, e))
    for k in range(_RIM):
        for x in ti.static((-1 - k, fine.x + k)):
            scratch[own + x] = scratch[own + mirrored(x, fine.x)]
    for run in range((coarse.x + wide - 1) // wide):
        left = own + 2 * run * wide - _RIM
        # Each pair of neighbours holds the two halves of one output, so that few loads do.
        halves = filled(0.0, 2 * wide)
        for k, pair in ti.static(_PAIRED_TAPS):
            halves += load(scratch, left + k, 2 * wide) * ti.Vector(pair * wide)
        evens = ti.Vector([halves[2 * k] for k in ti.static(range(wide))])
        odds = ti.Vector([halves[2 * k + 1] for k in ti.static(range(wide))])
        store(target, first + run * wide, scale * (evens + odds))


@ti.func
def _rows_above(fine: Template, coarse: Template, row):
    """The five rows of the finer level that a row of the coarser one is made of."""
    return row // coarse.y * fine.y + _around(2 * (row % coarse.y), fine.y)


@ti.func
def _around(i, size):
    return ti.Vector([mirrored(i + k, size) for k in ti.static(range(-_RIM, _RIM + 1))])


@simd_kernel
def halve(
    source: Array[None],
    fine: vec4i,
    unit: f32,
    target: Array[f32],
    coarse: vec4i,
    channels: i32,
    scratch: Array[f32],
):
    """The next level of a pyramid: its pixel (x, y) lies on the finer level's (2x, 2y)."""
    if ti.static(on_cpu()):
        # A band of rows shares one row of scratch, which then stays in the nearest cache.
        heavy_tasks()
        for band in range(BANDS):
            rows, own = channels * coarse.y, band * (fine[3] + SPARE) + MARGIN
            for row in range(band * rows // BANDS, (band + 1) * rows // BANDS):
                _halve_row((source, target), fine, coarse, row, unit / 256, scratch, own)
    else:
        light_tasks()
        for row, x in ti.ndrange(channels * coarse.y, coarse.x):
            starts, xs = index(fine, 0, _rows_above(fine, coarse, row)), _around(2 * x, fine.x)
            columns = ti.Vector.zero(f32, 5)
            for k in ti.static(range(5)):
                columns[k] = _binomial(
                    *[f32(source[starts[j] + xs[k]]) for j in ti.static(range(5))]
                )
            target[index(coarse, x, row)] = unit / 256 * _binomial(*columns)
