"""Tells a camera that stands still while something moves before it, as at a turntable."""

from collections.abc import Sequence

import cv2
import numpy as np

from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches

# Pictures are compared at a size at which a nudge of the tripod does not show, cell by cell.
CELL_PX, CELLS = 8, 12
MIN_CONTRAST, BLACK = 4, 16
MIN_CORRELATION = 0.9
# The backdrop must be this share of the cells that hold some texture.
MIN_BACKDROP_SHARE = 0.4
# A match moves by less than this share of the long side if it is on the backdrop.
NUDGE_SHARE = 0.01


def before_backdrop(views: Views, chosen: np.ndarray) -> np.ndarray:
    """For each of the chosen views, whether its source has a backdrop that stands still."""
    sources, numbers = np.unique(views.sources[chosen], return_inverse=True)
    frames = (views.footage[views.source_ids[source]].frames for source in sources)
    return np.array([_has_backdrop([frame.coarse for frame in own]) for own in frames], bool)[
        numbers
    ]


def _has_backdrop(greys: Sequence[np.ndarray]) -> bool:
    """Whether much of the picture is the same in views that lie far apart in the list."""
    count = len(greys)
    pairs = [(greys[k * count // 6], greys[(k + 2) * count // 6]) for k in range(3)]
    if count < 3 or any(a.shape != b.shape for a, b in pairs):
        return False
    return bool(np.median([_still_share(*pair) for pair in pairs]) >= MIN_BACKDROP_SHARE)


def _still_share(*pictures: np.ndarray) -> float:
    small = [
        cv2.resize(grey, (CELL_PX * CELLS,) * 2, interpolation=cv2.INTER_AREA) for grey in pictures
    ]
    cells = (
        np.reshape(small, (2, CELLS, CELL_PX, CELLS, CELL_PX))
        .swapaxes(2, 3)
        .reshape(2, -1, CELL_PX, CELL_PX)
    )
    # The edge of a black surround is no scene, and a smooth slope of light matches anywhere.
    is_lit = (cells.max(axis=0) < BLACK).mean(axis=(1, 2)) < 0.1
    cells = cells - cells.mean(axis=2, keepdims=True)
    cells -= cells.mean(axis=3, keepdims=True)
    contrasts = cells.std(axis=(2, 3))
    textured = is_lit & (contrasts.max(axis=0) > MIN_CONTRAST)
    same = (cells[0] * cells[1]).mean(axis=(1, 2)) > MIN_CORRELATION * contrasts.prod(axis=0)
    return float((same & textured).sum() / max(textured.sum(), 1))


def without_backdrops(matches: Matches, views: Views, keypoints: Keypoints) -> Matches:
    """A backdrop shows no depth, and would outvote the thing before it."""
    first, second = matches.pairs.T
    own = before_backdrop(views, first) & (views.sources[first] == views.sources[second])
    if not own.any():
        return matches
    limits_px = (
        NUDGE_SHARE * np.array([max(frame.grey.shape) for frame in views.frames])[first] * own
    )
    ends = matches.ends(keypoints)
    return matches.where(np.abs(ends[:, 0] - ends[:, 1]) >= limits_px.repeat(matches.counts))
