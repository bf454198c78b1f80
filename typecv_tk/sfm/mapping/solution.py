"""What mapping found, apart from the graph and the tracks that it was found with."""

from dataclasses import replace
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import scaled_motions
from typecv_tk.geometry.georeference import Georeference
from typecv_tk.geometry.similarity import Similarity
from typecv_tk.results import result
from typecv_tk.sfm.mapping.upright import upright

MOVED_BY_HAND = "the map was moved or sized by hand, so it has no georeference"


class Finding(IntEnum):
    """Evidence against a view's place in its map; `results.doubts` puts each into words."""

    TORN = 0
    STOOD_STILL = 1
    FLATTENED = 2


class Placement(NamedTuple):
    """How a map lies on Earth, or why that is not known. One moved by hand stays where it is."""

    detail: str = ""
    georeference: Georeference | None = None
    is_by_hand: bool = False


@result
class Solution:
    """Posed `views`, and points with their observations (`offsets`), in analysis pixels.

    The view `views[v]` has `poses[v]`, `lenses[view_lenses[v]]`, the shutter motion `motions[v]`,
    and its camera's `changes[v]`. An observation is feature `features[i]` of the view
    `views[observed_views[i]]`.

    `stage` tells assembly what is left to do. A "submap" awaits its final adjustment. An "earlier"
    map is from a run before this one and keeps its world, and a "kept" one does not move at all.
    A finished map has the `sigmas` of `view_sigmas`, and flags each `Finding` by view. It has
    a `placement` once its fixes and control points have been weighed.
    """

    views: np.ndarray
    poses: np.ndarray
    view_lenses: np.ndarray
    lenses: np.ndarray
    motions: np.ndarray
    changes: np.ndarray
    points: np.ndarray
    offsets: np.ndarray
    observed_views: np.ndarray
    features: np.ndarray
    pixels: np.ndarray
    errors_px: np.ndarray
    stage: Literal["submap", "finished", "earlier", "kept"] = "finished"
    sigmas: np.ndarray | None = None
    findings: np.ndarray | None = None
    placement: Placement | None = None

    @property
    def size(self) -> int:
        return len(self.views)

    @property
    def observed_points(self) -> np.ndarray:
        return segments.owners(self.offsets)

    def renumbered(self, numbers: np.ndarray) -> "Solution":
        """With view v called `numbers[v]`. They must keep their order."""
        return replace(self, views=numbers[self.views])

    def of_views(self, kept: np.ndarray) -> "Solution":
        """Only the views flagged, and the points that two of them see."""
        counts = segments.count_true(self.offsets, kept[self.observed_views])
        rows = np.flatnonzero(kept[self.observed_views] & (counts >= 2)[self.observed_points])
        lenses, view_lenses = np.unique(self.view_lenses[kept], return_inverse=True)
        return Solution(
            self.views[kept], self.poses[kept], view_lenses, self.lenses[lenses],
            self.motions[kept], self.changes[kept],
            self.points[counts >= 2], segments.offsets_of(counts[counts >= 2]),
            (np.cumsum(kept, dtype=np.int32) - 1)[self.observed_views[rows]],
            self.features[rows], self.pixels[rows], self.errors_px[rows],
        )  # fmt: skip

    def moved(self, move: Similarity) -> "Solution":
        poses = move.apply_to_matrices(self.poses)
        return replace(
            self,
            poses=poses,
            motions=scaled_motions(self.motions, move.scale),
            points=move.apply(self.points),
            placement=None,
        )

    def upright(self) -> "Solution":
        return self.moved(upright(self.poses, self.points))
