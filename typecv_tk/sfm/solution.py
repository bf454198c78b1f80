"""What mapping found, apart from the graph and the tracks that it was found with."""

from dataclasses import replace

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.similarity import Similarity
from typecv_tk.results import result
from typecv_tk.sfm.upright import upright


@result
class Solution:
    """Posed `views`, and points with their observations (`offsets`), in analysis pixels.

    The view `views[v]` has `poses[v]` and `lenses[view_lenses[v]]`, which is its alone if it is
    `zoomed`. An observation is feature `features[i]` of the view `views[observed_views[i]]`.
    """

    views: np.ndarray
    poses: np.ndarray
    view_lenses: np.ndarray
    zoomed: np.ndarray
    lenses: np.ndarray
    points: np.ndarray
    offsets: np.ndarray
    observed_views: np.ndarray
    features: np.ndarray
    pixels: np.ndarray
    errors_px: np.ndarray

    @property
    def size(self) -> int:
        return len(self.views)

    @property
    def observed_points(self) -> np.ndarray:
        return segments.owners(self.offsets)

    def renumbered(self, numbers: np.ndarray) -> "Solution":
        """With view v called `numbers[v]`. They must keep their order."""
        return replace(self, views=numbers[self.views])

    def moved(self, move: Similarity) -> "Solution":
        poses = move.apply_to_matrices(self.poses)
        return replace(self, poses=poses, points=move.apply(self.points))

    def upright(self) -> "Solution":
        return self.moved(upright(self.poses, self.points))
