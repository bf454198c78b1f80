"""Where a GPS receiver says that it was. A place on Earth is private, so none of this prints."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

# A log says nothing of a longer gap between its fixes, nor of a time further past its ends.
MAX_GAP_S, MAX_OVERHANG_S = 2.5, 0.1
# A drone sees the whole sky, and smooths its fixes with its other sensors.
DRONE_SIGMA_M = 1.0


@dataclass(frozen=True, repr=False)
class Fix:
    """On WGS 84. `sigma_m` is the error to expect along each level axis.

    Heights and times are on the receiver's own scales, so only their differences are sure.
    """

    latitude_deg: float
    longitude_deg: float
    height_m: float | None
    sigma_m: float
    time_s: float | None

    @property
    def is_on_earth(self) -> bool:
        """A receiver without a lock writes zeros, or numbers out of range."""
        in_range = abs(self.latitude_deg) <= 90 and abs(self.longitude_deg) <= 180
        is_finite = all(math.isfinite(n or 0) for n in (self.height_m, self.sigma_m, self.time_s))
        return in_range and is_finite and bool(self.latitude_deg or self.longitude_deg)

    def __repr__(self) -> str:
        return "Fix(<private>)"


def table_of(fixes: Iterable[Fix]) -> np.ndarray:
    """A row (N, 5) for each fix, with NaN for what it lacks."""
    return np.array([tuple(vars(fix).values()) for fix in fixes], float).reshape(-1, 5)


def fixes_at(log: Iterable[Fix], times_s: Iterable[float]) -> list[Fix | None]:
    """The fixes of a video's log at these times, or None where it has none."""
    by_time = {fix.time_s: fix for fix in log if fix.is_on_earth}
    rows = table_of(by_time.values())
    rows = rows[np.argsort(rows[:, -1])]

    def at(time_s: float) -> Fix | None:
        after = int(rows[:, -1].searchsorted(time_s))
        near = rows[max(after - 1, 0) : after + 1].copy()
        if len(near) < 2 or np.ptp(near[:, -1]) > MAX_GAP_S:
            near = near[np.abs(near[:, -1] - time_s) <= MAX_OVERHANG_S]
        if not len(near):
            return None
        near[:, 1] = np.unwrap(near[:, 1], period=360)
        latitude, longitude, height_m, sigma_m, _ = (
            float(np.interp(time_s, near[:, -1], column)) for column in near.T
        )
        known_height_m = None if math.isnan(height_m) else height_m
        return Fix(latitude, math.remainder(longitude, 360), known_height_m, sigma_m, time_s)

    return [at(time_s) for time_s in times_s]
