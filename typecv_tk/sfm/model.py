"""A map under construction, and the two operations that improve it."""

import copy

import numpy as np

from typecv_tk import segments
from typecv_tk.geometry.bundle.optimizer import SolverOptions, optimize
from typecv_tk.geometry.bundle.problem import LENS_UNKNOWNS, Geometry, Problem
from typecv_tk.geometry.triangulation import Triangulation, triangulate_tracks
from typecv_tk.progress import Advance, silent
from typecv_tk.sfm.cameras import Cameras
from typecv_tk.sfm.tracks import Tracks

# What an adjustment may change in a lens.
FIXED_LENS = np.zeros(6, bool)
SIMPLE_LENS = np.isin(LENS_UNKNOWNS, ("focal", "k1"))
CENTERED_LENS = np.isin(LENS_UNKNOWNS, ("focal", "k1", "k2"))
FULL_LENS = np.isin(LENS_UNKNOWNS, ("focal", "k1", "k2", "cx", "cy"))
# How far a lens is expected to stray from its start, in the order of LENS_UNKNOWNS; the principal
# point as a share of the long side. The pull matters only where the footage cannot tell.
LENS_SIGMAS = np.array([0.1, 0.01, 0.003, 0.003, 0.05, 0.01])
GUESSED_FOCAL_SIGMA = 0.3


class Model:
    """Poses for the `registered` views; points (or NaN) by track; errors (or NaN) by observation.

    An observation with an error is an inlier. `seed_pair` holds the gauge. `iterated` is
    told of each step of an adjustment, so that a long one can be cancelled.
    """

    def __init__(
        self,
        tracks: Tracks,
        cameras: Cameras,
        seed_pair: tuple[int, int],
        iterated: Advance = silent,
    ):
        self.cameras, self.seed_pair = cameras, seed_pair
        self.lenses, self.iterated = cameras.lenses, iterated
        self.poses = np.tile(np.eye(3, 4), (len(cameras.of_view), 1, 1))
        self.registered = np.zeros(len(cameras.of_view), bool)
        self.tracks = tracks
        self.points = np.full((len(tracks), 3), np.nan)
        self.errors_px = np.full(len(tracks.views), np.nan, np.float32)

    def copy(self) -> "Model":
        """A model that can be changed without changing this one."""
        other = copy.copy(self)
        for name in ("lenses", "poses", "registered", "points", "errors_px"):
            setattr(other, name, getattr(self, name).copy())
        return other

    @property
    def size(self) -> int:
        return int(self.registered.sum())

    @property
    def inliers(self) -> np.ndarray:
        return ~np.isnan(self.errors_px)

    @property
    def has_point(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])

    def view_counts(self, observations: np.ndarray) -> np.ndarray:
        """How many of some observations, given as flags or numbers, each view has."""
        return np.bincount(self.tracks.views[observations], minlength=len(self.poses))

    def triangulate(
        self, max_error_px: float, min_angle_deg: float, seen_by: np.ndarray | None = None
    ) -> None:
        """Settle the points that some views see, or all, and which observations agree with them.

        This one step makes new points, extends and filters old ones, and replaces a wrong one
        when more of its track disagrees than agrees.
        """
        tracks = self.tracks
        chosen = np.arange(len(tracks)) if seen_by is None else tracks.seen_by(seen_by)
        offsets, observations = segments.select(tracks.offsets, chosen)
        self.errors_px[observations] = np.nan
        placed = self.registered[tracks.views[observations]]
        guesses = self.points.take(chosen, axis=0)
        found = self.triangulate_from(
            offsets, observations, placed, max_error_px, min_angle_deg, guesses
        )
        self.points[chosen], self.errors_px[observations[placed]] = found.points, found.errors_px

    def triangulate_from(
        self,
        offsets: np.ndarray,
        observations: np.ndarray,
        used: np.ndarray,
        max_error_px: float,
        min_angle_deg: float,
        guesses: np.ndarray | None = None,
    ) -> Triangulation:
        """A point from the `used` ones of each group of observations. The model stays as it is."""
        observations = observations[used]
        return triangulate_tracks(
            self.poses,
            self.lenses[self.cameras.of_view],
            segments.offsets_of(used)[offsets],
            self.tracks.views[observations],
            self.tracks.pixels.take(observations, axis=0),
            max_error_px,
            min_angle_deg,
            guesses,
        )

    def adjust(
        self,
        options: SolverOptions,
        lens_unknowns: np.ndarray,
        window: np.ndarray | None = None,
        points_per_view: float = np.inf,
    ) -> None:
        """Bundle-adjust the views in `window`, or all, on a sample of their points.

        `lens_unknowns` flags what the lenses may change. Triangulate afterwards: errors are stale,
        and so are the points outside the sample.
        """
        tracks, inliers = self.tracks, self.inliers
        free_views = self.registered.copy()
        if window is not None:
            free_views &= np.isin(np.arange(len(free_views)), window)
        chosen = self._sample(tracks.in_views(np.flatnonzero(free_views)), inliers, points_per_view)
        offsets, observations = segments.select(tracks.offsets, chosen)
        kept = inliers[observations]
        observations = observations[kept]
        support = self.view_counts(observations)
        if window is None and support[list(self.seed_pair)].min() == 0:
            first, second = np.argsort(-support, kind="stable")[:2].tolist()
            self.seed_pair = first, second
        if not len(observations):
            return
        sigmas = np.tile(LENS_SIGMAS, (len(self.lenses), 1))
        sigmas[self.cameras.guessed, 0] = GUESSED_FOCAL_SIGMA
        sigmas[:, 2:4] *= self.cameras.long_sides[:, None]
        problem = Problem(
            view_lens=self.cameras.of_view,
            offsets=segments.offsets_of(kept)[offsets],
            views=tracks.views[observations],
            pixels=tracks.pixels.take(observations, axis=0),
            free_views=free_views,
            free_lenses=~self.cameras.calibrated[:, None] & lens_unknowns,
            prior_lenses=self.cameras.lenses,
            prior_precision=sigmas**-2,
        )
        start = Geometry(self.poses, self.lenses, self.points.take(chosen, axis=0))
        gauge = self.seed_pair if window is None else None
        found, _ = optimize(problem, start, options, gauge, self.iterated)
        self.poses, self.lenses, self.points[chosen] = found.poses, found.lenses, found.points

    def _sample(self, observations: np.ndarray, inliers: np.ndarray, per_view: float) -> np.ndarray:
        """Tracks enough to leave each view about `per_view` of these observations, if it can."""
        observations = observations[inliers[observations]]
        share = per_view / np.maximum(self.view_counts(observations), 1)
        owners = self.tracks.owners[observations]
        # Multiples of the golden ratio spread evenly over [0, 1), and need no generator.
        lots = owners.astype(np.uint32) * np.uint32(0x9E3779B1) / 2**32
        chosen = np.zeros(len(self.tracks), bool)
        chosen[owners[lots < share[self.tracks.views[observations]]]] = True
        return np.flatnonzero(chosen)
