"""Keeps the depths that other views confirm, and takes each piece of surface from the best."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from typecv_tk.kernels.dense import fusion
from typecv_tk.kernels.dense.search import mat34
from typecv_tk.kernels.types import f32, i32, u8, vec3i, vec4
from typecv_tk.runtime import download, empty, on_device, upload, upload_joined
from typecv_tk.sfm.dense.batches import Batch, layouts_of, unpacked
from typecv_tk.sfm.dense.blanks import blank_cells

# Two depths always agree within the first, and never beyond the second, in pixels' widths.
LEAST_PX, MOST_PX = 1.5, 6.0
# Those suit a map with this reprojection error. They grow with a larger one, up to so many times.
USUAL_ERROR_PX, MAX_SLACK = 0.2, 3.0
# A depth needs so many other views to agree, and this share of those that face it.
WITNESSES, QUORUM = 2, 0.15
# Smaller islands of a depth map are chance matches.
MIN_ISLAND_CELLS = 12
# Points that the cloud should have on a square of surface that is one pixel wide.
DENSITY = 1.0


def slack_for(error_px: float) -> float:
    return min(max(error_px / USUAL_ERROR_PX, 1), MAX_SLACK)


def agreed(
    batch: Batch, measured: Sequence[np.ndarray], slack: float, witnesses: int
) -> list[np.ndarray]:
    """The measurements of a batch's own pinholes that enough others share, averaged with them."""
    settings = slack * LEAST_PX, slack * MOST_PX, witnesses, QUORUM
    return _compare(fusion.confirm, batch, measured, settings, vec4)


def chosen(batch: Batch, measured: Sequence[np.ndarray], slack: float) -> list[np.ndarray]:
    """Flags (H/2, W/2) of the cells that each of a batch's own pinholes gives to the cloud."""
    flags = _compare(fusion.choose, batch, measured, (slack * MOST_PX, DENSITY), u8)
    return [own.view(bool) for own in flags]


@on_device
def _compare(
    kernel: Any, batch: Batch, measured: Sequence[np.ndarray], settings: Sequence[float], kind: Any
) -> list[np.ndarray]:
    sizes = batch.sizes // 2
    own = sizes[: len(batch.own)]
    out = empty(own.prod(axis=1).sum(), kind)
    kernel(
        upload_joined(measured, f32), upload(layouts_of(sizes), vec3i), upload(batch.lenses, vec4),
        upload(batch.others, i32), upload(batch.moves, mat34), own.prod(axis=1).max(),
        *settings, out,
    )  # fmt: skip
    return unpacked(download(out), own)


def clear_blanks(cells: np.ndarray, grey: np.ndarray) -> None:
    cells[blank_cells(grey, cells[..., 3] > 0)] = 0


def clear_islands(cells: np.ndarray) -> None:
    known = (cells[..., 3] > 0).view(np.uint8)
    _, islands, figures, _ = cv2.connectedComponentsWithStats(known, connectivity=4)
    cells[figures[islands.astype(np.intp), cv2.CC_STAT_AREA] < MIN_ISLAND_CELLS] = 0
