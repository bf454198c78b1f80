"""Solves a dense positive definite system on a GPU: S = UᵀU, a band of rows at a time.

Only the upper triangles of S and U mean anything. U has one more column, where the right-hand side
turns into U⁻ᵀ b on the way.
"""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.types import Array, Array2, f64, i32, vec6d

BAND = 32
_TEAM = 256


@kernel
def factor_band(
    system: Array2[f64],
    rhs: Array[vec6d],
    first: i32,
    band: Array2[f64],
    upper: Array2[f64],
    failed: Array[i32],
):
    """The rows of U from `first` on, given those above. `band` is scratch, (n + 1, BAND)."""
    size = system.shape[0]
    ti.loop_config(block_dim=_TEAM)
    for task in range((size + 1 - first) * BAND):
        row, column = first + task % BAND, first + task // BAND
        total = f64(0.0)
        if row < size:
            if column < size:
                total = system[row, column]
            else:
                total = rhs[row // 6][row % 6]
            for above in range(first):
                total -= upper[above, row] * upper[above, column]
        band[column, row - first] = total

    # Each block eliminates in the band's diagonal square, and in as many columns of its own.
    ti.loop_config(block_dim=2 * BAND)
    for task in range((size - first + BAND) // BAND * 2 * BAND):
        tile = ti.simt.block.SharedArray((BAND * 2 * BAND,), f64)
        lane, height = task % (2 * BAND), ti.min(BAND, size - first)
        column = first + lane % BAND + lane // BAND * (task // (2 * BAND) * BAND)
        for row in range(height):
            tile[row * 2 * BAND + lane] = band[ti.min(column, size), row]
        for row in range(height):
            ti.simt.block.sync()
            at = row * 2 * BAND
            pivot, own = tile[at + row], tile[at + lane]
            if not pivot > 0:
                pivot, failed[0] = 1, 1
            if lane >= BAND and column <= size:
                upper[first + row, column] = own / ti.sqrt(pivot)
            own /= pivot
            for below in range(row + 1, height):
                entry = below * 2 * BAND + lane
                tile[entry] = tile[entry] - tile[at + below] * own


@kernel
def substitute_back(upper: Array2[f64], solution: Array[vec6d]):
    """One team solves U x = its last column, which is used up. A thread keeps to its own rows."""
    ti.loop_config(block_dim=_TEAM)
    for lane in range(_TEAM):
        latest = ti.simt.block.SharedArray((2,), f64)
        size = upper.shape[0]
        for done in range(size):
            last = size - 1 - done
            if last % _TEAM == lane:
                latest[done % 2] = upper[last, size] / upper[last, last]
                solution[last // 6][last % 6] = latest[done % 2]
            ti.simt.block.sync()
            for turn in range((last - lane + _TEAM - 1) // _TEAM):
                row = lane + turn * _TEAM
                upper[row, size] = upper[row, size] - upper[row, last] * latest[done % 2]
