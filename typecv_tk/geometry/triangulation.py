"""Points from their observations in known views."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, segments
from typecv_tk.camera import Camera, Pose
from typecv_tk.kernels.geometry import triangulation as kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.types import f32, i32, mat34d, vec2d, vec3d, vec6d
from typecv_tk.results import result
from typecv_tk.runtime import Resident, download, empty, on_device, upload
from typecv_tk.scene import Scene


class TriangulationStatus(IntEnum):
    """Whether a track was triangulated, or why not."""

    OK = kernel.OK
    TOO_FEW_OBSERVATIONS = kernel.TOO_FEW_OBSERVATIONS
    NO_CONSENSUS = kernel.NO_CONSENSUS
    TOO_LITTLE_PARALLAX = kernel.TOO_LITTLE_PARALLAX


@result
class Triangulation:
    """`points` (NaN unless `ok`) and `status` by track; `errors_px` by observation, as given.

    An observation's error is NaN unless it is one of the `inliers` of a track that is `ok`.
    """

    points: np.ndarray
    status: np.ndarray
    errors_px: np.ndarray

    @property
    def ok(self) -> np.ndarray:
        return self.status == TriangulationStatus.OK

    @property
    def inliers(self) -> np.ndarray:
        return ~np.isnan(self.errors_px)


class Observed:
    """The view and pixel of each observation, grouped by track."""

    def __init__(self, offsets: np.ndarray, views: np.ndarray, pixels: np.ndarray):
        self.track_count, self.count = len(offsets) - 1, len(views)
        self.arrays = Resident((offsets, i32), (views, i32), (pixels, vec2d))


def triangulate(
    tracks: Sequence[Sequence[tuple[Camera, Pose, ArrayLike]]] | Scene,
    *,
    max_error_px: float = 3.0,
    min_angle_deg: float = 0.5,
) -> Triangulation:
    """A point for each track, robust to bad observations.

    A track is a sequence of (camera, pose, pixel), of any length. A `Scene` gives one track for
    each of its points, whose present positions are ignored.
    """
    checks.positive("max_error_px", max_error_px, 1e9)
    checks.number("min_angle_deg", min_angle_deg, 0, 180)
    if isinstance(tracks, Scene):
        offsets, order = segments.group_by(tracks.observed_points, len(tracks.points))
        cameras = tracks.poses, tracks.lenses[tracks.view_cameras], tracks.view_motions
        observed = Observed(offsets, tracks.observed_views[order], tracks.pixels[order])
        found = triangulate_tracks(cameras, observed, max_error_px, min_angle_deg)
        found.errors_px[order] = found.errors_px.copy()
        return found
    try:
        offsets = segments.offsets_of([len(track) for track in tracks])
        flat: list[Any] = [
            (c.lens, pose.matrix, pixel) for track in tracks for c, pose, pixel in track
        ]
    except (TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"tracks is malformed ({error}): give sequences of (tk.Camera, tk.Pose, pixel)"
        ) from error
    lenses, poses = (np.array([item[k] for item in flat]) for k in (0, 1))
    pixels = checks.points("the pixels of tracks", [item[2] for item in flat])
    observed = Observed(offsets, np.arange(len(flat)), pixels)
    cameras = poses, lenses, np.zeros((len(flat), 6))
    return triangulate_tracks(cameras, observed, max_error_px, min_angle_deg)


def triangulate_tracks(
    cameras: tuple[np.ndarray, np.ndarray, np.ndarray],
    observed: Observed,
    max_error_px: float,
    min_angle_deg: float,
) -> Triangulation:
    """`triangulate` on arrays, with a pose, a lens and a shutter motion by view."""
    points = np.full((observed.track_count, 3), np.nan)
    errors_px = np.full(observed.count, np.nan, np.float32)
    posed, everything = (*cameras, np.ones(len(cameras[0]), bool)), np.arange(len(points))
    return retriangulate(
        posed, observed, everything, points, errors_px, max_error_px, min_angle_deg
    )


@on_device
def retriangulate(
    cameras: tuple[np.ndarray, ...],
    observed: Observed,
    chosen: np.ndarray,
    points: np.ndarray,
    errors_px: np.ndarray,
    max_error_px: float,
    min_angle_deg: float,
) -> Triangulation:
    """Triangulate the `chosen` tracks again, with their present `points` as first hypotheses.

    `cameras` has each view's pose, lens and shutter motion, and whether to use it. `points` and
    `errors_px` may be overwritten, so use the result's. Its `status` covers only the `chosen`.
    """
    status = np.where(np.isnan(points[chosen, 0]), kernel.TOO_FEW_OBSERVATIONS, kernel.OK)
    if not len(chosen) or not observed.count:
        return Triangulation(points, status, errors_px)
    outputs = upload(status, i32), upload(points, vec3d), upload(errors_px, f32)
    kernel.triangulate(
        *map(upload, cameras, (mat34d, Lens, vec6d, i32)), *observed.arrays.on_device,
        upload(chosen, i32), max_error_px, min_angle_deg, np.nan, empty(observed.count, i32),
        *outputs,
    )  # fmt: skip
    status, points, errors_px = map(download, outputs)
    return Triangulation(points, status, errors_px)
