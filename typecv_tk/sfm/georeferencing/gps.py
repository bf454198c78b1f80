"""The GPS fixes of a map's views, as evidence of where it lies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.geometry.bundle.problem import Blocks, Prior, Term
from typecv_tk.io.earth import Origin
from typecv_tk.io.fixes import table_of
from typecv_tk.sfm.georeferencing.fitting import Fit, Ties, best_fit, level_fit
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.mapping.solution import Solution

# After such a pause a receiver has been off, and its heights start anew.
MAX_PAUSE_S = 300
MAX_LAG_S, MAX_LAG_M = 4.0, 40.0
# A lag is believed if it lowers the misfit by this much.
MIN_LAG_GAIN = 0.7


class Fixes:
    """Those of the solution's views numbered `views`, by source and then in order of time."""

    noun, least = "GPS fixes", 5

    def __init__(self, solution: Solution, all_views: Views):
        fixes = [all_views.frames[view].fix for view in solution.views]
        views = np.flatnonzero([fix is not None for fix in fixes])
        table, sources = table_of(filter(None, fixes)), all_views.sources[solution.views[views]]
        order = np.lexsort((table[:, 4], sources))
        self.views, self.places = views[order], table[order, :3]
        self._sigmas_m, self._times_s = table[order, 3:].T
        starts = np.diff(sources[order], prepend=-1) > 0
        starts[1:] |= np.diff(self._times_s) > MAX_PAUSE_S
        self._runs = np.cumsum(starts) - 1

    def fit(self, solution: Solution, origin: Origin, levelling: np.ndarray) -> Fit:
        # A receiver's error changes slowly, so n fixes in a row are worth about √n.
        shares = np.bincount(self._runs)[self._runs] ** -0.5
        points = self.points(solution)
        ties = Ties(points, origin.local(self.places), self._sigmas_m, shares, self._runs)
        found = best_fit(ties, levelling)
        if found.misfit > MIN_LAG_GAIN and np.isfinite(self._times_s).all():
            steps = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1)
            clocks = {"s": (self._times_s, MAX_LAG_S)}
            clocks["m"] = found.move.scale * np.cumsum(steps), MAX_LAG_M
            goal = found.misfit - MIN_LAG_GAIN
            for unit, (clock, reach) in clocks.items():
                lag, lagging = _best_lag(ties, levelling, clock, reach)
                if lagging.misfit < goal:
                    way = "lag behind" if lag > 0 else "run ahead of"
                    remark = f"they {way} the camera by {abs(lag):.2g} {unit}"
                    found, goal = replace(lagging, remarks=(remark,)), lagging.misfit
        return found

    def points(self, solution: Solution) -> np.ndarray:
        return centers(solution.poses)[self.views]

    def priors(
        self, solution: Solution, families: Sequence[Blocks], errors: np.ndarray, roots: np.ndarray
    ) -> list[Prior]:
        return [Prior(errors, [Term(families[0], self.views[:, None], np.arange(3, 6), roots)])]

    def residuals_m(self, solution: Solution, origin: Origin) -> np.ndarray:
        """By view."""
        residuals = np.full(solution.size, np.nan)
        errors = self.points(solution) - origin.local(self.places)
        residuals[self.views] = np.linalg.norm(np.nan_to_num(errors), axis=1)
        return residuals


def _best_lag(
    ties: Ties, levelling: np.ndarray, clock: np.ndarray, reach: float
) -> tuple[float, Fit]:
    """On a grid, and twice more on a finer one about its best."""
    lag = 0.0
    for step, count in ((reach / 8, 8), (reach / 32, 2), (reach / 128, 2)):
        lags = (lag + step * np.arange(-count, count + 1)).tolist()
        fits = ((own, level_fit(_late(ties, clock, own), levelling)) for own in lags)
        lag, fit = min(fits, key=lambda tried: tried[1].misfit)
    return lag, fit


def _late(ties: Ties, clock: np.ndarray, lag: float) -> Ties:
    """With each camera where it was `lag` earlier. Beyond its ends a path goes straight on."""
    points = ties.points.copy()
    for run in range(ties.runs[-1] + 1):
        own = np.flatnonzero(ties.runs == run)
        ticks, firsts = np.unique(clock[own], return_index=True)
        if len(ticks) > 1:
            path, earlier = ties.points[own[firsts]], clock[own] - lag
            legs = (ticks.searchsorted(earlier) - 1).clip(0, len(ticks) - 2)
            along = (earlier - ticks[legs]) / np.diff(ticks)[legs]
            points[own] = path[legs] + along[:, None] * np.diff(path, axis=0)[legs]
    return replace(ties, points=points)
