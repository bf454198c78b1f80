"""Maps one stream as it arrives: tracks each frame, and adds keyframes to a sliding window."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.camera import Camera, Pose
from typecv_tk.features.sift import extract
from typecv_tk.images import rgb_bytes
from typecv_tk.results import result
from typecv_tk.sfm.ingest.keyframes import VIDEO_EDGE, Frame, frame_of
from typecv_tk.sfm.live.keyframes import StreamKeyframes
from typecv_tk.sfm.live.tracking import track
from typecv_tk.sfm.live.window import Window
from typecv_tk.sfm.matching.keypoints import ViewFeatures
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.results.maps import Map, publish_map

LIVE_FEATURES = 1500
MIN_WINDOW, MAX_WINDOW = 8, 512
_SETTINGS = (
    "analysis_edge", "min_shift", "min_gap_s", "max_gap_s", "max_features", "ratio", "focal_ratio",
    "lens", "min_matches", "max_error_px", "min_edge_inliers", "min_pnp_inliers", "seed",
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

    Without a calibrated `camera`, the lens model and focal length come from the footage. The
    settings are those of `reconstruct` that docs/live.md lists.
    """

    def __init__(self, camera: Camera | None = None, window: int = 32, **settings: Any):
        for name in settings:
            checks.choice("a setting", name, _SETTINGS)
        self._options = Options().changed({"camera": camera, **settings}, [])
        self._keyframes = StreamKeyframes(self._options)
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
        if not self._count:
            window.set_camera(picture)
        (found,) = extract([picture.grey], options.max_features or LIVE_FEATURES)
        features = ViewFeatures(found.points, found.descriptors)
        pose, nearest, is_still = track(window, features, options)
        # Keyframes of a camera at rest, with movers in view, would push the map out of the window.
        kept = None if is_still else self._keyframes.offer(picture, features)
        is_keyframe = kept is not None
        if kept is not None:
            pose = window.add(picture, kept, nearest) or pose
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
