"""Grey images in flat arrays, and reading them between pixels.

An image is an array and a *layout*, (width, height, start, pitch): pixel (x, y) lies at
start + y · pitch + x. A pitch holds whole runs. Channels lie one below another, and many
images may share one array.
"""

import taichi as ti

from typecv_tk.kernels.types import Template, i32, vec2, vec2i, vec3, vec4, vec4i

# Zeros at each end of an array, and a row more at the far end, so that a run may overhang.
MARGIN = 32
LINEAR, CUBIC = 2, 4  # an interpolation is named by the pixels that it reads along each axis
NOWHERE = -1e9  # outside on every level, where a point costs next to nothing


@ti.func
def is_somewhere(point: Template):
    return point.x > NOWHERE


@ti.func
def index(layout: Template, x: Template, y: Template):
    return layout[2] + y * layout[3] + x


@ti.func
def contains(layout, position):
    """Whether a position lies among the pixels' centres, give or take rounding."""
    return ((position >= -0.01) & (position <= layout.xy - 0.99)).all()


@ti.func
def tap_weights(t, taps: Template):
    """The weights of the `taps` pixels around a position `t` past a pixel."""
    if ti.static(taps == LINEAR):
        return vec2(1 - t, t)
    s = 1 - t
    return vec4(s**3, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t**3) / 6


@ti.func
def sample_linear(image: Template, layout, position):
    """Beyond the border, the nearest pixel counts."""
    inside = ti.math.clamp(position, 0, layout.xy - 1)
    low = vec2i(inside.x, inside.y)
    t, high = inside - low, vec2i(ti.min(low.x + 1, layout.x - 1), ti.min(low.y + 1, layout.y - 1))
    left = vec2(image[index(layout, low.x, low.y)], image[index(layout, low.x, high.y)])
    right = vec2(image[index(layout, high.x, low.y)], image[index(layout, high.x, high.y)])
    return ti.math.mix(left, right, t.x).dot(vec2(1 - t.y, t.y))


@ti.func
def sample_spline(image: Template, layout, position):
    """(Ix, Iy, I) of the cubic B-spline that has the image as its coefficients."""
    inside = ti.math.clamp(position, 0, layout.xy - 1)
    whole = ti.floor(inside, i32)
    t = inside - whole
    across, down = tap_weights(t.x, CUBIC), tap_weights(t.y, CUBIC)
    across_slope, down_slope = _spline_slopes(t.x), _spline_slopes(t.y)
    xs, ys, total = whole.x + vec4i(-1, 0, 1, 2), whole.y + vec4i(-1, 0, 1, 2), vec3(0)
    if ((whole < 1) | (whole > layout.xy - 3)).any():
        xs, ys = mirrored(xs, layout.x), mirrored(ys, layout.y)
    for j in ti.static(range(CUBIC)):
        start = index(layout, 0, ys[j])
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
