"""Finds the sky, backdrops and bare walls, right up to their outlines.

A window beside an outline matches well, and would lend them the depth of what stands before them.
"""

import cv2
import numpy as np

# A square of so many cells each way is calm if its greys deviate by less than this share of the
# picture's highlights. It is blank if it is also mostly unmeasured, or darker than the last share.
SIDE, MAX_DEVIATION, BLACK = 5, 0.015, 0.12
# A blank runs on for so many cells, through those whose greys are within this share of the
# outline's contrast from its own.
FRINGE, LIKENESS = 4, 0.3


def blank_cells(grey: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Flags of the cells (H/2, W/2) that show a blank, given those that seem to have a depth."""
    height, width = is_measured.shape
    pixels = grey[: 2 * height, : 2 * width].astype(np.float32)
    greys, squares = (
        cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA)
        for values in (pixels, pixels**2)
    )
    highlights, means = np.quantile(greys[::4, ::4], 0.99), _mean(greys, SIDE)
    is_calm = _mean(squares, SIDE) - means**2 < (MAX_DEVIATION * highlights) ** 2
    is_empty = (_mean(is_measured, SIDE) < 0.25) | (means < BLACK * highlights)
    is_blank = _highest(is_calm & is_empty, SIDE)

    side = 2 * FRINGE + 1
    nearby = _mean(is_blank, side)
    shade = _mean(is_blank * greys, side) / np.maximum(nearby, 1e-6)
    contrast = _highest(greys, side) + _highest(-greys, side)
    is_fringe = (nearby > 0.5 / side**2) & (np.abs(greys - shade) < LIKENESS * contrast)
    return is_fringe | (is_blank > 0)


def masked_cells(grey: np.ndarray) -> np.ndarray:
    """Flags of the cells that hold or touch a masked pixel, whose grey is 0."""
    return _highest(grey == 0, 4)[1::2, 1::2] > 0


def _mean(values: np.ndarray, side: int) -> np.ndarray:
    return cv2.blur(values.astype(np.float32, copy=False), (side, side))


def _highest(values: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(values.astype(np.float32, copy=False), np.ones((side, side), np.uint8))
