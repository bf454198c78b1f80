"""Follows points from one pyramid to another: the core of `track`, `KLTTracker` and `tk.cv`."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from typecv_tk.flow.pyramid import Level, Pyramid, round_up, side_by_side
from typecv_tk.kernels.flow import lanes, sparse, windows
from typecv_tk.kernels.flow.images import CUBIC, LINEAR
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, vec2, vec3
from typecv_tk.runtime import (
    DeviceArray,
    constant,
    current_program,
    download,
    empty,
    reused,
    upload,
)
from typecv_tk.threads import core_count

# A launch on the CPU blocks Python, so it takes only so many window pixels.
_CPU_BATCH_PIXELS = 20_000_000
_CPU_TEAMS = 16 * core_count()
_GPU_THREADS, _GPU_SCRATCH_CELLS = 131_072, 48_000_000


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
    parts = in_batches(partial(_follow, first, second, method=method), points, guess, method)
    return Followed(*parts)


def in_batches(
    work: Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]],
    points: np.ndarray,
    guess: np.ndarray,
    method: Method,
) -> Sequence[np.ndarray]:
    """`work(points, guess)`, whose arrays have a row for each point, as suits the backend."""
    if not on_cpu() or len(points) < 2:
        return work(points, guess)
    # Going down the image keeps it in the caches.
    order, batch = np.argsort(points[:, 1]), max(_CPU_BATCH_PIXELS // max(method.window) ** 2, 1)
    batches = (order[start : start + batch] for start in range(0, len(points), batch))
    parts = (work(points.take(rows, axis=0), guess.take(rows, axis=0)) for rows in batches)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return [np.concatenate(own).take(places, axis=0) for own in zip(*parts, strict=True)]


def _follow(
    first: Pyramid, second: Pyramid, points: np.ndarray, guess: np.ndarray, method: Method
) -> Followed:
    if len(points) == 0:
        nothing = np.zeros((0, 2), np.float32), np.zeros((0, sparse.Fit.n), np.float32)
        return Followed(*nothing, np.zeros((0, len(first), 0, 3), np.float32))
    follower = Follower(len(points), first, method)
    starts, flows = upload(points, vec2), upload(guess.astype(np.float32), vec2)
    flow = download(follower.run(first, second, starts, flows))
    return Followed(flow, download(follower.fits), follower.steps())


class Follower:
    """The device's memory for following `count` points between pyramids like this one."""

    def __init__(self, count: int, like: Pyramid, method: Method):
        levels = range(like[0].index, like[-1].index + 1)
        self._settings, cells = _settings(method, like[0].channels, levels, current_program())
        room = min(_GPU_THREADS // lanes.LANES.team, _GPU_SCRATCH_CELLS // cells)
        self._teams = min(count, _CPU_TEAMS if on_cpu() else room)
        self._scratch = reused("windows", self._teams * cells, f32, at_least=True)
        self._taps = [CUBIC if method.smooth else method.taps] + [method.taps] * levels[-1]
        self.fits = empty(count, sparse.Fit)
        self._count, self._keeps_history = count, method.history
        self._history = constant(((((0, 0, 0),),),), vec3)
        if method.history:
            shape = count, len(like), method.iterations + 1, 3
            self._history = upload(np.full(shape, sparse.NO_STEP, np.float32), vec3)

    def run(
        self, first: Pyramid, second: Pyramid, points: DeviceArray, flows: DeviceArray
    ) -> DeviceArray:
        """Improve the `flows` in place, and fill `fits`. Nothing is read back."""
        shared = points, flows, self.fits, self._history, self._scratch, self._settings, self._teams

        def kind(pair: tuple[Level, Level]) -> tuple[int, int, int]:
            return self._taps[pair[0].index], id(pair[0].pixels), id(pair[1].pixels)

        # One launch takes all the levels that are stored and read alike.
        coarsest_first = zip(first[::-1], second[::-1], strict=True)
        for (taps, *_), alike in itertools.groupby(coarsest_first, kind):
            pairs = list(alike)[::-1]
            sparse.descend(*side_by_side(pairs), *(level.unit for level in pairs[0]), *shared, taps)
        return flows

    def steps(self) -> np.ndarray:
        """As in `Followed`. They are empty unless the method keeps a history."""
        return download(self._history) if self._keeps_history else np.zeros((self._count, 0))


@lru_cache(maxsize=16)
def _settings(
    method: Method, channels: int, levels: range, program: object
) -> tuple[DeviceArray, int]:
    """As `sparse.descend` reads them, and the cells of scratch that a team needs."""
    width, height = method.window
    pitch = round_up(width + 2, lanes.RUN)
    plane = round_up(channels * (height + 2) * pitch + lanes.LARGEST_TEAM, lanes.LARGEST_TEAM)
    settings = sparse.pack(
        width=width,
        height=height,
        channels=channels,
        cross_smoothing=method.cross_smoothing,
        pitch=pitch,
        plane=plane,
        iterations=method.iterations,
        epsilon_px=method.epsilon_px,
        min_eigenvalue=method.min_eigenvalue,
        min_roundness=method.min_roundness,
        gain_bias=method.gain_bias,
        history=method.history,
        search=method.search and len(levels) > 1,
        coarsest=levels[-1],
    )
    offsets = np.r_[np.arange(pitch) - (width + 1) / 2, np.arange(height + 2) - (height + 1) / 2]
    bell = np.exp(-0.5 * (offsets / method.sigma) ** 2)
    # On the coarser levels, uniform weights reach further.
    return upload(np.r_[settings, bell, np.ones_like(bell)], f32), windows.PLANES * plane
