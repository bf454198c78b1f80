"""What each side made of a set, and the table that sets them side by side."""

from dataclasses import dataclass, replace
from statistics import geometric_mean

import numpy as np

# A run is sound if its largest map and its error are within these factors of the best run's.
SOUND_SIZE, SOUND_ERROR = 0.9, 10
COLUMNS = (
    "Set", "Frames given", "Mapped: ours / COLMAP", "Call, s", "Ratio", "Whole job, s", "Ratio",
    "Median error", "Worst error",
)  # fmt: skip
HEADER = f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|"


@dataclass(frozen=True)
class Outcome:
    """`mapped` counts each map's views, largest first. The errors are that map's, or NaN."""

    mapped: list[int]
    median_error: float
    worst_error: float
    call_s: float
    job_s: float = np.nan

    def __str__(self):
        return (
            f"{_counts(self.mapped)} views, call {self.call_s:.2f} s, whole job {self.job_s:.2f} s,"
            f" median error {self.median_error:.6f}, worst {self.worst_error:.6f}"
        )


def best_of(outcomes):
    """The maps of the most accurate run, with the times of the quickest sound one."""
    most = max(outcome.mapped[0] for outcome in outcomes)
    whole = [outcome for outcome in outcomes if outcome.mapped[0] >= SOUND_SIZE * most]
    best = min(whole, key=lambda o: (np.nan_to_num(o.median_error), -o.mapped[0]))
    sound = [o for o in whole if not o.median_error > SOUND_ERROR * best.median_error]
    return replace(best, call_s=min(o.call_s for o in sound), job_s=min(o.job_s for o in sound))


def row(name, given, ours, theirs):
    def both(field, text):
        return " / ".join(text(getattr(side, field)) if side else "none" for side in (ours, theirs))

    def ratio(field):
        return _digits(getattr(theirs, field) / getattr(ours, field), 2) if theirs else "–"

    cells = [name, str(given), both("mapped", _counts)]
    for field in "call_s", "job_s":
        cells += [both(field, lambda seconds: _digits(seconds, 3)), ratio(field)]
    for field in "median_error", "worst_error":
        cells.append(both(field, lambda error: _digits(error, 2)))
    return f"| {' | '.join(cells)} |"


def mean_ratios(sides):
    """Over pairs of our outcome and COLMAP's."""
    for label, field in ("call", "call_s"), ("whole job", "job_s"), ("error", "median_error"):
        ratios = [getattr(them, field) / getattr(us, field) for us, them in sides if them]
        if ratios := [ratio for ratio in ratios if np.isfinite(ratio)]:
            yield (
                f"{label}, COLMAP over ours, {len(ratios)} sets: {min(ratios):.2f} to"
                f" {max(ratios):.2f}, geometric mean {geometric_mean(ratios):.2f}"
            )


def _counts(mapped):
    return " + ".join(map(str, mapped)) or "0"


def _digits(value, count):
    if np.isnan(value):
        return "–"
    return f"{value:.{max(0, count - 1 - int(np.floor(np.log10(value))))}f}"
