"""Tracks: the features that chains of matches show to be one point."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from typecv_tk import segments, threads
from typecv_tk.geometry.triangulation import Observed
from typecv_tk.kernels import tracks as kernel
from typecv_tk.kernels.types import i32, vec2i
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device, upload
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches

MATCHES_PER_WINDOW = 1 << 17
ROUNDS_PER_LOOK = 4


@result
class Tracks:
    """Observations grouped by track (`offsets`), each with its track, view, feature and pixel.

    `by_view` lists them again grouped by view (`view_offsets`). Features are numbered throughout,
    and view v's begin at `feature_offsets[v]`.
    """

    offsets: np.ndarray
    owners: np.ndarray
    views: np.ndarray
    features: np.ndarray
    feature_offsets: np.ndarray
    pixels: np.ndarray
    view_offsets: np.ndarray
    by_view: np.ndarray

    @classmethod
    def from_labels(cls, keypoints: Keypoints, labels: np.ndarray) -> "Tracks":
        """A track for each label that two or more features have, in order of label."""
        sizes = np.bincount(labels, minlength=1)
        numbers = np.cumsum(sizes >= 2, dtype=np.int32) - 1
        count = numbers[-1] + 1
        numbers[sizes < 2] = count  # one more group, which is dropped
        offsets, features = segments.group_by(threads.take(numbers, labels), count + 1)
        offsets, features = offsets[:-1], features[: offsets[-2]].astype(np.int32, copy=False)
        views = threads.take(segments.owners(keypoints.offsets), features)
        return cls(
            offsets,
            segments.owners(offsets),
            views,
            features,
            keypoints.offsets,
            threads.take(keypoints.pixels, features),
            *segments.group_by(views, len(keypoints.offsets) - 1),
        )

    def regrouped(self, offsets: np.ndarray, observations: np.ndarray) -> "Tracks":
        """New tracks, of some of the observations."""
        views = self.views[observations]
        return Tracks(
            offsets, segments.owners(offsets), views, self.features[observations],
            self.feature_offsets, self.pixels[observations],
            *segments.group_by(views, len(self.view_offsets) - 1),
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def observed(self) -> Observed:
        return Observed(self.offsets, self.views, self.pixels)

    @cached_property
    def observation_table(self) -> csr_array:
        """A 1 for each view and observation. Its product with flags counts them by view."""
        return self._by_view(self.by_view, len(self.views))

    @cached_property
    def track_table(self) -> csr_array:
        """A 1 for each view and track that it sees."""
        return self._by_view(threads.take(self.owners, self.by_view), len(self))

    def _by_view(self, columns: np.ndarray, width: int) -> csr_array:
        ones, height = np.ones(len(columns), np.int32), len(self.view_offsets) - 1
        return csr_array((ones, columns, self.view_offsets), (height, width))

    def in_views(self, views: np.ndarray) -> np.ndarray:
        """The observations of some views, one view after another."""
        return self.by_view[segments.select(self.view_offsets, views)[1]]

    def seen_by(self, views: np.ndarray) -> np.ndarray:
        """The tracks that some views see, in ascending order."""
        seen = np.zeros(len(self), bool)
        seen[self.track_table[views].indices] = True
        return np.flatnonzero(seen)

    def flagged_in(self, chosen: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and numbers of the flagged observations of some tracks, given in order."""
        is_chosen = np.zeros(len(self), bool)
        is_chosen[chosen] = True
        observations = np.flatnonzero(flags & is_chosen.repeat(np.diff(self.offsets)))
        return observations.searchsorted(self.offsets[np.append(chosen, -1)]), observations

    def observations_of(self, part: Solution) -> np.ndarray:
        """Where each observation lies, of a solution that these tracks were built around."""
        return self._feature_observations[_features_of(part, self.feature_offsets)]

    @cached_property
    def _feature_observations(self) -> np.ndarray:
        observations = np.empty(self.feature_offsets[-1], np.int32)
        observations[self.features] = np.arange(len(self.features))
        return observations


def build_tracks(
    keypoints: Keypoints, matches: Matches, parts: Sequence[Solution] = (), keep_first: bool = False
) -> Tracks:
    """Join the strongest pairs first, and pass over a match that would put one view in twice.

    Plain connected components would let a few false matches fuse thousands of tracks into one.
    The points of `parts` are tracks from the start. With `keep_first`, those of the first part are
    never joined to each other, and come first.
    """
    count, kept = len(keypoints.pixels), len(parts[0].points) if keep_first else 0
    # Each kept track ends in a feature of one imaginary view, so no two of them can be joined.
    feature_views = segments.owners(np.append(keypoints.offsets, count + kept))
    heads, following = np.arange(count + kept), np.full(count + kept, kernel.NONE)
    pixels = keypoints.pixels.copy() if parts else keypoints.pixels
    for part in parts:
        features = _features_of(part, keypoints.offsets)
        firsts, lasts = features[part.offsets[:-1]], features[part.offsets[1:] - 1]
        heads[features], pixels[features] = firsts[part.observed_points], part.pixels
        following[features[:-1]], following[lasts] = features[1:], kernel.NONE
        if keep_first and part is parts[0]:
            heads[count:], following[lasts] = firsts, np.arange(count, count + kept)

    ordered = matches.of_pairs(np.argsort(-matches.counts, kind="stable"))
    heads = join_matches(feature_views, ordered.throughout(keypoints), heads, following)
    ranks = np.arange(kept, kept + count)
    ranks[heads[count:]] = np.arange(kept)
    return Tracks.from_labels(Keypoints(keypoints.offsets, pixels, ()), ranks[heads[:count]])


def _features_of(part: Solution, feature_offsets: np.ndarray) -> np.ndarray:
    return feature_offsets[part.views][part.observed_views] + part.features


@on_device
def join_matches(
    feature_views: np.ndarray, matches: np.ndarray, heads: np.ndarray, following: np.ndarray
) -> np.ndarray:
    """For each feature, the lowest feature of its track. Tracks start as these linked lists."""
    if not len(matches):
        return heads
    device_heads, any_open = upload(heads, i32), empty(1, i32)
    blanks = (np.full(len(heads), blank, np.int32) for blank in (kernel.UNCLAIMED, kernel.NONE))
    state = (
        upload(feature_views, i32),
        device_heads,
        upload(following, i32),
        *(upload(blank, i32) for blank in blanks),
        empty(MATCHES_PER_WINDOW, vec2i),
        any_open,
    )
    device_matches = upload(matches, vec2i)
    for begin in range(0, len(matches), MATCHES_PER_WINDOW):
        size, rounds = min(MATCHES_PER_WINDOW, len(matches) - begin), 0
        while rounds == 0 or rounds % ROUNDS_PER_LOOK or download(any_open)[0]:
            kernel.join_round(device_matches, begin, size, rounds == 0, *state)
            rounds += 1
    return download(device_heads)
