"""A map under construction, and the two operations that improve it."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from typecv_tk import segments, threads
from typecv_tk.camera import Camera, centers, residuals_px
from typecv_tk.geometry.bundle.optimizer import SolverOptions, optimize
from typecv_tk.geometry.bundle.problem import Geometry, Problem
from typecv_tk.geometry.triangulation import retriangulate
from typecv_tk.kernels.lenses.columns import MODEL
from typecv_tk.lenses import is_panorama
from typecv_tk.progress import Advance, silent
from typecv_tk.sfm.lenses.cameras import Cameras, Change
from typecv_tk.sfm.mapping.solution import Finding, Solution
from typecv_tk.sfm.mapping.tracks import Tracks, build_tracks
from typecv_tk.sfm.mapping.unknowns import choose_unknowns
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches

_log = logging.getLogger(__name__)
# Views with under this share of the observations are worked on apart from the rest of the map.
LOCAL_SHARE = 1 / 32


class Posed(NamedTuple):
    """An adjustment, as `optimize` takes it, and the tracks whose points it has."""

    problem: Problem
    start: Geometry
    gauge: tuple[int, int] | None
    tracks: np.ndarray


class Model:
    """Poses for the `registered` views; points (or NaN) by track; errors (or NaN) by observation.

    Each view has a lens and a shutter motion. `changes` (C, 3) flags each `Change` of a camera;
    without any, its views' lenses stay equal. `cameras` holds the lenses that the priors pull to.

    An observation with an error is an inlier. Views that are `held` never move, nor do their
    lenses; without any, `seed_pair` holds the gauge. An adjustment on a sample takes the
    tracks with the lowest `lots`, and always those of 0. `iterated` is told of each of its steps,
    so that a long one can be cancelled.
    """

    def __init__(
        self,
        tracks: Tracks,
        cameras: Cameras,
        seed_pair: tuple[int, int],
        iterated: Advance = silent,
    ):
        self.cameras, self.seed_pair = cameras, seed_pair
        self.lenses, self.iterated = cameras.lenses[cameras.of_view], iterated
        self.motions, self.changes = np.zeros((len(cameras.of_view), 6)), cameras.must_change.copy()
        self.poses = np.tile(np.eye(3, 4), (len(cameras.of_view), 1, 1))
        self.registered, self.held = np.zeros((2, len(cameras.of_view)), bool)
        self.tracks, self.is_flattened = tracks, False
        self.points = np.full((len(tracks), 3), np.nan)
        # Multiples of the golden ratio spread evenly over [0, 1), and need no generator.
        multiples = np.arange(len(tracks), dtype=np.uint32) * np.uint32(0x9E3779B1)
        self.lots = (multiples / 2**32).astype(np.float32)
        self.errors_px = np.full(len(tracks.views), np.nan, np.float32)

    @classmethod
    def resuming(
        cls, part: Solution, tracks: Tracks, cameras: Cameras, iterated: Advance = silent
    ) -> "Model":
        """A solution, among tracks that were built around it."""
        places = centers(part.poses)
        farthest = np.linalg.norm(places - places[0], axis=1).argmax()
        model = cls(tracks, cameras, (int(part.views[0]), int(part.views[farthest])), iterated)
        model.absorb(part)
        return model

    @classmethod
    def of(
        cls, part: Solution, keypoints: Keypoints, cameras: Cameras, iterated: Advance = silent
    ) -> "Model":
        """A solution, with no tracks but its own points'."""
        tracks = build_tracks(keypoints, Matches.none(), [part])
        return cls.resuming(part, tracks, cameras, iterated)

    def absorb(self, part: Solution, trusted: np.ndarray | None = None) -> None:
        """Take in other views of this world. Where both have a point or a lens, ours stays.

        The part's observations of such a point are inliers only if it is `trusted`.
        """
        of_view, lenses = self.cameras.of_view, part.lenses[part.view_lenses]
        new = ~np.isin(of_view[part.views], of_view[self.registered])
        for own in np.unique(of_view[part.views[new]], return_index=True)[1]:
            camera, lens = of_view[part.views[new][own]], lenses[new][own]
            self.lenses[of_view == camera] = lens
            if lens[MODEL] != self.cameras.lenses[camera, MODEL]:
                self.cameras = self.cameras.with_cameras({camera: Camera.from_lens(lens)})
        self.is_flattened |= part.findings is not None and bool(
            part.findings[:, Finding.FLATTENED].any()
        )
        np.logical_or.at(self.changes, of_view[part.views], part.changes)
        taken = new | (
            self._has_own_lens[part.views] & (lenses[:, MODEL] == self.lenses[part.views, MODEL])
        )
        self.lenses[part.views[taken]], self.motions[part.views] = lenses[taken], part.motions
        self.poses[part.views], self.registered[part.views] = part.poses, True

        observations = self.tracks.observations_of(part)
        own_tracks = self.tracks.owners[observations[part.offsets[:-1]]]
        # Two of the part's points may have become one track, which takes the first.
        taken = np.zeros(len(own_tracks), bool)
        taken[np.unique(own_tracks, return_index=True)[1]] = True
        taken &= ~self.has_point[own_tracks]
        self.points[own_tracks[taken]] = part.points[taken]
        agreeing = (taken if trusted is None else taken | trusted)[part.observed_points]
        self.errors_px[observations[agreeing]] = part.errors_px[agreeing]

    def solution(self) -> Solution:
        """The registered views and the points, in arrays of their own."""
        tracks, inliers, views = self.tracks, self.inliers, np.flatnonzero(self.registered)
        offsets, observations = segments.filtered(tracks.offsets, inliers)
        counts = np.diff(offsets)
        cameras = self.cameras.of_view[views]
        owners = np.where(self._has_own_lens[views], len(self.changes) + views, cameras)
        _, firsts, view_lenses = np.unique(owners, return_index=True, return_inverse=True)
        seen_by = threads.take(tracks.views, observations)
        return Solution(
            views=views,
            poses=self.poses[views],
            view_lenses=view_lenses,
            lenses=self.lenses[views[firsts]],
            motions=self.motions[views],
            changes=self.changes[cameras],
            points=self.points[counts > 0],
            offsets=segments.offsets_of(counts[counts > 0]),
            observed_views=(np.cumsum(self.registered, dtype=np.int32) - 1)[seen_by],
            features=(tracks.features[observations] - tracks.feature_offsets[seen_by]).astype("u2"),
            pixels=threads.take(tracks.pixels, observations),
            errors_px=self.errors_px[observations],
        )

    def copy(self) -> "Model":
        """A model that can be changed without changing this one."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(other, name, value.copy())
        return other

    def thinned(self, points_per_view: float) -> "Model":
        """A copy with a sample of the points, and only their inliers."""
        inliers = self.inliers
        chosen = self._sample(self.free, inliers, points_per_view)
        return self._part(chosen, *self.tracks.flagged_in(chosen, inliers)).copy()

    @contextmanager
    def around(self, views: np.ndarray) -> Iterator["Model"]:
        """A model in which to triangulate and adjust these views, at a cost that does not grow
        with the map. It has only their tracks, and what it finds is taken back."""
        tracks = self.tracks
        if np.diff(tracks.view_offsets)[views].sum() > LOCAL_SHARE * len(tracks.views):
            yield self
            return
        chosen = tracks.seen_by(views)
        offsets, observations = segments.select(tracks.offsets, chosen)
        yield (part := self._part(chosen, offsets, observations))
        self.poses, self.lenses, self.motions = part.viewpoints
        self.points[chosen], self.errors_px[observations] = part.points, part.errors_px

    def _part(self, chosen: np.ndarray, offsets: np.ndarray, observations: np.ndarray) -> "Model":
        part = copy.copy(self)
        part.tracks = self.tracks.regrouped(offsets, observations)
        part.points, part.lots = self.points[chosen], self.lots[chosen]
        part.errors_px = self.errors_px[observations]
        return part

    @property
    def size(self) -> int:
        return int(self.registered.sum())

    @property
    def viewpoints(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.poses, self.lenses, self.motions

    @property
    def _has_own_lens(self) -> np.ndarray:
        changes = self.changes[self.cameras.of_view]
        return changes[:, Change.ZOOM] | changes[:, Change.STABILIZATION]

    @property
    def free(self) -> np.ndarray:
        return self.registered & ~self.held

    @property
    def inliers(self) -> np.ndarray:
        return ~np.isnan(self.errors_px)

    @property
    def has_point(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])

    def view_counts(self, observations: np.ndarray) -> np.ndarray:
        """How many of some observations, given as flags or numbers, each view has."""
        if observations.dtype == bool:
            return self.tracks.observation_table @ observations
        return np.bincount(self.tracks.views.take(observations), minlength=len(self.poses))

    def reprojection_errors_px(self, observations: np.ndarray) -> np.ndarray:
        """As things stand now, whether they are inliers or not."""
        tracks = self.tracks
        views, pixels = tracks.views[observations], tracks.pixels[observations]
        poses, lenses, motions = (own.take(views, axis=0) for own in self.viewpoints)
        points = self.points[tracks.owners[observations]]
        return np.linalg.norm(residuals_px(poses, lenses, motions, points, pixels), axis=1)

    def points_seen(self, views: np.ndarray) -> np.ndarray:
        """How many points each view sees, agreeing or not; 0 but for the views flagged."""
        return (self.tracks.track_table @ self.has_point) * views

    def agreement(self) -> np.ndarray:
        """For each free view, the share of the points that it sees that it agrees with."""
        return (
            self.view_counts(self.inliers) / np.maximum(self.points_seen(self.free), 1) * self.free
        )

    def triangulate(
        self, max_error_px: float, min_angle_deg: float, seen_by: np.ndarray | None = None
    ) -> None:
        """Settle the points that some views see, or the free ones, and which observations agree.

        This one step makes new points, extends and filters old ones, and replaces a wrong one
        when more of its track disagrees than agrees.
        """
        tracks = self.tracks
        if seen_by is None and not self.held.any():
            chosen = np.arange(len(tracks))
        else:
            chosen = tracks.seen_by(np.flatnonzero(self.free) if seen_by is None else seen_by)
        found = retriangulate(
            (*self.viewpoints, self.registered), tracks.observed, chosen,
            self.points, self.errors_px, max_error_px, min_angle_deg,
        )  # fmt: skip
        self.points, self.errors_px = found.points, found.errors_px

    def adjust(
        self,
        options: SolverOptions,
        lens_unknowns: np.ndarray,
        window: np.ndarray | None = None,
        points_per_view: float = np.inf,
        ignored: np.ndarray | None = None,
    ) -> None:
        """Bundle-adjust the free views, or those in `window`, on a sample of their points.

        `lens_unknowns` flags what the lenses may change, and `ignored` the observations to do
        without. Triangulate afterwards: errors are stale, and so are the points outside the sample.
        """
        posed = self.posed(lens_unknowns, window, points_per_view, ignored)
        if len(posed.problem.views):
            found, summary = optimize(
                posed.problem, posed.start, options, posed.gauge, self.iterated
            )
            self.poses, self.lenses, self.motions = found.poses, found.lenses, found.motions
            self.points[posed.tracks] = found.points
            if summary.failed_solves:
                _log.info(
                    "%d of an adjustment's %d solves failed",
                    summary.failed_solves,
                    summary.iterations,
                )

    def posed(
        self,
        lens_unknowns: np.ndarray,
        window: np.ndarray | None,
        points_per_view: float,
        ignored: np.ndarray | None = None,
        as_new: bool = False,
    ) -> Posed:
        """The problem that `adjust` solves. `as_new` lets the held views move too."""
        tracks, cameras, held = self.tracks, self.cameras, self.held & (not as_new)
        inliers = self.inliers if ignored is None else self.inliers & ~ignored
        free_views = self.registered & ~held
        if window is not None:
            free_views &= np.isin(np.arange(len(free_views)), window)
        floats = window is None and not held.any()
        chosen = self._sample(free_views, inliers, points_per_view)
        offsets, observations = tracks.flagged_in(chosen, inliers)
        views = threads.take(tracks.views, observations)
        support = np.bincount(views, minlength=len(self.poses))
        if floats and support[list(self.seed_pair)].min() == 0:
            first, second = np.argsort(-support, kind="stable")[:2].tolist()
            self.seed_pair = first, second
        fixed = cameras.calibrated | is_panorama(cameras.lenses)
        fixed[cameras.of_view[held]] = True
        start = Geometry(*self.viewpoints, self.points.take(chosen, axis=0))
        unknowns = choose_unknowns(
            start,
            cameras,
            self.changes,
            self.registered,
            free_views,
            lens_unknowns & ~fixed[:, None],
        )
        problem = Problem(offsets, views, threads.take(tracks.pixels, observations), *unknowns)
        return Posed(problem, start, self.seed_pair if floats else None, chosen)

    def _sample(self, views: np.ndarray, inliers: np.ndarray, per_view: float) -> np.ndarray:
        """Tracks enough to leave each of the views flagged about `per_view` inliers, if it can."""
        tracks = self.tracks
        counts = np.maximum(self.view_counts(inliers), 1, dtype=np.float32)
        shares = np.where(views, np.float32(per_view) / counts, np.float32(0))
        wanted = self.lots.repeat(np.diff(tracks.offsets)) < threads.take(shares, tracks.views)
        wanted &= inliers
        chosen = np.zeros(len(tracks), bool)
        chosen[tracks.owners[wanted]] = True
        return np.flatnonzero(chosen)
