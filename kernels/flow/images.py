"""Grey images in flat arrays: reading them between pixels, filtering and halving.

An image is an array and a *layout*, (width, height, start, pitch): pixel (x, y) lies at
start + y · pitch + x. A pitch holds whole runs. Channels lie one below another, and many
images may share one array.
"""

import taichi as ti

from typecv_tk.kernels.flow.lanes import LANES, filled, load, runs_in, store
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import Array, Template, f32, i32, vec2, vec2i, vec3, vec4, vec4i

# Zeros at each end of an array, and a row more at the far end, so that a run may overhang.
MARGIN = 16
X, Y = 0, 1
LINEAR, CUBIC = 2, 4  # an interpolation is named by the pixels that it reads along each axis


@ti.func
def index(layout: Template, x: Template, y: Template):
    return layout[2] + y * layout[3] + x


@ti.func
def next_channel(layout):
    return vec4i(layout.x, layout.y, index(layout, 0, layout.y), layout[3])


@ti.func
def contains(layout, position):
    return (position >= 0).all() and (position <= layout.xy - 1).all()


@ti.func
def tap_weights(t, taps: Template):
    """The weights of the `taps` pixels around a position `t` past a pixel."""
    if ti.static(taps == LINEAR):
        return vec2(1 - t, t)
    s = 1 - t
    return vec4(s**3, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t**3) / 6


@ti.func
def sample_spline(image: Template, layout, position):
    """(Ix, Iy, I) of the cubic B-spline that has the image as its coefficients."""
    inside = ti.math.clamp(position, 0, layout.xy - 1)
    whole = ti.floor(inside, i32)
    t = inside - whole
    across, down = tap_weights(t.x, CUBIC), tap_weights(t.y, CUBIC)
    across_slope, down_slope = _spline_slopes(t.x), _spline_slopes(t.y)
    xs, total = mirrored(whole.x + vec4i(-1, 0, 1, 2), layout.x), vec3(0)
    for j in ti.static(range(CUBIC)):
        start = index(layout, 0, mirrored(whole.y + j - 1, layout.y))
        row = vec4([image[start + xs[i]] for i in ti.static(range(CUBIC))])
        value = across.dot(row)
        total += vec3(down[j] * across_slope.dot(row), down_slope[j] * value, down[j] * value)
    return total


@ti.func
def _spline_slopes(t):
    s = 1 - t
    return vec4(-s * s, t * (3 * t - 4), s * (4 - 3 * s), t * t) / 2


@ti.func
def mirrored(i, size):
    """Reflect an index about the first and last pixel."""
    return ti.math.clamp(size - 1 - ti.abs(size - 1 - ti.abs(i)), 0, size - 1)


@ti.func
def _filter(
    images: Template, old, new, channels, taps: Template, count, axis: Template, step: Template
):
    """Correlate along X or Y, and keep every `step`-th value along it."""
    source, target = ti.static(images)
    x_step, y_step = ti.static((step, 1) if axis == X else (1, step))
    # A task is a row on the CPU, and one run on a GPU.
    runs_per_task = runs_in(new.x) if ti.static(on_cpu()) else 1
    tasks_per_row = 1 if ti.static(on_cpu()) else runs_in(new.x)
    ti.loop_config(block_dim=ti.static(16 if on_cpu() else 128))
    for task in range(channels * new.y * tasks_per_row):
        row, first_run = task // tasks_per_row, task % tasks_per_row
        origin = vec2i(0, y_step * (row % new.y))  # the pixel under the first tap, for x = 0
        origin[axis] -= count >> 1
        top = row // new.y * old.y  # of this channel
        old_row, new_row = index(old, origin.x, top + origin.y), index(new, 0, row)
        # The runs that start between these columns need no mirror.
        low, high = -origin.x, (old.x - origin.x - count) // x_step - LANES.run
        if ti.static(axis == Y):
            high = ti.select(0 <= origin.y <= old.y - count, old.x, -1)
        for run in range(first_run, first_run + runs_per_task):
            x = run * LANES.run
            if (low <= x) & (x <= high):
                total = filled(0.0)
                for k in range(count):
                    start = old_row + x_step * x + k * (1 if ti.static(axis == X) else old[3])
                    total += taps[k] * load(source, start, x_step)
                store(target, new_row + x, total)
            else:
                for i in range(x, x + LANES.run):
                    value = 0.0
                    for k in range(count):
                        at = origin + vec2i(x_step * i, 0)
                        at[axis] = mirrored(at[axis] + k, old[axis])
                        value += taps[k] * source[index(old, at.x, top + at.y)]
                    target[new_row + i] = value


@ti.kernel
def take_in(values: Array[None], unit: f32, image: Array[f32], layout: vec4i, channels: i32):
    """Lay out densely packed `values` times `unit` as an image, and clear the array's margins."""
    packed, scale = vec4i(layout.x, layout.y, 0, layout.x), ti.Vector([unit])
    _filter((values, image), packed, layout, channels, scale, 1, X, 1)
    for k in range(MARGIN + layout[3]):
        image[ti.min(k, MARGIN - 1)], image[image.shape[0] - 1 - k] = 0.0, 0.0


@ti.kernel
def blur(image: Array[f32], layout: vec4i, channels: i32, taps: Array[f32], scratch: Array[f32]):
    """Filter in place with the same taps along both axes."""
    between = vec4i(layout.x, layout.y, 0, layout[3])
    _filter((image, scratch), layout, between, channels, taps, taps.shape[0], Y, 1)
    _filter((scratch, image), between, layout, channels, taps, taps.shape[0], X, 1)


@ti.kernel
def halve(image: Array[f32], fine: vec4i, coarse: vec4i, channels: i32, scratch: Array[f32]):
    """The next level of a pyramid: its pixel (x, y) lies on the finer level's (2x, 2y)."""
    binomial = ti.Vector([1.0, 4.0, 6.0, 4.0, 1.0]) / 16
    between = vec4i(fine.x, coarse.y, 0, fine[3])
    _filter((image, scratch), fine, between, channels, binomial, 5, Y, 2)
    _filter((scratch, image), between, coarse, channels, binomial, 5, X, 2)
