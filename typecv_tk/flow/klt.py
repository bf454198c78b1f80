"""The Kanade–Lucas–Tomasi tracker: corners followed through a video."""

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.flow import arguments, corners, sparse
from typecv_tk.flow.looks import Looks, unwarped
from typecv_tk.flow.pyramid import Level, Pyramid
from typecv_tk.flow.sparse import TrackStatus
from typecv_tk.flow.stream import PyramidStream
from typecv_tk.results import result
from typecv_tk.runtime import on_device

_TRACK = np.dtype([("id", int), ("age", int), ("slot", int), ("warp", np.float32, (2, 3))])
_MAX_CORRECTION_PX = 1.0  # between the step from the last frame and the fit to the first
_LOOK_SIDE = 15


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
    to `max_count`. Tracks start and live only where `mask` is not zero. The other
    settings are those of `good_features` and `track`.
    """

    def __init__(
        self,
        *,
        max_count: int = 1000,
        quality: float = 0.01,
        min_distance_px: float = 7,
        mask: ArrayLike | None = None,
        window: int = 21,
        levels: int = 4,
        max_residual: float | None = sparse.MAX_RESIDUAL,
        max_backward_px: float | None = sparse.MAX_BACKWARD_PX,
        max_appearance_residual: float | None = 0.4,
    ):
        self._max_count = checks.integer("max_count", max_count, 1, 1_000_000)
        self._quality = checks.number("quality", quality, 0, 1)
        self._min_distance_px = checks.number("min_distance_px", min_distance_px, 0)
        self._mask, self._window = arguments.mask_of(mask), arguments.odd_window(window)
        self._stream = PyramidStream(self._window, arguments.level_count(levels))
        self._limits = (
            arguments.limit("max_residual", max_residual),
            arguments.limit("max_backward_px", max_backward_px),
        )
        self._max_appearance = arguments.limit("max_appearance_residual", max_appearance_residual)
        self._tracks, self._next_id = np.zeros(0, _TRACK), 0
        self._previous: Pyramid = []
        self._looks: Looks

    @on_device
    def update(self, frame: ArrayLike, mask: ArrayLike | None = None) -> TrackedFrame:
        """Follow the tracks into `frame`, end those that fail, and start new ones.

        A `mask` takes the place of the tracker's own, for this frame.
        """
        current, grey = self._stream.take("frame", frame)
        allowed = arguments.mask_of(self._mask if mask is None else mask, frame=grey)
        if not self._previous:
            self._looks = Looks(self._max_count, _LOOK_SIDE)

        moved, status = self._follow(current, grey)
        if allowed is not None:
            rows = np.flatnonzero(status == TrackStatus.OK)
            x, y = np.rint(_points(moved[rows])).clip(0, np.flip(grey.shape) - 1).astype(int).T
            status[rows[~allowed[y, x]]] = TrackStatus.MASKED
        lost = status != TrackStatus.OK
        ended, alive = self._tracks[lost], moved[~lost]
        tracks = np.concatenate([alive, self._start_tracks(current[0], alive, allowed)])
        self._tracks, self._previous = tracks, current
        living = tracks["id"].copy(), _points(tracks), tracks["age"].copy()
        return TrackedFrame(*living, ended["id"].copy(), _points(ended), status[lost])

    def _follow(self, current: Pyramid, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tracks = self._tracks.copy()
        if len(tracks) == 0:
            return tracks, np.zeros(0, np.uint8)
        method, points = sparse.usual_method(self._window, grey), _points(tracks)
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
        warps, residuals = self._looks.fit(level, tracks["slot"], tracks["warp"])
        fits = residuals <= self._max_appearance
        fits &= np.hypot(*(warps[..., 2] - _points(tracks)).T) <= _MAX_CORRECTION_PX
        status = np.where(fits, TrackStatus.OK, TrackStatus.APPEARANCE)
        status[~sparse.is_inside(warps[..., 2], level.size)] = TrackStatus.LEFT_IMAGE
        return warps, status

    def _start_tracks(
        self, level: Level, alive: np.ndarray, allowed: np.ndarray | None
    ) -> np.ndarray:
        free_slots = np.setdiff1d(np.arange(self._max_count), alive["slot"])
        if len(free_slots) == 0:
            return np.zeros(0, _TRACK)
        found = corners.candidates(level, self._quality, allowed)
        spacing = level.size[::-1], max(self._min_distance_px, 1)
        points = corners.spread_out(found, *spacing, len(free_slots), taken=_points(alive))
        tracks = np.zeros(len(points), _TRACK)
        tracks["id"] = self._next_id + np.arange(len(points))
        tracks["slot"] = free_slots[: len(points)]
        tracks["warp"] = unwarped(points)
        self._next_id += len(points)
        if len(points):
            self._looks.remember(level, points, tracks["slot"])
        return tracks


def _points(tracks: np.ndarray) -> np.ndarray:
    return tracks["warp"][..., 2].copy()
