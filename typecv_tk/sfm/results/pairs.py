"""The view graph, as users see it: every keyframe and every pair tried, each with its fate."""

from collections.abc import Sequence
from dataclasses import field
from itertools import pairwise

import numpy as np

from typecv_tk import segments
from typecv_tk.lenses import zoomed
from typecv_tk.results import result
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.stages import Stages

DROPPED = "dropped on request"


@result
class Keyframe:
    """A keyframe or photo of `result.sources[source]`: in `result.maps[map]`, or why it is not.

    `name` is its file's name. `label` is that too, but tells two videos of one name apart. `id` is
    that of its `View`. `thumbnail` is a small RGB copy of the picture, whose own `size` is
    (width, height).
    """

    id: int
    source: int
    name: str
    frame: int | None
    time: float | None
    map: int | None
    reason: str | None
    size: tuple[int, int] = field(repr=False)
    thumbnail: np.ndarray = field(repr=False)
    label: str = field(repr=False)

    @property
    def registered(self) -> bool:
        return self.map is not None


@result
class Pair:
    """Two keyframes that were matched. `reason` says why they are `accepted` as an edge, or not."""

    first: Keyframe
    second: Keyframe
    matches: int
    inliers: int
    accepted: bool
    reason: str
    _features: np.ndarray = field(repr=False)
    _stages: Stages = field(repr=False)

    @property
    def pixels(self) -> np.ndarray:
        """The inliers (2, M, 2): where they lie in `first` and in `second`, in source pixels."""
        sides = []
        for keyframe, features in zip((self.first, self.second), self._features.T, strict=True):
            zoom = np.divide(keyframe.size, self._stages.views.frames[keyframe.id].grey.shape[::-1])
            sides.append(zoomed(self._stages.keypoints.pixels_of(keyframe.id)[features], zoom))
        return np.array(sides)


def source_numbers(inputs: Sequence[Input], views: Views) -> list[int]:
    """Each view's input. Of equal inputs, the first is the source and the rest are duplicates."""
    numbers = {item.id: number for number, item in reversed(list(enumerate(inputs)))}
    return [numbers[views.source_ids[source]] for source in views.sources]


def list_keyframes(
    stages: Stages, sources: Sequence[int], labels: Sequence[str]
) -> tuple[Keyframe, ...]:
    """Every keyframe, in order of id. `labels` are those of the sources."""
    views = stages.views
    maps = np.full(len(views), -1)
    for number, solution in enumerate(stages.solutions):
        maps[solution.views] = number
    reasons = _reasons_left_out(stages, maps >= 0)
    return tuple(
        Keyframe(
            id=view,
            source=sources[view],
            name=frame.file.name,
            frame=frame.index,
            time=frame.time,
            map=None if maps[view] < 0 else int(maps[view]),
            reason=str(reasons[view]) if maps[view] < 0 else None,
            size=frame.source_size,
            thumbnail=np.broadcast_to(frame.thumbnail, frame.thumbnail.shape),  # read-only
            label=frame.file.name if frame.index is None else labels[sources[view]],
        )
        for view, frame in enumerate(views.frames)
    )


def list_pairs(stages: Stages, keyframes: Sequence[Keyframe]) -> tuple[Pair, ...]:
    """Every candidate pair, in order of ids."""
    verified, accepted = stages.verified, stages.edges.accepted
    findings = {
        "too few matches": ~verified.tried,
        "too few inliers": ~stages.edges.enough,
        "contradicts stronger pairs": ~stages.edges.consistent,
        "shares only a flat picture": ~accepted,
        "fits a rotation": verified.pure_rotation,
        "fits a plane": verified.planar,
    }
    reasons = np.select(list(findings.values()), list(findings), "fits a pose")
    columns = verified.pairs, verified.match_counts, verified.inliers.counts, accepted, reasons
    features = verified.inliers.features
    inliers = (features[start:end] for start, end in pairwise(verified.inliers.offsets.tolist()))
    return tuple(
        Pair(keyframes[first], keyframes[second], *figures, stages)  # type: ignore[call-arg]
        for (first, second), *figures in zip(*(c.tolist() for c in columns), inliers, strict=True)
    )


def _reasons_left_out(stages: Stages, registered: np.ndarray) -> np.ndarray:
    options = stages.options
    groups = segments.connected(len(registered), stages.verified.pairs[stages.edges.accepted])
    sizes, mapped = np.bincount(groups)[groups], np.bincount(groups, registered)[groups] > 0
    reasons = {
        DROPPED: stages.dropped.flags(stages.views),
        "too few features": stages.keypoints.counts < options.min_matches,
        "matches no other keyframe": sizes == 1,
        f"in a group of under {options.min_component_views} keyframes": (
            sizes < options.min_component_views
        ),
        "too little parallax in its group to build a map": ~mapped,
    }
    return np.select(
        list(reasons.values()), list(reasons), "too few of the map's points fit a pose"
    )
