"""Exhaustive search for points, where Lucas–Kanade's descent has no start."""

import numpy as np

from typecv_tk.flow.pyramid import Level
from typecv_tk.kernels.flow import scanning
from typecv_tk.kernels.types import f32, i32, vec3
from typecv_tk.runtime import download, empty, upload


def best_matches(
    pairs: list[tuple[Level, Level]],
    points: np.ndarray,
    expected: np.ndarray,
    *,
    reach: int,
    spacing: int = 1,
    hole: int = 0,
    linear: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """On each pair of levels, the best match of each point (P, N, 2) and its correlation (P, N).

    `reach`, `spacing` and `hole` are in a level's own pixels, as `scanning.scan` explains. `linear`
    (N, 2, 2) is how the first image is turned and stretched in the second.
    """
    count = len(points)
    back = np.tile((1, 0, 0, 1), (count, 1)) if linear is None else np.linalg.inv(linear)
    queries = upload(np.hstack([points, back.reshape(count, 4), expected]), scanning.Query)
    scratch = empty((count, scanning.SIDE**2), f32), empty(count, i32)
    results = [empty(count, vec3) for _ in pairs]
    for (first, second), result in zip(pairs, results, strict=True):
        images = first.pixels, first.layout, second.pixels, second.layout, first.index
        scanning.scan(*images, spacing, reach, hole, queries, *scratch, result)
    found = np.array([download(result) for result in results])
    return expected + found[..., :2], found[..., 2]
