"""Single pictures against points that stay where they are. A pose is [R | centre]."""

import taichi as ti

from typecv_tk.kernels.bundle.observation import by_block, linearize
from typecv_tk.kernels.geometry.rotation import split
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.lenses.columns import HEIGHT, WIDTH, Lens
from typecv_tk.kernels.lenses.projection import sight
from typecv_tk.kernels.schedule import medium_tasks
from typecv_tk.kernels.types import Array, Array2, Array3, f64, i32, mat34d, vec2d, vec3d, vec6d

UNSEEN = -1e6
# Under a rolling shutter the row decides the time, and the time the row.
_READOUT_PASSES = 4
_NO_HUBER_PX = 1e15
# An error of more scales counts for nothing: a point far out of view has wild derivatives.
MAX_SCALES = 8


@kernel
def project_points(
    poses: Array[mat34d],
    lenses: Array[Lens],
    motions: Array[vec6d],
    views: Array[i32],
    points: Array[vec3d],
    pixels: Array[vec2d],
):
    """Where each point lies in its view's picture, or UNSEEN."""
    medium_tasks()
    for i in views:
        rotation, center = split(poses[views[i]])
        lens, motion = lenses[views[i]], motions[views[i]]
        half = vec2d(lens[WIDTH], lens[HEIGHT]) / 2
        pixel, is_seen = half - 0.5, False
        for _ in range(_READOUT_PASSES if motion.any() else 1):
            _residual, pixel, _slope, _ideal, is_seen = sight(
                lens, motion, rotation @ (points[i] - center), pixel
            )
        is_inside = (ti.abs(pixel + 0.5 - half) < half).all()
        pixels[i] = pixel if is_seen and is_inside else vec2d(UNSEEN)


@kernel
def normal_equations(
    poses: Array[mat34d],
    lenses: Array[Lens],
    motions: Array[vec6d],
    views: Array[i32],
    offsets: Array[i32],
    points: Array[vec3d],
    pixels: Array[vec2d],
    weights: Array[f64],
    kinds: Array[i32],
    scale_px: f64,
    rows: Array2[vec2d],
    errors_px: Array[f64],
    sums: Array3[f64],
):
    """Each view's JᵀW[J | r] under Cauchy's loss, for one block of each of the `kinds`.

    Observations are grouped by view (`offsets`). `rows` is scratch for the columns of [J | r].
    """
    medium_tasks()
    for i in views:
        at = linearize((poses, lenses, motions), (views, pixels), i, points[i], _NO_HUBER_PX)
        errors_px[i] = at.residual.norm()
        root = ti.sqrt(weights[i] / (1 + at.residual.norm_sqr() / scale_px**2))
        root *= errors_px[i] < MAX_SCALES * scale_px
        for block in range(kinds.shape[0]):
            jacobian = root * by_block(kinds[block], lenses[views[i]], at)
            for k in ti.static(range(6)):
                rows[6 * block + k, i] = jacobian[:, k]
        rows[6 * kinds.shape[0], i] = root * at.residual
    medium_tasks()
    for view, j, k in sums:
        total = f64(0.0)
        for i in range(offsets[view], offsets[view + 1]):
            total += rows[j, i].dot(rows[k, i])
        sums[view, j, k] = total
