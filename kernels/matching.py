"""Exact nearest neighbours among byte descriptors, for many searches in one launch.

All descriptors lie in one array, four bytes to a word. A search compares its queries, which are
rows of that array listed in a run of slots, with a range of rows, its targets. A run fills whole
tiles of slots. Squared distances are whole numbers under 2²⁴, so f32 sums are exact too.
"""

import taichi as ti

from typecv_tk.kernels.descriptors import LENGTH, WORDS
from typecv_tk.kernels.schedule import heavy_tasks, light_tasks, on_cpu
from typecv_tk.kernels.types import Array, Template, f32, f64, i32, u32, vec3i

TILE = 128
FAR = 1 << 30  # the distance to a neighbour that does not exist

# A GPU block of _SIDE × _SIDE threads takes a tile of queries against a tile of targets at a time,
# _DEPTH bytes deep, and each thread keeps _OWN × _OWN sums in registers.
_SIDE = 16
_OWN = TILE // _SIDE
_DEPTH = 16


@ti.func
def _byte(word, index):
    return i32(word >> u32(8 * index) & u32(255))


@ti.kernel
def square_norms(words: Array[u32], norms: Array[i32]):
    light_tasks()
    for row in range(norms.shape[0]):
        total = 0
        for word in range(WORDS):
            for index in ti.static(range(4)):
                total += _byte(words[row * WORDS + word], index) ** 2
        norms[row] = total


@ti.func
def _offer(nearest, target, distance):
    """`nearest` (target, its distance, the second distance) after a later target is tried."""
    return vec3i(
        ti.select(distance < nearest.y, target, nearest.x),
        ti.min(nearest.y, distance),
        ti.min(nearest.z, ti.max(nearest.y, distance)),
    )


@ti.func
def _search_on_gpu(arrays: Template):
    words, norms, tile_searches, searches, counts, queries, found = ti.static(arrays)
    ti.loop_config(block_dim=_SIDE * _SIDE)
    for task in range(tile_searches.shape[0] * _SIDE * _SIDE):
        shared = ti.simt.block.SharedArray((2 * _DEPTH * TILE,), f32)
        merged = ti.simt.block.SharedArray((3 * _SIDE * _SIDE,), i32)
        tile, thread = task >> 8, task & 255
        down, across = thread >> 4, thread & 15
        slot, start, end = searches[tile_searches[tile]]
        remaining = slot + counts[tile_searches[tile]] - tile * TILE
        if remaining > 0:
            # Half of the threads each load one query, and the others one target.
            lane = thread & (TILE - 1)
            query = queries[tile * TILE + ti.min(lane, remaining - 1)]
            nearest = ti.Matrix([[-1, FAR, FAR]] * _OWN)
            for step in range((end - start + TILE - 1) // TILE):
                first = start + step * TILE
                row = ti.select(thread < TILE, query, ti.min(first + lane, end - 1))
                column = ti.select(thread < TILE, lane, _DEPTH * TILE + lane)
                sums = [ti.Vector.zero(f32, _OWN) for _ in ti.static(range(_OWN))]
                for part in range(LENGTH // _DEPTH):
                    for word in ti.static(range(_DEPTH // 4)):
                        packed = words[row * WORDS + part * (_DEPTH // 4) + word]
                        for index in ti.static(range(4)):
                            shared[column + (4 * word + index) * TILE] = f32(_byte(packed, index))
                    ti.simt.block.sync()
                    for k in range(_DEPTH):
                        at = (_DEPTH + k) * TILE + across
                        targets = ti.Vector([shared[at + j * _SIDE] for j in range(_OWN)])
                        for i in ti.static(range(_OWN)):
                            sums[i] += shared[k * TILE + down + i * _SIDE] * targets
                    ti.simt.block.sync()
                for j in ti.static(range(_OWN)):
                    target = first + across + j * _SIDE
                    if target < end:
                        norm = norms[target]
                        for i in ti.static(range(_OWN)):
                            distance = norm - 2 * i32(sums[i][j])
                            nearest[i, :] = _offer(nearest[i, :], target - start, distance)
            for i in ti.static(range(_OWN)):
                for field in ti.static(range(3)):
                    merged[3 * thread + field] = nearest[i, field]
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
        nearest = _offer(nearest, target, distance)
        nearest.z = ti.min(nearest.z, merged[3 * thread + 2])
    return nearest


@ti.func
def _search_on_cpu(arrays: Template):
    words, norms, tile_searches, searches, counts, queries, found = ti.static(arrays)
    heavy_tasks()
    for slot in range(tile_searches.shape[0] * TILE):
        first_slot, start, end = searches[tile_searches[slot // TILE]]
        if slot < first_slot + counts[tile_searches[slot // TILE]]:
            nearest = vec3i(-1, FAR, FAR)
            query = queries[slot]
            for target in range(start, end):
                total = 0
                for word in range(WORDS):
                    a, b = words[query * WORDS + word], words[target * WORDS + word]
                    for index in ti.static(range(4)):
                        total += _byte(a, index) * _byte(b, index)
                nearest = _offer(nearest, target - start, norms[target] - 2 * total)
            found[slot] = nearest


@ti.kernel
def search(
    words: Array[u32],
    norms: Array[i32],
    tile_searches: Array[i32],
    searches: Array[vec3i],
    counts: Array[i32],
    queries: Array[i32],
    found: Array[vec3i],
):
    """Find each query's nearest target, ties to the lower.

    A search is (first slot, first target, end of targets), with `counts` queries. A slot of
    `found` gets the target's index in its range, then the two least squared distances, each less
    the query's squared norm.
    """
    arrays = ti.static((words, norms, tile_searches, searches, counts, queries, found))
    if ti.static(on_cpu()):
        _search_on_cpu(arrays)
    else:
        _search_on_gpu(arrays)


@ti.kernel
def list_queries(
    tile_searches: Array[i32], searches: Array[vec3i], firsts: Array[i32], queries: Array[i32]
):
    """Make each search's queries the rows that count up from its entry in `firsts`."""
    light_tasks()
    for slot in range(tile_searches.shape[0] * TILE):
        index = tile_searches[slot // TILE]
        queries[slot] = firsts[index] + slot - searches[index].x


@ti.kernel
def keep_distinct(
    norms: Array[i32],
    tile_searches: Array[i32],
    searches: Array[vec3i],
    counts: Array[i32],
    queries: Array[i32],
    found: Array[vec3i],
    squared_ratio: Array[f64],
    partners: Array[i32],
):
    """Give each slot its nearest target if that passes the ratio test, and otherwise -1."""
    light_tasks()
    for slot in range(tile_searches.shape[0] * TILE):
        index = tile_searches[slot // TILE]
        partners[slot] = -1
        if slot - searches[index].x < counts[index]:
            least, second = found[slot].yz + norms[queries[slot]]
            alone = found[slot].z == FAR
            if alone or squared_ratio[0] == 1 or f64(least) < squared_ratio[0] * f64(second):
                partners[slot] = found[slot].x


@ti.kernel
def list_partners(
    tile_searches: Array[i32],
    searches: Array[vec3i],
    partners: Array[i32],
    counts: Array[i32],
    queries: Array[i32],
    askers: Array[i32],
):
    """Make the partners the queries of the search back, in no fixed order, noting whose each is."""
    light_tasks()
    for index in range(counts.shape[0]):
        counts[index] = 0
    light_tasks()
    for slot in range(tile_searches.shape[0] * TILE):
        index = tile_searches[slot // TILE]
        if partners[slot] >= 0:
            place = searches[index].x + ti.atomic_add(counts[index], 1)
            queries[place] = searches[index].y + partners[slot]
            askers[place] = slot


@ti.kernel
def keep_mutual(
    tile_searches: Array[i32],
    searches: Array[vec3i],
    counts: Array[i32],
    askers: Array[i32],
    found: Array[vec3i],
    partners: Array[i32],
):
    """Drop each partner whose own nearest neighbour is another."""
    light_tasks()
    for place in range(tile_searches.shape[0] * TILE):
        index = tile_searches[place // TILE]
        first_slot = searches[index].x
        if place - first_slot < counts[index]:
            if found[place].x != askers[place] - first_slot:
                partners[askers[place]] = -1
