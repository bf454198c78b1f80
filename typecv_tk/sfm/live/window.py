"""The last keyframes of a stream and their map, made by the stages of `reconstruct`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from typecv_tk.camera import Camera, Pose
from typecv_tk.progress import silent
from typecv_tk.sfm.graph.edges import choose_edges
from typecv_tk.sfm.graph.verification import Verified, verify
from typecv_tk.sfm.ingest.keyframes import Footage, Frame
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.calibration import self_calibrate
from typecv_tk.sfm.lenses.cameras import Cameras, group_cameras
from typecv_tk.sfm.mapping.assembly import extend_map, start_maps
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.matching.keypoints import Keypoints, ViewFeatures
from typecv_tk.sfm.matching.matches import Matches, match_candidates
from typecv_tk.sfm.options import Options

# Local adjustment: only this many of the newest keyframes may move or register.
FREE_KEYFRAMES = 6
# Global adjustment, with the lens: at each of a map's first keyframes, and then at an interval.
YOUNG_KEYFRAMES, KEYFRAMES_PER_CALIBRATION = 12, 8
# A map is initialised from at most this many of the newest keyframes.
START_KEYFRAMES = 12


class Window:
    """Keyframes are numbered from the oldest that is held."""

    def __init__(self, capacity: int, options: Options):
        self._capacity, self._options = capacity, options
        self.frames: list[Frame] = []
        self.solution: Solution | None = None
        self.map_count, self._map_age = 0, 0
        self.features: list[ViewFeatures] = []
        self._matches = Matches.none()
        self._verified: Verified | None = None
        self._cameras: Cameras | None = None

    @property
    def camera(self) -> Camera:
        """In analysis pixels."""
        assert self._cameras is not None
        return self._cameras.cameras[0]

    def points_of(self, view: int) -> np.ndarray:
        """The map point of each feature of a keyframe, or -1."""
        assert self.solution is not None
        solution, points = self.solution, np.full(len(self.features[view].pixels), -1)
        own = np.flatnonzero((solution.views == view)[solution.observed_views])
        points[solution.features[own]] = np.searchsorted(solution.offsets, own, "right") - 1
        return points

    def set_camera(self, frame: Frame) -> None:
        """The first lens for frames like this. All share it: no zoom or rolling shutter."""
        cameras = group_cameras(_as_video([frame]), self._options)
        self._cameras = replace(cameras, may_change=np.zeros_like(cameras.may_change))

    def add(self, frame: Frame, features: ViewFeatures, nearest: Sequence[int]) -> Pose | None:
        """Take a keyframe, and give its pose if it registers.

        It is paired with its neighbours in time, and with the keyframes `nearest`.
        """
        assert self._cameras is not None
        options, newest = self._options, len(self.frames)
        self.frames.append(frame)
        self.features.append(features)
        views, keypoints = _as_video(self.frames), Keypoints.of(self.features)
        self._cameras = cameras = self._cameras.of_views(np.zeros(len(views), int))
        self._map_age += 1
        partners = sorted({*range(newest)[-options.temporal :], *nearest})
        pairs = np.array([(view, newest) for view in partners], int).reshape(-1, 2)
        fresh = match_candidates(keypoints, pairs, options.ratio, silent)
        self._matches = self._matches.followed_by(fresh)

        if self.solution is not None:
            self._extend(self.solution, views, keypoints, cameras, fresh)
        first_loose = 0 if self.solution is None else int(self.solution.views[-1]) + 1
        loose = np.arange(max(first_loose, len(views) - START_KEYFRAMES), len(views))
        if len(loose) >= options.min_component_views:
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
        assert self._verified is not None
        everything = np.arange(len(views))
        is_recent = everything >= len(views) - FREE_KEYFRAMES
        verified = self._verified.of_pairs(np.flatnonzero(is_recent[self._verified.pairs[:, 1]]))
        self._verified = verified.merged(
            verify(views, keypoints, cameras, fresh, self._options, silent)
        )
        component = self._component(everything, views, keypoints, cameras, self._verified)
        is_local = self._map_age > YOUNG_KEYFRAMES and self._map_age % KEYFRAMES_PER_CALIBRATION > 0
        held = ~is_recent & is_local
        self.solution = extend_map(component, solution, is_recent, held, self._options)

    def _start(
        self, loose: np.ndarray, views: Views, keypoints: Keypoints, cameras: Cameras
    ) -> None:
        """Map the `loose` keyframes. A map that has the newest replaces the old map."""
        options = self._options
        matches = self._matches.of_pairs(np.flatnonzero(self._matches.pairs[:, 0] >= loose[0]))
        if not self.map_count:
            cameras = self_calibrate(
                cameras, ~cameras.calibrated, views, keypoints, matches, options
            )
        verified = verify(views, keypoints, cameras, matches, options, silent)
        component = self._component(loose, views, keypoints, cameras, verified)
        for found in start_maps(component, options):
            if (found.views[found.observed_views] == len(loose) - 1).sum() >= options.min_matches:
                self.solution, self._verified = found.renumbered(loose), verified
                self.map_count, self._map_age = self.map_count + 1, 0

    def _component(
        self,
        members: np.ndarray,
        views: Views,
        keypoints: Keypoints,
        cameras: Cameras,
        verified: Verified,
    ) -> Component:
        options = self._options
        accepted = choose_edges(views, keypoints, verified, options.min_edge_inliers).accepted
        return Component.of(members, views, keypoints, cameras, verified, accepted, options.seed)

    def _drop_oldest(self) -> None:
        del self.frames[0], self.features[0]
        numbers = np.arange(-1, len(self.frames))
        matches, verified = self._matches, self._verified
        self._matches = matches.of_pairs(np.flatnonzero(matches.pairs[:, 0] > 0)).renumbered(
            numbers
        )
        if verified is not None:
            kept = np.flatnonzero(verified.pairs[:, 0] > 0)
            self._verified = verified.of_pairs(kept).renumbered(numbers)
        if self.solution is not None:
            rest = self.solution.of_views(self.solution.views > 0).renumbered(numbers)
            self.solution = rest if len(rest.points) >= self._options.min_pnp_inliers else None


def _as_video(frames: Sequence[Frame]) -> Views:
    return Views.of({"": Footage(tuple(frames), (), 0)})
