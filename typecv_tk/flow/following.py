"""Follows points from one pyramid to another: the core of `track`, `KLTTracker` and `tk.cv`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from typecv_tk.flow.pyramid import Level, Pyramid, coarse_to_fine, round_up
from typecv_tk.kernels.flow import lanes, sparse, windows
from typecv_tk.kernels.flow.images import LINEAR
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
    count, slots = len(points), method.iterations + 1 if method.history else 0
    steps = np.full((count, len(first), slots, 3), sparse.NO_STEP, np.float32)
    if count == 0:
        return Followed(
            np.zeros((0, 2), np.float32), np.zeros((0, sparse.Fit.n), np.float32), steps
        )

    (width, height), channels = method.window, first[0].channels
    pitch = round_up(width + 2, lanes.LONGEST_RUN)
    area = round_up((channels * (height + 2) - 2) * pitch, lanes.LARGEST_TEAM)
    plane = round_up(area + 2 * pitch + 1, lanes.LARGEST_TEAM)
    room = min(_GPU_THREADS // lanes.LANES.team, _GPU_SCRATCH_CELLS // (windows.PLANES * plane))
    teams = min(count, _CPU_TEAMS if on_cpu() else room)
    scratch = zeros(teams * windows.PLANES * plane, f32)
    starts, fits = upload(points, vec2), empty(count, sparse.Fit)
    history = upload(steps, vec3) if slots else empty((1, 1, 1), vec3)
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
        search=method.search and len(first) > 1,
        coarsest=len(first) - 1,
    )
    shared = fits, history, scratch, upload(settings, f32), teams, method.taps

    def refine(level0: Level, level1: Level, flows: DeviceArray) -> DeviceArray:
        shift = level1.layout[2] - level0.layout[2]
        images = level0.pixels, level1.pixels, level0.layout, shift, level0.index
        sparse.refine(*images, starts, flows, *shared)
        return flows

    flows = coarse_to_fine(first, second, refine, upload(guess.astype(np.float32), vec2))
    return Followed(download(flows), download(fits), download(history) if slots else steps)
