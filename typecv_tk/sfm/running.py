"""The stages in order, with the settings that each reads. None repeats work that is known."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from typecv_tk import segments
from typecv_tk.errors import InputError
from typecv_tk.progress import Advance, Reporter
from typecv_tk.sfm.graph.edges import Edges, choose_edges
from typecv_tk.sfm.graph.movers import find_movers
from typecv_tk.sfm.graph.verification import Verified, verify
from typecv_tk.sfm.ingest.flight_logs import with_fixes, with_logs_read_again, without_fixes
from typecv_tk.sfm.ingest.inputs import Input, with_distinct_labels
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage, read_footage_on_worker
from typecv_tk.sfm.ingest.survey import Survey
from typecv_tk.sfm.ingest.views import Views, check_count, each_photo_once
from typecv_tk.sfm.lenses.calibration import self_calibrate
from typecv_tk.sfm.lenses.cameras import Cameras, group_cameras
from typecv_tk.sfm.lenses.widening import sources_to_widen
from typecv_tk.sfm.mapping.assembly import map_component
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.matching.backdrop import without_backdrops
from typecv_tk.sfm.matching.candidates import choose_pairs, expanded_pairs, own_pairs, similarity_by
from typecv_tk.sfm.matching.keypoints import Keypoints, Pictures, ViewFeatures, find_features
from typecv_tk.sfm.matching.matches import (
    Matches,
    in_order,
    match_candidates,
    match_candidates_by,
    not_among,
)
from typecv_tk.sfm.matching.own_functions import alike, find_own_features
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.spreading import HERE, Spread
from typecv_tk.sfm.stages import Stages, largest_first


@dataclass
class Run:
    """One pass through the stages, which fills `made`.

    The work in `known` is not done again: it is from a run on some of these inputs, with these
    options. With `keep`, its largest map does not move. Reading the `inputs` settles the ids
    of those with masks. The `survey` has the control points.
    """

    inputs: Sequence[Input]
    options: Options
    reporter: Reporter
    on_growth: Callable[[Solution, Stages], object] | None = None
    spread: Spread = HERE
    known: Stages | None = None
    keep: bool = False
    survey: Survey | None = None
    made: Stages = field(default_factory=Stages)

    def __post_init__(self) -> None:
        self.made.options, self.made.survey = self.options, self.survey

    def all_stages(self, earlier: Stages | None = None) -> Stages:
        """What was dropped from an `earlier` run stays out."""
        if earlier:
            self.made.dropped = earlier.dropped
        return self._through(_STAGES)

    def only(self, *names: str) -> Stages:
        """For a caller that fills in the rest of `made` itself."""
        return self._through([stage for stage in _STAGES if stage.name in names])

    def after(self, earlier: Stages, reads_logs: bool = False) -> Stages:
        """Only from the first stage that reads a setting which `earlier` had otherwise.

        If it `reads_logs`, which may have changed since, every map is placed anew.
        """
        self.made = copy.copy(earlier)
        self.made.options, self.made.survey = self.options, self.survey
        first = first_stage_affected(earlier.options, self.options)
        names = [stage.name for stage in _STAGES]
        if reads_logs:
            self.made.views = with_logs_read_again(earlier.views, self.inputs)
        if earlier.options.gps and not self.options.gps:
            footage = {id: without_fixes(own) for id, own in earlier.views.footage.items()}
            self.made.views = Views.of(footage, earlier.views.canonical)
        has_new_survey = self.survey is not earlier.survey
        if has_new_survey or reads_logs or earlier.options.gps != self.options.gps:
            # What placed a map has also adjusted it, and only mapping again undoes that.
            is_placed = any(own.georeference for own in earlier.solutions)
            first = min(first, names.index("mapping" if is_placed else "georeferencing"))
            has_new_evidence = reads_logs or (has_new_survey and self.survey)
            self.made.solutions = [
                own if own.is_by_hand and not has_new_evidence else replace(own, placement=None)
                for own in earlier.solutions
            ]
        # Calibration widens views and drops features, and must start from those as first found.
        is_edited = earlier.moved.any() or any(frame.is_wide for frame in earlier.views.frames)
        if first <= names.index("calibration") and is_edited:
            self.made.views = self.made.views.widened(earlier.views.source_ids, False)
            first = min(first, names.index("features"))
        return self._through(_STAGES[first:])

    def with_pairs(self, pairs: np.ndarray) -> Stages:
        """`known`, with these pairs matched and judged too. Its cameras and maps stay."""
        assert self.known is not None
        self.made = copy.copy(self.known)
        self.made.options, self.made.pairs = self.options, self._with_known(pairs)
        return self._through([stage for stage in _STAGES if stage.counts is _pair_count])

    def _through(self, stages: Sequence["_Stage"]) -> Stages:
        for stage in stages:
            with self.reporter.stage(stage.name, stage.counts(self)) as advance:
                setattr(self.made, stage.result, stage.run(self, advance))
        return self.made

    @property
    def _numbers(self) -> np.ndarray:
        """What the known views are called now."""
        return self.known.views.numbers_in(self.made.views) if self.known else np.empty(0, int)

    @property
    def _is_new(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.made.views)), self._numbers)

    def _with_known(self, pairs: np.ndarray) -> np.ndarray:
        if self.known is None:
            return pairs
        known, tried = (self._numbers[p] for p in (self.known.pairs, self.known.verified.pairs))
        pairs = np.concatenate([known, pairs[not_among(pairs, tried)]])
        return pairs[in_order(pairs)]

    def _keyframes(self, advance: Advance) -> Views:
        footage = dict(self.known.views.footage) if self.known else {}
        # Of equal inputs, the first is read.
        first = {item.id: item for item in reversed(self.inputs)}
        new = [item for item in self.inputs if item is first[item.id] and item.id not in footage]
        check_count(sum(len(i.files) for i in new) + sum(len(f.frames) for f in footage.values()))
        jobs = [(len(new[s]), (new[s], self.options)) for s in self.spread.cut(len(new), 1)]
        reader = read_footage if self.spread.is_local else read_footage_on_worker
        read = [found for part in self.spread.run(reader, jobs, advance) for found in part]
        ids = {item.id: found.id_for(item) for item, found in zip(new, read, strict=True)}
        self.inputs = [replace(item, id=ids.get(item.id, item.id)) for item in self.inputs]
        for source, found in zip(ids.values(), read, strict=True):
            copies = [item for item in self.inputs if item.id == source]
            footage.setdefault(
                source, with_fixes(found, copies) if self.options.gps else without_fixes(found)
            )
        if not any(found.frames for found in footage.values()):
            reasons = (f"{i.label}: {'; '.join(footage[ids[i.id]].problems)}" for i in new)
            raise InputError(f"no input can be read. {'. '.join(reasons)}")
        footage = each_photo_once(footage, self.known.views.footage if self.known else ())
        views = Views.of(footage, self.options.canonical)
        check_count(len(views))
        self.made.dropped = self.made.dropped.following(views)
        # These refuse a camera of the wrong shape, and a mark outside its picture, before any work.
        group_cameras(views, self.options)
        if self.survey:
            self.survey.marks_by_view(views)
        return views

    def _features(self, advance: Advance) -> Keypoints:
        known = self.known
        found = {new: known.keypoints[old] for old, new in enumerate(self._numbers) if known}
        advance(len(found))
        return self._with_features(found, advance)

    def _with_features(self, found: dict[int, ViewFeatures], advance: Advance) -> Keypoints:
        """Finds those of the sources whose views are not among the `found`."""
        views = self.made.views
        missing = np.delete(views.sources, list(found))
        new = [np.flatnonzero(views.sources == source) for source in np.unique(missing)]
        frames = [[views.frames[view] for view in own] for own in new]
        sources = list(map(Pictures.of, frames))
        detector, most = self.options.features, self.options.max_features
        find: Callable[..., list[list[ViewFeatures]]] = (
            find_own_features if detector else find_features
        )
        settings = (detector, most) if detector else (most,)
        jobs = [
            (sum(map(len, new[s])), (sources[s], *settings)) for s in self.spread.cut(len(new), 1)
        ]
        parts = [own for part in self.spread.run(find, jobs, advance) for own in part]
        for own, features in zip(new, parts, strict=True):
            found |= dict(zip(own, features, strict=True))
        keypoints = Keypoints.of(alike([found[view] for view in range(len(views))]))
        return keypoints.without_views(self.made.dropped.flags(views))

    def _retrieval(self, advance: Advance) -> np.ndarray:
        views, keypoints, o = self.made.views, self.made.keypoints, self.options
        gone = self.made.dropped.flags(views)
        if o.pairs:
            labels = {item.id: item.label for item in reversed(with_distinct_labels(self.inputs))}
            pairs = own_pairs(o.pairs, views, np.flatnonzero(~gone), labels)
        else:
            similarity = similarity_by(o.retrieval, views, keypoints)
            settings = o.temporal, o.k, o.reserve, advance
            pairs = choose_pairs(views, keypoints.counts, ~gone, similarity, *settings)
        return self._with_known(pairs[self._is_new[pairs].any(axis=1) & ~gone[pairs].any(axis=1)])

    def _match(self, pairs: np.ndarray, advance: Advance) -> Matches:
        views, keypoints = self.made.views, self.made.keypoints
        if own := self.options.matcher:
            matches = match_candidates_by(own, keypoints, views.frames, pairs, advance, self.spread)
        else:
            matches = match_candidates(keypoints, pairs, self.options.ratio, advance, self.spread)
        return without_backdrops(matches, views, keypoints)

    def _matching(self, advance: Advance) -> Matches:
        pairs = self.made.pairs
        if self.known is None:
            return self._match(pairs, advance)
        known = self.known.matches.renumbered(self._numbers)
        advance(len(known.pairs))
        return known.merged(self._match(pairs[not_among(pairs, known.pairs)], advance))

    def _calibration(self, advance: Advance) -> Cameras:
        made = self.made
        cameras, settled = group_cameras(made.views, self.options), {}
        if self.known:
            old = self.known.cameras
            numbers = zip(cameras.of_view[self._numbers].tolist(), old.of_view, strict=True)
            settled = {new: old.cameras[number] for new, number in numbers}
        unsettled = ~np.isin(np.arange(len(cameras.cameras)), list(settled))
        start = cameras.with_cameras(settled)

        def calibrate(matches: Matches) -> Cameras:
            advance(0)
            return self_calibrate(
                start, unsettled, made.views, made.keypoints, matches, self.options
            )

        cameras = calibrate(made.matches)
        wide = (
            [] if self.options.analysis_edge else sources_to_widen(made.views, cameras, unsettled)
        )
        if wide:
            start, cameras = self._widened(wide, [start, cameras], lambda _: advance(0))
        graph = made.views, made.keypoints, made.matches
        moving, cameras = find_movers(*graph, cameras, calibrate, self._is_new, self.options)
        self._drop(moving)
        return cameras

    def _drop(self, moving: np.ndarray) -> None:
        made = self.made
        made.moved = segments.count_true(made.keypoints.offsets, moving)
        if self.known:
            made.moved[self._numbers] = self.known.moved
        if moving.any():
            made.matches = made.matches.among(made.keypoints, ~moving)
            by_view = enumerate(np.split(moving, made.keypoints.offsets[1:-1]))
            made.keypoints = Keypoints.of([made.keypoints[v].without(own) for v, own in by_view])

    def _widened(
        self, source_ids: list[str], lenses: list[Cameras], advance: Advance
    ) -> list[Cameras]:
        """Finds and matches the features of these sources again, in their larger pictures."""
        made = self.made
        made.views = views = made.views.widened(source_ids, True)
        again = np.isin(np.array(views.source_ids)[views.sources], source_ids)
        kept = {view: made.keypoints[view] for view in np.flatnonzero(~again).tolist()}
        made.keypoints, stale = self._with_features(kept, advance), again[made.pairs].any(axis=1)
        unchanged = made.matches.of_pairs(np.flatnonzero(~stale))
        made.matches = unchanged.merged(self._match(made.pairs[stale], advance))
        sizes = {
            lenses[0].of_view[v]: views.frames[v].grey.shape[::-1] for v in np.flatnonzero(again)
        }
        return [
            own.with_cameras({n: own.cameras[n].resized(*size) for n, size in sizes.items()})
            for own in lenses
        ]

    def _verification(self, advance: Advance) -> Verified:
        made, options = self.made, self.options
        test = partial(
            verify, made.views, made.keypoints, made.cameras,
            options=options, advance=advance, spread=self.spread,
        )  # fmt: skip
        if self.known is None:
            verified = fresh = test(made.matches)
        else:
            known = self.known.verified.renumbered(self._numbers)
            advance(len(known.pairs))
            fresh = test(made.matches.of_pairs(np.flatnonzero(not_among(made.pairs, known.pairs))))
            verified = known.merged(fresh)
        if options.expansion:
            more = expanded_pairs(
                made.views, fresh.pairs[fresh.inliers.counts >= options.min_matches]
            )
            gone = made.dropped.flags(made.views)
            more = more[not_among(more, verified.pairs) & ~gone[more].any(axis=1)]
            verified = verified.merged(test(self._match(more, lambda _: advance(0))))
        return verified

    def _edges(self, advance: Advance) -> Edges:
        made = self.made
        return choose_edges(
            made.views, made.keypoints, made.verified, self.options.min_edge_inliers
        )

    def _mapping(self, advance: Advance) -> list[Solution]:
        made, options, is_new = self.made, self.options, self._is_new
        earlier = [s.renumbered(self._numbers) for s in self.known.solutions] if self.known else []
        # A map stays in one component, even if new pairs cast doubt on one of its edges.
        chains = [np.column_stack([s.views[:-1], s.views[1:]]) for s in earlier]
        edges = np.concatenate([made.verified.pairs[made.edges.accepted], *chains])
        labels = segments.connected(len(made.views), edges)
        large = np.bincount(labels) >= options.min_component_views
        changed = [label for label in np.unique(labels[is_new]) if large[label]]
        groups = [np.flatnonzero(labels == label) for label in changed]

        def job(members: np.ndarray) -> tuple[int, tuple[object, ...]]:
            graph = made.views, made.keypoints, made.cameras, made.verified, made.edges.accepted
            inside = np.isin(np.arange(len(labels)), members)
            own = [s.renumbered(np.cumsum(inside) - 1) for s in earlier if inside[s.views[0]]]
            keep_first = self.keep and bool(earlier) and inside[earlier[0].views[0]]
            component = Component.of(members, *graph, options.seed)
            return len(members), (component, own, keep_first, options, self._watcher(members))

        found = self.spread.run(map_component, map(job, groups), advance)
        solutions = [s for s in earlier if labels[s.views[0]] not in changed]
        for members, maps in zip(groups, found, strict=True):
            solutions += [solution.renumbered(members) for solution in maps]
        return largest_first(solutions)

    def _georeferencing(self, advance: Advance) -> list[Solution]:
        earlier = [s.renumbered(self._numbers) for s in self.known.solutions] if self.known else []
        solutions = []
        for solution in self.made.solutions:
            solutions.append(self.made.placer.after(solution, earlier, self.keep))
            advance(1)
        return solutions

    def _watcher(self, members: np.ndarray) -> Callable[[Solution], object] | None:
        if (on_growth := self.on_growth) is None or not self.spread.is_local:
            return None
        return lambda growing: on_growth(growing.renumbered(members), self.made)


class _Stage(NamedTuple):
    """Progress is in the units that it `counts`. No earlier stage `reads` these settings."""

    name: str
    result: str
    counts: Callable[[Run], int]
    run: Callable[[Run, Advance], object]
    reads: Sequence[str]


def _input_count(run: Run) -> int:
    return len({item.id for item in run.inputs} - set(run.known.views.footage if run.known else ()))


def _view_count(run: Run) -> int:
    return len(run.made.views)


def _pair_count(run: Run) -> int:
    return len(run.made.pairs)


def _map_count(run: Run) -> int:
    return len(run.made.solutions)


_KEYFRAMES = ("canonical", *(setting.name for setting in fields(KeyframeOptions)))
_RETRIEVAL = ("retrieval", "temporal", "k", "reserve", "pairs")
_CALIBRATION = (
    "focal_ratio",
    "camera",
    "lens",
    "shutter",
    "shared_camera",
    "min_matches",
    "max_error_px",
    "seed",
)
_MAPPING = ("min_component_views", "min_pnp_inliers", "growth", "refine_tracks")
_STAGES = (
    _Stage("keyframes", "views", _input_count, Run._keyframes, _KEYFRAMES),
    _Stage("features", "keypoints", _view_count, Run._features, ["max_features", "features"]),
    _Stage("retrieval", "pairs", _view_count, Run._retrieval, _RETRIEVAL),
    _Stage("matching", "matches", _pair_count, Run._matching, ["ratio", "matcher"]),
    _Stage("calibration", "cameras", _view_count, Run._calibration, _CALIBRATION),
    _Stage("verification", "verified", _pair_count, Run._verification, ["expansion"]),
    _Stage("edges", "edges", _pair_count, Run._edges, ["min_edge_inliers"]),
    _Stage("mapping", "solutions", _view_count, Run._mapping, _MAPPING),
    _Stage("georeferencing", "solutions", _map_count, Run._georeferencing, ["gps"]),
)


def first_stage_affected(before: Options, after: Options) -> int:
    """0 if the inputs must be read again."""
    if after.gps and not before.gps:
        return 0
    changed = (any(getattr(before, n) != getattr(after, n) for n in s.reads) for s in _STAGES)
    return [*changed, True].index(True)
