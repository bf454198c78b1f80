"""Chooses, for each cell, among its measurements by windows of several sizes."""

from collections.abc import Sequence

import cv2
import numpy as np

# Deviations in pixels' widths: the first is precise enough, and past the second is no measurement.
PRECISE_PX, MAX_SIGMA_PX = 0.4, 4.0
# A cell is near a step if it lies so many pixels' widths off the mean of so many cells each way.
STEP_PX, STEP_REACH = 6.0, 15


def without_steps(cells: np.ndarray, lens: np.ndarray) -> np.ndarray:
    """The largest window spills far over an outline, so it counts only away from steps in depth."""
    x, y = (
        (2 * np.arange(side) + 0.5 - lens[2 + k]) / lens[k]
        for k, side in enumerate(cells.shape[1::-1])
    )
    inverses = (cells[..., 0] * x + cells[..., 1] * y[:, None] + cells[..., 2]).astype(np.float32)
    bulges = np.abs(inverses - cv2.blur(inverses, (STEP_REACH, STEP_REACH)))
    return cells * (bulges * lens[0] < STEP_PX * inverses)[..., None]


def finest_precise(trials: Sequence[np.ndarray], focal_px: float) -> np.ndarray:
    """Of the measurements of each cell by ever smaller windows, the last that is precise enough.

    Failing that, it is the most precise. A small window follows the surface closely, but blurred
    or faint texture needs a large one.
    """
    best, least_px = np.zeros_like(trials[0]), np.array(MAX_SIGMA_PX, np.float32)
    for cells in trials:
        sigmas_px = cells[..., 3:] * np.float32(focal_px)
        is_better = (sigmas_px > 0) & (sigmas_px < np.maximum(least_px, PRECISE_PX))
        np.copyto(best, cells, where=is_better)
        least_px = np.where(is_better, sigmas_px, least_px)
    return best
