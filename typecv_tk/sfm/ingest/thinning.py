"""Holds a video's keyframes to their cap, evenly and without breaking their chain."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from typecv_tk.sfm.ingest.motion import MAX_STEP, Motion

T = TypeVar("T")

HELD_PER_KEPT = 4


class _Place(NamedTuple):
    """A keyframe's number, and the sums of the motions that lead to it."""

    number: int
    x: float
    y: float
    distortion: float

    def after(self, motion: Motion) -> "_Place":
        # Anything above MAX_STEP parts two keyframes, and a finite value can be subtracted again.
        distortion = self.distortion + min(motion.distortion, 2 * MAX_STEP)
        return _Place(self.number + 1, self.x + motion.x, self.y + motion.y, distortion)


def thinned(steps: Iterable[tuple[T, Motion]], cap: int) -> list[T]:
    """At most `cap` of the keyframes, with both ends, and as many more as their chain needs.

    Each comes with the motion from the one before. Only a few times the result is ever held.
    """
    held: dict[_Place, T] = {}
    place, limit = _Place(-1, 0, 0, 0), HELD_PER_KEPT * cap
    for keyframe, motion in steps:
        place = place.after(motion)
        held[place] = keyframe
        if len(held) > limit:
            # Strides that double keep a subset of what the last pass kept, so it stays even.
            stride = 2 ** int(math.log2(place.number / (2 * cap)))
            held = _nearest(held, [*range(0, place.number, stride), place.number])
            limit = len(held) + cap
    if len(held) > cap:
        held = _nearest(held, np.linspace(0, place.number, cap).tolist())
    return list(held.values())


def _nearest(held: dict[_Place, T], numbers: Sequence[float]) -> dict[_Place, T]:
    """The keyframes nearest to these numbers, and those that link them."""
    places = list(held)
    positions = np.interp(numbers, [place.number for place in places], range(len(places)))
    chosen = np.unique(np.rint(positions).astype(int)).tolist()
    later = [place for a, b in pairwise(chosen) for place in _linked(places[a : b + 1])]
    return {place: held[place] for place in places[:1] + later}


def _linked(run: list[_Place]) -> list[_Place]:
    """The end of a run, after those within it that are needed to reach it from its start."""
    if len(run) == 2 or math.dist(run[0][1:], run[-1][1:]) <= MAX_STEP:
        return run[-1:]
    middle = len(run) // 2
    return _linked(run[: middle + 1]) + _linked(run[middle:])
