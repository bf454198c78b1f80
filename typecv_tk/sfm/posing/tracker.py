"""Places the frames of one video in one map, a batch at a time.

Every frame of a batch starts at once, from its nearest placed neighbour. One that fails tries again
when a nearer one has been placed, so poses spread from the keyframes as far as the pictures allow.
"""

from collections.abc import Sequence

import numpy as np

from typecv_tk.kernels.lenses.columns import FX
from typecv_tk.runtime import on_device
from typecv_tk.sfm.posing.aligning import align
from typecv_tk.sfm.posing.anchors import Anchors
from typecv_tk.sfm.posing.carrying import carry
from typecv_tk.sfm.posing.fitting import fit, resect
from typecv_tk.sfm.posing.shots import Shot, small_of, waiting_count
from typecv_tk.sfm.posing.viewpoints import VIEWPOINT, Sightings, between, project, viewpoints_of

# So many points of each keyframe give a first pose, which so many and such a share must agree on.
CARRIED_POINTS, MIN_CARRIED, MIN_CARRIED_SHARE = 48, 8, 0.15
CARRIED_ERROR_PX, MAX_TRIALS = 4.0, 512
ROUGH_SCALES_PX, FINE_SCALES_PX = (8, 2), (2, 0.5)
# A frame is placed if so many of the patches offered, and such a share, fit within the error.
MIN_INLIERS, MIN_INLIER_SHARE, MAX_ERROR_PX = 15, 0.1, 2.0
# With a smaller share it may be blurred, and its small picture is tried too. That is less
# exact, so it must find so many times as many.
SHARP_SHARE, SMALL_HANDICAP = 0.3, 2
MAX_ALIGNMENTS = 3
# Its points must also hold its direction to this, for each pixel by which they err.
MAX_TURN_SIGMA_RAD = np.radians(2)
# A frame tries again when its neighbour is half as far as before, or at any gain within this.
NEAR_FRAMES = 3

# An attempt starts from the placed neighbour before or after. It expects the camera to move
# steadily from one to the other, or else, as at a cut or a sudden start, to have stayed.
_SIDES, _IS_STEADY = np.array([0, 1, 0, 1]), np.array([True, True, False, False])


class Tracker:
    """`placed` has the viewpoint of each frame so far that has one, by number."""

    def __init__(self, anchors: Anchors):
        self._anchors = anchors
        self.placed = dict(zip(anchors.indices.tolist(), anchors.viewpoints, strict=True))
        # The last frame placed and those after it, with the gaps over which each attempt failed.
        self._held: list[Shot] = []
        self._failed_gaps = np.empty((0, len(_SIDES)))

    @on_device
    def add(self, batch: Sequence[Shot]) -> None:
        new = [shot for shot in batch if not shot.is_corrupt]
        shots = self._held + new
        if not shots:
            return
        failed_gaps = np.vstack([self._failed_gaps, np.full((len(new), len(_SIDES)), np.inf)])
        outer = self._keyframes_beside(shots[0].frame, shots[-1].frame)
        while self._attempt(shots, outer, failed_gaps):
            pass
        last = [n for n, shot in enumerate(shots) if shot.frame in self.placed][-1:]
        waiting = range(max(last, default=-1) + 1, len(shots))
        kept = [*last, *waiting[-waiting_count(self._anchors.frames[0]) :]]
        self._held, self._failed_gaps = [shots[n] for n in kept], failed_gaps[kept]

    def finish(self) -> None:
        self._held.clear()

    def _keyframes_beside(self, first: int, last: int) -> list[Shot]:
        """The nearest before the first of these frames, and after the last."""
        numbers = self._anchors.indices.searchsorted([first, last + 1]) - (1, 0)
        frames = [self._anchors.frames[n] for n in numbers.clip(0, len(self._anchors.frames) - 1)]
        return [Shot(f.index or 0, f.time or 0, f.finest, small_of(f.finest, f)) for f in frames]

    def _attempt(self, shots: list[Shot], outer: list[Shot], failed_gaps: np.ndarray) -> bool:
        """Try each frame that has something new to start from. Whether there was any."""
        by_frame = {s.frame: s for s in (*outer, *shots) if s.frame in self.placed}
        known = np.array(sorted(by_frame))
        rows = np.array([n for n, s in enumerate(shots) if s.frame not in self.placed], int)
        frames = np.array([shots[row].frame for row in rows], int)
        neighbours = known[(known.searchsorted(frames)[:, None] + (-1, 0)).clip(0, len(known) - 1)]
        gaps = (frames[:, None] - neighbours)[:, _SIDES] * (1 - 2 * _SIDES)
        before = failed_gaps[rows]
        is_due = (gaps > 0) & (gaps < before) & ((2 * gaps <= before) | (gaps <= NEAR_FRAMES))
        is_due[neighbours[:, 0] == neighbours[:, 1]] &= _IS_STEADY
        due = np.flatnonzero(is_due.any(axis=1))
        if not len(due):
            return False
        kinds = np.where(is_due, gaps, np.inf)[due].argmin(axis=1)
        failed_gaps[rows[due], kinds] = gaps[due, kinds]

        targets = [shots[row] for row in rows[due]]
        near, far = (
            neighbours[due, sides].tolist() for sides in (_SIDES[kinds], 1 - _SIDES[kinds])
        )
        sources, others = ([by_frame[frame] for frame in own] for own in (near, far))
        start, now, end = (np.array([s.time for s in own]) for own in (sources, targets, others))
        shares = np.divide(now - start, end - start, np.zeros(len(due)), where=end != start)
        ends = (np.array([self.placed[frame] for frame in own], VIEWPOINT) for own in (near, far))
        origins = next(ends)
        guesses = between(origins, next(ends), shares * _IS_STEADY[kinds])
        rough, is_found = self._carried(sources, origins, targets, guesses)
        self._settle([targets[n] for n in np.flatnonzero(is_found)], rough[is_found])
        return True

    def _carried(
        self, sources: list[Shot], origins: np.ndarray, targets: list[Shot], guesses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A rough viewpoint for each target, and flags for those that enough points agree on."""
        anchors, count = self._anchors, len(targets)
        times = np.array([shot.time for shot in targets])
        rows, views, _ = anchors.offered(anchors.lent, times, CARRIED_POINTS)
        numbers = anchors.lent.numbers[rows]
        starts, in_source = project(origins, views, anchors.points[numbers])
        expected, in_target = project(guesses, views, anchors.points[numbers])
        is_seen = in_source & in_target
        offered = Sightings(views, numbers, starts, np.ones(len(rows))).where(is_seen)
        smalls = ([shot.small for shot in own] for own in (sources, targets))
        ends, is_found = carry(
            next(smalls),
            next(smalls),
            anchors.size,
            offered.views,
            offered.pixels,
            expected[is_seen],
        )
        seen = offered._replace(pixels=ends).where(is_found)
        needed = np.maximum(MIN_CARRIED, MIN_CARRIED_SHARE * offered.counts(count))
        # A rigid pose only approximates a frame with a zoom or a skew of its own.
        max_error_px = CARRIED_ERROR_PX * (2 if anchors.sigmas else 1)
        found = resect(guesses["lens"], anchors.points, seen, max_error_px, MAX_TRIALS, needed)
        is_posed = found.counts >= needed
        rough = guesses.copy()
        rough[is_posed] = viewpoints_of(found.models, guesses["lens"], guesses["motion"])[is_posed]
        if anchors.sigmas:
            seen = seen.where(is_posed[seen.views])
            rough = fit(rough, anchors.points, seen, anchors.sigmas, ROUGH_SCALES_PX).viewpoints
        return rough, is_posed

    def _settle(self, shots: list[Shot], rough: np.ndarray) -> None:
        """Place those that the keyframes' own patches confirm."""
        anchors, (best, shares) = self._anchors, np.zeros((2, len(shots)))

        def confirm(rows: np.ndarray, small: bool) -> np.ndarray:
            """Gives those that it moved so far that patches may have been missed."""
            own, start = [shots[row] for row in rows], rough[rows]
            seen, offered = align(anchors, anchors.lent, own, start, small=small)
            found = fit(start, anchors.points, seen, anchors.sigmas, FINE_SCALES_PX)
            inliers = seen.where(found.errors_px <= MAX_ERROR_PX).counts(len(rows))
            is_firm = inliers >= np.maximum(MIN_INLIERS, MIN_INLIER_SHARE * offered)
            is_firm &= found.sigmas[:, :3].max(axis=1) <= MAX_TURN_SIGMA_RAD
            is_firm &= inliers > best[rows] * (SMALL_HANDICAP if small else 1)
            for n, row in zip(np.flatnonzero(is_firm), rows[is_firm], strict=True):
                self.placed[own[n].frame] = rough[row] = found.viewpoints[n]
                best[row], shares[row] = inliers[n], inliers[n] / offered[n]
            turns = np.abs(found.viewpoints["R"] - start["R"]).max(axis=(1, 2))
            return rows[is_firm & (turns * start["lens"][:, FX] > MAX_ERROR_PX)]

        for small in (False, True):
            rows = np.flatnonzero(shares < SHARP_SHARE)
            for _ in range(MAX_ALIGNMENTS):
                rows = confirm(rows, small) if len(rows) else rows
