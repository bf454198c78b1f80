"""The ratio test and the mutual test, around the searches of `neighbours`."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.neighbours import FAR, TILE
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, f64, i32, vec3i


@kernel
def list_queries(
    tile_searches: Array[i32],
    searches: Array[vec3i],
    firsts: Array[i32],
    queries: Array[i32],
    bounds: Array[i32],
):
    """Make each search's queries the rows that count up from its entry in `firsts`."""
    light_tasks()
    for slot in range(tile_searches.shape[0] * TILE):
        index = tile_searches[slot // TILE]
        queries[slot] = firsts[index] + slot - searches[index].x
        bounds[slot] = FAR


@kernel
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


@kernel
def list_partners(
    norms: Array[i32],
    tile_searches: Array[i32],
    searches: Array[vec3i],
    firsts: Array[i32],
    found: Array[vec3i],
    partners: Array[i32],
    counts: Array[i32],
    queries: Array[i32],
    bounds: Array[i32],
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
            bounds[place] = found[slot].y + norms[firsts[index] + slot - searches[index].x]


@kernel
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
