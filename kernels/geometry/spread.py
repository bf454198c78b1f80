"""Thins correspondences evenly over the picture, so that a model is judged by the area it fits."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import heavy_tasks
from typecv_tk.kernels.types import Array, Array2, i32, u8

CELLS = 256


@kernel
def thin(
    offsets: Array[i32],
    cells: Array[u8],
    least_per_cell: i32,
    least_in_all: i32,
    counts: Array2[i32],
    kept: Array[u8],
    areas: Array[i32],
):
    """Flags the first rows of each cell, as few as leave a problem `least_in_all`, if it has them.

    A problem's area is the number of its cells that hold a row. `counts` is scratch.
    """
    heavy_tasks()
    for problem in areas:
        begin, end = offsets[problem], offsets[problem + 1]
        for cell in range(CELLS):
            counts[problem, cell] = 0
        for i in range(begin, end):
            counts[problem, i32(cells[i])] = counts[problem, i32(cells[i])] + 1
        quota, total = 0, 0
        while quota < least_per_cell or total < ti.min(least_in_all, end - begin):
            for cell in range(CELLS):
                total += i32(counts[problem, cell] > quota)
            if quota == 0:
                areas[problem] = total
            quota += 1
        for cell in range(CELLS):
            counts[problem, cell] = quota
        for i in range(begin, end):
            room = counts[problem, i32(cells[i])]
            kept[i], counts[problem, i32(cells[i])] = u8(room > 0), room - 1
