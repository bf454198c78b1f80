"""PatchMatch (Barnes and others 2009) on a grid of seeds, from each of two images to the other.

Patches are compared by their census codes (Zabih and Woodfill 1994), which no exposure changes.
Arrays hold the first image's part and then the second's. They have the size of the finest level
that is matched, and a coarser one uses a corner.
"""

import taichi as ti

from typecv_tk.kernels.flow.images import index
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks, medium_tasks
from typecv_tk.kernels.types import (
    Array,
    Array2,
    Array3,
    Template,
    f32,
    i32,
    u8,
    vec2,
    vec2i,
    vec3,
    vec4i,
)

STEP = 2  # between seeds, in pixels
RIM = 4  # a patch is the codes at every second pixel, this far each way
BITS = 24 * (RIM + 1) ** 2
OUTSIDE = BITS // 2  # the cost of a match outside the image, which is that of one by chance
JITTERS, KEY_BITS = 4096, 22
TIE = 0.02  # a smaller difference, over the image's RMS gradient, sets no bit
WORST_SHARE = 1 / 3  # of the bits; a match that differs in so many has no weight
COMPANY_RADIUS = 4  # in seeds
_TRIES, _REACH = 3, 12  # random moves, from so many pixels down to one
FAVOUR = BITS // 5  # by so much a match must beat a trusted flow, or any repeat of a pattern would
_NEAR = 4  # moves that differ by no more pixels are one match, not two repeats
_TETHER = 2  # the bits that a move pays for each of its first three pixels from a neighbour's


@kernel
def describe(images: Array[f32], layout: vec4i, unit: f32, codes: Array3[i32]):
    """A bit for each of a pixel's 24 neighbours that is brighter. The codes get a rim."""
    light_tasks()
    for side, row, column in ti.ndrange(2, layout.y + 2 * RIM, layout.x + 2 * RIM):
        here = ti.math.clamp(vec2i(column, row) - RIM, 0, layout.xy - 1)
        around = ti.Vector([-2, -1, 0, 1, 2])
        xs = ti.math.clamp(here.x + around, 0, layout.x - 1)
        ys = ti.math.clamp(here.y + around, 0, layout.y - 1) + side * layout.y
        bar, code = images[index(layout, xs[2], ys[2])] + TIE / unit, 0
        for j, i in ti.static(ti.ndrange(5, 5)):
            code = 2 * code + ti.select(images[index(layout, xs[i], ys[j])] > bar, 1, 0)
        codes[side, row, column] = code


@ti.func
def _cost(codes: Template, size, side, seed, move):
    """The bits in which a seed's patch differs from the one at the end of its move."""
    start, end, cost = STEP * seed, STEP * seed + move, OUTSIDE
    if ((end >= 0) & (end < size)).all():
        cost = 0
        for j in range(RIM + 1):
            for i in ti.static(range(RIM + 1)):
                own = codes[side, start.y + 2 * j, start.x + 2 * i]
                cost += ti.math.popcnt(own ^ codes[1 - side, end.y + 2 * j, end.x + 2 * i])
    return cost


@ti.func
def grid_of(size):
    return (size + STEP - 1) // STEP


@ti.func
def _key(codes: Template, side, pixel, bits, turn):
    """So many bits of a patch, other ones in each turn: patches that match often share them."""
    key = 0
    for k in ti.static(range(KEY_BITS)):
        code = codes[side, pixel.y + 1 + 3 * (k % 3), pixel.x + 1 + 3 * (k // 3 % 3)]
        bit = (7 * k + 5 * turn) % 24
        key = 2 * key + (code >> (bit + (bit >= 12)) & 1)  # the middle bit tells nothing
    return key >> (KEY_BITS - bits)


@kernel
def look_up(
    codes: Array3[i32], size: vec2i, bits: i32, turn: i32, table: Array2[i32], leads: Array3[vec2i]
):
    """For each seed, the move to the last patch with its key, anywhere in the other image."""
    light_tasks()
    for side, key in ti.ndrange(2, 1 << bits):
        table[side, key] = -1
    light_tasks()
    for side, y, x in ti.ndrange(2, size.y, size.x):
        ti.atomic_max(table[side, _key(codes, side, vec2i(x, y), bits, turn)], y * size.x + x)
    light_tasks()
    for side, y, x in ti.ndrange(2, grid_of(size).y, grid_of(size).x):
        place = table[1 - side, _key(codes, side, STEP * vec2i(x, y), bits, turn)]
        leads[side, y, x] = vec2i(place % size.x, place // size.x) - STEP * vec2i(x, y)


@kernel
def enlarge(coarse: Array3[vec2i], moves: Array3[vec2i], size: vec2i):
    light_tasks()
    for side, y, x in ti.ndrange(2, grid_of(size).y, grid_of(size).x):
        moves[side, y, x] = 2 * coarse[side, y >> 1, x >> 1]


@kernel
def improve(
    codes: Array3[i32],
    width: i32,
    height: i32,
    jitters: Array[vec2],
    turn: i32,
    jump: i32,
    leads: Array3[vec2i],
    moves: Array3[vec2i],
):
    """The seeds of one colour of a chessboard try the other's moves, leads and random ones.

    `jump` is odd, so a seed reads only those that stay as they are.
    """
    medium_tasks()
    for side, y, pair in ti.ndrange(2, grid_of(height), (grid_of(width) + 1) >> 1):
        size = vec2i(width, height)
        seed, grid = vec2i(2 * pair + ((y + turn) & 1), y), grid_of(size)
        if seed.x < grid.x:
            best, least = moves[side, y, seed.x], 2**30
            near = ti.Matrix.zero(i32, 4, 2)
            for k in ti.static(range(4)):
                near[k, :] = _neighbour(moves, grid, side, seed, k, 1)
            for k in range(6 + _TRIES):
                move = best
                if 0 < k <= 4:
                    move = _neighbour(moves, grid, side, seed, k - 1, jump)
                elif k == 5:
                    move = leads[side, y, seed.x]
                elif k > 5:
                    jitter = jitters[(61 * seed.x + 1021 * y + 397 * turn + 1543 * k) % JITTERS]
                    radius = 1.49 * ti.pow(_REACH / 1.49, f32(5 + _TRIES - k) / (_TRIES - 1))
                    move += ti.round(radius * jitter, i32)
                if k == 0 or (move != best).any():
                    cost = 0
                    for n in ti.static(range(4)):
                        cost += _TETHER * ti.min(ti.abs(move - near[n, :]).sum(), 3)
                    if cost < least:
                        cost += _cost(codes, size, side, seed, move)
                    if cost < least:
                        best, least = move, cost
            moves[side, y, seed.x] = best


@ti.func
def _neighbour(moves: Template, grid, side, seed, k, jump):
    """The move of the seed left, right, above or below; beyond the border, the seed's own."""
    at = seed + jump * (2 * (k & 1) - 1) * vec2i(1 - (k >> 1), k >> 1)
    at = ti.select(((at >= 0) & (at < grid)).all(), at, seed)
    return moves[side, at.y, at.x]


@kernel
def favour(
    codes: Array3[i32],
    size: vec2i,
    side: i32,
    flow: Array2[vec2],
    ok: Array2[u8],
    moves: Array3[vec2i],
):
    """Take the `flow` where it is `ok`, unless the match is far better."""
    medium_tasks()
    for y, x in ti.ndrange(grid_of(size).y, grid_of(size).x):
        own, other = moves[side, y, x], ti.round(flow[STEP * y, STEP * x], i32)
        if ok[STEP * y, STEP * x] != 0 and ti.abs(own - other).max() > _NEAR:
            costs = [
                _cost(codes, size, side, vec2i(x, y), move) for move in ti.static((own, other))
            ]
            if costs[1] <= costs[0] + FAVOUR:
                moves[side, y, x] = other


@kernel
def weigh(codes: Array3[i32], size: vec2i, moves: Array3[vec2i], matches: Array3[vec3]):
    """Each seed's move and its weight, which is 0 unless it fits and the move back returns it."""
    medium_tasks()
    for side, y, x in ti.ndrange(2, grid_of(size).y, grid_of(size).x):
        move = moves[side, y, x]
        end = ti.math.clamp((STEP * vec2i(x, y) + move) // STEP, 0, grid_of(size) - 1)
        is_returned = ti.abs(move + moves[1 - side, end.y, end.x]).max() <= 1
        fit = 1 - _cost(codes, size, side, vec2i(x, y), move) / (WORST_SHARE * BITS)
        matches[side, y, x] = vec3(move, ti.select(is_returned, ti.max(fit, 0), 0.0))


@kernel
def drop_loners(matches: Array3[vec3], share: f32, kept: Array3[vec3]):
    """A match keeps its weight only if this share of the seeds around it have one like it."""
    medium_tasks()
    for side, y, x in ti.ndrange(2, matches.shape[1], matches.shape[2]):
        own, alike = matches[side, y, x], 0
        low = ti.max(vec2i(x, y) - COMPANY_RADIUS, 0)
        high = ti.min(vec2i(x, y) + COMPANY_RADIUS + 1, vec2i(matches.shape[2], matches.shape[1]))
        for j in range(low.y, ti.select(own.z > 0, high.y, 0)):
            for i in range(low.x, high.x):
                other = matches[side, j, i]
                alike += ti.select((ti.abs(other.xy - own.xy).max() <= 2) & (other.z > 0), 1, 0)
        is_kept = alike >= share * (2 * COMPANY_RADIUS + 1) ** 2
        kept[side, y, x] = vec3(own.xy, ti.select(is_kept, own.z, 0.0))
