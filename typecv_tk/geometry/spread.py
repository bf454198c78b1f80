"""Samples spread over the picture, in which a small, richly textured thing counts for little."""

from typing import NamedTuple

import numpy as np

from typecv_tk import segments
from typecv_tk.kernels.geometry import spread as kernel
from typecv_tk.kernels.types import i32, u8
from typecv_tk.runtime import download, empty, on_device, upload

CELLS_PER_SIDE = 16
# A sample has so many rows from each cell, or more where it would otherwise be too small.
ROWS_PER_CELL, MIN_ROWS = 2, 64


class Sample(NamedTuple):
    """The `rows` kept of each problem (`offsets`), and how many cells each problem's rows touch."""

    offsets: np.ndarray
    rows: np.ndarray
    areas: np.ndarray


def cells_of(pixels: np.ndarray, long_sides: np.ndarray | int) -> np.ndarray:
    """The square of its picture in which each pixel (N, 2) lies."""
    scales = np.divide(CELLS_PER_SIDE, long_sides, dtype=np.float32)
    x, y = (
        (pixels[:, axis] * scales).clip(0, CELLS_PER_SIDE - 1).astype(np.uint8) for axis in (0, 1)
    )
    return y * np.uint8(CELLS_PER_SIDE) + x


def spans(weights: np.ndarray) -> np.ndarray:
    """The area of the ellipse that fits each picture's weights by cell (N, cells), over π."""
    weights = weights + 1e-9
    weights /= weights.sum(axis=1, keepdims=True)
    grid = np.indices((CELLS_PER_SIDE,) * 2).reshape(2, -1).T
    offsets = grid - np.einsum("nc,ci->ni", weights, grid)[:, None]
    return np.sqrt(np.linalg.det((weights[:, :, None] * offsets).mT @ offsets + np.eye(2) / 12))


@on_device
def spread_sample(offsets: np.ndarray, cells: np.ndarray, min_rows: int = MIN_ROWS) -> Sample:
    count = len(offsets) - 1
    if not len(cells):
        return Sample(offsets, np.empty(0, int), np.zeros(count, int))
    kept, areas = empty(len(cells), u8), empty(count, i32)
    scratch = empty((count, kernel.CELLS), i32)
    kernel.thin(
        upload(offsets, i32), upload(cells, u8), ROWS_PER_CELL, min_rows, scratch, kept, areas
    )
    return Sample(*segments.filtered(offsets, download(kept).view(bool)), download(areas))
