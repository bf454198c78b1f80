"""Casts rays at a world of convex solids that stand on the plane z = 0.

A solid is a ball (centre, radius) that bounds it and `FACES` planes n·x ≤ d about that centre,
stored as rows nx, ny, nz and d so that the CPU tests several planes at once.
"""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.lenses.projection import unproject
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks
from typecv_tk.kernels.types import (
    Array,
    Array2,
    Array3,
    Template,
    f32,
    i32,
    mat3,
    vec2d,
    vec3,
    vec4,
)

FACES = 24
TILE = 16
GROUND = -1
SKY = -2
FAR = 1e4


@kernel
def pixel_rays(lens: Array[Lens], rays: Array2[vec3]):
    """Unit rays through the centres of the pixels, in the camera's frame."""
    light_tasks()
    for y, x in rays:
        rays[y, x] = unproject(lens[0], vec2d(x, y)).cast(f32)


@ti.func
def _entry(planes: Template, solid, origin, ray, margin):
    """How far a ray goes to enter a solid grown by `margin`: FAR if never, negative if inside."""
    near, far = -FAR, FAR
    for face in range(FACES):
        normal = vec3(planes[solid, 0, face], planes[solid, 1, face], planes[solid, 2, face])
        slope = normal.dot(ray)
        entering = slope < 0
        reach = (planes[solid, 3, face] + margin - normal.dot(origin)) / (ti.abs(slope) + 1e-12)
        near = ti.max(near, ti.select(entering, -reach, -FAR))
        far = ti.min(far, ti.select(entering, FAR, reach))
    return ti.select(near <= far and far > 0, near, FAR)


@kernel
def cull(
    balls: Array[vec4],
    planes: Array3[f32],
    rays: Array2[vec3],
    world_from_camera: mat3,
    eye: vec3,
    counts: Array2[i32],
    listed: Array3[i32],
    nearest: Array3[f32],
):
    """List the solids that each tile may see, sorted by the least range that they may have."""
    heavy_tasks()
    for row, column in counts:
        top, left = row * TILE, column * TILE
        bottom = ti.min(top + TILE, rays.shape[0] - 1)
        right = ti.min(left + TILE, rays.shape[1] - 1)
        axis = rays[(top + bottom) // 2, (left + right) // 2]
        spread = 0.0
        for corner in range(4):
            ray = rays[ti.select(corner < 2, top, bottom), ti.select(corner % 2, left, right)]
            # The excess covers the samples that overhang the corners.
            spread = ti.max(spread, 1.3 * (ray - axis).norm())
        axis = world_from_camera @ axis
        count = 0
        for solid in range(balls.shape[0]):
            origin, radius = eye - balls[solid].xyz, balls[solid].w
            margin = spread * (origin.norm() + radius)
            if origin.cross(axis).norm_sqr() < (radius + margin) ** 2:
                least = _entry(planes, solid, origin, axis, margin)
                if least < FAR:
                    slot = count
                    while slot > 0:
                        if nearest[row, column, slot - 1] <= least:
                            break
                        nearest[row, column, slot] = nearest[row, column, slot - 1]
                        listed[row, column, slot] = listed[row, column, slot - 1]
                        slot -= 1
                    nearest[row, column, slot] = least
                    listed[row, column, slot] = solid
                    count += 1
        counts[row, column] = count


@ti.func
def first_hit(world: Template, y, x, eye, ray):
    """What a ray of pixel (x, y) meets first (a solid, GROUND or SKY), and at what range."""
    balls, planes, counts, listed, nearest = ti.static(world)
    row, column = y // TILE, x // TILE
    hit, distance = SKY, FAR
    if eye.z < -ray.z * FAR:
        hit, distance = GROUND, -eye.z / ray.z
    for slot in range(counts[row, column]):
        if nearest[row, column, slot] >= distance:
            break
        solid = listed[row, column, slot]
        origin = eye - balls[solid].xyz
        if origin.cross(ray).norm_sqr() < balls[solid].w ** 2:
            entry = _entry(planes, solid, origin, ray, 0.0)
            if 0 < entry < distance:
                hit, distance = solid, entry
    return hit, distance


@kernel
def trace(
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
):
    """`first_hit` for the centre of every pixel."""
    light_tasks()
    for y, x in hits:
        ray = world_from_camera @ rays[y, x]
        hits[y, x], ranges[y, x] = first_hit(
            (balls, planes, counts, listed, nearest), y, x, eye, ray
        )
