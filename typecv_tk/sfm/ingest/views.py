"""Numbers the keyframes of all inputs by content."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from typecv_tk import segments, threads
from typecv_tk.results import result
from typecv_tk.sfm.ingest.backdrop import has_backdrop
from typecv_tk.sfm.ingest.keyframes import Footage, Frame

MAX_KEYFRAMES = 20_000


@result
class Views:
    """Every keyframe and photo. Sources lie in order of id, and a video's frames in order of time.

    View v is `frames[v]`, from the source `source_ids[sources[v]]`. Unless `canonical`, sources
    lie in order of arrival.
    """

    footage: Mapping[str, Footage]
    canonical: bool
    source_ids: tuple[str, ...]
    sources: np.ndarray
    frames: tuple[Frame, ...]
    in_video: np.ndarray

    @classmethod
    def of(cls, footage: Mapping[str, Footage], canonical: bool = True) -> "Views":
        ids = tuple(sorted(footage) if canonical else footage)
        offsets = segments.offsets_of([len(footage[source].frames) for source in ids])
        frames = tuple(frame for source in ids for frame in footage[source].frames)
        in_video = np.array([frame.index is not None for frame in frames], bool)
        return cls(footage, canonical, ids, segments.owners(offsets), frames, in_video)

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def before_backdrop(self) -> np.ndarray:
        """For each view, whether its source has a backdrop that stands still."""
        sources = ([frame.coarse for frame in self.footage[own].frames] for own in self.source_ids)
        return np.array(threads.each(has_backdrop, sources), bool)[self.sources]

    @cached_property
    def pictures(self) -> np.ndarray:
        """A number for each view, which equal frames share."""
        return np.unique([frame.key for frame in self.frames], return_inverse=True)[1]

    def widened(self, source_ids: Collection[str], is_wide: bool) -> "Views":
        """With these sources analysed in their larger pictures, or in their usual ones."""
        footage = dict(self.footage)
        for source in source_ids:
            frames = tuple(replace(frame, is_wide=is_wide) for frame in footage[source].frames)
            footage[source] = replace(footage[source], frames=frames)
        return Views.of(footage, self.canonical)

    def of_source(self, source_id: str) -> np.ndarray:
        return np.flatnonzero(self.sources == self.source_ids.index(source_id))

    def numbers_in(self, more: "Views") -> np.ndarray:
        """What these views are called among `more`, which has all their sources."""
        return np.concatenate([more.of_source(source) for source in self.source_ids])

    def steps_apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How many keyframes apart views are in one video; infinite unless they share one."""
        together = (self.sources[first] == self.sources[second]) & self.in_video[first]
        return np.where(together, np.abs(first - second), np.inf)

    def seeds(self, seed: int) -> np.ndarray:
        """A random seed for each view, from its pixels."""
        own = [int(f.key[:8], 16) for f in self.frames] if self.canonical else range(len(self))
        return np.array(own, np.uint32) ^ np.uint32(seed)


def each_photo_once(footage: Mapping[str, Footage], settled: Collection[str]) -> dict[str, Footage]:
    """The footage by source id, with each photo left in only one of the sets that have its pixels.

    The `settled` sources keep all theirs. Of the rest, the largest set comes first, then that with
    the most focal lengths, and ids break ties: so the order of the inputs changes nothing.
    """

    def rank(source: str) -> tuple[object, ...]:
        frames = footage[source].frames
        return source not in settled, -len(frames), sum(not f.focal_ratio for f in frames), source

    kept, seen = dict(footage), set[str]()
    for source in sorted(footage, key=rank):
        frames = footage[source].frames
        if source not in settled:
            fresh = tuple(f for f in frames if f.index is not None or f.key not in seen)
            kept[source] = replace(footage[source], frames=fresh)
        seen |= {frame.key for frame in frames if frame.index is None}
    return kept


def check_count(keyframes: int) -> None:
    if keyframes > MAX_KEYFRAMES:
        raise ValueError(
            f"inputs has {keyframes:,} keyframes and photos or more, and the limit is"
            f" {MAX_KEYFRAMES:,}: split them by place, or lower max_keyframes_per_video"
        )
