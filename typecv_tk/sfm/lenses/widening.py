"""Chooses the sources whose field of view is too wide for the usual analysis size."""

import numpy as np

from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras

# At this focal length over the long side, a lens spreads a radian over half the usual pixels.
WIDE_FOCAL_RATIO = 0.45


def sources_to_widen(views: Views, cameras: Cameras, unsettled: np.ndarray) -> list[str]:
    """Those whose cameras are all wide and `unsettled`, and that have larger pictures to give."""
    wide = unsettled & (cameras.lenses[:, 0] < WIDE_FOCAL_RATIO * cameras.long_sides)
    able = wide[cameras.of_view] & [frame.detail is not None for frame in views.frames]
    # A camera has one size, so one that a source shares with an unable one stays as it is.
    while (blocked := able & _alike(views, cameras, ~able)).any():
        able &= ~blocked
    return [views.source_ids[source] for source in np.unique(views.sources[able])]


def _alike(views: Views, cameras: Cameras, flags: np.ndarray) -> np.ndarray:
    """The views that share a source or a camera with one of those flagged."""
    return np.any([np.isin(own, own[flags]) for own in (views.sources, cameras.of_view)], axis=0)
