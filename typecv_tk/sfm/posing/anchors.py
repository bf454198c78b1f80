"""One video's keyframes in one map: what its other frames are placed by."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from typecv_tk import lenses, segments
from typecv_tk.camera import Camera, centers
from typecv_tk.geometry.bundle.problem import LENS, MOTION
from typecv_tk.geometry.spread import cells_of, spread_sample
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.lenses.cameras import Change
from typecv_tk.sfm.mapping.shutter import fit_readout
from typecv_tk.sfm.mapping.unknowns import OWN_SIGMAS, OWN_UNKNOWNS
from typecv_tk.sfm.posing.fitting import Sigmas
from typecv_tk.sfm.posing.viewpoints import Sightings, poses_of, project, viewpoints_of
from typecv_tk.sfm.stages import Stages

# A keyframe lends at least so many of its points, spread over its picture.
LENT_POINTS = 300
# Travel is too smooth to change much between keyframes, unlike a turn: of the adjustment's sigma.
SHIFT_SIGMA_SHARE = 0.3


class PlacedView(Protocol):
    @property
    def source(self) -> int: ...


class FinishedMap(Protocol):
    """A published map, which the user may have moved or adjusted since it was solved."""

    @property
    def views(self) -> Sequence[PlacedView]: ...
    @property
    def scene(self) -> Scene: ...


class Anchors:
    """The views `members` of the map number `map`, which are those of the input `source`."""

    def __init__(self, source: int, map: int, scene: Scene, members: np.ndarray, stages: Stages):
        solution = stages.solutions[map]
        source_id = stages.views.source_ids[stages.views.sources[solution.views[members[0]]]]
        self.source, self.map, self.members, self.points = source, map, members, scene.points
        self.frames: list[Frame] = [stages.views.frames[v] for v in solution.views[members]]
        self.indices = np.array([frame.index for frame in self.frames])
        self.times = np.array([frame.time for frame in self.frames])
        self.cameras: list[Camera] = [scene.cameras[c] for c in scene.view_cameras[members]]
        self.size = np.array(self.frames[0].grey.shape[::-1])
        lens_rows = lenses.resized(np.array([camera.lens for camera in self.cameras]), self.size)
        self.poses, self.footage = scene.poses[members], stages.views.footage[source_id]
        self.viewpoints = viewpoints_of(self.poses, lens_rows, scene.view_motions[members])
        self.dropped = stages.dropped.marks.get(source_id, frozenset())
        self._scene, self._changes = scene, solution.changes[members].any(axis=0)

    @cached_property
    def sigmas(self) -> Sigmas:
        """What a frame has of its own besides a pose: whatever its keyframes have."""
        sigmas = {}
        if (own := self._changes @ OWN_UNKNOWNS).any():
            sigmas[LENS] = own * OWN_SIGMAS * (1, 1, self.size.max(), self.size.max(), 1, 1)
        if self._changes[Change.ROLLING_SHUTTER]:
            readout = fit_readout(poses_of(self.viewpoints), self.viewpoints["motion"], self.times)
            sigmas[MOTION] = readout.sigmas * np.repeat([1, SHIFT_SIGMA_SHARE], 3)
        return sigmas

    @cached_property
    def seen(self) -> Sightings:
        """Each keyframe's points, the longest tracks first.

        They lie where they project, so that a frame like a keyframe gets that keyframe's pose.
        """
        scene = self._scene
        ranks = np.full(len(scene.poses), -1, np.int32)
        ranks[self.members] = np.arange(len(self.members))
        views = ranks.take(scene.observed_views)
        views, numbers = views[views >= 0], scene.observed_points[views >= 0]
        order = np.lexsort((-np.bincount(scene.observed_points)[numbers], views))
        views, numbers = views[order], numbers[order]
        pixels, is_seen = project(self.viewpoints, views, self.points.take(numbers, axis=0))
        return Sightings(views, numbers, pixels, np.ones(len(views))).where(is_seen)

    @cached_property
    def lent(self) -> Sightings:
        cells = cells_of(self.seen.pixels, int(self.size.max()))
        rows = spread_sample(self.seen.offsets(len(self.frames)), cells, LENT_POINTS).rows
        return Sightings(*(column[rows] for column in self.seen))

    @cached_property
    def depth(self) -> float:
        """How far the map's views typically are from what they see."""
        scene, rows = self._scene, slice(None, None, 1 + len(self._scene.pixels) // 1000)
        eyes = centers(scene.poses)[scene.observed_views[rows]]
        offsets = scene.points[scene.observed_points[rows]] - eyes
        return float(np.median(np.linalg.norm(offsets, axis=1)))

    def nearest(self, frames: np.ndarray) -> np.ndarray:
        """The frame number of the keyframe nearest to each."""
        return self.indices[((self.indices[1:] + self.indices[:-1]) / 2).searchsorted(frames)]

    def around(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two keyframes (N, 2) on either side of each time, and how near each is, up to 1."""
        last = len(self.times) - 1
        places = np.interp(times, self.times, np.arange(last + 1))
        first = np.minimum(places.astype(int), max(last - 1, 0))
        pairs = np.column_stack([first, np.minimum(first + 1, last)])
        return pairs, 1 - np.abs(places[:, None] - pairs)

    def offered(
        self, table: Sightings, times: np.ndarray, at_most: int | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows of `seen` or `lent` for the frames at these times, each row's frame, and how near
        its keyframe is."""
        pairs, nearness = self.around(times)
        offsets, rows = segments.select(table.offsets(len(self.frames)), pairs.ravel(), at_most)
        sides = segments.owners(offsets)
        return rows, sides // 2, nearness.ravel()[sides]


def anchors_of(maps: Sequence[FinishedMap], stages: Stages) -> list[Anchors]:
    """For each video, in the order of the inputs, and each map that it feeds."""
    found = []
    for number, (own, solution) in enumerate(zip(maps, stages.solutions, strict=True)):
        sources = np.array([view.source for view in own.views])
        for source in np.unique(sources[stages.views.in_video[solution.views]]).tolist():
            members = np.flatnonzero(sources == source)
            found.append(Anchors(source, number, own.scene, members, stages))
    return sorted(found, key=lambda anchors: (anchors.source, anchors.map))
