"""Follows points from one pyramid to another: the core of `track`, `KLTTracker` and `tk.cv`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from typecv_tk.flow.pyramid import Level, Pyramid, coarse_to_fine, round_up
from typecv_tk.kernels.flow import lanes, sparse, windows
from typecv_tk.kernels.flow.images import CUBIC, LINEAR
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, vec2, vec3
from typecv_tk.runtime import DeviceArray, download, empty, upload, zeros
from typecv_tk.threads import core_count

# A launch on the CPU blocks Python, so it takes only so many window pixels.
_CPU_BATCH_PIXELS = 20_000_000
_CPU_TEAMS = 16 * core_count()
# More teams than this would push each other's windows out of a GPU's nearest cache.
_GPU_THREADS, _GPU_SCRATCH_CELLS = 65_536, 48_000_000


@dataclass(frozen=True)
class Method:
    """Everything that the iteration depends on; `track` explains most of it."""

    window: tuple[int, int]  # width and height
    iterations: int = 30
    epsilon_px: float = 0.01
    min_eigenvalue: float = 0
    min_roundness: float = 0  # the smaller eigenvalue over the larger
    sigma: float = np.inf  # on the finest level; the others have uniform weights
    cross_smoothing: float = 0
    gain_bias: bool = False
    search: bool = False
    taps: int = LINEAR
    smooth: bool = False  # read the finest level's pixels as the coefficients of cubic B-splines
    history: bool = False


class Followed(NamedTuple):
    flow: np.ndarray  # (N, 2)
    fits: np.ndarray  # (N, 6), with the columns that `kernels.flow.sparse` names
    steps: np.ndarray  # (N, levels, slots, 3): the flow in that level's pixels, and the residual


def follow(
    first: Pyramid, second: Pyramid, points: np.ndarray, guess: np.ndarray, method: Method
) -> Followed:
    """Run Lucas–Kanade from finite `points` and a guess of their flow."""
    if not on_cpu() or len(points) < 2:
        return _follow(first, second, points, guess, method)
    # Going down the image keeps it in the caches.
    order, batch = np.argsort(points[:, 1]), max(_CPU_BATCH_PIXELS // max(method.window) ** 2, 1)
    batches = (order[start : start + batch] for start in range(0, len(points), batch))
    parts = (_follow(first, second, points[rows], guess[rows], method) for rows in batches)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return Followed(*(np.concatenate(own).take(places, axis=0) for own in zip(*parts, strict=True)))


def _follow(
    first: Pyramid, second: Pyramid, points: np.ndarray, guess: np.ndarray, method: Method
) -> Followed:
    if len(points) == 0:
        nothing = np.zeros((0, 2), np.float32), np.zeros((0, sparse.Fit.n), np.float32)
        return Followed(*nothing, np.zeros((0, len(first), 0, 3), np.float32))
    follower = Follower(len(points), first, method)
    starts, flows = upload(points, vec2), upload(guess.astype(np.float32), vec2)
    flow = download(follower.run(first, second, starts, flows))
    steps = download(follower.history) if method.history else np.zeros((len(flow), 0))
    return Followed(flow, download(follower.fits), steps)


class Follower:
    """The device's memory for following `count` points between pyramids like this one."""

    def __init__(self, count: int, like: Pyramid, method: Method):
        (width, height), channels = method.window, like[0].channels
        pitch = round_up(width + 2, lanes.LONGEST_RUN)
        area = round_up((channels * (height + 2) - 2) * pitch, lanes.LARGEST_TEAM)
        plane = round_up(area + 2 * pitch + 1, lanes.LARGEST_TEAM)
        room = min(_GPU_THREADS // lanes.LANES.team, _GPU_SCRATCH_CELLS // (windows.PLANES * plane))
        teams = min(count, _CPU_TEAMS if on_cpu() else room)
        scratch = zeros(teams * windows.PLANES * plane, f32)
        steps = (count, len(like), method.iterations + 1) if method.history else (1, 1, 1)
        self.fits = empty(count, sparse.Fit)
        self.history = upload(np.full((*steps, 3), sparse.NO_STEP, np.float32), vec3)
        settings = sparse.pack(
            width=width,
            height=height,
            channels=channels,
            falloff=0.5 / method.sigma**2,
            cross_smoothing=method.cross_smoothing,
            pitch=pitch,
            area=area,
            plane=plane,
            iterations=method.iterations,
            epsilon_px=method.epsilon_px,
            min_eigenvalue=method.min_eigenvalue,
            min_roundness=method.min_roundness,
            gain_bias=method.gain_bias,
            history=method.history,
            search=method.search and len(like) > 1,
            coarsest=like[-1].index,
        )
        self._shared = self.fits, self.history, scratch, upload(settings, f32), teams
        self._taps = [CUBIC if method.smooth else method.taps] + [method.taps] * like[-1].index

    def run(
        self, first: Pyramid, second: Pyramid, points: DeviceArray, flows: DeviceArray
    ) -> DeviceArray:
        """Improve the `flows` in place, and fill `fits` and `history`. Nothing is read back."""

        def refine(level0: Level, level1: Level, flows: DeviceArray) -> DeviceArray:
            shift = level1.layout[2] - level0.layout[2]
            images = level0.pixels, level1.pixels, level0.layout, shift, level0.index
            sparse.refine(*images, points, flows, *self._shared, self._taps[level0.index])
            return flows

        return coarse_to_fine(first, second, refine, flows)
