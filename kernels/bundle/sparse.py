"""Forms the blocks of a reduced system that is mostly empty."""

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, i32, mat6d, mat63d, vec2i, vec3i


@kernel
def sum_products(
    tasks: Array[vec3i],
    link_points: Array[i32],
    point_links: Array[i32],
    links_by_point: Array[vec2i],
    links: Array[mat63d],
    sums: Array[mat6d],
):
    """A task (b, first link, last link) sums Z Z_bᵀ over those links whose point b sees too."""
    heavy_tasks()
    for task in tasks:
        b, begin, end = tasks[task]
        total = mat6d(0)
        for link in range(begin, end):
            # A point's links are in order of block.
            low, high = point_links[link_points[link]], point_links[link_points[link] + 1] - 1
            while low < high:
                middle = low + (high - low) // 2
                if links_by_point[middle][1] < b:
                    low = middle + 1
                else:
                    high = middle
            other, block = links_by_point[low]
            if block == b:
                total += links[link] @ links[other].transpose()
        sums[task] = total
