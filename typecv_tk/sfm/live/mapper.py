"""Maps one stream as it arrives: which frames become keyframes, and where the others stand."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.camera import Camera, Pose
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.features.matching import match_pairs
from typecv_tk.features.sift import extract
from typecv_tk.geometry.resection import absolute_pose
from typecv_tk.images import rgb_bytes
from typecv_tk.results import result
from typecv_tk.sfm.ingest.keyframes import VIDEO_EDGE, Frame, frame_of
from typecv_tk.sfm.live.window import Window
from typecv_tk.sfm.mapping.incremental import GROWTH_SLACK
from typecv_tk.sfm.mapping.registration import MAX_TRIALS, required_inliers
from typecv_tk.sfm.matching.keypoints import ViewFeatures
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.results.maps import Map, publish_map

LIVE_FEATURES = 1500
MIN_WINDOW, MAX_WINDOW = 8, 512
# A picture that has moved less than this is the same picture.
STILL_PX = 1.5
_SETTINGS = (
    "analysis_edge", "min_shift", "min_gap_s", "max_gap_s", "max_features", "ratio", "focal_ratio",
    "min_matches", "max_error_px", "min_edge_inliers", "min_pnp_inliers", "seed",
)  # fmt: skip


@result
class LiveFrame:
    """What became of a frame. It has a `pose` only in the state "tracking".

    Poses share a world as long as they share a `map_number`, which counts the maps started.
    """

    index: int
    time: float
    state: Literal["starting", "tracking", "lost"]
    pose: Pose | None
    is_keyframe: bool
    map_number: int | None


class LiveMapper:
    """Follows one camera, holding only its last `window` keyframes and the points that they see.

    Without a calibrated `camera`, the focal length comes from the footage. The settings are those
    of `reconstruct` that docs/live.md lists.
    """

    def __init__(self, camera: Camera | None = None, window: int = 32, **settings: Any):
        for name in settings:
            checks.choice("a setting", name, _SETTINGS)
        self._options = Options().changed({"camera": camera, **settings}, [])
        self._window = Window(
            checks.integer("window", window, MIN_WINDOW, MAX_WINDOW), self._options
        )
        self._count, self._time, self._size = 0, -np.inf, (0, 0)

    @property
    def map(self) -> Map | None:
        """The keyframes of the window and their points, or None until a map has started."""
        window = self._window
        if window.solution is None:
            return None
        return publish_map(window.solution, window.frames, [0] * len(window.frames))

    @property
    def camera(self) -> Camera | None:
        """As it is estimated now, in the stream's pixels; None before the first keyframe."""
        return self._window.camera.resized(*self._size) if self._window.frames else None

    def add(self, frame: ArrayLike, time: float) -> LiveFrame:
        """Take the next picture, grey or RGB, and its time in seconds."""
        picture, window, options = self._checked(frame, time), self._window, self._options
        (found,) = extract([picture.grey], options.max_features or LIVE_FEATURES)
        features, pose, is_keyframe = ViewFeatures(found.points, found.descriptors), None, False
        if len(found) >= options.min_matches:
            newest = range(max(len(window.frames) - 2, 0), len(window.frames))
            matches = self._matches(features, newest)
            pose = self._pose(features, matches)
            if pose is None and window.solution is not None:
                matches |= self._matches(features, range(newest.start))
                pose = self._pose(features, matches)
            if is_keyframe := self._is_keyframe(picture, features, matches):
                nearest = range(max(newest.start - 1, 0), newest.start)
                matches |= self._matches(features, [v for v in nearest if v not in matches])
                placed = window.add(picture, features, matches)
                pose = placed if placed or window.just_started else pose
        self._count, self._time, self._size = self._count + 1, time, picture.source_size
        if pose is None:
            state: Any = "lost" if window.map_count else "starting"
            return LiveFrame(self._count - 1, time, state, None, is_keyframe, None)
        return LiveFrame(self._count - 1, time, "tracking", pose, is_keyframe, window.map_count - 1)

    def _checked(self, image: ArrayLike, time: float) -> Frame:
        if checks.number("time", time) <= self._time:
            raise ValueError(f"time={time!r}: give one after the last frame's, {self._time!r}")
        rgb = rgb_bytes("frame", image)
        if not rgb.size or (self._count and rgb.shape[1::-1] != self._size):
            raise ValueError(
                f"frame has shape {rgb.shape}: give frames that all have one size, with some pixels"
            )
        edge = self._options.analysis_edge or VIDEO_EDGE
        return frame_of(rgb, edge, file=Path("the stream"), index=self._count, time=float(time))

    def _matches(self, features: ViewFeatures, views: Any) -> dict[int, np.ndarray]:
        """From each of these keyframes of the window."""
        tables = [features.descriptors, *(self._window.features[v].descriptors for v in views)]
        pairs = np.array([(number, 0) for number in range(1, len(tables))])
        return dict(zip(views, match_pairs(tables, pairs, ratio=self._options.ratio), strict=True))

    def _pose(self, features: ViewFeatures, matches: dict[int, np.ndarray]) -> Pose | None:
        window, options = self._window, self._options
        if window.solution is None:
            return None
        points = np.full(len(features.pixels), -1)
        for view, rows in sorted(matches.items()):
            seen = window.points_of(view)[rows[:, 0]]
            points[rows[seen >= 0, 1]] = seen[seen >= 0]
        known = points >= 0
        try:
            return absolute_pose(
                window.solution.points[points[known]],
                features.pixels[known],
                window.camera,
                max_error_px=GROWTH_SLACK * options.max_error_px,
                max_trials=MAX_TRIALS,
                min_inliers=int(required_inliers(options.min_pnp_inliers, known.sum())),
                seed=options.seed,
            ).pose
        except GeometryEstimationError:
            return None

    def _is_keyframe(
        self, picture: Frame, features: ViewFeatures, matches: dict[int, np.ndarray]
    ) -> bool:
        """The rules of a video's keyframes, with the motion that the matches show."""
        window, options = self._window, self._options
        if not window.frames:
            return True
        rows, gap_s = matches[len(window.frames) - 1], (picture.time or 0) - window.newest_time
        if len(rows) < options.min_matches:
            return gap_s >= options.min_gap_s
        moves = features.pixels[rows[:, 1]] - window.features[-1].pixels[rows[:, 0]]
        shift_px = np.median(np.linalg.norm(moves, axis=1))
        shift = shift_px / max(picture.grey.shape)
        return bool(
            shift >= 3 * options.min_shift
            or (shift >= options.min_shift and gap_s >= options.min_gap_s)
            or (shift_px >= STILL_PX and gap_s >= options.max_gap_s)
        )
