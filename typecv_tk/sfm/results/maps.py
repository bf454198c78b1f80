"""A finished map, as users see it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, segments
from typecv_tk.camera import Camera, Pose, are_rotations, centers, scaled_motions
from typecv_tk.geometry.georeference import Georeference
from typecv_tk.geometry.similarity import Similarity
from typecv_tk.lenses import zoomed
from typecv_tk.results import result
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.selection import sharpness_of
from typecv_tk.sfm.mapping.solution import MOVED_BY_HAND, Placement, Solution
from typecv_tk.sfm.results.doubts import Doubt, doubts_of
from typecv_tk.sfm.results.picking import picked_point


@result
class View:
    """A registered keyframe of `result.sources[source]`; `camera` is in the source's pixels.

    `frame` and `time` are None for a photo. `id` numbers the run's keyframes by content.
    `name` is its file's. `sharpness` is the share of the picture's energy in fine detail.
    `focal_sigma`, a share of the focal length, and `center_sigma`, in the map's units, are standard
    deviations; NaN until the map is finished.
    """

    id: int
    source: int
    frame: int | None
    time: float | None
    camera: Camera
    pose: Pose
    name: str = field(repr=False)
    focal_sigma: float = field(repr=False)
    center_sigma: float = field(repr=False)
    _frame: Frame = field(repr=False)

    @cached_property
    def sharpness(self) -> float:
        return sharpness_of(self._frame.coarse)


@result
class Map:
    """Points (P, 3) with RGB `colors`, and the views that see them, in an upright world.

    `scene` holds the same as arrays, with the observations grouped by point, in source pixels.
    `errors_px` is each point's mean reprojection error and `mean_error_px` that of all the
    observations, both in analysis pixels. `doubts` are the reasons not to trust it.

    With a `georeference`, it is in metres, east, north and up. `detail` says what placed it on
    Earth, or why its GPS fixes or control points did not.
    """

    views: tuple[View, ...]
    points: np.ndarray
    mean_error_px: float
    colors: np.ndarray = field(repr=False)
    errors_px: np.ndarray = field(repr=False)
    scene: Scene = field(repr=False)
    doubts: tuple[Doubt, ...] = ()
    georeference: Georeference | None = field(default=None, repr=False)
    detail: str = field(default="", repr=False)

    @property
    def verdict(self) -> Literal["good", "uncertain"]:
        """A map is good if nothing is in doubt."""
        return "uncertain" if self.doubts else "good"

    @property
    def track_lengths(self) -> np.ndarray:
        """How many views see each point."""
        return np.bincount(self.scene.observed_points, minlength=len(self.points))

    def transformed(self, similarity: Similarity) -> "Map":
        """The same map, with every point x at `similarity.apply(x)`. It has no georeference."""
        move = _checked(similarity)
        poses = move.apply_to_matrices(self.scene.poses)
        motions = self.scene.motions
        motions = None if motions is None else scaled_motions(motions, move.scale)
        scene = replace(self.scene, poses=poses, motions=motions, points=move.apply(self.points))
        views = (
            replace(v, pose=Pose.from_matrix(p), center_sigma=move.scale * v.center_sigma)
            for v, p in zip(self.views, poses, strict=True)
        )
        moved = replace(self, views=tuple(views), points=scene.points, scene=scene)
        return replace(moved, georeference=None, detail=self.detail and MOVED_BY_HAND)

    def scaled(self, point_a: int | ArrayLike, point_b: int | ArrayLike, distance: float) -> "Map":
        """The same map, sized about its origin so that two places lie `distance` apart.

        Each is an index into `points` or a position (x, y, z), such as a camera's centre.
        """
        distance = checks.positive("distance", distance)
        apart = np.linalg.norm(self._place("point_a", point_a) - self._place("point_b", point_b))
        if apart == 0:
            raise ValueError("point_a and point_b are one place: give two that lie apart")
        return self.transformed(Similarity(distance / float(apart), np.eye(3), np.zeros(3)))

    def point_at(self, pixels: Mapping[View | int, ArrayLike]) -> np.ndarray:
        """The point (x, y, z) that two or more views show at these pixels of their sources.

        A view is one of `views`, or its index. Raises `GeometryEstimationError` if the rays miss
        each other by over 1% of the picture, or are too nearly parallel to give a depth.
        """
        if not isinstance(pixels, Mapping):
            raise ValueError(f"pixels is a {type(pixels).__name__}: give {{view: (x, y), ...}}")
        picks = {self._number_of(view): pixel for view, pixel in pixels.items()}
        return picked_point(self.scene, picks)

    def _number_of(self, view: View | int) -> int:
        if not isinstance(view, View):
            return checks.integer("a view in pixels", view, 0, len(self.views) - 1)
        keys = [own._frame.key for own in self.views]
        if view._frame.key not in keys:
            raise ValueError(f"pixels has a view of {view.name} that this map lacks: give its own")
        return keys.index(view._frame.key)

    def _place(self, name: str, point: int | ArrayLike) -> np.ndarray:
        place = checks.real_array(name, point)
        if place.ndim == 0:
            return self.points[checks.integer(name, point, 0, len(self.points) - 1)]
        if place.shape != (3,):
            raise ValueError(f"{name} has shape {place.shape}: give a point's index, or (x, y, z)")
        return place


def _checked(similarity: object) -> Similarity:
    if not isinstance(similarity, Similarity):
        raise ValueError(f"similarity is a {type(similarity).__name__}: give a tk.Similarity")
    R, t = (checks.real_array(f"similarity.{n}", getattr(similarity, n)) for n in "Rt")
    if R.shape != (3, 3) or not are_rotations(R) or t.shape != (3,):
        raise ValueError("similarity is malformed: give a 3×3 rotation R and three numbers t")
    return Similarity(checks.positive("similarity.scale", similarity.scale), R, t)


def source_camera(lens: np.ndarray, frame: Frame) -> Camera:
    """A lens in a frame's analysis pixels, as a camera in the source's."""
    return Camera.from_lens(lens).resized(*frame.source_size)


def publish_map(solution: Solution, all_frames: Sequence[Frame], sources: Sequence[int]) -> Map:
    """A solution in arrays of its own. `all_frames` and `sources` are by view."""
    frames = [all_frames[view] for view in solution.views]
    firsts = np.unique(solution.view_lenses, return_index=True)[1]
    cameras = tuple(map(source_camera, solution.lenses, (frames[view] for view in firsts)))
    seen_by, observed_points = solution.observed_views, solution.observed_points
    analysis_sizes = np.array([frame.grey.shape[::-1] for frame in frames])
    zooms = np.array([frame.source_size for frame in frames]) / analysis_sizes
    scene = Scene(
        cameras, solution.view_lenses, solution.poses, solution.points, seen_by, observed_points,
        zoomed(solution.pixels, zooms.take(seen_by, axis=0)),
        solution.motions if solution.motions.any() else None,
    )  # fmt: skip
    radius = np.sqrt(centers(scene.poses).var(axis=0).sum())
    sigmas = (
        np.full((len(frames), 2), np.nan)
        if solution.sigmas is None
        else solution.sigmas * (1, radius)
    )
    columns = solution.views.tolist(), frames, solution.view_lenses, scene.poses, sigmas.tolist()
    views = (
        View(
            view,
            sources[view],
            f.index,
            f.time,
            cameras[lens],
            Pose.from_matrix(pose),
            f.file.name,
            focal,
            center,
            f,
        )
        for view, f, lens, pose, (focal, center) in zip(*columns, strict=True)
    )
    lengths, starts = np.diff(solution.offsets), solution.offsets[:-1]
    colors = np.add.reduceat(_sample_colors(frames, solution), starts, dtype=np.int32)
    placement = copy.deepcopy(solution.placement) or Placement()
    return Map(
        views=tuple(views),
        points=scene.points,
        mean_error_px=float(solution.errors_px.mean(dtype=np.float64)),
        colors=(colors / lengths[:, None]).round().astype(np.uint8),
        errors_px=np.add.reduceat(solution.errors_px, starts, dtype=np.float64) / lengths,
        scene=scene,
        doubts=doubts_of(solution),
        georeference=placement.georeference,
        detail=placement.detail,
    )


def _sample_colors(frames: list[Frame], solution: Solution) -> np.ndarray:
    """The thumbnail's colour under each observation."""
    colors = np.empty((len(solution.pixels), 3), np.uint8)
    offsets, order = segments.group_by(solution.observed_views, len(frames))
    for frame, own in zip(frames, np.split(order, offsets[1:-1]), strict=True):
        size = np.array(frame.thumbnail.shape[1::-1])
        zooms = (size / frame.grey.shape[::-1]).astype(np.float32)
        places = ((solution.pixels.take(own, axis=0) + 0.5) * zooms).astype(np.int32)
        x, y = np.clip(places, 0, size - 1).T
        colors[own] = frame.thumbnail.reshape(-1, 3).take(y * size[0] + x, axis=0)
    return colors
