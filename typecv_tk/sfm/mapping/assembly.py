"""Turns a component of the view graph into maps: extends the old, starts new ones, joins them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from typecv_tk import segments
from typecv_tk.progress import Advance, silent
from typecv_tk.sfm.mapping.assessment import assessed
from typecv_tk.sfm.mapping.camera_selection import with_best_cameras
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.finishing import close_loops, polish, restore_points, settle
from typecv_tk.sfm.mapping.incremental import GLOBAL_GROWTH, GROWTH_SLACK, Mapper
from typecv_tk.sfm.mapping.joining import joined, links_of
from typecv_tk.sfm.mapping.look_alikes import false_loops, torn_pairs
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.rigidity import moving_features
from typecv_tk.sfm.mapping.seeding import best_growth
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.mapping.tracks import build_tracks
from typecv_tk.sfm.mapping.travel import has_travel
from typecv_tk.sfm.options import Options

MAX_GROWTHS = 3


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
    assembly = _Assembly(component, options, on_growth, advance)
    parts = assembly.assembled(
        [replace(s, stage="kept" if keep_first and s is earlier[0] else "earlier") for s in earlier]
    )
    if options.growth == "submaps":
        parts = assembly.assembled(parts + assembly.submaps(parts))
    started = assembly.started(parts)
    parts += started
    if started and len(parts) > 1 and options.growth != "incremental":
        parts = assembly.assembled(parts)
    return [part.upright() if part.stage == "finished" else part for part in parts]


def start_maps(component: Component, options: Options) -> list[Solution]:
    """Upright maps that are to grow on. The final adjustments would overfit so few views."""
    return [part.upright() for part in _Assembly(component, options, None, silent).submaps([])]


def extend_map(
    component: Component, part: Solution, allowed: np.ndarray, held: np.ndarray, options: Options
) -> Solution:
    """`part` with those of the `allowed` views that register, and without the final adjustments.

    Its `held` views do not move. If it has none, its cameras are refined and chosen again.
    """
    tracks = build_tracks(component.keypoints, component.edges.inliers, [part])
    model = Model.resuming(part, tracks, component.cameras)
    model.held[:] = model.registered & held
    Mapper(model, model.registered | allowed, component.seeds, options).grow(lambda *_: None)
    if model.size == part.size:
        return part
    return (with_best_cameras(model, GROWTH_SLACK * options.max_error_px) or model).solution()


@dataclass
class _Assembly:
    component: Component
    options: Options
    on_growth: Callable[[Solution], object] | None
    advance: Advance

    def started(self, parts: list[Solution]) -> list[Solution]:
        """Finished maps of the views that no part has. What one leaves may make another."""
        started, pending = [], self._groups(self._unplaced(parts))
        while pending:
            group = pending.pop(0)
            if model := self._rigid_growth(group):
                left = group & ~model.registered
                if part := self._finished(model):
                    started.append(part)
                    left = group & self._unplaced([part])
                pending += self._groups(left)
        return started

    def _rigid_growth(self, group: np.ndarray) -> Model | None:
        """A settled map, grown again without whatever it shows to move."""
        for tries_left in reversed(range(MAX_GROWTHS)):
            if (model := self._growth(group)) is None:
                return None
            model = self._settled(model, group)
            if not tries_left or (moving := moving_features(self.component, model)) is None:
                break
            self.component = self.component.without_features(moving)
        return model

    def _growth(self, group: np.ndarray) -> Model | None:
        """If the map tears a video, it is grown again without that video's false loops."""
        component, options = self.component, self.options
        model = best_growth(component, group, options, self._grown, self._tick)
        in_time = np.flatnonzero(component.trusted & component.edges.neighbours)
        torn = torn_pairs(component, model, in_time) if model else in_time[:0]
        if not len(torn):
            return model
        chains, false = component.without_pairs(np.flatnonzero(~component.edges.neighbours)), []
        for source in np.unique(component.sources[component.edges.pairs[torn]]):
            own = group & (component.sources == source)
            if odometry := best_growth(chains, own, options, lambda *_: None, self._tick):
                false += false_loops(component, odometry).tolist()
        if not false:
            return model
        self.component = component.without_pairs(np.array(false))
        return best_growth(self.component, group, options, self._grown, self._tick)

    def submaps(self, parts: list[Solution]) -> list[Solution]:
        """A rough map of each source that no part has."""
        unplaced, sources, submaps = self._unplaced(parts), self.component.sources, []
        for source in np.unique(sources[unplaced]):
            for group in self._groups(unplaced & (sources == source)):
                model = best_growth(self.component, group, self.options, self._grown, self._tick)
                if model and has_travel(self.component, model, self.options):
                    settle(model, self.component.seeds, self.options)
                    submaps.append(replace(model.solution(), stage="submap"))
        return submaps

    def assembled(self, parts: list[Solution]) -> list[Solution]:
        """The largest part, an old one first, takes in the parts and loose views that it can."""
        if not parts:
            return []
        component, options = self.component, self.options
        waiting = sorted(parts, key=lambda p: (p.stage != "kept", p.stage != "earlier", -p.size))
        # The matches within a finished map are in its points already, so they make no new tracks.
        owners = np.arange(len(component)) + len(parts)
        for number, part in enumerate(waiting):
            if part.stage != "submap":
                owners[part.views] = number
        sides = owners[component.edges.pairs]
        matches = component.edges.inliers.of_pairs(np.flatnonzero(sides[:, 0] != sides[:, 1]))
        tracks = build_tracks(component.keypoints, matches, waiting, waiting[0].stage == "kept")

        done: list[Solution] = []
        while waiting:
            base = waiting.pop(0)
            model = Model.resuming(base, tracks, component.cameras, self._tick)
            # A small addition is no reason to move a finished map.
            is_finished = base.stage != "submap"
            if base.stage == "kept" or (is_finished and len(component) < GLOBAL_GROWTH * base.size):
                model.held[:] = model.registered
            while True:
                size = model.size
                model = self._with_parts_joined(model, waiting)
                allowed = self._unplaced(done + waiting)
                Mapper(model, allowed, component.seeds, options, component.edges).grow(self._grown)
                if model.size == size or not waiting:
                    break
            if is_finished and model.size == base.size:
                done.append(base)
            elif finished := self._finished(
                self._settled(model, allowed, base.stage == "kept"), base
            ):
                done.append(finished)
        return done

    def _with_parts_joined(self, model: Model, waiting: list[Solution]) -> Model:
        """Joins along the maximum spanning tree of shared points, taking parts from `waiting`."""
        untried = list(waiting)
        while untried:
            part = max(untried, key=lambda part: len(links_of(model, part)[0]))
            untried.remove(part)
            if both := joined(model, part, self.options):
                model = both
                waiting.remove(part)
                self._show(model)
        return model

    def _settled(self, model: Model, allowed: np.ndarray, is_kept: bool = False) -> Model:
        """A grown model under its best cameras, with its loops closed."""
        component, options = self.component, self.options
        settle(model, component.seeds, options)
        if better := with_best_cameras(model, GROWTH_SLACK * options.max_error_px):
            model = better
            Mapper(model, allowed, component.seeds, options, component.edges).grow(self._grown)
        return model if is_kept else close_loops(model, options)

    def _finished(self, model: Model, base: Solution | None = None) -> Solution | None:
        """None if the model proves too small, or to be of nothing but pans."""
        component, options = self.component, self.options
        model = polish(model, component.pictures, options)
        if base and base.stage == "kept":
            restore_points(model, base, options.max_error_px)
        if model.size < options.min_component_views:
            return None
        if base is None and not has_travel(component, model, options):
            return None
        stage = base.stage if base and base.stage != "submap" else "finished"
        return replace(assessed(component, model), stage=stage)

    def _unplaced(self, parts: list[Solution]) -> np.ndarray:
        unplaced = np.ones(len(self.component), bool)
        for part in parts:
            unplaced[part.views] = False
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
