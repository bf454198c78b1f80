"""Exact nearest neighbours among byte descriptors, for many searches in one launch.

All descriptors lie in one array, four bytes to a word. A search compares its queries, which are
rows of that array listed in a run of slots, with a range of rows, its targets. A run fills whole
tiles of slots. Squared distances are whole numbers under 2²⁴, so f32 sums are exact too.

A search is (first slot, first target, end of targets) and has `counts` queries. Each one's slot of
`found` gets the index in the range of its nearest target, ties to the lower, then the two least
squared distances, each less the query's squared norm.
"""

import taichi as ti

from typecv_tk.kernels.descriptors import LENGTH, WORDS
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Template, f32, i32, u32, u64, vec3i

TILE = 128
FAR = 1 << 30  # the distance to a neighbour that does not exist

# A GPU block of _SIDE × _SIDE threads takes a tile of queries against a tile of targets at a time,
# _DEPTH bytes deep, and each thread keeps _OWN × _OWN sums in registers.
_SIDE = 16
_OWN = TILE // _SIDE
_DEPTH = 16
_CELLS = _DEPTH // 2


@ti.func
def _byte(word, index):
    return i32(word >> u32(8 * index) & u32(255))


@ti.func
def _as_floats(word, index):
    """Two bytes of a word, from `index` on, as two f32 in one cell: a load then serves twice."""
    bits = [u64(ti.bit_cast(f32(_byte(word, index + k)), u32)) for k in ti.static(range(2))]
    return bits[0] | bits[1] << 32


@ti.func
def _float(cell, half: Template):
    return ti.bit_cast(u32(cell >> 32 * half), f32)


@kernel
def square_norms(words: Array[u32], norms: Array[i32]):
    light_tasks()
    for row in range(norms.shape[0]):
        total = 0
        for word in range(WORDS):
            for index in ti.static(range(4)):
                total += _byte(words[row * WORDS + word], index) ** 2
        norms[row] = total


@ti.func
def offer(nearest, target, distance):
    """`nearest` (target, its distance, the second distance) after a later target is tried."""
    return vec3i(
        ti.select(distance < nearest.y, target, nearest.x),
        ti.min(nearest.y, distance),
        ti.min(nearest.z, ti.max(nearest.y, distance)),
    )


@kernel
def search_all(
    words: Array[u32],
    norms: Array[i32],
    tile_searches: Array[i32],
    searches: Array[vec3i],
    counts: Array[i32],
    queries: Array[i32],
    found: Array[vec3i],
):
    """The search for a GPU: every distance, as a tiled matrix product."""
    ti.loop_config(block_dim=_SIDE * _SIDE)
    for task in range(tile_searches.shape[0] * _SIDE * _SIDE):
        shared = ti.simt.block.SharedArray((2 * _CELLS * TILE,), u64)
        merged = ti.simt.block.SharedArray((3 * _SIDE * _SIDE,), i32)
        tile, thread = task // _SIDE**2, task % _SIDE**2
        down, across = thread // _SIDE, thread % _SIDE
        slot, start, end = searches[tile_searches[tile]]
        remaining = slot + counts[tile_searches[tile]] - tile * TILE
        if remaining > 0:
            # Half of the threads each load one query, and the others one target.
            lane = thread % TILE
            query = queries[tile * TILE + ti.min(lane, remaining - 1)]
            nearest = ti.Matrix([[-1, FAR, FAR]] * _OWN)
            for step in range((end - start + TILE - 1) // TILE):
                first = start + step * TILE
                row = ti.select(thread < TILE, query, ti.min(first + lane, end - 1))
                column = ti.select(thread < TILE, lane, _CELLS * TILE + lane)
                sums = [ti.Vector.zero(f32, _OWN) for _ in ti.static(range(_OWN))]
                for part in range(LENGTH // _DEPTH):
                    for word in ti.static(range(_DEPTH // 4)):
                        packed = words[row * WORDS + part * (_DEPTH // 4) + word]
                        for pair in ti.static(range(2)):
                            shared[column + (2 * word + pair) * TILE] = _as_floats(packed, 2 * pair)
                    ti.simt.block.sync()
                    for k in range(_CELLS):
                        at = (_CELLS + k) * TILE + across
                        cells = ti.Vector([shared[at + j * _SIDE] for j in range(_OWN)])
                        low = ti.Vector([_float(cells[j], 0) for j in range(_OWN)])
                        high = ti.Vector([_float(cells[j], 1) for j in range(_OWN)])
                        for i in ti.static(range(_OWN)):
                            cell = shared[k * TILE + down + i * _SIDE]
                            sums[i] = sums[i] + _float(cell, 0) * low + _float(cell, 1) * high
                    ti.simt.block.sync()
                for j in ti.static(range(_OWN)):
                    target = first + across + j * _SIDE
                    if target < end:
                        norm = norms[target]
                        for i in ti.static(range(_OWN)):
                            distance = norm - 2 * i32(sums[i][j])
                            nearest[i, :] = offer(nearest[i, :], target - start, distance)
            own = nearest  # a copy, since an index that varies takes a matrix out of the registers
            for i in range(_OWN):
                for field in ti.static(range(3)):
                    merged[3 * thread + field] = own[i, field]
                ti.simt.block.sync()
                if across == 0 and down + i * _SIDE < remaining:
                    found[tile * TILE + down + i * _SIDE] = _merge(merged, thread)
                ti.simt.block.sync()


@ti.func
def _merge(merged: Template, first):
    """The nearest of what `_SIDE` threads found, each among its own targets."""
    nearest = vec3i(-1, FAR, FAR)
    for thread in range(first, first + _SIDE):
        target, distance = merged[3 * thread], merged[3 * thread + 1]
        if distance == nearest.y:
            nearest.x = ti.min(nearest.x, target)
        nearest = offer(nearest, target, distance)
        nearest.z = ti.min(nearest.z, merged[3 * thread + 2])
    return nearest
