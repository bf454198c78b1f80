"""Matches the features of candidate pairs."""

import numpy as np

from typecv_tk import segments
from typecv_tk.features.matching import match_pairs
from typecv_tk.geometry.ransac import Problems
from typecv_tk.progress import Advance
from typecv_tk.results import result
from typecv_tk.sfm.views import Keypoints

# A match that moves less is a logo, a timestamp or a speck on the lens.
MIN_TRAVEL_PX = 0.7


@result
class Matches:
    """Pair p of `pairs` (P, 2) has the rows of `features` (M, 2) that begin at `offsets[p]`."""

    pairs: np.ndarray
    offsets: np.ndarray
    features: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    def of_pairs(self, chosen: np.ndarray, at_most: int | None = None) -> "Matches":
        """The matches of some pairs, each thinned evenly to `at_most`."""
        offsets, rows = segments.select(self.offsets, chosen, at_most)
        return Matches(self.pairs[chosen], offsets, self.features.take(rows, axis=0))

    def where(self, kept: np.ndarray) -> "Matches":
        """The same pairs with some of the matches."""
        offsets = segments.offsets_of(kept)[self.offsets]
        return Matches(self.pairs, offsets, self.features.compress(kept, axis=0))

    def problems(self, rays: np.ndarray, contexts: np.ndarray, view_seeds: np.ndarray) -> Problems:
        """For two-view estimation, given each feature's ray. A pair's seed is from its views."""
        first, second = view_seeds[self.pairs].T
        rows = rays.take(self.features, axis=0).reshape(-1, 6)
        return Problems(rows, self.offsets, contexts, first * np.uint32(0x9E3779B1) + second)


def match_candidates(
    keypoints: Keypoints, pairs: np.ndarray, ratio: float, advance: Advance
) -> Matches:
    """Mutual nearest neighbours that pass the ratio test and do not stay put in the image."""
    found = match_pairs(keypoints.descriptors, pairs, ratio=ratio, mutual=True, advance=advance)
    counts = [len(item) for item in found]
    features = np.concatenate([np.empty((0, 2), np.int32), *found])
    features += np.repeat(keypoints.offsets[pairs].astype(np.int32), counts, axis=0)
    ends = keypoints.pixels.view(np.complex64).ravel().take(features)
    moving = np.abs(ends[:, 0] - ends[:, 1]) >= MIN_TRAVEL_PX
    return Matches(pairs, segments.offsets_of(counts), features).where(moving)
