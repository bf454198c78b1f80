"""Colours what `render` hits: solid noise, a sun with shadows, sky and haze.

But for the haze and the blur of a pixel, a point has the same colour from every camera.
"""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.random import wrapped
from typecv_tk.kernels.render import FACES, SKY, first_hit
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import (
    Array,
    Array2,
    Array3,
    Template,
    f32,
    i32,
    mat3,
    u8,
    u32,
    vec2,
    vec3,
    vec4,
)

OCTAVES = 8
# An octave is a column: a 3×4 map from the world to its lattice, then these rows.
FREQUENCY, GRAIN, PATCH, RELIEF = range(12, 16)
# The columns of a solid's paint. The ground's comes first.
BASE, PATCHES, FINISH = range(3)
# What one cell along each axis adds to the key of a lattice point.
X_STEP, Y_STEP, Z_STEP = 0x1E3779B1, 0x5BD1E995, 0x27D4EB2F

SUNLIGHT = (1.15, 1.05, 0.88)
SKYLIGHT = (0.3, 0.34, 0.45)
HORIZON = (0.7, 0.76, 0.82)
ZENITH = (0.1, 0.27, 0.66)
HAZE_RANGE = 150.0


@ti.func
def _smoothstep(value):
    t = ti.min(ti.max(value, 0.0), 1.0)
    return t * t * (3 - 2 * t)


@ti.func
def _lattice_value(key):
    mixed = wrapped(key ^ (key >> 15), 0x2C1B3C6D, 0)
    mixed = wrapped(mixed ^ (mixed >> 13), 0x297A2D39, 0)
    return ti.cast(ti.bit_cast(mixed, i32), f32) * 2.0**-31


@ti.func
def _edge(key, weight):
    """Value and difference along one x edge of a lattice cell."""
    low = _lattice_value(key)
    step = _lattice_value(wrapped(key, 1, X_STEP)) - low
    return low + weight * step, step


@ti.func
def _value_noise(point, direction):
    """Noise in -1..1 at a point of the lattice, and its derivative along `direction`."""
    cell = ti.floor(point)
    t = point - cell
    weight, rate = t * t * (3 - 2 * t), 6 * t * (1 - t) * direction
    index = ti.cast(ti.cast(cell, i32), u32)
    key = wrapped(index.x, X_STEP, wrapped(index.y, Y_STEP, wrapped(index.z, Z_STEP, 0)))
    a, da = _edge(key, weight.x)
    b, db = _edge(wrapped(key, 1, Y_STEP), weight.x)
    c, dc = _edge(wrapped(key, 1, Z_STEP), weight.x)
    d, dd = _edge(wrapped(key, 1, u32(Y_STEP) + u32(Z_STEP)), weight.x)
    low = vec2(a + weight.y * (b - a), rate.x * (da + weight.y * (db - da)) + rate.y * (b - a))
    high = vec2(c + weight.y * (d - c), rate.x * (dc + weight.y * (dd - dc)) + rate.y * (d - c))
    mixed = low + weight.z * (high - low)
    return mixed.x, mixed.y + rate.z * (high.x - low.x)


@ti.func
def _texture(octaves: Template, material, point, direction, footprint):
    """Grain, patchiness and the slope along `direction`, without what a pixel cannot resolve."""
    grain, patch, slope = 0.0, 0.0, 0.0
    for k in range(OCTAVES):
        at, along = vec3(0), vec3(0)
        for i in ti.static(range(3)):
            axis = vec3([octaves[material, 4 * i + j, k] for j in ti.static(range(3))])
            at[i] = axis.dot(point) + octaves[material, 4 * i + 3, k]
            along[i] = axis.dot(direction)
        value, derivative = _value_noise(at, along)
        fade = _smoothstep(1.5 - 2 * footprint * octaves[material, FREQUENCY, k])
        grain += fade * value * octaves[material, GRAIN, k]
        patch += fade * value * octaves[material, PATCH, k]
        slope += fade * derivative * octaves[material, RELIEF, k]
    return grain, patch, slope


@ti.func
def _rounded_normal(planes: Template, solid, point, rounding):
    """The mean normal of the faces within `rounding` of a point: worn edges that do not alias."""
    total = vec3(0)
    for face in range(FACES):
        normal = vec3(planes[solid, 0, face], planes[solid, 1, face], planes[solid, 2, face])
        total += ti.max(rounding + normal.dot(point) - planes[solid, 3, face], 0.0) ** 2 * normal
    return total.normalized(1e-20)


@ti.func
def _sunlit(sun_ranges: Template, sun_pixel_from_world, from_sun):
    """The share of the sun that reaches a point, from a quadratic spline over the sun's view."""
    projected = sun_pixel_from_world @ from_sun
    pixel = projected.xy / projected.z
    lit = 1.0
    if pixel.min() > 1 and pixel.max() < sun_ranges.shape[0] - 2:
        middle = ti.cast(pixel + 0.5, i32)
        t = pixel - middle
        weights = ti.Matrix.rows([0.5 * (0.5 - t) ** 2, 0.75 - t * t, 0.5 * (0.5 + t) ** 2])
        distance = from_sun.norm()
        for i, j in ti.static(ti.ndrange(3, 3)):
            hidden = sun_ranges[middle.y + i - 1, middle.x + j - 1] < distance
            lit -= ti.select(hidden, weights[i, 1] * weights[j, 0], 0.0)
    return lit


@ti.func
def _surface(looks: Template, sun, sun_pixel_from_world, hit, point, ray, width):
    """The linear colour of a point, seen by a pixel that is `width` across there."""
    balls, planes, paints, octaves, sun_ranges = ti.static(looks)
    finish = paints[hit + 1, FINISH]
    rounding, coverage, material = finish.x, finish.y, ti.cast(finish.z, i32)
    normal = vec3(0, 0, 1)
    if hit >= 0:
        normal = _rounded_normal(planes, hit, point - balls[hit].xyz, rounding + width)
    footprint = width / ti.sqrt(ti.abs(normal.dot(ray)) + 1e-3)
    to_sun = sun.normalized()
    facing = normal.dot(to_sun)
    grain, patch, slope = _texture(octaves, material, point, to_sun - facing * normal, footprint)

    covered = _smoothstep((patch + coverage) / (0.25 + 3 * footprint) + 0.5)
    albedo = ti.math.mix(paints[hit + 1, BASE], paints[hit + 1, PATCHES], covered)
    albedo *= ti.max(1 + grain, 0.2) ** 2
    # The step off the surface keeps it from shadowing itself.
    lit = _sunlit(sun_ranges, sun_pixel_from_world, point + 0.05 * normal - sun)
    direct = lit * _smoothstep(4 * facing + 0.5) * ti.max(facing - slope, 0.0)
    ambient = 0.85 + 0.25 * normal.z + 0.15 * facing - 0.4 * slope
    return albedo * (direct * vec3(SUNLIGHT) + ti.max(ambient, 0.1) * vec3(SKYLIGHT))


@kernel
def shade(
    balls: Array[vec4],
    planes: Array3[f32],
    rays: Array2[vec3],
    world_from_camera: mat3,
    eye: vec3,
    counts: Array2[i32],
    listed: Array3[i32],
    nearest: Array3[f32],
    hits: Array2[i32],
    ranges: Array2[f32],
    paints: Array2[vec3],
    octaves: Array3[f32],
    sun: vec3,
    sun_pixel_from_world: mat3,
    sun_ranges: Array2[f32],
    image: Array3[u8],
):
    """Colour the traced pixels. One on an outline takes four new samples, on a rotated grid."""
    light_tasks()
    for y, x in hits:
        hit, distance = hits[y, x], ranges[y, x]
        below, right = ti.min(y + 1, hits.shape[0] - 1), ti.min(x + 1, hits.shape[1] - 1)
        around = ti.Vector(
            [hits[below, x], hits[y, right], hits[ti.max(y - 1, 0), x], hits[y, ti.max(x - 1, 0)]]
        )
        samples = ti.select((around != hit).any(), 4, 1)
        across, down = rays[y, x + 1] - rays[y, x], rays[y + 1, x] - rays[y, x]
        pixel_angle = ti.sqrt(ti.max(across.norm_sqr(), down.norm_sqr()))
        offset, total = vec2(0.125, 0.375), vec3(0)
        for _ in range(samples):
            ray = world_from_camera @ rays[y, x]
            if samples > 1:
                offset = vec2(-offset.y, offset.x)
                ray = (ray + world_from_camera @ (offset.x * across + offset.y * down)).normalized()
                hit, distance = first_hit((balls, planes, counts, listed, nearest), y, x, eye, ray)
            rise = ti.max(ray.z, 0.0)
            color = ti.math.mix(vec3(HORIZON), vec3(ZENITH), rise / (rise + 0.12))
            if hit != SKY:
                surface = _surface(
                    (balls, planes, paints, octaves, sun_ranges),
                    sun,
                    sun_pixel_from_world,
                    hit,
                    eye + distance * ray,
                    ray,
                    distance * pixel_angle,
                )
                color = ti.math.mix(color, surface, 1 / (1 + (distance / HAZE_RANGE) ** 2))
            total += color
        encoded = ti.sqrt(ti.min(total / samples, 1.0))
        for channel in ti.static(range(3)):
            image[y, x, channel] = ti.cast(255 * encoded[channel] + 0.5, u8)
