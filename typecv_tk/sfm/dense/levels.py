"""A batch's pictures on the device, at one size of a pyramid, and the kernels that work on them."""

from typing import Any

import numpy as np

from typecv_tk import lenses
from typecv_tk.kernels.dense import pictures, refinement, search
from typecv_tk.kernels.types import f32, i32, u8, u32, vec3, vec3i, vec4
from typecv_tk.runtime import DeviceArray, download, empty, upload
from typecv_tk.sfm.dense.batches import Batch, layouts_of, unpacked

# The coarsest pictures are at least this long.
COARSEST_PX = 100
# The difference in grey at which a sample counts a quarter.
LIKENESS = 50.0
WIDE_SAMPLES = 64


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

    def measured(self, planes: DeviceArray, samples: int, steps: int) -> list[np.ndarray]:
        """Refines the planes, and gives each pinhole's (H/2, W/2, 4), with their deviations."""
        sigmas = download(self.refine(planes, samples, steps))
        return unpacked(np.column_stack([download(planes), sigmas]), self.grid_sizes)
