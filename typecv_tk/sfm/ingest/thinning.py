"""Subsamples a video's keyframes evenly to a cap, as far as consecutive ones still overlap."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from typecv_tk.sfm.ingest.motion import MAX_STEP, Motion

T = TypeVar("T")

HELD_PER_KEPT = 4


class _Place(NamedTuple):
    """A keyframe's number, and its cumulative motion since the first keyframe."""

    number: int
    x: float
    y: float
    distortion: float

    def after(self, motion: Motion) -> "_Place":
        # Clamped, as differences of infinite sums are NaN. Any value over MAX_STEP acts the same.
        distortion = self.distortion + min(motion.distortion, 2 * MAX_STEP)
        return _Place(self.number + 1, self.x + motion.x, self.y + motion.y, distortion)


def thinned(steps: Iterable[tuple[T, Motion]], cap: int) -> list[T]:
    """Up to `cap` keyframes, with the first and the last, and any more that overlap requires.

    `steps` has each keyframe's motion since the previous one. It is thinned as it is read, so
    memory stays within a few times that of the result.
    """
    held: dict[_Place, T] = {}
    place, limit = _Place(-1, 0, 0, 0), HELD_PER_KEPT * cap
    for keyframe, motion in steps:
        place = place.after(motion)
        held[place] = keyframe
        if len(held) > limit:
            # With power-of-two strides, each pass wants only keyframes that the last one kept.
            stride = 2 ** int(math.log2(place.number / (2 * cap)))
            held = _nearest(held, [*range(0, place.number, stride), place.number])
            limit = len(held) + cap
    if len(held) > cap:
        held = _nearest(held, np.linspace(0, place.number, cap).tolist())
    return list(held.values())


def _nearest(held: dict[_Place, T], numbers: Sequence[float]) -> dict[_Place, T]:
    """The keyframes nearest to these numbers, and those between that keep them overlapping."""
    places = list(held)
    positions = np.interp(numbers, [place.number for place in places], range(len(places)))
    chosen = np.unique(np.rint(positions).astype(int)).tolist()
    later = [place for a, b in pairwise(chosen) for place in _linked(places[a : b + 1])]
    return {place: held[place] for place in places[:1] + later}


def _linked(run: list[_Place]) -> list[_Place]:
    """The keyframes that lead from the first of `run` to its last in steps within `MAX_STEP`."""
    if len(run) == 2 or math.dist(run[0][1:], run[-1][1:]) <= MAX_STEP:
        return run[-1:]
    middle = len(run) // 2
    return _linked(run[: middle + 1]) + _linked(run[middle:])
