"""The incremental mapper: from a seed pair outwards, every well-supported view at once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.mapping.bridging import bridge, links_agree
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.registration import register
from typecv_tk.sfm.mapping.unknowns import FIXED_LENS, SIMPLE_LENS
from typecv_tk.sfm.options import Options

# Told of the model after each round, and of how many views the round added.
Grown: TypeAlias = Callable[[Model, int], None]

MIN_ANGLE_DEG = 1.5
# Errors allowed while the map grows, as a multiple of `max_error_px`.
GROWTH_SLACK = 2.0
# A view joins a round if it sees this share of the points that the best one sees, or plenty.
ROUND_SHARE = 0.4
PLENTY_OF_POINTS = 300
# A view that failed is tried again when it sees this many times the points.
RETRY_GAIN = 1.3
# All views are adjusted when the map has grown by this factor. While it has at most so many, that
# is also done for a new lens, a bridge or a stall; in a large map those would add up to N².
GLOBAL_GROWTH, SMALL_MAP = 1.25, 600
MIN_WINDOW = 6
# While the map grows, so many points a view hold the poses nearly as well as all of them.
POINTS_PER_VIEW = 150
GROWTH_SOLVER = SolverOptions(huber_px=1.0, max_iterations=12, tolerance=2e-3, cg_tolerance=0.1)


class Mapper:
    """Grows one model over the `allowed` views. With `edges`, it bridges where points are few."""

    def __init__(
        self,
        model: Model,
        allowed: np.ndarray,
        seeds: np.ndarray,
        options: Options,
        edges: Verified | None = None,
    ):
        self._edges = edges
        self.model, self._allowed, self._seeds, self._options = model, allowed, seeds, options
        self._slack_px = GROWTH_SLACK * options.max_error_px
        self._failed_with = np.zeros(len(allowed))
        self._size_when_adjusted, self._when_stalled = 0, np.zeros(len(allowed), bool)
        self._is_lens_adjusted = np.zeros(len(model.changes), bool)
        self._counted = np.zeros(len(model.tracks), bool)
        self._counts = np.zeros(len(allowed), int)

    def start(self, pose: np.ndarray, parallax_deg: float) -> None:
        """Place the seed pair, whose second view has this pose."""
        model = self.model
        model.registered[list(model.seed_pair)] = True
        model.poses[model.seed_pair[1]] = pose
        model.triangulate(self._slack_px, min(MIN_ANGLE_DEG, parallax_deg))

    def grow(self, grown: Grown) -> None:
        """Register views until none will, and then go on over each bridge that proves sound."""
        model, options = self.model, self._options
        self._grow_by_resection(grown)
        unproven: list[Model] = []
        while self._edges and options.growth != "incremental" and self._has_views_left:
            before = model.copy()
            if (pair := bridge(model, self._edges, self._allowed, self._slack_px)) is None:
                return
            unproven += [before] * (not self._edges.neighbours[pair])
            model.triangulate(self._slack_px, MIN_ANGLE_DEG / 3, self._edges.pairs[pair])
            self._adjust(self._edges.pairs[pair], MIN_ANGLE_DEG / 3)
            self._grow_by_resection(lambda model, _: grown(model, 0))
            for earlier in unproven:
                if not links_agree(earlier, model, options.max_error_px):
                    vars(model).update(vars(earlier))
                    return
            grown(model, model.size - before.size)

    @property
    def _has_views_left(self) -> bool:
        return bool((self._allowed & ~self.model.registered).any())

    def _grow_by_resection(self, grown: Grown) -> None:
        """Until no view registers, even after a pass that recovers lost points."""
        while True:
            views = self._next_views()
            if len(views):
                grown(self.model, self._add(views))
                continue
            added = np.flatnonzero(self.model.registered & ~self._when_stalled)
            if not len(added) or not self._has_views_left:
                return
            self._when_stalled = self.model.registered.copy()
            self._adjust(added, MIN_ANGLE_DEG / 3)
            self._failed_with[:] = 0

    def _next_views(self) -> np.ndarray:
        """The views to try now, those that see the most points first."""
        model = self.model
        seen = self._points_seen() * (self._allowed & ~model.registered)
        ready = seen >= RETRY_GAIN * self._failed_with
        seen = np.where(ready & (seen >= self._options.min_pnp_inliers), seen, 0)
        enough = max(min(ROUND_SHARE * seen.max(), PLENTY_OF_POINTS), 1)
        # A young map's lenses and depths are rough, so it may only double.
        limit = min((seen >= enough).sum(), model.size)
        views = np.argsort(-seen, kind="stable")[:limit]
        self._failed_with[views] = seen[views]
        return views

    def _points_seen(self) -> np.ndarray:
        """How many points each view sees. Only those that came or went are counted again."""
        model, has_point = self.model, self.model.has_point
        changed = np.flatnonzero(has_point != self._counted)
        for sign, own in ((1, has_point[changed]), (-1, self._counted[changed])):
            _, observations = segments.select(model.tracks.offsets, changed[own])
            self._counts += sign * model.view_counts(observations)
        self._counted = has_point
        return self._counts

    def _add(self, views: np.ndarray) -> int:
        """One round; gives how many of the views it registered."""
        model, before = self.model, self.model.registered.copy()
        added = register(model, views, self._seeds, self._slack_px, self._options.min_pnp_inliers)
        if not len(added):
            return 0
        with model.around(added) as near:
            near.triangulate(self._slack_px, MIN_ANGLE_DEG, added)
        of_view = model.cameras.of_view
        has_new_lens = not np.isin(of_view[added], of_view[before]).all()
        self._adjust(added, MIN_ANGLE_DEG, is_thorough=has_new_lens)
        return len(added)

    def _adjust(self, added: np.ndarray, min_angle_deg: float, is_thorough: bool = True) -> None:
        """The whole map if it has grown enough, and otherwise a window round the added views."""
        model, size = self.model, self.model.size
        if (
            size >= GLOBAL_GROWTH * self._size_when_adjusted
            or (is_thorough and size <= SMALL_MAP)
            or 2 * len(window := self._window(added)) > size
        ):
            self._adjust_globally(min_angle_deg)
            return
        lenses = np.where(self._is_lens_adjusted[:, None], FIXED_LENS, SIMPLE_LENS)
        with model.around(window) as near:
            near.adjust(GROWTH_SOLVER, lenses, window, POINTS_PER_VIEW)
            near.triangulate(self._slack_px, min_angle_deg, window)

    def _window(self, added: np.ndarray) -> np.ndarray:
        """The added views, and as many again that share the most points with them."""
        model = self.model
        _, shared = segments.select(model.tracks.offsets, model.tracks.seen_by(added))
        counts = model.view_counts(shared[~np.isnan(model.errors_px[shared])])
        counts[added] = 0
        nearest = np.argsort(-counts, kind="stable")[: max(len(added), MIN_WINDOW)]
        return np.union1d(added, nearest[counts[nearest] > 0])

    def _adjust_globally(self, min_angle_deg: float) -> None:
        model = self.model
        self._size_when_adjusted = model.size
        self._is_lens_adjusted[model.cameras.of_view[model.registered]] = True
        lens = SIMPLE_LENS if self._size_when_adjusted > 2 else FIXED_LENS
        model.adjust(GROWTH_SOLVER, lens, points_per_view=POINTS_PER_VIEW)
        model.triangulate(self._slack_px, min_angle_deg)
