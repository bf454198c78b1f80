"""One connected part of the view graph, with all that mapping needs to know of it."""

from collections.abc import Sequence

import numpy as np

from typecv_tk.results import result
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.matching.keypoints import Keypoints


@result
class Component:
    """Views numbered from 0, and the accepted pairs among them."""

    sources: np.ndarray
    in_video: np.ndarray
    seeds: np.ndarray
    pictures: Sequence[np.ndarray]
    keypoints: Keypoints
    cameras: Cameras
    edges: Verified

    @classmethod
    def of(
        cls,
        members: np.ndarray,
        views: Views,
        keypoints: Keypoints,
        cameras: Cameras,
        verified: Verified,
        accepted: np.ndarray,
        seed: int,
    ) -> "Component":
        """The views `members`, which are in ascending order."""
        inside = np.isin(np.arange(len(views)), members)
        own = np.flatnonzero(accepted & inside[verified.pairs].all(axis=1))
        return cls(
            views.sources[members],
            views.in_video[members],
            views.seeds(seed)[members],
            [views.frames[view].finest for view in members],
            keypoints.places_in(members),
            cameras.of_views(members),
            verified.of_pairs(own).renumbered(np.cumsum(inside) - 1),
        )

    def __len__(self) -> int:
        return len(self.sources)

    def edges_among(self, allowed: np.ndarray) -> np.ndarray:
        return np.flatnonzero(allowed[self.edges.pairs].all(axis=1))
