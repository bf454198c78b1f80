"""Finds where a video jumps to another lens, as a phone's does, and gives each part a camera."""

import numpy as np

from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches

MATCHES_MEASURED = 16
# The picture must grow or shrink by this factor more than so many of the steps beside it would.
MIN_JUMP, STEPS_ALLOWED = 1.15, 3


def with_lens_changes(
    cameras: Cameras, views: Views, keypoints: Keypoints, matches: Matches
) -> Cameras:
    """A sudden move may pass for one, which costs only a second camera much like the first."""
    is_step = (views.steps_apart(*matches.pairs.T) == 1) & (matches.counts >= 2 * MATCHES_MEASURED)
    steps = matches.of_pairs(np.flatnonzero(is_step), 2 * MATCHES_MEASURED)
    ends = keypoints.pixels[steps.throughout(keypoints)].reshape(-1, 2, MATCHES_MEASURED, 2, 2)
    spans = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=-1) + 1
    growths = np.log(spans[..., 1] / spans[..., 0])
    low, middle, high = (
        np.percentile(growths, [25, 50, 75], axis=1) if len(ends) else np.empty((3, 0))
    )
    sizes = np.zeros(len(views) + 1)
    sizes[steps.pairs[:, 1]] = np.abs(middle)
    beside = np.maximum(sizes[steps.pairs[:, 0]], sizes[steps.pairs[:, 1] + 1])
    # A lens magnifies near and far alike.
    jumps = (np.abs(middle) > np.log(MIN_JUMP) + STEPS_ALLOWED * beside) & (
        high - low < np.abs(middle) / 2
    )

    for view in steps.pairs[jumps & cameras.may_zoom[cameras.of_view[steps.pairs[:, 1]]], 1]:
        later = (cameras.of_view == cameras.of_view[view]) & (np.arange(len(views)) >= view)
        cameras = cameras.split(np.flatnonzero(later), each=False)
    return cameras
