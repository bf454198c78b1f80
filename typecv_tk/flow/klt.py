"""The Kanade–Lucas–Tomasi tracker: corners followed through a video."""

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.errors import DeviceError
from typecv_tk.flow import arguments, corners, pyramid, sparse
from typecv_tk.flow.following import Method
from typecv_tk.flow.pyramid import Level, Pyramid
from typecv_tk.flow.sparse import TrackStatus
from typecv_tk.kernels.flow import appearance
from typecv_tk.kernels.types import f32, i32, vec2, vec4
from typecv_tk.results import result
from typecv_tk.runtime import DeviceArray, current_program, download, empty, on_device, upload

_TRACK = np.dtype([("id", int), ("age", int), ("slot", int), ("warp", np.float32, (2, 3))])
_MAX_CORRECTION_PX = 1.0  # between the step from the last frame and the fit to the first
_MAX_STRETCH = 3.0


@result
class TrackedFrame:
    """The N tracks alive in a frame, oldest first, and the E that ended on the way to it."""

    ids: np.ndarray  # (N,), never used twice
    points: np.ndarray  # (N, 2)
    ages: np.ndarray  # (N,), in frames; 0 for a track that starts here
    ended_ids: np.ndarray  # (E,)
    ended_points: np.ndarray  # (E, 2), in the frame before
    ended_status: np.ndarray  # (E,), of `TrackStatus`


class KLTTracker:
    """Call `update` with each frame in turn.

    Each point is tracked from the frame before, then fitted to its first appearance under an affine
    warp (Shi and Tomasi 1994). The fit takes out the drift, and a residual over
    `max_appearance_residual` ends the track; None turns the fit off. New corners fill the gaps, up
    to `max_count`. The other settings are those of `good_features` and `track`.
    """

    def __init__(
        self,
        *,
        max_count: int = 1000,
        quality: float = 0.01,
        min_distance_px: float = 7,
        window: int = 21,
        levels: int = 4,
        max_residual: float | None = sparse.MAX_RESIDUAL,
        max_backward_px: float | None = sparse.MAX_BACKWARD_PX,
        max_appearance_residual: float | None = 0.4,
    ):
        self._max_count = checks.integer("max_count", max_count, 1, 1_000_000)
        self._quality = checks.number("quality", quality, 0, 1)
        self._min_distance_px = checks.number("min_distance_px", min_distance_px, 0)
        self._window, self._levels = arguments.odd_window(window), arguments.level_count(levels)
        self._limits = (
            arguments.limit("max_residual", max_residual),
            arguments.limit("max_backward_px", max_backward_px),
        )
        self._max_appearance = arguments.limit("max_appearance_residual", max_appearance_residual)
        self._tracks, self._next_id = np.zeros(0, _TRACK), 0
        self._previous: Pyramid = []
        self._looks: DeviceArray = None
        self._program: object = None
        self._size_text = ""
        self._scale: images.Scale | None = None

    @on_device
    def update(self, frame: ArrayLike) -> TrackedFrame:
        """Follow the tracks into `frame`, end those that fail, and start new ones."""
        grey = arguments.grey_holding("frame", frame, self._window)
        size_text = arguments.size_text(grey)
        if not self._previous:
            self._looks = empty((appearance.SIDE**2, self._max_count), vec4)
            self._program, self._size_text = current_program(), size_text
        elif current_program() is not self._program:
            raise DeviceError(
                "the backend has changed or restarted since this tracker began: make a new one"
            )
        elif size_text != self._size_text:
            sizes = f"{size_text} but the one before was {self._size_text}"
            raise ValueError(f"frame is {sizes}: give frames of one size")
        self._scale = images.scale_of(frame, like=self._scale)
        grey = self._scale.levels(grey)
        levels = pyramid.levels_that_fit(grey.shape, sparse.MIN_LEVEL_SIDE, self._levels)
        [current] = pyramid.build([grey], levels, lasting=True)

        moved, status = self._follow(current, grey)
        lost = status != TrackStatus.OK
        ended, alive = self._tracks[lost], moved[~lost]
        tracks = np.concatenate([alive, self._start_tracks(current[0], alive)])
        self._tracks, self._previous = tracks, current
        living = tracks["id"].copy(), _points(tracks), tracks["age"].copy()
        return TrackedFrame(*living, ended["id"].copy(), _points(ended), status[lost])

    def _follow(self, current: Pyramid, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tracks = self._tracks.copy()
        if len(tracks) == 0:
            return tracks, np.zeros(0, np.uint8)
        least, roundness = sparse.eigenvalue_bounds("auto", grey)
        method = Method(
            window=(self._window, self._window),
            min_eigenvalue=least,
            min_roundness=roundness,
            sigma=arguments.window_sigma(self._window, "gaussian", None),
            gain_bias=True,
            search=True,
        )
        points = _points(tracks)
        step = sparse.track_between(
            self._previous, current, points, 0 * points, method, *self._limits
        )
        tracks["warp"][..., 2], status = step.points, step.status
        tracks["age"] += 1
        rows = np.flatnonzero(step.ok)
        if len(rows) and self._max_appearance < np.inf:
            tracks["warp"][rows], status[rows] = self._refit(current[0], tracks[rows])
        return tracks, status

    def _refit(self, level: Level, tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        on_device_warps = upload(tracks["warp"].copy(), appearance.Affine)
        slots, residuals = upload(tracks["slot"], i32), empty(len(tracks), f32)
        appearance.refit(level.pixels, level.layout, self._looks, slots, on_device_warps, residuals)
        warps = download(on_device_warps)
        stretches = np.linalg.svd(warps[..., :2], compute_uv=False)
        fits = download(residuals) <= self._max_appearance
        fits &= np.hypot(*(warps[..., 2] - _points(tracks)).T) <= _MAX_CORRECTION_PX
        fits &= (stretches[:, 0] <= _MAX_STRETCH) & (stretches[:, 1] >= 1 / _MAX_STRETCH)
        status = np.where(fits, TrackStatus.OK, TrackStatus.APPEARANCE)
        status[~sparse.is_inside(warps[..., 2], level.size)] = TrackStatus.LEFT_IMAGE
        return warps, status

    def _start_tracks(self, level: Level, alive: np.ndarray) -> np.ndarray:
        free_slots = np.setdiff1d(np.arange(self._max_count), alive["slot"])
        if len(free_slots) == 0:
            return np.zeros(0, _TRACK)
        found = corners.candidates(level, self._quality)
        spacing = level.size[::-1], max(self._min_distance_px, 1)
        points = corners.spread_out(found, *spacing, len(free_slots), taken=_points(alive))
        tracks = np.zeros(len(points), _TRACK)
        tracks["id"] = self._next_id + np.arange(len(points))
        tracks["slot"] = free_slots[: len(points)]
        tracks["warp"][..., :2], tracks["warp"][..., 2] = np.eye(2), points
        self._next_id += len(points)
        if len(points):
            starts, slots = upload(points, vec2), upload(tracks["slot"], i32)
            appearance.remember(level.pixels, level.layout, starts, slots, self._looks)
        return tracks


def _points(tracks: np.ndarray) -> np.ndarray:
    return tracks["warp"][..., 2].copy()
