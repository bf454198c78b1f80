"""Tells a camera that stands still while something moves before it, as at a turntable."""

from collections.abc import Sequence

import cv2
import numpy as np

# Pictures are compared at a size at which a nudge of the tripod does not show, cell by cell.
CELL_PX, CELLS = 6, 12
MIN_CONTRAST, BLACK = 1.5, 16
MIN_CORRELATION = 0.8
# The backdrop must be this share of the cells that hold some texture.
MIN_BACKDROP_SHARE = 0.4


def has_backdrop(greys: Sequence[np.ndarray]) -> bool:
    """Whether much of the picture is the same in views that lie far apart in the list."""
    count = len(greys)
    if count < 3:
        return False
    pairs = [(greys[k * count // 6], greys[(k + 2) * count // 6]) for k in range(3)]
    if any(a.shape != b.shape for a, b in pairs):
        return False
    return bool(np.median([_still_share(*pair) for pair in pairs]) >= MIN_BACKDROP_SHARE)


def _still_share(*pictures: np.ndarray) -> float:
    rows, columns = (
        max(round(CELLS * side / max(pictures[0].shape)), 1) for side in pictures[0].shape
    )
    size = CELL_PX * columns, CELL_PX * rows
    small = (
        cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(np.float32) for grey in pictures
    )
    cells = np.array([cv2.GaussianBlur(own, (0, 0), 0.6) for own in small])
    cells = (
        cells.reshape(2, rows, CELL_PX, columns, CELL_PX)
        .swapaxes(2, 3)
        .reshape(2, -1, CELL_PX, CELL_PX)
    )
    # The edge of a black surround is no scene, and a smooth slope of light matches anywhere.
    is_lit = (cells.max(axis=0) < BLACK).mean(axis=(1, 2)) < 0.1
    cells = cells - cells.mean(axis=2, keepdims=True)
    cells -= cells.mean(axis=3, keepdims=True)
    contrasts = cells.std(axis=(2, 3))
    textured = is_lit & (contrasts.max(axis=0) > MIN_CONTRAST)
    same = (cells[0] * cells[1]).mean(axis=(1, 2)) > MIN_CORRELATION * contrasts.prod(axis=0)
    return float((same & textured).sum() / max(textured.sum(), 1))
