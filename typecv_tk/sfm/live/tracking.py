"""Finds the pose of a frame from its matches with the keyframes of the window."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from typecv_tk.camera import Pose
from typecv_tk.features.matching import match_pairs
from typecv_tk.sfm.live.window import Window
from typecv_tk.sfm.mapping.incremental import GROWTH_SLACK
from typecv_tk.sfm.mapping.registration import localize
from typecv_tk.sfm.matching.keypoints import ViewFeatures
from typecv_tk.sfm.options import Options

# A frame is matched with this many of the newest keyframes, and with all only to relocalise.
TRACKING_KEYFRAMES = 2
# The camera is at rest if the map's points lie within this of where a keyframe saw them.
STILL_PX = 1.5


class Tracked(NamedTuple):
    """A frame's pose if it fits the map, and the keyframes with which it has the most matches."""

    pose: Pose | None = None
    nearest: Sequence[int] = ()
    is_still: bool = False


def track(window: Window, features: ViewFeatures, options: Options) -> Tracked:
    if window.solution is None or len(features.pixels) < options.min_matches:
        return Tracked()
    views, matches = range(len(window.frames)), dict[int, np.ndarray]()
    for tried in (views[-TRACKING_KEYFRAMES:], views[:-TRACKING_KEYFRAMES]):
        tables = [features.descriptors, *(window.features[view].descriptors for view in tried)]
        pairs = np.array([(number, 0) for number in range(1, len(tables))])
        matches |= zip(tried, match_pairs(tables, pairs, ratio=options.ratio), strict=True)
        points, is_still = _points_seen(window, features, matches, options.min_pnp_inliers)
        known = points >= 0
        places = window.solution.points[points[known]]
        if pose := localize(
            places,
            features.pixels[known],
            window.camera,
            GROWTH_SLACK * options.max_error_px,
            options,
        ):
            break
    nearest = sorted(matches, key=lambda view: -len(matches[view]))[:TRACKING_KEYFRAMES]
    return Tracked(pose, nearest, is_still and pose is not None)


def _points_seen(
    window: Window, features: ViewFeatures, matches: dict[int, np.ndarray], min_points: int
) -> tuple[np.ndarray, bool]:
    """The map point of each feature, or -1, and whether the camera rests at some keyframe."""
    points, is_still = np.full(len(features.pixels), -1), False
    for view, rows in sorted(matches.items()):
        seen = window.points_of(view)[rows[:, 0]]
        theirs, ours = rows[seen >= 0].T
        points[ours] = seen[seen >= 0]
        if len(ours) >= min_points:
            moves = features.pixels[ours] - window.features[view].pixels[theirs]
            is_still |= bool(np.median(np.linalg.norm(moves, axis=1)) < STILL_PX)
    return points, is_still
