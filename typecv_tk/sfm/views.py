"""Numbers the keyframes of all inputs by content, and finds their features."""

from collections.abc import Mapping, Sequence

import numpy as np

from typecv_tk import segments
from typecv_tk.features.sift import Features, extract
from typecv_tk.progress import Advance
from typecv_tk.results import result
from typecv_tk.sfm.keyframes import Footage, Frame

VIDEO_FEATURES = 4096
PHOTO_FEATURES = 8192


@result
class Views:
    """Every keyframe and photo. Sources lie in order of id, and a video's frames in order of time.

    View v is `frames[v]`, from the source `source_ids[sources[v]]`.
    """

    footage: Mapping[str, Footage]
    source_ids: tuple[str, ...]
    sources: np.ndarray
    frames: tuple[Frame, ...]

    @classmethod
    def of(cls, footage: Mapping[str, Footage]) -> "Views":
        ids = tuple(sorted(footage))
        offsets = segments.offsets_of([len(footage[source].frames) for source in ids])
        frames = tuple(frame for source in ids for frame in footage[source].frames)
        return cls(footage, ids, segments.owners(offsets), frames)

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def in_video(self) -> np.ndarray:
        return np.array([frame.index is not None for frame in self.frames])

    def steps_apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How many keyframes apart views are in one video; infinite unless they share one."""
        together = (self.sources[first] == self.sources[second]) & self.in_video[first]
        return np.where(together, np.abs(first - second), np.inf)

    def seeds(self, seed: int) -> np.ndarray:
        """A random seed for each view, from its pixels."""
        return np.array([int(frame.key[:8], 16) ^ seed for frame in self.frames], np.uint32)


@result
class Keypoints:
    """The features of all views, numbered throughout; view v's begin at `offsets[v]`."""

    offsets: np.ndarray
    pixels: np.ndarray
    descriptors: Sequence[np.ndarray]


def find_keypoints(views: Views, max_features: int | None, advance: Advance) -> Keypoints:
    """SIFT features of every view, in analysis pixels."""
    found: dict[int, Features] = {}
    for in_video, default in ((True, VIDEO_FEATURES), (False, PHOTO_FEATURES)):
        chosen = np.flatnonzero(views.in_video == in_video).tolist()
        images = [views.frames[view].grey for view in chosen]
        found |= dict(zip(chosen, extract(images, max_features or default, advance), strict=True))
    features = [found[view] for view in range(len(views))]
    return Keypoints(
        segments.offsets_of([len(item) for item in features]),
        np.concatenate([item.points for item in features]),
        [item.descriptors for item in features],
    )
