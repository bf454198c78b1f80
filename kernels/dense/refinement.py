"""Lucas–Kanade on the three numbers of a plane, in all the pictures that show it at once.

A change of inverse depth slides a sample along its epipolar line, so the window's own gradients
serve for every other picture, as in the inverse compositional algorithm.
"""

import taichi as ti

from typecv_tk.kernels.dense import windows
from typecv_tk.kernels.dense.pictures import quad_at
from typecv_tk.kernels.dense.search import mat34
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import medium_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, u32, vec2, vec3, vec3i, vec4

# A picture starts to count at the first correlation, and counts in full from the second.
HIDDEN, SHOWN = 0.5, 0.8
# Neighbouring samples share their noise, so it takes this many to make an independent one.
SAMPLES_PER_MEASUREMENT = 4
# How far the tangent of a plane's slant is expected to be off, which damps its steps.
SLANT_SIGMA = 1.0
MAX_STEP_PX, SETTLED_PX = 1.0, 0.03


@kernel
def refine(
    quads: Array[u32], layouts: Array[vec3i], lenses: Array[vec4], others: Array2[i32],
    projections: Array2[mat34], centers: Array2[vec3], across: Array[f32], down: Array[f32],
    likeness: f32, grids: Array[vec3i], most_cells: i32, planes: Array[vec3],
    samples: Template, steps: i32, sigmas: Array[f32],
):  # fmt: skip
    """`sigmas` get each depth's standard deviation as a share of it, or 0 if it has no match."""
    medium_tasks()
    for view, cell in ti.ndrange(grids.shape[0], most_cells):
        start, width, height = grids[view]
        if cell >= width * height:
            continue
        sigmas[start + cell] = 0
        x, y, own = cell % width, cell // width, layouts[view]
        weights, greys = ti.Vector.zero(f32, samples), ti.Vector.zero(f32, samples)
        variance = windows.read_window(quads, own, x, y, across, down, likeness, weights, greys)
        if variance < windows.MIN_CONTRAST**2:
            continue

        # Of each gradient times (across, down, 1): the means, and the covariances with the greys.
        gx, gy = ti.Vector.zero(f32, samples), ti.Vector.zero(f32, samples)
        means, with_greys = ti.Matrix.zero(f32, 3, 2), ti.Matrix.zero(f32, 3, 2)
        for k in range(samples):
            a, b, c, d = quad_at(quads, own, 2 * x + i32(across[k]), 2 * y + i32(down[k]))
            gradient = 0.5 * vec2(b - a + d - c, c - a + d - b)
            gx[k], gy[k] = gradient
            term = vec3(across[k], down[k], 1.0).outer_product(weights[k] * gradient)
            means += term
            with_greys += term * greys[k]

        lens, plane, sigma = lenses[view], planes[start + cell], 0.0
        ray = windows.ray_of(lens, x, y)
        for _ in range(steps):
            sigma = 0.0
            if not windows.faces(plane, ray):
                break
            inverse_depth = plane.dot(ray)
            slides, pull = ti.Matrix.zero(f32, 2, 2), vec3(0.0)
            longest, support = 0.0, 0.0
            for rank in range(others.shape[1]):
                other = others[view, rank]
                if other < 0:
                    break
                warp = windows.homography(projections[view, rank], lens, ray, plane)
                layout, center = layouts[other], centers[view, rank]
                if not windows.is_shown(warp, layout, center, plane):
                    continue
                # Pixels moved in this picture, as the inverse depth grows by its own size.
                slide = (ray.xy * center.z - center.xy) * lens.xy
                slide *= inverse_depth / (1 - plane.dot(center))
                mean, square, covariance, pulled = 0.0, 0.0, 0.0, vec3(0.0)
                for k in range(samples):
                    grey = windows.warped(quads, layout, warp, across[k], down[k])
                    weighted = weights[k] * grey
                    mean += weighted
                    square += weighted * grey
                    covariance += weighted * greys[k]
                    along = weighted * (gx[k] * slide.x + gy[k] * slide.y)
                    pulled += along * vec3(across[k], down[k], 1.0)
                match = windows.correlation(covariance, variance, square - mean * mean)
                if match > HIDDEN:
                    shown = ti.min((match - HIDDEN) / (SHOWN - HIDDEN), 1.0)
                    noise = variance * ti.max(1 / match**2 - 1, 0.01)
                    weight = shown * samples / (SAMPLES_PER_MEASUREMENT * noise)
                    gain = variance / covariance
                    pull += weight * (with_greys @ slide - gain * (pulled - mean * (means @ slide)))
                    slides += weight * slide.outer_product(slide)
                    longest = ti.max(longest, slide.norm())
                    support += shown
            if support < 0.5:
                break
            information = -means @ slides @ means.transpose()
            for k in range(samples):
                gradient, place = vec2(gx[k], gy[k]), vec3(across[k], down[k], 1.0)
                strength = weights[k] * gradient.dot(slides @ gradient)
                information += place.outer_product(strength * place)
            # In units of a pixel's width, which keep the determinant within f32.
            information /= lens[0] ** 2
            steepness = plane.norm_sqr() / inverse_depth**2
            information[0, 0] += 1 / (SLANT_SIGMA**2 * steepness)
            information[1, 1] += 1 / (SLANT_SIGMA**2 * steepness)
            information[2, 2] += 1e-4
            spread = information.inverse() / lens[0] ** 2
            step = spread @ pull
            moved_px = longest * (ti.abs(step.z) + 3 * ti.abs(step.xy).sum())
            step *= inverse_depth * MAX_STEP_PX / ti.max(moved_px, MAX_STEP_PX)
            tilt = step.xy * lens.xy
            stepped = plane + vec3(tilt, step.z - tilt.dot(ray.xy))
            if not windows.faces(stepped, ray):
                break
            plane, sigma = stepped, ti.sqrt(ti.max(spread[2, 2], 0.0))
            if moved_px < SETTLED_PX:
                break
        planes[start + cell], sigmas[start + cell] = plane, sigma
