"""Finds a plane for every cell of 2×2 pixels, from coarse to fine.

PatchMatch finds the right surface, and Lucas–Kanade puts the plane on it to a fraction of a pixel.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from typecv_tk import threads
from typecv_tk.kernels.dense import search
from typecv_tk.kernels.types import f32, u8, u32, vec3
from typecv_tk.progress import Advance
from typecv_tk.runtime import on_device, upload, upload_joined
from typecv_tk.sfm.dense.batches import Batch
from typecv_tk.sfm.dense.blanks import masked_cells
from typecv_tk.sfm.dense.levels import WIDE_SAMPLES, Level
from typecv_tk.sfm.dense.scales import finest_precise, without_steps
from typecv_tk.sfm.ingest.masks import painted

# Rounds of PatchMatch, and random guesses in each: at the coarsest level, between, and the finest.
FIRST_SEARCH, MIDDLE_SEARCH, LAST_SEARCH = (4, 6), (2, 3), (1, 0)
# A cell is measured three times: by a wide window at half the size and at the full size, and then
# by the search's own. The second takes the most steps.
STEPS, MOST_STEPS = 2, 3
# Guesses reach this many times nearer than nearly all of a view's sparse points.
NEARER = 2.0


def measure(
    batch: Batch,
    greys: Sequence[np.ndarray],
    sparse: Sequence[np.ndarray],
    levels: int,
    advance: Advance,
) -> list[np.ndarray]:
    """For each of a batch's own pinholes (H/2, W/2, 4): planes, and their depths' relative sigmas.

    `greys` are of all that it holds, with 0 where masked, and `sparse` are the points that each of
    its own sees, in its frame. A cell that cannot be measured is zero.
    """
    filled = threads.each(lambda grey: grey if grey.all() else painted(grey, grey > 0), greys)
    trials = _find_planes(batch, filled, sparse, levels)

    def best(own: int) -> np.ndarray:
        *coarse, wide, narrow = (trial[own] for trial in trials)
        smooth = [without_steps(cells, batch.lenses[own]) for cells in coarse]
        cells = finest_precise([*smooth, wide, narrow], batch.lenses[own, 0])
        cells[masked_cells(greys[own])] = 0
        return cells

    found = threads.each(best, range(len(sparse)))
    advance(len(found))
    return found


@on_device
def _find_planes(
    batch: Batch, greys: Sequence[np.ndarray], sparse: Sequence[np.ndarray], levels: int
) -> list[list[np.ndarray]]:
    """The measurements of the finest cells, by ever smaller windows."""
    pyramid = [Level(batch, upload_joined(greys, u8), 0)]
    while len(pyramid) < levels:
        pyramid.append(pyramid[-1].halved())
    coarsest = pyramid[-1]
    starts = map(_first_planes, sparse, coarsest.lenses, coarsest.grid_sizes)
    planes = upload(np.concatenate(list(starts)), vec3)
    nearest = [NEARER * np.quantile(1 / own[:, 2], 0.99) if len(own) else 1 for own in sparse]
    guessing = upload(nearest, f32), upload(batch.own << 12, u32)
    trials = []

    for number, level in reversed(list(enumerate(pyramid))):
        laps, guesses = FIRST_SEARCH
        if level is not coarsest:
            planes = level.inherit(pyramid[number + 1], planes)
            laps, guesses = MIDDLE_SEARCH if number else LAST_SEARCH
        for lap in range(laps):
            level.propagate(planes, *guessing, lap, guesses)
            if number:
                level.refine(planes, search.SAMPLES, 1)
        if number == 1:
            halves = level.measured(planes, WIDE_SAMPLES, STEPS)
            trials.append(list(map(_doubled, halves, pyramid[0].grid_sizes)))
    trials.append(level.measured(planes, WIDE_SAMPLES, MOST_STEPS))
    return [*trials, level.measured(planes, search.SAMPLES, STEPS)]


def _doubled(cells: np.ndarray, size: np.ndarray) -> np.ndarray:
    y, x = (np.arange(side) // 2 for side in size[::-1])
    return cells.take(y, axis=0, mode="clip").take(x, axis=1, mode="clip")


def _first_planes(points: np.ndarray, lens: np.ndarray, grid_size: np.ndarray) -> np.ndarray:
    """Each cell faces the camera, at the depth of the nearest sparse point in the picture."""
    planes = np.tile([0.0, 0, 1], (grid_size.prod(), 1))
    if len(points):
        pixels = points[:, :2] / points[:, 2:] * lens[:2] + lens[2:]
        middles = 2 * np.indices(grid_size[::-1].tolist())[::-1].reshape(2, -1).T + 0.5
        planes /= points[KDTree(pixels).query(middles)[1], 2:]
    return planes
