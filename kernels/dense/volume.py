"""The signed distance to a cloud's surface, at the corners of the voxels in cubic blocks."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, f32, i32, vec3, vec3i, vec4

# A block has so many voxels each way, and shares its last corners with the next.
SIDE = 32
CORNERS = SIDE + 1
# Each corner sums the weights, and by them the distances, the reds, the greens and the blues.
Sums = ti.types.vector(5, f32)


@kernel
def splat(
    balls: Array[vec4], normals: Array[vec3], colors: Array[vec3], starts: Array[i32],
    slabs: i32, sums: Array[Sums],
):  # fmt: skip
    """Adds to each corner its distance from the tangent plane of every point that reaches it.

    `balls` are the points and their reaches, in voxels from their block's first corner. Block b
    has those from `starts[b]` on. One task fills a slab of it, point after point, so two blocks
    that share a corner give it the same bits.
    """
    heavy_tasks()
    for block, slab in ti.ndrange(starts.shape[0] - 1, slabs):
        first = vec3i(slab * CORNERS // slabs, 0, 0)
        last = vec3i((slab + 1) * CORNERS // slabs - 1, SIDE, SIDE)
        for point in range(starts[block], starts[block + 1]):
            place, reach = balls[point].xyz, balls[point].w
            low = ti.max(ti.ceil(place - reach, i32), first)
            high = ti.min(ti.floor(place + reach, i32), last)
            if low.x > high.x:
                continue
            normal, color, inverse = normals[point], colors[point], 1 / reach**2
            for x in range(low.x, high.x + 1):
                for y in range(low.y, high.y + 1):
                    row = ((block * CORNERS + x) * CORNERS + y) * CORNERS
                    for z in range(low.z, high.z + 1):
                        offset = vec3(x, y, z) - place
                        nearness = 1 - offset.norm_sqr() * inverse
                        if nearness > 0:
                            term = Sums(1.0, normal.dot(offset), color.x, color.y, color.z)
                            # Not +=, which is atomic and slow.
                            sums[row + z] = sums[row + z] + nearness**2 * inverse * term
