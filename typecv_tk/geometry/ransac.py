"""Batched RANSAC: many problems of one model, in rounds, each with adaptive termination."""

import math
from dataclasses import dataclass
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, segments, threads
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.kernels.geometry.ransac import (
    NO_COST,
    Row,
    Score,
    keep_winners,
    measure_rows,
    run_trials,
)
from typecv_tk.kernels.types import f32, i32, mat34d, u8, u32, vec4
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device, upload, zeros

MAX_TRIALS = 100_000
FAILURE_CHANCE = 1e-4
FIRST_ROUND_TRIALS = 32
MAX_ROUND_TRIALS = 4096
MAX_LAUNCH_TRIALS = 1 << 16


@result
class Problems:
    """Correspondences laid out for the kernels; `kernels.geometry` defines rows and contexts."""

    rows: np.ndarray
    offsets: np.ndarray
    contexts: np.ndarray
    seeds: np.ndarray

    @classmethod
    def single(cls, rows: np.ndarray, seed: int, in_plane: bool = False) -> "Problems":
        contexts = np.array([[in_plane, 1.0, 1.0, 0.0]])
        return cls(rows, np.array([0, len(rows)]), contexts, np.array([seed]))

    def of_rows(self, offsets: np.ndarray, rows: np.ndarray) -> "Problems":
        """The same problems, with only some of their rows."""
        return Problems(threads.take(self.rows, rows), offsets, self.contexts, self.seeds)


@result
class Consensus:
    """For each problem its model (3, 4), inlier count and truncated cost; for each row a flag."""

    models: np.ndarray
    counts: np.ndarray
    costs: np.ndarray
    trials: np.ndarray
    inliers: np.ndarray


@on_device
def find_consensus(
    model: ModuleType,
    problems: Problems,
    max_error: float,
    max_trials: int,
    min_inliers: ArrayLike,
) -> Consensus:
    """The best model of each problem, which depends only on its own rows and seed.

    A problem stops when the chance of having missed a better model with at least `min_inliers` is
    under `FAILURE_CHANCE`. One with no model has 0 inliers. Each round's best is locally optimised.
    """
    sizes = np.diff(problems.offsets)
    trials = np.zeros(len(sizes), int)
    failed_costs = sizes * max_error**2
    active = np.flatnonzero(sizes >= model.SAMPLE_SIZE)
    if not len(active):
        no_inliers = np.zeros(len(problems.rows), bool)
        return Consensus(np.zeros((len(sizes), 3, 4)), trials, failed_costs, trials, no_inliers)

    inputs = (
        upload(problems.rows, Row),
        upload(problems.offsets, i32),
        upload(problems.contexts, vec4),
    )
    seeds = upload(problems.seeds, u32)
    models, inliers = zeros(len(sizes), mat34d), zeros(len(problems.rows), u8)
    scores = upload(np.tile([NO_COST, NO_COST, 0], (len(sizes), 1)), Score)
    best, done = (scores, models, inliers), 0
    while len(active):
        count = min(max(3 * done, FIRST_ROUND_TRIALS), MAX_ROUND_TRIALS, max_trials - done)
        for batch in np.array_split(active, math.ceil(len(active) * count / MAX_LAUNCH_TRIALS)):
            scratch = empty((len(batch), count), mat34d), empty((len(batch), count), f32)
            slots = upload(batch, i32)
            run_trials(model, *inputs, seeds, slots, done, max_error, *scratch, scores)
            keep_winners(model, *inputs, slots, max_error, *scratch, *best)
        done += count
        trials[active] = done
        _, costs, counts = download(scores).T
        needed = _trials_needed(np.maximum(counts, min_inliers), sizes, model.SAMPLE_SIZE)
        active = active[np.minimum(needed[active], max_trials) > done]
    costs = np.minimum(costs, failed_costs)
    return Consensus(download(models), counts.astype(int), costs, trials, download(inliers) != 0)


@on_device
def squared_errors(model: ModuleType, problems: Problems, models: np.ndarray) -> np.ndarray:
    """Of every row under its problem's model, in px²."""
    if not len(problems.rows):
        return np.empty(0, np.float32)
    errors, owners = empty(len(problems.rows), f32), upload(segments.owners(problems.offsets), i32)
    rows, contexts = upload(problems.rows, Row), upload(problems.contexts, vec4)
    measure_rows(model, rows, owners, contexts, upload(models, mat34d), errors)
    return download(errors)


def _trials_needed(inliers: np.ndarray, sizes: np.ndarray, sample_size: int) -> np.ndarray:
    drawn = np.arange(sample_size)
    chances = np.clip((inliers[:, None] - drawn) / np.maximum(sizes[:, None] - drawn, 1), 0, 1)
    return math.log(FAILURE_CHANCE) / np.log1p(-np.clip(chances.prod(axis=1), 1e-12, 0.99))


@dataclass(frozen=True)
class RansacOptions:
    """The settings that every public estimator takes, checked."""

    max_error: float
    max_trials: int
    min_inliers: int | None
    seed: int

    def __post_init__(self) -> None:
        checks.positive("max_error_px", self.max_error, 1e9)
        checks.integer("max_trials", self.max_trials, 1, MAX_TRIALS)
        checks.integer("seed", self.seed, 0, 2**32 - 1)
        if self.min_inliers is not None:
            checks.integer("min_inliers", self.min_inliers, 1)

    def required_inliers(self, what: str, count: int, fewest: int, chance_share: float) -> int:
        """`min_inliers`, by default above the chance level. Raises if `count` is below it."""
        default = min(count / 2, 12 + chance_share * count)
        required = max(fewest, self.min_inliers or math.ceil(default))
        if count < required:
            raise GeometryEstimationError(
                f"{what} needs at least {required} correspondences, and got {count}"
            )
        return required

    def consensus(
        self, what: str, model: ModuleType, problem: Problems, required: int
    ) -> Consensus:
        """The consensus of a single problem, or the error that says why there is none."""
        found = find_consensus(model, problem, self.max_error, self.max_trials, required)
        require_inliers(what, found, required)
        return found


def require_inliers(what: str, found: Consensus, required: int) -> None:
    """Raise unless the single problem of `found` has enough inliers."""
    if found.counts[0] < required:
        raise GeometryEstimationError(
            f"{what} fits only {found.counts[0]} of {len(found.inliers)} correspondences, and"
            f" {required} are needed: they are unrelated, degenerate (in one line or place),"
            " or noisier than the error threshold"
        )
