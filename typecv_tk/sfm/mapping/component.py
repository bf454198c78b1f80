"""One connected part of the view graph, with all that mapping needs to know of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from typecv_tk.results import result
from typecv_tk.sfm.graph.trust import nearest_pairs
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.matching.keypoints import Keypoints


@result
class Component:
    """Views numbered from 0, and the accepted pairs among them.

    An edge is `trusted` if its views follow each other, or are each other's best photos. A view is
    `before_backdrop` if its camera stands still while something moves before it.
    """

    sources: np.ndarray
    in_video: np.ndarray
    seeds: np.ndarray
    pictures: Sequence[np.ndarray]
    keypoints: Keypoints
    cameras: Cameras
    edges: Verified
    trusted: np.ndarray
    before_backdrop: np.ndarray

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
        edges = verified.of_pairs(own)
        return cls(
            views.sources[members],
            views.in_video[members],
            views.seeds(seed)[members],
            [views.frames[view].finest for view in members],
            keypoints.places_in(members),
            cameras.of_views(members),
            edges.renumbered(np.cumsum(inside) - 1),
            nearest_pairs(views, keypoints, edges.inliers, 1) > 0,
            views.before_backdrop[members],
        )

    def without_pairs(self, pairs: np.ndarray) -> "Component":
        kept = np.delete(np.arange(len(self.trusted)), pairs)
        return replace(self, edges=self.edges.of_pairs(kept), trusted=self.trusted[kept])

    def without_features(self, flags: np.ndarray) -> "Component":
        """With the same pairs, less the matches of the features flagged."""
        inliers = self.edges.inliers
        inliers = inliers.where(~flags[inliers.throughout(self.keypoints)].any(axis=1))
        return replace(self, edges=replace(self.edges, inliers=inliers))

    def __len__(self) -> int:
        return len(self.sources)

    def edges_among(self, allowed: np.ndarray) -> np.ndarray:
        return np.flatnonzero(allowed[self.edges.pairs].all(axis=1))
