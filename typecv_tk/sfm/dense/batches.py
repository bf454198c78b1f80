"""Cuts the pinholes into batches that fit the device, each with the partners that it needs."""

from collections.abc import Iterator

import numpy as np

from typecv_tk import segments
from typecv_tk.results import result
from typecv_tk.sfm.dense.pinholes import Pinholes

# Of a batch's own pictures, which sets how often progress shows, and of those with their partners.
OWN_PIXELS = {"cpu": 1 << 20, "vulkan": 1 << 23, "cuda": 1 << 24}
HELD_PIXELS = 1 << 28


@result
class Batch:
    """The pinholes `held`, of which the first are its `own`.

    Own pinhole i is compared with `held[others[i]]`, where -1 is none, and `moves[i]` take its
    frame to theirs. `lenses` and `sizes` are of all that are held.
    """

    held: np.ndarray
    others: np.ndarray
    moves: np.ndarray
    lenses: np.ndarray
    sizes: np.ndarray

    @property
    def own(self) -> np.ndarray:
        return self.held[: len(self.others)]


def batches_of(pinholes: Pinholes, partners: np.ndarray, own_pixels: int) -> Iterator[Batch]:
    """Every pinhole is in one, in order. No result depends on where the cuts fall."""
    pixels, first = pinholes.sizes.prod(axis=1), 0

    def held(stop: int) -> np.ndarray:
        own, others = np.arange(first, stop), partners[first:stop]
        return np.append(own, np.setdiff1d(others[others >= 0], own))

    def fits(stop: int) -> bool:
        return pixels[first:stop].sum() <= own_pixels and pixels[held(stop)].sum() <= HELD_PIXELS

    for stop in range(1, len(pinholes) + 1):
        if stop == len(pinholes) or not fits(stop + 1):
            numbers, others = held(stop), partners[first:stop]
            slots = np.full(len(pinholes) + 1, -1, np.int32)  # the last is that of -1
            slots[numbers] = np.arange(len(numbers))
            moves = pinholes.moves(np.arange(first, stop), others)
            yield Batch(
                numbers, slots[others], moves, pinholes.lenses[numbers], pinholes.sizes[numbers]
            )
            first = stop


def layouts_of(sizes: np.ndarray) -> np.ndarray:
    """The start, width and height of pictures that lie one after another."""
    return np.column_stack([segments.offsets_of(sizes.prod(axis=1))[:-1], sizes])


def unpacked(flat: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """The pictures (H, W, ...) that lie one after another in `flat`."""
    return [
        flat[start : start + width * height].reshape(height, width, *flat.shape[1:])
        for start, width, height in layouts_of(sizes).tolist()
    ]
