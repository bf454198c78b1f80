"""Keeps hold of given points from frame to frame, and looks for those that were lost."""

import numpy as np

from typecv_tk.flow import sparse
from typecv_tk.flow.following import Follower, follow
from typecv_tk.flow.looks import Looks, read_fits, unwarped
from typecv_tk.flow.pyramid import Level, Pyramid
from typecv_tk.flow.scanning import best_matches
from typecv_tk.flow.sparse import TrackStatus
from typecv_tk.kernels.flow import appearance, scanning
from typecv_tk.kernels.flow.sparse import CONVERGED, OUTCOME
from typecv_tk.kernels.types import i32, vec2
from typecv_tk.runtime import DeviceArray, upload, zeros

# A residual of twice a point's usual one means that part of it is hidden, unless both are small.
_UNUSUAL, _SMALL_RESIDUAL, _MEMORY_FRAMES = 2, 0.25, 10
# A point that turns up this far from where it is expected must fit nearly as well as usual.
_FAR_PX, _SMALL_FAR_RESIDUAL = 10, 0.1
_NEAR_PX = 2  # two places closer than this are one
_MAX_BEND = 0.3  # of a window's linear map, between what is expected and its fit
_LEAST_CORRELATION = 0.6  # of a match that is worth a fit
_WITNESSES = 128


class Pursuit:
    """Lucas–Kanade takes each point to the next frame, and its first appearance then places it.

    Places are complex numbers x + iy. A lost point's warp holds where it is thought to be.
    """

    def __init__(
        self,
        first: Pyramid,
        grey: np.ndarray,
        points: np.ndarray,
        window: int,
        max_residual: float,
        search_px: int,
    ):
        count, method = len(points), sparse.usual_method(window, grey)
        self._max_residual, self._search_px = max_residual, search_px
        self._spacing = max(round(window / (scanning.SIDE + 2)), 1)
        self._first, self._previous, self._starts = first[0], first, points
        self._slots = np.arange(count, dtype=np.int32)
        self._every_slot = upload(self._slots, i32)
        self._refits: DeviceArray = None  # while a frame is under way
        self._follower, self._looks = Follower(count, first, method), Looks(count, window)
        self._looks.remember(first[0], points, self._slots)
        still = follow(first[:1], first[:1], points, 0 * points, method)
        self._has_texture = still.fits[:, OUTCOME] == CONVERGED

        self._warps, self._ok = unwarped(points), self._has_texture
        self._places = _places(self._warps)
        self._velocities = np.zeros(count, np.complex64)
        self._coasted = self._places  # where each would be, had it kept its velocity
        self._usual = np.full(count, max_residual, np.float32)
        self._frames = 0
        self._status = np.where(self._ok, TrackStatus.OK, TrackStatus.FLAT_OR_EDGE).astype(np.uint8)

    def advance(self, current: Pyramid) -> None:
        """Set the device to work on the next frame. Call `report` before the one after."""
        starts = upload(self._places.view(np.float32).reshape(-1, 2), vec2)
        warps = upload(self._warps, appearance.Affine)  # now, since a copy waits for the kernels
        moves = self._follower.run(self._previous, current, starts, zeros(len(self._slots), vec2))
        self._refits = self._looks.start_fit(current[0], self._every_slot, warps, moves)
        self._previous = current

    def report(self) -> tuple[np.ndarray, np.ndarray]:
        """The points (N, 2) in the last frame, NaN for those not found, and their statuses."""
        if self._refits is not None:
            self._settle(self._previous[0], *read_fits(self._refits))
            self._refits = None
        places = np.where(self._ok, self._places, np.complex64(complex(np.nan, np.nan)))
        return places.view(np.float32).reshape(-1, 2), self._status

    def _settle(self, level: Level, warps: np.ndarray, residuals: np.ndarray) -> None:
        self._limits = (
            (_UNUSUAL * self._usual).clip(_SMALL_RESIDUAL, None).clip(0, self._max_residual)
        )
        self._coasted = self._coasted + self._velocities
        status = self._judge(level, slice(None), self._warps, warps, residuals, self._coasted)
        ok = (status == TrackStatus.OK) & self._ok

        lost = np.flatnonzero(~ok & self._has_texture)
        if len(lost):
            expected = self._carried(lost, np.flatnonzero(ok), warps)
            warps[lost], residuals[lost], status[lost] = self._recover(level, lost, expected)
        status[~self._has_texture] = TrackStatus.FLAT_OR_EDGE
        warps[~self._has_texture] = self._warps[~self._has_texture]

        ok, places, self._frames = status == TrackStatus.OK, _places(warps), self._frames + 1
        self._velocities = np.where(ok & self._ok, places - self._places, self._velocities)
        self._coasted = np.where(ok, places, self._coasted)
        self._usual += ok * (residuals - self._usual) / min(self._frames, _MEMORY_FRAMES)
        self._warps, self._places, self._ok, self._status = warps, places, ok, status

    def _judge(
        self,
        level: Level,
        rows: np.ndarray | slice,
        tried: np.ndarray,
        warps: np.ndarray,
        residuals: np.ndarray,
        expected: np.ndarray,
    ) -> np.ndarray:
        """The status of each of these fits, which started from the warps `tried`."""
        jumps = _places(warps) - expected
        is_usual = residuals <= np.maximum(_UNUSUAL * self._usual[rows], _SMALL_FAR_RESIDUAL)
        # Squeezed or sheared enough, an edge fits any other, such as that of what hides it.
        fits = (residuals <= self._limits[rows]) & (_bends(tried, warps) <= _MAX_BEND)
        fits &= is_usual | (np.abs(jumps) <= _FAR_PX)
        status = (~fits * TrackStatus.APPEARANCE).astype(np.uint8)
        status[~sparse.is_inside(warps[..., 2], level.size)] = TrackStatus.LEFT_IMAGE
        odd = np.flatnonzero((np.abs(jumps) > _NEAR_PX) & (status == TrackStatus.OK))
        if len(odd):
            twins = self._has_twin(self._slots[rows][odd], warps[odd], jumps[odd])
            status[odd[twins]] = TrackStatus.AMBIGUOUS
        return status

    def _has_twin(self, slots: np.ndarray, warps: np.ndarray, jumps: np.ndarray) -> np.ndarray:
        """Whether the first frame had a look-alike as far from each point as it has jumped."""
        back = np.linalg.solve(warps[..., :2], _pairs(jumps)[..., None])[..., 0]
        tried = unwarped(self._starts[slots] + back)
        fitted, residuals = self._looks.fit(self._first, slots, tried)
        stays = np.abs(_places(fitted) - _places(tried)) < _NEAR_PX
        is_other = np.hypot(*(fitted[..., 2] - self._starts[slots]).T) > _NEAR_PX
        return (residuals <= self._limits[slots]) & stays & is_other

    def _carried(self, lost: np.ndarray, found: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """The lost points' warps, had they shifted, turned and grown with the nearest found."""
        carried = self._warps[lost]
        if len(found) == 0:
            return carried
        found = found[:: 1 + len(found) // _WITNESSES]
        offsets = self._places[found] - self._places[lost, None]
        moves = _places(warps[found]) - self._places[found]
        weights = (offsets.real**2 + offsets.imag**2 + 400) ** -2
        weights /= weights.sum(axis=1, keepdims=True)
        centres = (weights * offsets).sum(axis=1)
        offsets -= centres[:, None]
        levers = weights * offsets.conj()
        # Witnesses within a few pixels of each other tell nothing of a turn.
        turns = (levers * moves).sum(axis=1) / ((levers * offsets).real.sum(axis=1) + 25)
        columns = carried[:, 0] + 1j * carried[:, 1]
        columns[:, :2] *= 1 + turns[:, None]
        columns[:, 2] += (weights * moves).sum(axis=1) - turns * centres
        return np.stack([columns.real, columns.imag], axis=1)

    def _recover(
        self, level: Level, lost: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Try where the others have taken each point, then around there, then along its own way."""
        warps, residuals = expected.copy(), np.zeros(len(lost), np.float32)
        is_inside = sparse.is_inside(expected[..., 2], level.size)
        status = np.where(is_inside, TrackStatus.APPEARANCE, TrackStatus.LEFT_IMAGE)
        carried, reach = _places(expected), self._search_px
        for centres, radius in (carried, 0), (carried, reach), (self._coasted[lost], reach):
            is_near = sparse.is_inside(_pairs(centres), level.size, margin_px=radius / 2)
            rows = np.flatnonzero((status != TrackStatus.OK) & is_near)
            tried = expected[rows]
            tried[..., 2] = _pairs(centres[rows])
            if radius:
                (tried[..., 2],), (scores,), _ = best_matches(
                    [(self._first, level)],
                    self._starts[lost[rows]],
                    tried[..., 2],
                    reaches=[radius],
                    spacing=self._spacing,
                    linear=tried[..., :2],
                )
                rows, tried = rows[scores > _LEAST_CORRELATION], tried[scores > _LEAST_CORRELATION]
            fitted, misfits = self._looks.fit(level, lost[rows], tried)
            verdicts = self._judge(level, lost[rows], tried, fitted, misfits, carried[rows])
            ok = verdicts == TrackStatus.OK
            status[rows[verdicts == TrackStatus.AMBIGUOUS]] = TrackStatus.AMBIGUOUS
            warps[rows[ok]], residuals[rows[ok]] = fitted[ok], misfits[ok]
            status[rows[ok]] = TrackStatus.OK
        return warps, residuals, status


def _bends(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The largest entry of after · before⁻¹ − I, over the linear parts of warps (N, 2, 3)."""
    # NumPy is many times faster on contiguous rows.
    (a, b, _, c, d, _), new = (warps.reshape(-1, 6).T.copy() for warps in (before, after))
    x, y = new[::3] - (a, c), new[1::3] - (b, d)
    largest = np.maximum(np.abs(x * d - y * c), np.abs(y * a - x * b)).max(axis=0)
    return largest / np.abs(a * d - b * c)


def _places(warps: np.ndarray) -> np.ndarray:
    places = np.empty(len(warps), np.complex64)
    places.real, places.imag = warps[:, 0, 2], warps[:, 1, 2]
    return places


def _pairs(places: np.ndarray) -> np.ndarray:
    return np.column_stack([places.real, places.imag])
