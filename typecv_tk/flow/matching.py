"""A start for dense flow from matched patches, which no motion is too large for."""

from collections.abc import Iterator

import numpy as np

from typecv_tk.flow.pyramid import Level, Pyramid, coarse_to_fine, levels_that_fit
from typecv_tk.kernels.flow import census, dense, fields, spreading, trust
from typecv_tk.kernels.types import i32, u8, vec2, vec2i, vec3
from typecv_tk.runtime import DeviceArray, Resident, empty, zeros

Data = tuple[DeviceArray, float]  # what `detail.compared` gives, and its unit

# How far, in seeds, each half of a sweep looks for a neighbour's move.
_JUMPS = 1, 1, 3, 3, 9, 9, 1, 1, 3, 3, 1, 1, 3, 3, 1, 1, 1, 1, 1, 1
_FINEST_TURNS = 12  # the finest level mostly inherits its moves
_LEAST_SIDE = 40  # a smaller level holds too few patches to help
_WINDOW, _SURE_DOUBT_PX = 41, 0.06
# The second round drops the specks that the first leaves, each of which would fill a whole gap.
_COMPANY_SHARES = 0.33, 0.2
_JITTERS = Resident((np.random.default_rng(0).uniform(-1, 1, (census.JITTERS, 2)), vec2))


def find_matches(first: Pyramid, second: Pyramid, unit: float, data: Data) -> DeviceArray:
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
        jumps = _JUMPS[:_FINEST_TURNS] if level is first[0] and count > 1 else _JUMPS
        for turn, jump in enumerate(jumps, start=len(_JUMPS) * level.index):
            if turn % 4 == 0:
                census.look_up(codes, level.size, _key_bits(level), turn, table, leads)
            census.improve(codes, *level.size, *_JITTERS.on_device, turn, jump, leads, moves)
        return moves, coarse

    count = levels_that_fit(size, _LEAST_SIDE, len(first))
    both = zeros(grid, vec2i), empty(grid, vec2i)
    moves, _ = coarse_to_fine(first[:count], second[:count], refine, both)
    for side, (flow, ok) in enumerate(_pyramid_flows(first, second, unit, data)):
        census.favour(codes, size, side, flow, ok, moves)
    matches, spare = empty(grid, vec3), empty(grid, vec3)
    census.weigh(codes, size, moves, matches)
    for share in _COMPANY_SHARES:
        census.drop_loners(matches, share, spare)
        matches, spare = spare, matches
    return matches


def _pyramid_flows(
    first: Pyramid, second: Pyramid, unit: float, data: Data
) -> Iterator[tuple[DeviceArray, DeviceArray]]:
    """Plain Lucas–Kanade there and then back, each with where it is beyond doubt.

    Of a pattern's repeats, which matching cannot tell apart, it finds the nearest.
    """
    shape, pixels = first[0].size[::-1], first[0].pixels
    sums = empty(shape, dense.Tensor), empty(shape[::-1], dense.Tensor)

    def refine(
        level0: Level, level1: Level, both: tuple[DeviceArray, DeviceArray]
    ) -> tuple[DeviceArray, DeviceArray]:
        coarse, flow = both
        fields.enlarge(coarse, flow, level0.size)
        images = pixels, level0.layout, level1.layout, unit / 2**level0.index
        for _ in range(2):
            dense.lucas_kanade(*images, flow, *sums, _WINDOW, coarse, 1)
        return flow, coarse

    ways = (first, second), (second, first)
    flows = [
        coarse_to_fine(*way, refine, (zeros(shape, vec2), empty(shape, vec2)))[0] for way in ways
    ]
    for (before, after), flow, back in zip(ways, flows, flows[::-1], strict=True):
        ok, images = empty(shape, u8), (data[0], before[0].layout, after[0].layout, data[1])
        trust.check_flow(*images, flow, *sums, back, 0, 1, _SURE_DOUBT_PX, ok)
        yield flow, ok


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
