"""The first appearance of tracked points, kept on the device."""

import numpy as np

from typecv_tk.flow.pyramid import Level
from typecv_tk.kernels.flow import appearance
from typecv_tk.kernels.types import i32, vec2, vec4
from typecv_tk.runtime import DeviceArray, download, empty, upload, zeros


class Looks:
    """Room for `count` windows, each in a numbered slot."""

    def __init__(self, count: int, window: int, iterations: int = 8):
        self._window, self._iterations = window, iterations
        self._cells = empty((count, window**2), vec4)

    def remember(self, level: Level, points: np.ndarray, slots: np.ndarray) -> None:
        places = upload(points, vec2), upload(slots, i32)
        appearance.remember(level.pixels, level.layout, self._window, *places, self._cells)

    def fit(
        self, level: Level, slots: np.ndarray, warps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The affine warps (N, 2, 3) that fit best, starting from these, and their residuals."""
        if len(slots) == 0:
            return warps, np.zeros(0, np.float32)
        starts = upload(slots, i32), upload(warps, appearance.Affine), zeros(len(slots), vec2)
        return read_fits(self.start_fit(level, *starts))

    def start_fit(
        self, level: Level, slots: DeviceArray, warps: DeviceArray, moves: DeviceArray
    ) -> DeviceArray:
        """As `fit`, from warps that are shifted by `moves`. The result is for `read_fits`."""
        refits, settings = empty(slots.shape[0], appearance.Refit), (self._window, self._iterations)
        starts = slots, warps, moves
        appearance.refit(level.pixels, level.layout, *settings, self._cells, *starts, refits)
        return refits


def read_fits(refits: DeviceArray) -> tuple[np.ndarray, np.ndarray]:
    found = download(refits)
    return found[:, :6].reshape(-1, 2, 3), found[:, 6]


def unwarped(points: np.ndarray) -> np.ndarray:
    """The warps (N, 2, 3) of windows at their first appearance."""
    warps = np.zeros((len(points), 2, 3), np.float32)
    warps[..., :2], warps[..., 2] = np.eye(2), points
    return warps
