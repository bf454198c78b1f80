"""Tracks: the features that chains of matches show to be one point."""

import numpy as np

from typecv_tk import segments
from typecv_tk.kernels import tracks as kernel
from typecv_tk.kernels.types import i32, vec2i
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device, upload
from typecv_tk.sfm.matches import Matches
from typecv_tk.sfm.views import Keypoints

MATCHES_PER_WINDOW = 1 << 17
ROUNDS_PER_LOOK = 4


@result
class Tracks:
    """Observations grouped by track (`offsets`), each with its track, view, feature and pixel.

    `by_view` lists them again grouped by view (`view_offsets`).
    """

    offsets: np.ndarray
    owners: np.ndarray
    views: np.ndarray
    features: np.ndarray
    pixels: np.ndarray
    view_offsets: np.ndarray
    by_view: np.ndarray

    @classmethod
    def from_labels(cls, keypoints: Keypoints, labels: np.ndarray) -> "Tracks":
        """A track for each label that two or more features have. Labels are feature numbers."""
        sizes = np.bincount(labels, minlength=len(labels))
        features = np.flatnonzero(sizes[labels] >= 2).astype(np.int32)
        numbers = np.cumsum(sizes >= 2, dtype=np.int32) - 1
        offsets, order = segments.group_by(numbers[labels[features]], numbers[-1] + 1)
        features = features[order]
        views = segments.owners(keypoints.offsets)[features]
        return cls(
            offsets,
            segments.owners(offsets),
            views,
            features,
            keypoints.pixels.take(features, axis=0),
            *segments.group_by(views, len(keypoints.offsets) - 1),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def in_views(self, views: np.ndarray) -> np.ndarray:
        """The observations of some views, one view after another."""
        return self.by_view[segments.select(self.view_offsets, views)[1]]

    def seen_by(self, views: np.ndarray) -> np.ndarray:
        """The tracks that some views see, in ascending order."""
        seen = np.zeros(len(self), bool)
        seen[self.owners[self.in_views(views)]] = True
        return np.flatnonzero(seen)


def build_tracks(keypoints: Keypoints, matches: Matches) -> Tracks:
    """Join the strongest pairs first, and pass over a match that would put one view in twice.

    Plain connected components would let a few false matches fuse thousands of tracks into one.
    """
    ordered = matches.of_pairs(np.argsort(-matches.counts, kind="stable"))
    labels = join_matches(segments.owners(keypoints.offsets), ordered.features)
    return Tracks.from_labels(keypoints, labels)


@on_device
def join_matches(feature_views: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """For each feature, the lowest feature of its track."""
    count = len(feature_views)
    heads, any_open = upload(np.arange(count), i32), empty(1, i32)
    blanks = (np.full(count, blank) for blank in (kernel.NONE, kernel.UNCLAIMED, kernel.NONE))
    state = (
        upload(feature_views, i32),
        heads,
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
    return download(heads)
