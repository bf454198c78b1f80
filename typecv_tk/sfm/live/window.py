"""The last keyframes of a stream, and their map, which the usual mapper starts and extends."""

import numpy as np

from typecv_tk.camera import Camera, Pose
from typecv_tk.progress import silent
from typecv_tk.sfm.graph.verification import has_enough_inliers, verify
from typecv_tk.sfm.ingest.keyframes import Footage, Frame
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.calibration import self_calibrate
from typecv_tk.sfm.lenses.cameras import Cameras, group_cameras
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.finishing import settle
from typecv_tk.sfm.mapping.incremental import Mapper
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.seeding import best_growth
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.mapping.tracks import build_tracks
from typecv_tk.sfm.mapping.travel import has_travel
from typecv_tk.sfm.matching.keypoints import Keypoints, ViewFeatures
from typecv_tk.sfm.matching.matches import Matches, moving
from typecv_tk.sfm.options import Options

# A keyframe is paired with so many of those that it was matched to, the best ones.
PAIRS_PER_KEYFRAME = 4
# So many of the newest keyframes may still move or register.
FREE_KEYFRAMES = 6
# The lens and all the keyframes are adjusted while a map is young, and then once in so many.
YOUNG_KEYFRAMES, KEYFRAMES_PER_CALIBRATION = 12, 8
# A start is tried on at most so many of the newest keyframes.
START_KEYFRAMES = 12


class Window:
    """Keyframes are numbered from the oldest that is held."""

    def __init__(self, capacity: int, options: Options):
        self._capacity, self._options = capacity, options
        self.frames: list[Frame] = []
        self.features: list[ViewFeatures] = []
        self.solution: Solution | None = None
        self.map_count, self._map_age = 0, 0
        self._matches = self._edges = Matches.of(np.empty((0, 2), int), [])
        self._cameras: Cameras | None = None

    @property
    def camera(self) -> Camera:
        """In analysis pixels."""
        assert self._cameras is not None
        return self._cameras.cameras[0]

    @property
    def newest_time(self) -> float:
        return self.frames[-1].time or 0.0

    @property
    def just_started(self) -> bool:
        return self._map_age == 0

    def points_of(self, view: int) -> np.ndarray:
        """The point of each feature of a keyframe, or -1."""
        assert self.solution is not None
        solution, points = self.solution, np.full(len(self.features[view].pixels), -1)
        own = np.flatnonzero((solution.views == view)[solution.observed_views])
        points[solution.features[own]] = np.searchsorted(solution.offsets, own, "right") - 1
        return points

    def add(
        self, frame: Frame, features: ViewFeatures, matches: dict[int, np.ndarray]
    ) -> Pose | None:
        """Take a keyframe, with its matches from earlier ones. Gives its pose if it gets one."""
        views = Views.of({"": Footage((*self.frames, frame), (), 0)})
        lens = self._cameras or group_cameras(views, self._options)
        cameras = lens.of_views(np.zeros(len(views), int))
        self.frames.append(frame)
        self.features.append(features)
        self._cameras, self._map_age = cameras, self._map_age + 1
        keypoints, newest = Keypoints.of(self.features), len(views) - 1
        best = sorted(sorted(matches, key=lambda view: -len(matches[view]))[:PAIRS_PER_KEYFRAME])
        pairs = np.array([(view, newest) for view in best], int).reshape(-1, 2)
        fresh = moving(Matches.of(pairs, [matches[view] for view in best]), keypoints)
        self._matches = self._matches.followed_by(fresh)

        if self.solution is not None:
            self._extend(self.solution, views, keypoints, cameras, fresh)
        first_loose = 0 if self.solution is None else int(self.solution.views[-1]) + 1
        loose = np.arange(max(first_loose, len(views) - START_KEYFRAMES), len(views))
        if len(loose) >= self._options.min_component_views:
            self._start(loose, views, keypoints, cameras)
        pose = None
        if self.solution is not None:
            self._cameras = cameras.with_cameras({0: Camera.from_lens(self.solution.lenses[0])})
            if self.solution.views[-1] == newest:
                pose = Pose.from_matrix(self.solution.poses[-1])
        if len(views) > self._capacity:
            self._drop_oldest()
        return pose

    def _extend(
        self,
        solution: Solution,
        views: Views,
        keypoints: Keypoints,
        cameras: Cameras,
        fresh: Matches,
    ) -> None:
        options, is_recent = self._options, np.arange(len(views)) >= len(views) - FREE_KEYFRAMES
        verified = verify(views, keypoints, cameras, fresh, options, silent)
        enough = np.flatnonzero(has_enough_inliers(verified, options.min_edge_inliers))
        edges = self._edges.followed_by(verified.inliers.of_pairs(enough))
        self._edges = edges.of_pairs(np.flatnonzero(is_recent[edges.pairs[:, 1]]))
        model = Model.resuming(solution, build_tracks(keypoints, self._edges, [solution]), cameras)
        if self._map_age > YOUNG_KEYFRAMES and self._map_age % KEYFRAMES_PER_CALIBRATION:
            model.held[:] = model.registered & ~is_recent
        allowed = model.registered | is_recent
        Mapper(model, allowed, views.seeds(options.seed), options).grow(lambda *_: None)
        if model.size > solution.size:
            self.solution = model.solution()

    def _start(
        self, loose: np.ndarray, views: Views, keypoints: Keypoints, cameras: Cameras
    ) -> None:
        """A map of keyframes that no map has, if they show depth. It replaces the old one."""
        options = self._options
        matches = self._matches.of_pairs(np.flatnonzero(self._matches.pairs[:, 0] >= loose[0]))
        if not self.map_count:
            cameras = self_calibrate(
                cameras, ~cameras.calibrated, views, keypoints, matches, options
            )
        verified = verify(views, keypoints, cameras, matches, options, silent)
        enough = has_enough_inliers(verified, options.min_edge_inliers)
        component = Component.of(loose, views, keypoints, cameras, verified, enough, options.seed)
        model = best_growth(component, np.ones(len(loose), bool), options, lambda *_: None, silent)
        if model and model.registered[-1] and has_travel(component, model, options.max_error_px):
            settle(model, component.seeds, options)
            if model.view_counts(model.inliers)[-1] < options.min_matches:
                return
            self.solution = model.solution().upright().renumbered(loose)
            self._edges = verified.inliers.of_pairs(np.flatnonzero(enough))
            self.map_count, self._map_age = self.map_count + 1, 0

    def _drop_oldest(self) -> None:
        del self.frames[0], self.features[0]
        numbers = np.arange(-1, len(self.frames))
        self._matches, self._edges = (
            matches.of_pairs(np.flatnonzero(matches.pairs[:, 0] > 0)).renumbered(numbers)
            for matches in (self._matches, self._edges)
        )
        if self.solution is not None:
            rest = self.solution.of_views(self.solution.views > 0).renumbered(numbers)
            self.solution = rest if len(rest.points) >= self._options.min_pnp_inliers else None
