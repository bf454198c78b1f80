"""Cuts the space round a cloud into cubic blocks, whose voxels are as fine as their points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from typecv_tk.kernels.dense.volume import SIDE

# A voxel is from half of this to this many times as wide as its block's finest points, which
# are this share of them.
MAX_VOXEL_WIDTHS, FINEST_SHARE = 1.7, 0.1
# A point reaches so many of its widths, within limits in voxels.
REACH_WIDTHS, MIN_REACH, MAX_REACH = 4.0, 2.2, 7.0
MIN_POINTS = 3


class Block(NamedTuple):
    """Its first corner, the width of its voxels, and the points that may reach into it."""

    origin: np.ndarray
    voxel: float
    members: np.ndarray


def reaches(widths: np.ndarray, voxel: float) -> np.ndarray:
    return (REACH_WIDTHS * widths).clip(MIN_REACH * voxel, MAX_REACH * voxel)


def blocks_of(places: np.ndarray, widths: np.ndarray) -> Iterator[Block]:
    """The leaves of an octree. Voxels are powers of two wide, in the units of `places` (N, 3)."""
    margin = MAX_REACH * MAX_VOXEL_WIDTHS * widths.max()
    low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
    voxel = 2.0 ** np.ceil(np.log2((high - low).max() / (SIDE - 1)))
    pending = [Block(np.floor(low / voxel) * voxel, voxel, np.arange(len(places)))]
    columns = np.ascontiguousarray(places.T)
    while pending:
        block = pending.pop()
        some = widths[block.members[:: len(block.members) // 255 + 1]]
        if block.voxel <= MAX_VOXEL_WIDTHS * np.quantile(some, FINEST_SHARE):
            yield block
        else:
            pending += _eighths(block, columns, widths)


def _eighths(block: Block, columns: np.ndarray, widths: np.ndarray) -> list[Block]:
    voxel = block.voxel / 2
    parts = [(block.origin, block.members)]
    for along, step in zip(columns, np.eye(3) * SIDE * voxel, strict=True):
        halves = []
        for origin, members in parts:
            beyond = along[members] - (origin + step)[step > 0]
            reach = reaches(widths[members], voxel)
            halves += [(origin, members[beyond < reach]), (origin + step, members[beyond > -reach])]
        parts = [half for half in halves if len(half[1]) >= MIN_POINTS]
    return [Block(origin, voxel, members) for origin, members in parts]
