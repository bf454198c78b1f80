"""The sums of parametric alignment (Baker and Matthews 2004), over tiles of the template.

The residual is r = I(W(x)) − (gain · T(x) + bias). Its derivative by the first eight entries of a
3×3 warp, the gain and the bias is the *steepest-descent* row s, and a step solves
(Σ w s sᵀ) Δ = −Σ w s r. Every simpler warp is a subspace of those eight entries.
"""

from typing import Any

import numpy as np
import taichi as ti
from numpy.typing import ArrayLike

from typecv_tk.kernels.flow.images import contains, index, sample_spline
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, i32, mat3, vec2, vec3, vec4, vec4i

UNKNOWNS = 10
PAIRS = [(i, j) for i in range(UNKNOWNS) for j in range(i, UNKNOWNS)]
DIAGONAL = [PAIRS.index((i, i)) for i in range(UNKNOWNS)]
# A tile's sums: Σ w s r; Σ w r², Σ m |r|, Σ m and Σ w T, with the mask m; the PAIRS of Σ w s sᵀ.
SQUARES, ABSOLUTES, SEEN, GREYS, HESSIAN = range(UNKNOWNS, UNKNOWNS + 5)
Row, Triangle, Sums = (
    ti.types.vector(n, f32) for n in (UNKNOWNS, len(PAIRS), HESSIAN + len(PAIRS))
)
# Whose gradient a row is made from: the image's, the warped image's, or the template's.
IMAGE, WARPED_IMAGE, TEMPLATE = range(3)
SQUARED, HUBER, TUKEY = range(3)

# A warp acts on coordinates that are (pixel − centre) / radius, which keeps the sums well scaled.
Model: Any = ti.types.struct(
    warp=mat3,
    template_centre=vec2,
    image_centre=vec2,
    radius=f32,
    gain=f32,
    bias=f32,
    gradient=i32,
    loss=i32,
    scale=f32,  # where the loss stops being quadratic
)


def pack(**members: ArrayLike) -> np.ndarray:
    """A `Model` as one array, since a kernel takes no struct."""
    return np.concatenate([np.ravel(members[name]) for name in Model.members])


@ti.func
def _unpack(packed: Template):
    v = ti.Vector([packed[k] for k in ti.static(range(19))])
    warp = ti.Matrix.rows([v[:3], v[3:6], v[6:9]])
    return Model(warp, v[9:11], v[11:13], v[13], v[14], v[15], v[16], v[17], v[18])


@kernel
def describe(
    image: Array[f32],
    mask: Array[f32],
    layout: vec4i,
    masked: i32,
    grey: f32,
    template: Array2[vec4],
):
    """(Tx, Ty, T − grey, m) at each pixel of the template."""
    light_tasks()
    for y, x in ti.ndrange(layout.y, layout.x):
        # On a coarse level the mask is blurred, as is what it hides.
        m = ti.select(masked, mask[index(layout, x, y)] ** 4, 1.0)
        template[y, x] = vec4(sample_spline(image, layout, vec2(x, y)) - vec3(0, 0, grey), m)


@ti.func
def _robust_weight(r, model: Template):
    size = ti.abs(r) / model.scale
    weight = ti.select(model.loss == HUBER, 1 / ti.max(size, 1), ti.max(1 - size * size, 0) ** 2)
    return ti.select(model.loss == SQUARED, 1.0, weight)


@ti.func
def _row(gradient, at, x, t):
    """∇ · ∂W/∂p for a warp that takes x to `at`, and the derivatives by the gain and the bias."""
    gx, gy, depth = gradient.x, gradient.y, -gradient.dot(at)
    return ti.Vector(
        [gx * x.x, gx * x.y, gx, gy * x.x, gy * x.y, gy, depth * x.x, depth * x.y, -t, -1]
    )


@ti.func
def _outer(a: Template, b: Template):
    return Triangle([a[i] * b[j] for i, j in ti.static(PAIRS)])


@kernel
def accumulate(
    template: Array2[vec4],
    image: Array[f32],
    layout: vec4i,
    packed_model: Array[f32],
    tile: i32,
    own: Array2[f32],
    sums: Array2[f32],
    is_inverse: Template,
):
    """The sums over each tile. `own` holds those of the template against itself."""
    height, width = template.shape
    across = (width + tile - 1) // tile
    heavy_tasks()
    for k in range(sums.shape[0]):
        model, left, top = _unpack(packed_model), k % across * tile, k // across * tile
        slope, diagonal, tallies, hessian = Row(0), Row(0), vec4(0), Triangle(0)
        for row in range(top, ti.min(top + tile, height)):
            for column in range(left, ti.min(left + tile, width)):
                x = (vec2(column, row) - model.template_centre) / model.radius
                projective = model.warp @ vec3(x, 1)
                warped = projective.xy / ti.max(projective.z, 1e-6)
                position = model.image_centre + model.radius * warped
                if projective.z > 1e-6 and contains(layout, position):
                    t, i = template[row, column], sample_spline(image, layout, position)
                    r = i.z - (model.gain * t.z + model.bias)
                    w = t.w * _robust_weight(r, model)

                    gradient, at = t.xy, x
                    if ti.static(not is_inverse):
                        if model.gradient == IMAGE:  # at the present warp
                            gradient, at = i.xy / projective.z, warped
                        elif model.gradient == WARPED_IMAGE:  # by the chain rule, at the identity
                            jacobian = model.warp[:2, :2] - warped.outer_product(model.warp[2, :2])
                            gradient = jacobian.transpose() @ i.xy / projective.z
                    s = _row(model.radius * gradient, at, x, t.z)

                    slope += w * r * s
                    tallies += vec4(w * r * r, t.w * ti.abs(r), t.w, w * t.z)
                    if ti.static(is_inverse):
                        diagonal += w * s * s
                    else:
                        hessian += _outer(w * s, s)

        if ti.static(is_inverse):
            # Outliers and the image's border change the weights. The tile's own Hessian keeps its
            # correlations, and is scaled to the diagonal that the weights give now.
            own_diagonal = Row([own[k, HESSIAN + j] for j in ti.static(DIAGONAL)])
            scales = ti.sqrt(diagonal / ti.max(own_diagonal, 1e-30))
            hessian = Triangle([own[k, HESSIAN + j] for j in ti.static(range(len(PAIRS)))])
            hessian *= _outer(scales, scales)
        total = Sums(slope, tallies, hessian)
        for j in range(Sums.n):
            sums[k, j] = total[j]
