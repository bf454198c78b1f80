"""What the user has dropped from a result, named so that it outlasts a new choice of keyframes."""

from collections.abc import Collection, Mapping
from dataclasses import field

import numpy as np

from typecv_tk.results import result
from typecv_tk.sfm.ingest.inputs import content_id_of
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.views import Views

WHOLE = "all"


@result
class Dropped:
    """By source id: the numbers of a video's frames, the hashes of photos' files, or `WHOLE`."""

    marks: Mapping[str, frozenset[int | str]] = field(default_factory=dict)

    def flags(self, views: Views) -> np.ndarray:
        by_source = [self.marks.get(source, frozenset()) for source in views.source_ids]
        own = zip(views.sources, views.frames, strict=True)
        return np.array([not by_source[s].isdisjoint((WHOLE, _mark(f))) for s, f in own], bool)

    def with_more(
        self, views: Views, source_ids: Collection[str], numbers: np.ndarray
    ) -> "Dropped":
        """With these whole sources, and the views of these `numbers`."""
        more: list[tuple[str, int | str]] = [(source, WHOLE) for source in source_ids]
        more += [(views.source_ids[views.sources[v]], _mark(views.frames[v])) for v in numbers]
        marks = dict(self.marks)
        for source, mark in more:
            marks[source] = marks.get(source, frozenset()) | {mark}
        return Dropped(marks)

    def following(self, views: Views) -> "Dropped":
        """For the same inputs read again, whose ids change with their masks and trims."""
        marks: dict[str, frozenset[int | str]] = {}
        for old, own in self.marks.items():
            heirs = [s for s in views.source_ids if content_id_of(s) == content_id_of(old)]
            for source in [old] if old in heirs else heirs:
                marks[source] = marks.get(source, frozenset()) | own
        return Dropped(marks)


def _mark(frame: Frame) -> int | str:
    return frame.content if frame.index is None else frame.index
