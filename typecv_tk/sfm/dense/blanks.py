"""Finds the sky, backdrops and bare walls, right up to their outlines.

A window beside an outline matches well, and would lend them the depth of what stands before them.
"""

import cv2
import numpy as np

# A square of so many cells each way is calm if its greys deviate by less than this. Like the greys
# below, that is a share of the highlights. It is blank if it is also mostly unmeasured.
SIDE, MAX_DEVIATION = 7, 0.025
# Calm squares this dark are a backdrop, measured or not, if they fill this share of it.
BLACK, BACKDROP_SHARE = 0.22, 0.3
# Towards an outline of this contrast, a blank runs on for so many cells, through those whose greys
# are within this share of the contrast from its own.
MIN_CONTRAST, FRINGE, LIKENESS = 0.2, 5, 0.3


def blank_cells(grey: np.ndarray, is_measured: np.ndarray) -> np.ndarray:
    """Flags of the cells (H/2, W/2) that show a blank, given those that seem to have a depth."""
    height, width = is_measured.shape
    pixels = grey[: 2 * height, : 2 * width].astype(np.float32)
    greys, squares = (
        cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA)
        for values in (pixels, pixels**2)
    )
    highlights, means = np.quantile(greys[::4, ::4], 0.99), _mean(greys, SIDE)
    variances = _mean(squares, SIDE) - means**2 - _ramp_variances(greys)
    is_calm = variances < (MAX_DEVIATION * highlights) ** 2
    is_black = is_calm & (means < BLACK * highlights)
    is_backdrop = is_black & (is_black.mean() > BACKDROP_SHARE)
    is_blank = _highest(is_backdrop | is_calm & (_mean(is_measured, SIDE) < 0.25), SIDE)

    side = 2 * FRINGE + 1
    nearby = _mean(is_blank, side)
    shade = _mean(is_blank * greys, side) / np.maximum(nearby, 1e-6)
    contrast = _highest(greys, side + 2) + _highest(-greys, side + 2)
    is_fringe = (nearby > 0.5 / side**2) & (np.abs(greys - shade) < LIKENESS * contrast)
    return is_fringe & (contrast > MIN_CONTRAST * highlights) | (_highest(is_backdrop, SIDE) > 0)


def masked_cells(grey: np.ndarray) -> np.ndarray:
    """Flags of the cells that hold or touch a masked pixel, whose grey is 0."""
    return _highest(grey == 0, 4)[1::2, 1::2] > 0


def _ramp_variances(greys: np.ndarray) -> np.ndarray:
    """How much of each square's variance is an even gradient, such as the sky has."""
    ramp, flat = np.arange(SIDE) - SIDE // 2, np.full(SIDE, 1 / SIDE)
    unit = ramp / (SIDE * ramp.std())
    return cv2.sepFilter2D(greys, -1, unit, flat) ** 2 + cv2.sepFilter2D(greys, -1, flat, unit) ** 2


def _mean(values: np.ndarray, side: int) -> np.ndarray:
    return cv2.blur(values.astype(np.float32, copy=False), (side, side))


def _highest(values: np.ndarray, side: int) -> np.ndarray:
    return cv2.dilate(values.astype(np.float32, copy=False), np.ones((side, side), np.uint8))
