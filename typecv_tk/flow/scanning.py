"""Exhaustive search for points, where Lucas–Kanade's descent has no start."""

from typing import NamedTuple

import numpy as np

from typecv_tk.flow.pyramid import Level
from typecv_tk.kernels.flow import scanning
from typecv_tk.kernels.types import f32, i32, vec4
from typecv_tk.runtime import download, empty, upload


class Matches(NamedTuple):
    """Of N points on P levels."""

    places: np.ndarray  # (P, N, 2), in full-size pixels
    scores: np.ndarray  # (P, N), correlations from 0 to 1
    hole_scores: np.ndarray  # (P, N), the best in the hole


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

    `reaches`, `spacing` and `hole` are in a level's own pixels, as `scanning.scan` explains.
    `linear` (N, 2, 2) is how the first image is turned and stretched in the second.
    """
    count = len(points)
    if count == 0:
        return Matches(np.zeros((len(pairs), 0, 2)), *np.zeros((2, len(pairs), 0)))
    back = np.tile((1, 0, 0, 1), (count, 1)) if linear is None else np.linalg.inv(linear)
    queries = upload(np.hstack([points, back.reshape(count, 4), expected]), scanning.Query)
    scratch = empty((count, scanning.SIDE**2), f32), empty((count, 2), i32)
    results = [empty(count, vec4) for _ in pairs]
    for (first, second), reach, result in zip(pairs, reaches, results, strict=True):
        images = first.pixels, first.layout, second.pixels, second.layout, first.index
        scanning.scan(*images, spacing, reach, hole, queries, *scratch, result)
    found = np.array([download(result) for result in results])
    return Matches(expected + found[..., :2], found[..., 2], found[..., 3])
