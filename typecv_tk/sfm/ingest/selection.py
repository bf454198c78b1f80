"""Decides which frames of a video become keyframes, as they are decoded."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np

from typecv_tk.io.decoding import Picture
from typecv_tk.sfm.ingest.motion import MAX_STEP, SIDE, Motion, has_changed

# Frames looked at in each sampling interval, however high the frame rate. This bounds memory.
_CANDIDATES_PER_SAMPLE = 8
# Containers round times to the millisecond, which must not change a decision.
_SLACK_S = 0.002
# A neighbour replaces a sample only if it has this much more fine detail.
_SHARPER = 1.25
_SMALL = SIDE, SIDE


def fitted(size: tuple[int, int], edge: int) -> tuple[int, int]:
    """The size shrunk, if need be, to this long side."""
    scale = min(1, edge / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def sharpness_of(grey: np.ndarray) -> float:
    """The energy of fine detail over that of the whole picture, so exposure plays no part."""
    detail, whole = (cv2.meanStdDev(i)[1].item() for i in (cv2.Laplacian(grey, cv2.CV_16S), grey))
    return float(detail**2 / (whole**2 + 1))


# A keyframe, and the motion that leads to it from the one before.
Step: TypeAlias = tuple[Picture, Motion]


@dataclass(frozen=True, kw_only=True)
class KeyframeSelector:
    """The rules, with `measure` giving the motion between two thumbnails.

    Sharpness is judged at the long side `analysis_edge`.
    """

    analysis_edge: int
    measure: Callable[[tuple[np.ndarray, np.ndarray]], Motion]
    sample_fps: float
    min_shift: float
    min_gap_s: float
    max_gap_s: float

    def keyframes(self, pictures: Iterable[Picture]) -> Iterator[Step]:
        """The keyframes in time order, from the first frame to the last."""
        last = None
        passed: list[Picture] = []
        for tick, group, is_final in self._samples(pictures):
            if last is None:
                last = group[0]
                yield last, Motion(0, 0, 1)
            passed = passed[-_CANDIDATES_PER_SAMPLE:] + group
            step = self._ending(last, group[-1]) if is_final else self._chosen(last, tick, group)
            if step is not None:
                between = [frame for frame in passed if last.time < frame.time < step[0].time]
                yield from self._bridged(last, between, step)
                last = step[0]

    def analysed(self, picture: Picture) -> np.ndarray:
        return picture.grey(fitted(picture.size, self.analysis_edge))

    def _samples(self, pictures: Iterable[Picture]) -> Iterator[tuple[float, list[Picture], bool]]:
        """Each sampling time, the frames nearest to it, and whether they end the video."""
        spacing_s = 0.9 / (self.sample_fps * _CANDIDATES_PER_SAMPLE)
        group: list[Picture] = []
        start, number = 0.0, 0
        for picture in pictures:
            if not group:
                start = picture.time
            nearest = round((picture.time - start + _SLACK_S) * self.sample_fps)
            if group and nearest != number:
                yield start + number / self.sample_fps, group, False
                group = []
            # The newest frame is always held, as it may be the last; it goes if it was too close.
            if len(group) > 1 and group[-1].time - group[-2].time < spacing_s:
                group.pop()
            group.append(picture)
            number = nearest
        if group:
            yield start + number / self.sample_fps, group, True

    def _chosen(self, last: Picture, tick: float, group: list[Picture]) -> Step | None:
        """The keyframe that this sample gives, if it gives one."""
        earliest = last.time + max(self.min_gap_s - _SLACK_S, 1e-9)
        eligible = [frame for frame in group if frame.time >= earliest]
        if not eligible:
            return None
        sample = min(eligible, key=lambda frame: abs(frame.time - tick - _SLACK_S))
        if not has_changed(last.grey(_SMALL), sample.grey(_SMALL)):
            return None
        motion = self._motion(last, sample)
        is_due = sample.time - last.time > self.max_gap_s - 0.5 / self.sample_fps + _SLACK_S
        if motion.distance < self.min_shift and not is_due:
            return None
        sharpness = {frame: sharpness_of(self.analysed(frame)) for frame in eligible}
        sharpest = max(eligible, key=sharpness.__getitem__)
        if sharpness[sharpest] > _SHARPER * sharpness[sample]:
            return sharpest, self._motion(last, sharpest)
        return sample, motion

    def _ending(self, last: Picture, final: Picture) -> Step | None:
        is_same = np.array_equal(self.analysed(last), self.analysed(final))
        return None if is_same else (final, self._motion(last, final))

    def _bridged(self, last: Picture, between: list[Picture], step: Step) -> list[Step]:
        """The step, halved again and again while it is too long and frames lie within it."""
        end, motion = step
        if motion.distance <= MAX_STEP or not between:
            return [step]
        half = len(between) // 2
        middle = between[half]
        steps = [
            *self._bridged(last, between[:half], (middle, self._motion(last, middle))),
            *self._bridged(middle, between[half + 1 :], (end, self._motion(middle, end))),
        ]
        # Where not even neighbouring frames correlate, more of them would not help.
        return steps if any(math.isfinite(part.distance) for _, part in steps) else [step]

    def _motion(self, before: Picture, after: Picture) -> Motion:
        return self.measure((before.grey(_SMALL), after.grey(_SMALL)))
