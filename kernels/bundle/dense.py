"""Forms the reduced system, for an exact solve.

Each block has a bit for each point that it links to. The points that two blocks share are the AND
of their bits, and a link's place follows from the bits before it: no list of pairs is ever built.
"""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks
from typecv_tk.kernels.types import Array, Array2, f64, i32, mat6d, mat63d, u32, vec4i


@kernel
def index_links(
    link_blocks: Array[i32], link_points: Array[i32], bits: Array2[u32], first_links: Array2[i32]
):
    """For each block and word of 32 points: which are linked, and the first of those links."""
    light_tasks()
    for link in link_points:
        block, word = link_blocks[link], link_points[link] >> 5
        before = ti.max(link - 1, 0)
        if link == 0 or link_blocks[before] != block or link_points[before] >> 5 != word:
            linked = u32(0)
            for k in range(link, ti.min(link + 32, link_points.shape[0])):
                if link_blocks[k] != block or link_points[k] >> 5 != word:
                    break
                linked |= u32(1) << u32(link_points[k] & 31)
            bits[block, word], first_links[block, word] = linked, link


@kernel
def assemble(
    tasks: Array[vec4i],
    pair_tasks: Array[i32],
    pair_entries: Array[i32],
    bits: Array2[u32],
    first_links: Array2[i32],
    links: Array[mat63d],
    hessians: Array[mat6d],
    diagonals: Array[mat6d],
    shares: Array[mat6d],
    system: Array2[f64],
):
    """The upper triangle of S. A task is two blocks a ≤ b and a range of words.

    Each pair of blocks has its tasks, and its entry of U or -1.
    """
    heavy_tasks()
    for task in tasks:
        a, b, begin, end = tasks[task]
        total = mat6d(0)
        for word in range(begin, end):
            in_a, in_b = bits[a, word], bits[b, word]
            shared = in_a & in_b
            while shared != 0:
                below = (shared - u32(1)) & ~shared
                link_a = first_links[a, word] + i32(ti.math.popcnt(in_a & below))
                link_b = first_links[b, word] + i32(ti.math.popcnt(in_b & below))
                total += links[link_a] @ links[link_b].transpose()
                shared &= shared - u32(1)
        shares[task] = total
    light_tasks()
    for pair, i, j in ti.ndrange(pair_tasks.shape[0] - 1, 6, 6):
        a, b = tasks[pair_tasks[pair]][:2]
        total = f64(0.0)
        if a == b:
            total = diagonals[a][i, j]
        elif pair_entries[pair] >= 0:
            total = hessians[pair_entries[pair]][i, j]
        for task in range(pair_tasks[pair], pair_tasks[pair + 1]):
            total -= shares[task][i, j]
        system[6 * a + i, 6 * b + j] = total
