"""The view graph, as users see it: every keyframe and every pair tried, each with its fate."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from itertools import pairwise

import numpy as np

from typecv_tk.results import result
from typecv_tk.sfm.edges import components
from typecv_tk.sfm.stages import Stages


@result
class Keyframe:
    """A keyframe or photo of `result.sources[source]`: in `result.maps[map]`, or why it is not.

    `name` is its file's name. `id` is that of its `View`. `thumbnail` is a small RGB copy of the
    picture, whose own `size` is (width, height).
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
    _feature_pixels: np.ndarray = field(repr=False)

    @property
    def pixels(self) -> np.ndarray:
        """The inliers (2, M, 2): where they lie in `first` and in `second`, in source pixels."""
        return self._feature_pixels[self._features.T]


def list_keyframes(stages: Stages, source_numbers: Mapping[str, int]) -> tuple[Keyframe, ...]:
    """Every keyframe, in order of id."""
    views = stages.views
    maps = np.full(len(views), -1)
    for number, model in enumerate(stages.models):
        maps[model.registered] = number
    reasons = _reasons_left_out(stages, maps >= 0)
    return tuple(
        Keyframe(
            id=view,
            source=source_numbers[views.source_ids[views.sources[view]]],
            name=frame.file.name,
            frame=frame.index,
            time=frame.time,
            map=None if maps[view] < 0 else int(maps[view]),
            reason=str(reasons[view]) if maps[view] < 0 else None,
            size=frame.source_size,
            thumbnail=frame.thumbnail,
        )
        for view, frame in enumerate(views.frames)
    )


def list_pairs(stages: Stages, keyframes: Sequence[Keyframe]) -> tuple[Pair, ...]:
    """Every candidate pair, in order of ids."""
    verified, accepted = stages.verified, stages.edges.accepted
    findings = {
        "too few matches": ~verified.tried,
        "too few inliers": ~stages.edges.enough,
        "contradicts stronger pairs": ~accepted,
        "fits a rotation": verified.pure_rotation,
        "fits a plane": verified.planar,
    }
    reasons = np.select(list(findings.values()), list(findings), "fits a pose")
    columns = verified.pairs, verified.match_counts, verified.inliers.counts, accepted, reasons
    features, pixels = verified.inliers.features, _source_pixels(stages)
    inliers = (features[start:end] for start, end in pairwise(verified.inliers.offsets.tolist()))
    return tuple(
        Pair(keyframes[first], keyframes[second], *figures, pixels)  # type: ignore[call-arg]
        for (first, second), *figures in zip(*(c.tolist() for c in columns), inliers, strict=True)
    )


def _source_pixels(stages: Stages) -> np.ndarray:
    zooms = [np.divide(f.source_size, f.grey.shape[::-1], dtype="f4") for f in stages.views.frames]
    keypoints = stages.keypoints
    return (keypoints.pixels + 0.5) * np.repeat(zooms, np.diff(keypoints.offsets), axis=0) - 0.5


def _reasons_left_out(stages: Stages, registered: np.ndarray) -> np.ndarray:
    edges, options = stages.pairs[stages.edges.accepted], stages.options
    sizes, mapped = np.zeros(len(registered)), np.zeros(len(registered), bool)
    for group in components(len(registered), edges):
        sizes[group], mapped[group] = len(group), registered[group].any()
    reasons = {
        "too few features": np.diff(stages.keypoints.offsets) < options.min_matches,
        "matches no other keyframe": sizes == 1,
        f"in a group of under {options.min_component_views} keyframes": (
            sizes < options.min_component_views
        ),
        "too little parallax in its group to build a map": ~mapped,
    }
    return np.select(
        list(reasons.values()), list(reasons), "too few of the map's points fit a pose"
    )
