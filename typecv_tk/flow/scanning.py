"""Exhaustive search for points, where Lucas–Kanade's descent has no start."""

from typing import NamedTuple

import numpy as np

from typecv_tk.flow.pyramid import Level, side_by_side
from typecv_tk.kernels.flow import scanning
from typecv_tk.kernels.types import f32, i32, vec2, vec4
from typecv_tk.runtime import DeviceArray, constant, download, empty, upload


class Matches(NamedTuple):
    """Of N points on P levels."""

    places: np.ndarray  # (P, N, 2), in full-size pixels
    scores: np.ndarray  # (P, N), correlations from 0 to 1
    hole_scores: np.ndarray  # (P, N), the best in the hole


class Scanner:
    """The device's memory for scanning for `count` points, on as many levels as have `reaches`.

    `reaches`, `spacing` and `hole` are in a level's own pixels, as `scanning.scan` explains.
    """

    def __init__(self, count: int, reaches: list[int], spacing: int = 1, hole: int = 0):
        self._area = spacing, constant(tuple(reaches), i32), hole
        self._patches = empty((len(reaches) * count, scanning.SIDE**2), f32)
        self._found = empty(len(reaches) * count, vec4)

    def run(
        self,
        pairs: list[tuple[Level, Level]],
        points: DeviceArray,
        flows: DeviceArray,
        backs: DeviceArray = None,
    ) -> DeviceArray:
        """What `scanning.scan` finds on neighbouring levels, the finest first."""
        backs = constant(((1, 0, 0, 1),), vec4) if backs is None else backs
        queries = points, flows, backs
        scanning.scan(*side_by_side(pairs), *self._area, *queries, self._patches, self._found)
        return self._found


def best_matches(
    pairs: list[tuple[Level, Level]],
    points: np.ndarray,
    expected: np.ndarray,
    *,
    reaches: list[int],
    spacing: int = 1,
    hole: int = 0,
    linear: np.ndarray | None = None,
) -> Matches:
    """On each pair of levels, the best match of each point around where it is `expected`.

    `linear` (N, 2, 2) is how the first image is turned and stretched in the second.
    """
    count = len(points)
    if count == 0:
        return Matches(np.zeros((len(pairs), 0, 2)), *np.zeros((2, len(pairs), 0)))
    backs = None
    if linear is not None:
        backs = upload(np.linalg.inv(linear).transpose(0, 2, 1).reshape(count, 4), vec4)
    queries = upload(points, vec2), upload(expected - points, vec2), backs
    found = download(Scanner(count, reaches, spacing, hole).run(pairs, *queries))
    found = found.reshape(len(pairs), count, 4)
    return Matches(points + found[..., :2], found[..., 2], found[..., 3])
