"""A start for dense flow from matched patches, which no motion is too large for."""

import numpy as np

from typecv_tk.flow.pyramid import Level, Pyramid, coarse_to_fine
from typecv_tk.kernels.flow import census, spreading
from typecv_tk.kernels.types import f32, i32, vec2, vec2i, vec3
from typecv_tk.runtime import DeviceArray, Resident, empty, zeros

# How far, in seeds, each half of a sweep looks for a neighbour's move.
_JUMPS = 1, 1, 3, 3, 9, 9, 1, 1, 3, 3, 1, 1
_JITTERS = Resident((np.random.default_rng(0).uniform(-1, 1, (census.JITTERS, 2)), vec2))


def find_matches(first: Pyramid, second: Pyramid, unit: float) -> DeviceArray:
    """A move and a weight for each seed of the finest level, in the first image and the second.

    The second's images follow the first's in their array. `unit` is 1 over the RMS gradient.
    """
    size = first[0].size
    grid = 2, *(-(-side // census.STEP) for side in size[::-1])
    codes = empty((2, *(side + 2 * census.RIM for side in size[::-1])), i32)
    table, leads = empty((2, 1 << _key_bits(first[0])), i32), empty(grid, vec2i)

    def refine(
        level: Level, _second: Level, both: tuple[DeviceArray, DeviceArray]
    ) -> tuple[DeviceArray, DeviceArray]:
        coarse, moves = both
        census.describe(level.pixels, level.layout, unit, codes)
        census.enlarge(coarse, moves, level.size)
        for turn, jump in enumerate(_JUMPS, start=len(_JUMPS) * level.index):
            if turn % 4 == 0:
                census.look_up(codes, level.size, _key_bits(level), turn, table, leads)
            census.improve(codes, *level.size, *_JITTERS.on_device, turn, jump, leads, moves)
        return moves, coarse

    moves, _ = coarse_to_fine(first, second, refine, (zeros(grid, vec2i), empty(grid, vec2i)))
    matches = empty(grid, vec3)
    census.sift(codes, size, moves, empty(grid, f32), matches)
    return matches


def _key_bits(level: Level) -> int:
    """Enough for a key or two for each pixel."""
    return min((level.size[0] * level.size[1]).bit_length(), census.KEY_BITS)


def spread(matches: DeviceArray, level: Level, unit: float, flows: list[DeviceArray]) -> None:
    """Fill the flow there and the flow back, on the level above the one that was matched."""
    grid = matches.shape[:3]
    sums, links = empty(grid, spreading.Moments), empty(grid, vec2)
    spreading.prepare(level.pixels, level.layout, unit, matches, sums, links)
    passing = empty((4, *grid[1:]), spreading.Moments)
    for down in 0, 1:
        spreading.sweep(level.size, down, links, sums, passing)
    for side, flow in enumerate(flows):
        spreading.fit(sums, side, level.size, flow)
