"""Finds a plane for every cell of 2×2 pixels, from coarse to fine.

PatchMatch finds the right surface, and Lucas–Kanade puts the plane on it to a fraction of a pixel.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from typecv_tk import lenses, threads
from typecv_tk.kernels.dense import pictures, refinement, search
from typecv_tk.kernels.types import f32, i32, u8, u32, vec3, vec3i, vec4
from typecv_tk.progress import Advance
from typecv_tk.runtime import DeviceArray, download, empty, on_device, upload, upload_joined
from typecv_tk.sfm.dense.batches import Batch, layouts_of, unpacked
from typecv_tk.sfm.dense.blanks import masked_cells
from typecv_tk.sfm.ingest.masks import painted

# The coarsest pictures are at least this long.
COARSEST_PX = 100
# Rounds of PatchMatch, and random guesses in each: at the coarsest level, between, and the finest.
FIRST_SEARCH, MIDDLE_SEARCH, LAST_SEARCH = (4, 6), (2, 3), (1, 0)
# A cell is measured three times: by a wide window at half the size and at the full size, and then
# by the search's own. A deviation of so many pixels' widths is precise enough.
WIDE_SAMPLES, WIDE_STEPS, STEPS, PRECISE_PX = 64, 3, 2, 0.4
# A cell is near a step if it lies so many pixels' widths off the mean of so many cells each way.
STEP_PX, STEP_REACH = 6.0, 15
# The difference in grey at which a sample counts a quarter.
LIKENESS = 50.0
# Guesses reach this many times nearer than nearly all of a view's sparse points.
NEARER = 2.0
# A depth that is uncertain by more pixels' widths than this is no measurement.
MAX_SIGMA_PX = 4.0


def window_offsets(count: int) -> np.ndarray:
    """(count, 2): every other pixel, as on a chessboard, from the middle out in opposite pairs."""
    places = [(x, y) for y in range(12) for x in range(-12, 12) if (x + y) % 2 == 0]
    half = sorted((p for p in places if p[::-1] > (0, 0)), key=lambda p: p[0] ** 2 + p[1] ** 2)
    return np.array([(sign * x, sign * y) for x, y in half[: count // 2] for sign in (1, -1)])


def level_count(sizes: np.ndarray) -> int:
    """For all of a map's pictures, so that none depends on its batch."""
    halvings = min(np.log2(sizes.max() / COARSEST_PX), np.log2(sizes.min() / 2))
    return 1 + max(int(halvings), 0)


class Level:
    """A batch's pictures on the device, halved so many times."""

    def __init__(self, batch: Batch, grey: DeviceArray, halvings: int):
        self._batch, self._grey, self._halvings = batch, grey, halvings
        self._sizes = batch.sizes >> halvings
        self._layouts = upload(layouts_of(self._sizes), vec3i)
        pixels = self._sizes.prod(axis=1)
        quads = empty(pixels.sum(), u32)
        pictures.pack(grey, self._layouts, pixels.max(), quads)

        self.lenses = batch.lenses / 2**halvings
        self.lenses[:, 2:] = lenses.zoomed(batch.lenses[:, 2:], 0.5**halvings)
        theirs, moves = self.lenses[batch.others][..., None], batch.moves
        projections = moves.copy()
        projections[:, :, :2] = (
            theirs[:, :, :2] * moves[:, :, :2] + theirs[:, :, 2:] * moves[:, :, 2:]
        )
        centers = -np.einsum("nkji,nkj->nki", moves[..., :3], moves[..., 3])
        offsets = window_offsets(WIDE_SAMPLES)
        self.grid_sizes = self._sizes[: len(moves)] // 2
        self._cells = self.grid_sizes.prod(axis=1)
        self._grids = upload(layouts_of(self.grid_sizes), vec3i)
        self._shared: tuple[Any, ...] = (
            quads, self._layouts, upload(self.lenses, vec4), upload(batch.others, i32),
            upload(projections, search.mat34), upload(centers, vec3),
            upload(offsets[:, 0], f32), upload(offsets[:, 1], f32), LIKENESS, self._grids,
        )  # fmt: skip

    def halved(self) -> "Level":
        sizes = self._sizes // 2
        pixels = sizes.prod(axis=1)
        grey = empty(pixels.sum(), u8)
        halves = upload(layouts_of(sizes), vec3i)
        pictures.halve(self._grey, self._layouts, halves, pixels.max(), grey)
        return Level(self._batch, grey, self._halvings + 1)

    def inherit(self, coarser: "Level", planes: DeviceArray) -> DeviceArray:
        finer = empty(self._cells.sum(), vec3)
        search.inherit(planes, coarser._grids, self._grids, self._cells.max(), finer)
        return finer

    def propagate(
        self, planes: DeviceArray, nearest: DeviceArray, seeds: DeviceArray, lap: int, guesses: int
    ) -> None:
        """One round, for both colours."""
        tasks = ((self.grid_sizes[:, 0] + 1) // 2 * self.grid_sizes[:, 1]).max()
        for color in (0, 1):
            turn = self._halvings << 8 | lap << 1 | color
            search.propagate(*self._shared, tasks, planes, nearest, seeds, turn, guesses)

    def refine(self, planes: DeviceArray, samples: int, steps: int) -> DeviceArray:
        """Gives the standard deviations."""
        sigmas = empty(self._cells.sum(), f32)
        refinement.refine(*self._shared, self._cells.max(), planes, samples, steps, sigmas)
        return sigmas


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
        smooth = [_without_steps(cells, batch.lenses[own]) for cells in coarse]
        cells = _finest_precise([*smooth, wide, narrow], batch.lenses[own, 0])
        cells[masked_cells(greys[own])] = 0
        return cells

    found = threads.each(best, range(len(sparse)))
    advance(len(found))
    return found


def _without_steps(cells: np.ndarray, lens: np.ndarray) -> np.ndarray:
    """The largest window spills far over an outline, so it counts only away from steps in depth."""
    x, y = (
        (2 * np.arange(side) + 0.5 - lens[2 + k]) / lens[k]
        for k, side in enumerate(cells.shape[1::-1])
    )
    inverses = (cells[..., 0] * x + cells[..., 1] * y[:, None] + cells[..., 2]).astype(np.float32)
    bulges = np.abs(inverses - cv2.blur(inverses, (STEP_REACH, STEP_REACH)))
    return cells * (bulges * lens[0] < STEP_PX * inverses)[..., None]


def _finest_precise(trials: Sequence[np.ndarray], focal_px: float) -> np.ndarray:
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

    def note(planes: DeviceArray, sigmas: DeviceArray) -> None:
        cells = np.column_stack([download(planes), download(sigmas)])
        trials.append(unpacked(cells, pyramid[0].grid_sizes))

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
            sigmas = download(level.refine(planes, WIDE_SAMPLES, STEPS))
            cells = unpacked(np.column_stack([download(planes), sigmas]), level.grid_sizes)
            trials.append(list(map(_doubled, cells, pyramid[0].grid_sizes)))
    note(planes, level.refine(planes, WIDE_SAMPLES, WIDE_STEPS))
    note(planes, level.refine(planes, search.SAMPLES, STEPS))
    return trials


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
