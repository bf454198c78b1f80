"""Chooses a stream's keyframes and filters their features, by the rules for a video."""

from collections import deque

import cv2
import numpy as np

from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.motion import SIDE, measure_motion
from typecv_tk.sfm.ingest.selection import KeyframeRule
from typecv_tk.sfm.matching.keypoints import ViewFeatures, without_misleading
from typecv_tk.sfm.options import Options

# Logos, black surrounds and blur are found by comparison within this many candidate keyframes.
COMPARED_FRAMES = 8


class StreamKeyframes:
    def __init__(self, options: Options):
        self._min_features = options.min_matches
        self._rule = KeyframeRule(
            measure=lambda pair: measure_motion([pair])[0],
            min_shift=options.min_shift,
            min_gap_s=options.min_gap_s,
            max_gap_s=options.max_gap_s,
        )
        self._last_thumbnail: np.ndarray | None = None
        self._last_time = 0.0
        self._greys: deque[np.ndarray] = deque(maxlen=COMPARED_FRAMES)
        self._unfiltered: deque[ViewFeatures] = deque(maxlen=COMPARED_FRAMES)

    def offer(self, frame: Frame, features: ViewFeatures) -> ViewFeatures | None:
        """The frame's filtered features if it is the next keyframe, and otherwise None."""
        if len(features.pixels) < self._min_features:
            return None
        thumbnail = cv2.resize(frame.grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        last, time = self._last_thumbnail, frame.time or 0.0
        if last is not None and not self._rule.admits(last, thumbnail, time - self._last_time):
            return None
        self._greys.append(frame.grey)
        self._unfiltered.append(features)
        kept = without_misleading(list(self._unfiltered), self._greys)[-1]
        if len(kept.pixels) < self._min_features:
            return None
        self._last_thumbnail, self._last_time = thumbnail, time
        return kept
