"""Decides which frames become keyframes: of a video as it is decoded, or of a live stream."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np

from typecv_tk.io.decoding import Picture
from typecv_tk.sfm.ingest.motion import MAX_STEP, SIDE, Motion, has_changed

# The most frames held for each sampling interval, whatever the frame rate. This bounds memory.
_CANDIDATES_PER_SAMPLE = 8
# Containers round times to the millisecond, which must not change a decision.
_SLACK_S = 0.002
# A nearby frame replaces the sampled one only if it is sharper by this factor.
_SHARPER = 1.25
_SMALL = SIDE, SIDE


def fitted(size: tuple[int, int], edge: int) -> tuple[int, int]:
    """`size`, scaled down so that its long side is at most `edge`."""
    scale = min(1, edge / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def sharpness_of(grey: np.ndarray) -> float:
    """The variance of the Laplacian over that of the image, so that exposure cancels."""
    detail, whole = (cv2.meanStdDev(i)[1].item() for i in (cv2.Laplacian(grey, cv2.CV_16S), grey))
    return float(detail**2 / (whole**2 + 1))


# A keyframe, and its motion since the previous keyframe.
Step: TypeAlias = tuple[Picture, Motion]


@dataclass(frozen=True, kw_only=True)
class KeyframeRule:
    """A frame is a keyframe if it has moved by `min_shift`, or changed at all after `max_gap_s`.

    Keyframes are `min_gap_s` apart, unless they would then overlap too little. `measure` gives the
    motion between two grey thumbnails of side `SIDE`.
    """

    measure: Callable[[tuple[np.ndarray, np.ndarray]], Motion]
    min_shift: float
    min_gap_s: float
    max_gap_s: float

    def admits(self, last: np.ndarray, thumbnail: np.ndarray, gap_s: float) -> bool:
        """Whether a stream's frame, `gap_s` after the last keyframe, is the next one."""
        if gap_s >= self._least_gap_s:
            return self._motion_if_due(last, thumbnail, gap_s, _SLACK_S) is not None
        # A stream cannot go back to bisect a long step, so it takes the frame at half the limit.
        return MAX_STEP / 2 < self.measure((last, thumbnail)).distance < math.inf

    @property
    def _least_gap_s(self) -> float:
        return max(self.min_gap_s - _SLACK_S, 1e-9)

    def _motion_if_due(
        self, last: np.ndarray, thumbnail: np.ndarray, gap_s: float, tolerance_s: float
    ) -> Motion | None:
        """The motion since the last keyframe, or None if it does not call for another."""
        if not has_changed(last, thumbnail):
            return None
        motion = self.measure((last, thumbnail))
        is_due = motion.distance >= self.min_shift or gap_s > self.max_gap_s - tolerance_s
        return motion if is_due else None


@dataclass(frozen=True, kw_only=True)
class KeyframeSelector(KeyframeRule):
    """Applies the rule to a video `sample_fps` times a second, and prefers sharp frames.

    Sharpness is measured at the long side `analysis_edge`.
    """

    analysis_edge: int
    sample_fps: float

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
            # A frame too close to the one before is dropped only now, as it might have been last.
            if len(group) > 1 and group[-1].time - group[-2].time < spacing_s:
                group.pop()
            group.append(picture)
            number = nearest
        if group:
            yield start + number / self.sample_fps, group, True

    def _chosen(self, last: Picture, tick: float, group: list[Picture]) -> Step | None:
        """The keyframe, if any, among the frames nearest to the sampling time `tick`."""
        eligible = [frame for frame in group if frame.time >= last.time + self._least_gap_s]
        if not eligible:
            return None
        sample = min(eligible, key=lambda frame: abs(frame.time - tick - _SLACK_S))
        # `max_gap_s` is rounded to the nearest sampling time.
        gap_s, tolerance_s = sample.time - last.time, 0.5 / self.sample_fps - _SLACK_S
        motion = self._motion_if_due(last.grey(_SMALL), sample.grey(_SMALL), gap_s, tolerance_s)
        if motion is None:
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
        """The step, bisected at the frames `between` until no part is longer than `MAX_STEP`."""
        end, motion = step
        if motion.distance <= MAX_STEP or not between:
            return [step]
        half = len(between) // 2
        middle = between[half]
        steps = [
            *self._bridged(last, between[:half], (middle, self._motion(last, middle))),
            *self._bridged(middle, between[half + 1 :], (end, self._motion(middle, end))),
        ]
        # If not even adjacent frames correlate, as at a cut, more keyframes would not help.
        return steps if any(math.isfinite(part.distance) for _, part in steps) else [step]

    def _motion(self, before: Picture, after: Picture) -> Motion:
        return self.measure((before.grey(_SMALL), after.grey(_SMALL)))
