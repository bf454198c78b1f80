"""Finds the extrema of the difference of Gaussians and locates them (Lowe 2004, section 4)."""

from typing import Any

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.scale_space import BAND, BASE_SIGMA, LEVELS, MAX_FLOATS, MAX_PLANE, STEPS
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks, on_cpu
from typecv_tk.kernels.types import Array, Template, f32, i32, mat3, vec2i, vec3, vec3i, vec4
from typecv_tk.kernels.vectorising import RUN, bounded

BORDER = 5  # pixels of an octave's edge that hold no keypoint
MAX_CURVATURE_RATIO = 10

# x, y and sigma in its octave's pixels, as the bits of an f32 like the response that follows;
# then the image, the octave's number, the level, and the nearest sample of the image's scale space.
Keypoint: Any = ti.types.vector(8, i32)

_MAX_MOVES = 5
# Above one half, so that a peak midway between two samples does not bounce between them.
_MOVE_BEYOND = 0.6
# Interpolation raises a peak, so samples a little under the threshold are worth locating.
_SAMPLE_SHARE = 0.8


@ti.func
def _higher(a, b):
    """One instruction on the CPU, where `ti.max` spends three to allow for NaN."""
    return ti.select(a > b, a, b)


@ti.func
def _lower(a, b):
    return ti.select(a < b, a, b)


@ti.func
def _extremal_levels(space: Template, at, width, area, threshold):
    """A bit for each level whose difference at this pixel tops or bottoms its 26 neighbours."""
    centre = ti.Vector.zero(f32, LEVELS - 1)
    high, low = centre, centre
    for level in ti.static(range(LEVELS - 1)):
        centre[level] = _difference(space, at + level * area, area)
        high[level], low[level] = centre[level], centre[level]
        for dy, dx in ti.static(ti.ndrange((-1, 2), (-1, 2))):
            value = _difference(space, at + (level * area + dy * width + dx), area)
            high[level], low[level] = _higher(high[level], value), _lower(low[level], value)
    levels = 0
    for level in ti.static(range(1, STEPS + 1)):
        top = _higher(_higher(high[level - 1], high[level]), _higher(high[level + 1], threshold))
        bottom = _lower(_lower(low[level - 1], low[level]), _lower(low[level + 1], -threshold))
        levels |= ti.select((centre[level] >= top) | (centre[level] <= bottom), 1 << level, 0)
    return levels


@ti.func
def _mark_run(space: Template, start, width, area, threshold):
    """`_extremal_levels` for a run of pixels, which may go on into the next row."""
    at = bounded(start, MAX_FLOATS)
    steps = bounded(vec2i(width, area), MAX_PLANE)
    marks = ti.Vector.zero(i32, RUN)
    for x in range(RUN):
        marks[x] = _extremal_levels(space, at + x, steps[0], steps[1], threshold)
    return marks


@ti.func
def _difference(space: Template, at, area):
    return space[at + area] - space[at]


@ti.func
def _quadratic(space: Template, at, width, area):
    """The difference of Gaussians at a sample, with its gradient and Hessian in x, y and level."""
    steps = vec3i(1, width, area)
    value = _difference(space, at, area)
    gradient, hessian = vec3(0), mat3(0)
    for i in ti.static(range(3)):
        ahead = _difference(space, at + steps[i], area)
        behind = _difference(space, at - steps[i], area)
        gradient[i] = 0.5 * (ahead - behind)
        hessian[i, i] = ahead + behind - 2 * value
        for j in ti.static(range(i)):
            along, across = steps[i] + steps[j], steps[i] - steps[j]
            hessian[i, j] = 0.25 * (
                _difference(space, at + along, area)
                + _difference(space, at - along, area)
                - _difference(space, at + across, area)
                - _difference(space, at - across, area)
            )
            hessian[j, i] = hessian[i, j]
    return value, gradient, hessian


@ti.func
def _peak(space: Template, at, width, area):
    """The offset and response of the quadratic's peak; no response if it lies along an edge."""
    value, gradient, hessian = _quadratic(space, at, width, area)
    # Relative to the value, so that the determinant stays in range at any brightness.
    scale = 1 / ti.max(abs(value), 1e-12)
    gradient, hessian = gradient * scale, hessian * scale
    offset, response = vec3(0), 0.0
    if abs(hessian.determinant()) > 1e-12:
        offset = -(hessian.inverse() @ gradient)
        plane = hessian[:2, :2]
        limit = (MAX_CURVATURE_RATIO + 1) ** 2 / MAX_CURVATURE_RATIO
        if plane.trace() ** 2 < limit * plane.determinant():
            response = abs(value + 0.5 * gradient.dot(offset) / scale)
    return offset, response


@ti.func
def _locate(space: Template, origin, size, start):
    """Walk from the sample `start` (x, y, level) to the peak: its sample, offset and response.

    The response is zero where there is no peak nearby or it lies along an edge.
    """
    area = size.x * size.y
    lowest, highest = vec3i(BORDER, BORDER, 1), vec3i(size - 1 - BORDER, STEPS)
    sample, moved, offset, response = vec3i(-1), start, vec3(0), 0.0
    for _ in range(_MAX_MOVES):
        if (moved != sample).any():
            sample = moved
            at = origin + sample.z * area + sample.y * size.x + sample.x
            offset, response = _peak(space, at, size.x, area)
            move = ti.select(offset > _MOVE_BEYOND, 1, ti.select(offset < -_MOVE_BEYOND, -1, 0))
            moved = ti.math.clamp(sample + move, lowest, highest)
    arrived = (moved == sample).all() and abs(offset).max() < 1
    return sample, offset, ti.select(arrived, response, 0.0)


@ti.func
def _append(arrays: Template, stride, octave, number, image, x, y, levels):
    """Add the keypoints of one pixel's extremal `levels` to the list, while it has room."""
    space, thresholds, keypoints, total = ti.static(arrays)
    # Walks the set bits: lavapipe 22.3 drops keypoints from a counted loop over the levels.
    pending = ti.select(BORDER <= x < octave.y - BORDER, levels, 0)
    while pending:
        level = 31 - ti.math.clz(pending)
        pending ^= 1 << level
        origin = image * stride + octave.x
        sample, offset, response = _locate(space, origin, octave.yz, vec3i(x, y, level))
        if response >= thresholds[image]:
            slot = ti.atomic_add(total[0], 1)
            if slot < keypoints.shape[0]:
                peak = sample + offset
                reals = vec4(peak.xy, BASE_SIGMA * 2 ** (peak.z / STEPS), response)
                bits = [ti.bit_cast(reals[i], i32) for i in ti.static(range(4))]
                place = octave.x + (sample.z * octave.z + sample.y) * octave.y + sample.x
                keypoints[slot] = Keypoint(*bits, image, number, sample.z, place)


@ti.func
def plane_and_frame(keypoint, octaves: Template, stride, angle):
    """A keypoint's plane of the scale space (start, width, height), and its x, y, sigma, angle."""
    image, number, level = keypoint[4], keypoint[5], keypoint[6]
    start, width, height = octaves[number]
    x, y, sigma = [ti.bit_cast(keypoint[i], f32) for i in ti.static(range(3))]
    plane = vec3i(image * stride + start + level * width * height, width, height)
    return plane, vec4(x, y, sigma, angle)


@kernel
def find_keypoints(
    space: Array[f32],
    thresholds: Array[f32],
    stride: i32,
    octave: vec3i,
    number: i32,
    keypoints: Array[Keypoint],
    total: Array[i32],
):
    """Append one octave's keypoints in no fixed order. `total` also counts those with no room."""
    arrays = ti.static((space, thresholds, keypoints, total))
    width, area, rows = octave.y, octave.y * octave.z, octave.z - 2 * BORDER
    if ti.static(on_cpu()):
        bands = (rows + BAND - 1) // BAND
        heavy_tasks()
        for task in range(thresholds.shape[0] * bands):
            image, top = task // bands, task % bands * BAND
            threshold = _SAMPLE_SHARE * thresholds[image]
            for y in range(BORDER + top, BORDER + ti.min(top + BAND, rows)):
                row = image * stride + octave.x + y * width
                for run in range((width + RUN - 1) // RUN):
                    marks = _mark_run(space, row + run * RUN, width, area, threshold)
                    for i in range(RUN):
                        if marks[i]:
                            x = run * RUN + i
                            _append(arrays, stride, octave, number, image, x, y, marks[i])
    else:
        light_tasks()
        for i in range(thresholds.shape[0] * rows * width):
            image, y, x = i // width // rows, BORDER + i // width % rows, i % width
            at = image * stride + octave.x + y * width + x
            levels = _extremal_levels(space, at, width, area, _SAMPLE_SHARE * thresholds[image])
            if levels:
                _append(arrays, stride, octave, number, image, x, y, levels)
