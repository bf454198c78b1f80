"""Chooses frames that are sharp and evenly spread along the cameras' paths."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from typecv_tk.sfm.posing.paths import Tracked

# A path is measured in typical depths, and a turn of one radian counts as so many.
TURN_WEIGHT = 0.25
# A camera within this of where it last was has only jittered.
STILL_DISTANCE = 0.001
# A frame is blurred if one within so many seconds is sharper by this factor.
NEARBY_S, BLUR_FACTOR = 0.5, 2
# At the end of its stretch of the path, a frame must be sharper by this factor than at the middle.
OFF_CENTER_FACTOR = 1.3
# No map makes do with fewer.
MIN_FRAMES = 2


def choose_frames(paths: Sequence[Tracked], count: int | None) -> list[np.ndarray]:
    """For each path, which of its viewpoints are among about `count` in all, or among all."""
    usable = [np.flatnonzero(_is_usable(path, paths)) for path in paths]
    if count is None or count >= sum(map(len, usable)):
        return usable
    sharpness, peaks, steps = map(np.concatenate, zip(*map(_measures, paths, usable), strict=True))
    owners = np.repeat(np.arange(len(paths)), list(map(len, usable)))
    maps = np.array([path.anchors.map for path in paths])[owners]

    # Blurred frames are candidates only if the sharp ones are too few, and then the least blurred.
    shares = sharpness / np.maximum(peaks, 1e-30)
    is_candidate = shares >= 1 / BLUR_FACTOR
    is_candidate[np.argsort(-shares, kind="stable")[:count]] = True
    candidates = np.flatnonzero(is_candidate)
    lengths = _in_stretches(np.diff(steps.cumsum()[candidates], prepend=0), count)

    is_chosen = np.zeros(len(owners), bool)
    for number in np.unique(maps[candidates]):
        inside = maps[candidates] == number
        own = _in_stretches(lengths[inside], max(round(lengths[inside].sum()), MIN_FRAMES))
        is_chosen[candidates[inside][_sharpest(own, sharpness[candidates[inside]])]] = True
    return [rows[is_chosen[owners == number]] for number, rows in enumerate(usable)]


def _is_usable(path: Tracked, paths: Sequence[Tracked]) -> np.ndarray:
    """A frame that lies in several maps belongs to that of the nearest keyframe."""
    frames = path.trajectory.frames
    rivals = [other for other in paths if other.anchors.source == path.anchors.source]
    gaps = [
        np.where(r.trajectory.ok, np.abs(frames - r.anchors.nearest(frames)), np.inf)
        for r in rivals
    ]
    is_own = np.array([rival is path for rival in rivals])[np.argmin(gaps, axis=0)]
    return (is_own & ~np.isnan(path.sharpness))[path.trajectory.ok]


def _measures(path: Tracked, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's sharpness, the greatest nearby, and how far it lies on from the last."""
    trajectory, viewpoints = path.trajectory, path.viewpoints[rows]
    reach = max(round(NEARBY_S * len(trajectory.times) / (np.ptp(trajectory.times) or 1)), 1)
    peaks = maximum_filter1d(np.nan_to_num(path.sharpness * trajectory.ok), 2 * reach + 1)
    # Two rotation matrices lie about √2 times their angle apart.
    turns = viewpoints["R"].reshape(-1, 9) * TURN_WEIGHT / np.sqrt(2)
    places = np.hstack([viewpoints["center"] / path.anchors.depth, turns])
    # Frames at rest count for next to nothing, but are told apart.
    steps, last = np.full(len(rows), 1e-6 * STILL_DISTANCE), 0
    for row in range(1, len(rows)):
        if (distance := np.linalg.norm(places[row] - places[last])) >= STILL_DISTANCE:
            steps[row], last = distance, row
    return path.sharpness[trajectory.ok][rows], peaks[trajectory.ok][rows], steps


def _in_stretches(steps: np.ndarray, count: int) -> np.ndarray:
    """The steps, scaled to add up to `count` with none above 1, so that no stretch is empty."""
    if count >= len(steps):
        return np.ones(len(steps))
    longest_first = np.sort(steps)[::-1]
    units = longest_first[::-1].cumsum()[::-1][:count] / (count - np.arange(count))
    return np.minimum(steps / units[np.argmax(longest_first[:count] <= units)], 1)


def _sharpest(steps: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """The best frame in each stretch of unit length."""
    stretches, places = np.divmod(steps.cumsum() - steps / 2, 1)
    order = np.lexsort((-sharpness / OFF_CENTER_FACTOR ** ((2 * places - 1) ** 2), stretches))
    return order[np.unique(stretches[order], return_index=True)[1]]
