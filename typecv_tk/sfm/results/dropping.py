"""Drops sources and views from finished work."""

import copy
import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from typecv_tk.io.files import as_path
from typecv_tk.progress import Reporter
from typecv_tk.sfm.graph.edges import Edges
from typecv_tk.sfm.ingest.dropped import Dropped
from typecv_tk.sfm.ingest.inputs import Input, named_by
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.mapping.pruning import pruned
from typecv_tk.sfm.results.maps import View
from typecv_tk.sfm.results.pairs import Keyframe
from typecv_tk.sfm.results.sources import Source
from typecv_tk.sfm.stages import Stages, largest_first

_NAME = "sources_or_views"


def with_dropped(
    given: object, inputs: Sequence[Input], sources: Sequence[Source], stages: Stages
) -> Dropped:
    """What was dropped before, and what the user names now."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    frames, whole, views = stages.views.frames, [], []
    for item in given if is_many else [given]:  # type: ignore[attr-defined]
        if isinstance(item, View | Keyframe):
            views += _views_like(item, frames)
        elif isinstance(item, Source):
            if item.id not in stages.views.source_ids:
                raise ValueError(f"{_NAME} has {item.label}, which is no source of this result")
            whole.append(item)
        elif not isinstance(item, str | os.PathLike):
            raise ValueError(
                f"{_NAME} has a {type(item).__name__}: give sources, views or keyframes of this"
                " result, or the path or name of an input or a photo"
            )
        elif photos := _photos_named(as_path(_NAME, item), frames):
            views += photos
        else:
            whole += [sources[number] for number in named_by(_NAME, item, inputs)]
    # A duplicate has the id of the input that it repeats, and gave nothing itself.
    ids = [source.id for source in whole if source.tag != "duplicate"]
    dropped = stages.dropped.with_more(stages.views, ids, np.array(views, int))
    if dropped.flags(stages.views).all():
        raise ValueError(f"{_NAME} leaves no keyframe: keep some")
    return dropped


def stages_without(earlier: Stages, dropped: Dropped, reporter: Reporter) -> Stages:
    """The dropped views lose their features and pairs, and the maps that had them are adjusted."""
    stages, gone = copy.copy(earlier), dropped.flags(earlier.views)
    stages.dropped, stages.keypoints = dropped, earlier.keypoints.without_views(gone)
    stages.matches = earlier.matches.of_pairs(np.flatnonzero(~gone[earlier.pairs].any(axis=1)))
    stages.pairs = stages.matches.pairs
    kept = np.flatnonzero(~gone[earlier.verified.pairs].any(axis=1))
    stages.verified = earlier.verified.of_pairs(kept)
    stages.edges = Edges(*(flags[kept] for flags in vars(earlier.edges).values()))

    changed = [found for found in earlier.solutions if gone[found.views].any()]
    solutions = [found for found in earlier.solutions if found not in changed]
    with reporter.stage("adjusting", len(changed)) as advance:
        component = cache(stages.as_component)
        for found in changed:
            solutions += pruned(component(), found, gone, stages.options, advance)
            advance(1)
    placer = stages.placer
    stages.solutions = [placer.after(own, earlier.solutions) for own in largest_first(solutions)]
    return stages


def _views_like(item: View | Keyframe, frames: Sequence[Frame]) -> list[int]:
    """By its picture, since its id may be from before an addition."""
    thumbnail = item._frame.thumbnail if isinstance(item, View) else item.thumbnail
    found = [
        view
        for view, frame in enumerate(frames)
        if frame.index == item.frame and np.array_equal(frame.thumbnail, thumbnail)
    ]
    if not found:
        which = item.name + ("" if item.frame is None else f", frame {item.frame}")
        raise ValueError(f"{_NAME} has {which}, which is no keyframe of this result")
    return [item.id] if item.id in found else found


def _photos_named(path: Path, frames: Sequence[Frame]) -> list[int]:
    photos = {view: frame.file for view, frame in enumerate(frames) if frame.index is None}
    alike = {view: file for view, file in photos.items() if file.name == path.name}
    found = [view for view, file in alike.items() if file.resolve() == path.resolve()] or [
        view for view, file in alike.items() if file.parts[-len(path.parts) :] == path.parts
    ]
    if len({photos[view] for view in found}) > 1:
        raise ValueError(f"{_NAME} has {str(path)!r}, which names several photos: add the folder")
    return found
