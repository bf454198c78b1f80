"""Turns a component of the view graph into maps: extends the old, starts new ones, joins them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from typecv_tk import segments
from typecv_tk.progress import Advance
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.finishing import close_loops, polish, restore_points, settle
from typecv_tk.sfm.mapping.incremental import GLOBAL_GROWTH, GROWTH_SLACK, Mapper
from typecv_tk.sfm.mapping.joining import joined, links_of
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.seeding import best_growth
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.mapping.tracks import build_tracks
from typecv_tk.sfm.mapping.travel import has_travel
from typecv_tk.sfm.mapping.zooms import with_zooms_solved
from typecv_tk.sfm.options import Options


def map_component(
    component: Component,
    earlier: Sequence[Solution],
    keep_first: bool,
    options: Options,
    on_growth: Callable[[Solution], object] | None,
    advance: Advance,
) -> list[Solution]:
    """The maps of a component, given those that it had before, the largest first.

    With `keep_first`, the first of those does not move.
    """
    mapping = _Mapping(component, options, on_growth, advance)
    parts = mapping.assembled(
        [_Part(s, is_old=True, is_kept=keep_first and s is earlier[0]) for s in earlier]
    )
    if options.growth == "submaps":
        parts = mapping.assembled(parts + mapping.submaps(parts))
    started = mapping.started(parts)
    parts += started
    if started and len(parts) > 1 and options.growth != "incremental":
        parts = mapping.assembled(parts)
    return [part.solution if part.is_old else part.solution.upright() for part in parts]


@dataclass(frozen=True, eq=False)
class _Part:
    """A map that may yet be extended or joined. A submap is not `finished`.

    One that `is_old` is from an earlier run, and keeps its world.
    """

    solution: Solution
    finished: bool = True
    is_old: bool = False
    is_kept: bool = False


@dataclass(frozen=True)
class _Mapping:
    component: Component
    options: Options
    on_growth: Callable[[Solution], object] | None
    advance: Advance

    def started(self, parts: list[_Part]) -> list[_Part]:
        """Finished maps of the views that no part has. What one leaves may make another."""
        started, pending = [], self._groups(self._unplaced(parts))
        while pending:
            group = pending.pop(0)
            if model := best_growth(self.component, group, self.options, self._grown, self._tick):
                left = group & ~model.registered
                if part := self._finished(model, group):
                    started.append(part)
                    left = group & self._unplaced([part])
                pending += self._groups(left)
        return started

    def submaps(self, parts: list[_Part]) -> list[_Part]:
        """A rough map of each source that no part has."""
        unplaced, sources, submaps = self._unplaced(parts), self.component.sources, []
        for source in np.unique(sources[unplaced]):
            for group in self._groups(unplaced & (sources == source)):
                model = best_growth(self.component, group, self.options, self._grown, self._tick)
                if model and has_travel(self.component, model, self.options.max_error_px):
                    settle(model, self.component.seeds, self.options)
                    submaps.append(_Part(model.solution(), finished=False))
        return submaps

    def assembled(self, parts: list[_Part]) -> list[_Part]:
        """The largest part, an old one first, takes in the parts and loose views that it can."""
        if not parts:
            return []
        component, options = self.component, self.options
        waiting = sorted(
            parts, key=lambda part: (not part.is_kept, not part.is_old, -part.solution.size)
        )
        # A finished map has had its use of the pairs within it.
        owners = np.arange(len(component)) + len(parts)
        for number, part in enumerate(waiting):
            if part.finished:
                owners[part.solution.views] = number
        sides = owners[component.edges.pairs]
        matches = component.edges.inliers.of_pairs(np.flatnonzero(sides[:, 0] != sides[:, 1]))
        solutions = [part.solution for part in waiting]
        tracks = build_tracks(component.keypoints, matches, solutions, waiting[0].is_kept)

        done: list[_Part] = []
        while waiting:
            base = waiting.pop(0)
            model = Model.resuming(base.solution, tracks, component.cameras, self._tick)
            # A small addition is no reason to move a finished map.
            if base.is_kept or (base.finished and len(component) < GLOBAL_GROWTH * model.size):
                model.held[:] = model.registered
            while True:
                size = model.size
                model = self._with_parts_joined(model, waiting)
                allowed = self._unplaced(done + waiting)
                Mapper(model, allowed, component.seeds, options).grow(self._grown)
                if model.size == size or not waiting:
                    break
            if base.finished and model.size == base.solution.size:
                done.append(base)
            elif finished := self._finished(model, allowed, base):
                done.append(finished)
        return done

    def _with_parts_joined(self, model: Model, waiting: list[_Part]) -> Model:
        """Joins along the maximum spanning tree of shared points, taking parts from `waiting`."""
        untried = list(waiting)
        while untried:
            part = max(untried, key=lambda part: len(links_of(model, part.solution)[0]))
            untried.remove(part)
            if both := joined(model, part.solution, self.options):
                model = both
                waiting.remove(part)
                self._show(model)
        return model

    def _finished(
        self, model: Model, allowed: np.ndarray, base: _Part | None = None
    ) -> _Part | None:
        """None if the model proves too small, or to be of nothing but pans."""
        component, options = self.component, self.options
        settle(model, component.seeds, options)
        if zoomed := with_zooms_solved(model, GROWTH_SLACK * options.max_error_px):
            model = zoomed
            Mapper(model, allowed, component.seeds, options).grow(self._grown)
        is_kept = base is not None and base.is_kept
        if not is_kept:
            model = close_loops(model, options)
        model = polish(model, component.pictures, options)
        if base and is_kept:
            restore_points(model, base.solution, options.max_error_px)
        if model.size < options.min_component_views:
            return None
        if base:
            return replace(base, solution=model.solution(), finished=True)
        travels = has_travel(component, model, options.max_error_px)
        return _Part(model.solution()) if travels else None

    def _unplaced(self, parts: list[_Part]) -> np.ndarray:
        unplaced = np.ones(len(self.component), bool)
        for part in parts:
            unplaced[part.solution.views] = False
        return unplaced

    def _groups(self, allowed: np.ndarray) -> list[np.ndarray]:
        """Flags for each connected group of the allowed views that is large enough for a map."""
        pairs = self.component.edges.pairs[self.component.edges_among(allowed)]
        labels = segments.connected(len(allowed), pairs)
        large = np.flatnonzero(np.bincount(labels) >= self.options.min_component_views)
        return [labels == label for label in large]

    def _grown(self, model: Model, added: int) -> None:
        self.advance(added)
        if added:
            self._show(model)

    def _show(self, model: Model) -> None:
        if self.on_growth and model.has_point.any():
            self.on_growth(model.solution().upright())

    def _tick(self, iterations: int) -> None:
        self.advance(0)
