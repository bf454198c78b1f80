"""A finished map, as users see it."""

from collections.abc import Mapping
from dataclasses import field

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import Camera, Pose
from typecv_tk.results import result
from typecv_tk.scene import Scene
from typecv_tk.sfm.keyframes import Frame
from typecv_tk.sfm.model import Model
from typecv_tk.sfm.upright import upright
from typecv_tk.sfm.views import Views


@result
class View:
    """A registered keyframe of `result.sources[source]`; `camera` is in the source's pixels.

    `frame` and `time` are None for a photo. `id` numbers the run's keyframes by content.
    """

    id: int
    source: int
    frame: int | None
    time: float | None
    camera: Camera
    pose: Pose


@result
class Map:
    """Points (P, 3) with RGB `colors`, and the views that see them, in an upright world.

    `scene` holds the same as arrays, with the observations grouped by point, in source pixels.
    `errors_px` is each point's mean reprojection error and `mean_error_px` that of all the
    observations, both in analysis pixels.
    """

    views: tuple[View, ...]
    points: np.ndarray
    mean_error_px: float
    colors: np.ndarray = field(repr=False)
    errors_px: np.ndarray = field(repr=False)
    scene: Scene = field(repr=False)

    @property
    def track_lengths(self) -> np.ndarray:
        """How many views see each point."""
        return np.bincount(self.scene.observed_points, minlength=len(self.points))


def source_camera(model: Model, views: Views, view: int) -> Camera:
    """A view's camera as the model has it, in the source's pixels."""
    number = model.cameras.of_view[view]
    camera = model.cameras.cameras[number].with_lens(model.lenses[number])
    return camera.resized(*views.frames[view].source_size)


def publish_map(model: Model, views: Views, source_numbers: Mapping[str, int]) -> Map:
    """The registered views and the points of a model, in arrays of their own."""
    ids = np.flatnonzero(model.registered)
    frames = [views.frames[view] for view in ids]
    _, firsts, view_cameras = np.unique(
        model.cameras.of_view[ids], return_index=True, return_inverse=True
    )
    cameras = tuple(source_camera(model, views, view) for view in ids[firsts])

    observations = np.flatnonzero(model.inliers)
    observed_views = (np.cumsum(model.registered) - 1)[model.tracks.views[observations]]
    observed_points = (np.cumsum(model.has_point) - 1)[model.tracks.owners[observations]]
    analysis_sizes = np.array([frame.grey.shape[::-1] for frame in frames])
    source_sizes = np.array([frame.source_size for frame in frames])
    shares = (model.tracks.pixels[observations] + 0.5) / analysis_sizes[observed_views]
    poses, points = model.poses[ids], model.points[model.has_point]
    move = upright(poses, points)
    scene = Scene(
        cameras, view_cameras, move.apply_to_matrices(poses), move.apply(points),
        observed_views, observed_points, shares * source_sizes[observed_views] - 0.5,
    )  # fmt: skip

    lengths = np.bincount(observed_points)
    errors_px = model.errors_px[observations]
    samples = _sample_colors(frames, observed_views, shares)
    colors = np.column_stack([np.bincount(observed_points, c) / lengths for c in samples.T])
    published = (
        View(
            int(view), source_numbers[views.source_ids[views.sources[view]]],
            frame.index, frame.time, cameras[camera], Pose.from_matrix(pose),
        )
        for view, frame, camera, pose in zip(ids, frames, view_cameras, scene.poses, strict=True)
    )  # fmt: skip
    return Map(
        views=tuple(published),
        points=scene.points,
        mean_error_px=float(errors_px.mean(dtype=np.float64)),
        colors=colors.round().astype(np.uint8),
        errors_px=np.bincount(observed_points, errors_px) / lengths,
        scene=scene,
    )


def _sample_colors(
    frames: list[Frame], observed_views: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The thumbnail's colour under each observation, whose place is a share of the picture."""
    colors = np.empty((len(shares), 3), np.uint8)
    offsets, order = segments.group_by(observed_views, len(frames))
    for frame, own in zip(frames, np.split(order, offsets[1:-1]), strict=True):
        size = np.array(frame.thumbnail.shape[1::-1])
        x, y = np.clip(shares[own] * size, 0, size - 1).astype(int).T
        colors[own] = frame.thumbnail[y, x]
    return colors
