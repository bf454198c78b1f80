"""Decides whether a map's control points or fixes can place it, and says what they show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.geometry.georeference import FAR_M, Georeference
from typecv_tk.geometry.similarity import Similarity
from typecv_tk.io.earth import Origin
from typecv_tk.sfm.georeferencing.bending import Bender
from typecv_tk.sfm.georeferencing.control import Marks
from typecv_tk.sfm.georeferencing.fitting import Fit, level_fit
from typecv_tk.sfm.georeferencing.gps import MAX_FIX_MISS_M, Fixes
from typecv_tk.sfm.ingest.survey import Survey
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.mapping.solution import MOVED_BY_HAND, Placement, Solution
from typecv_tk.sfm.mapping.upright import upright
from typecv_tk.sfm.matching.keypoints import Keypoints

MAX_SCALE_SIGMA, MAX_HEADING_SIGMA_DEG = 0.05, 3.0
# Places that stray from the map by more than this share of their own radius have another shape.
MAX_SCATTER_SHARE = 0.15
MAX_TILT_DEG = 110
# The map is adjusted again while the weight of any prior grows by this factor.
MAX_ROUNDS, WORTHWHILE_GAIN = 6, 1.5
# Evidence is as good as it claims if it scatters by no more than so many times that.
MAX_SCATTER_RATIO = 1.5
# One scatter is plainly larger than another if it is so many times that.
PLAIN_RATIO = 5.0

_MIRRORED = "they fit only the map's mirror image: east and north may be swapped"

Evidence = Fixes | Marks


@dataclass(frozen=True)
class Placer:
    """Places the solutions of one run. One that it cannot place keeps every bit."""

    views: Views
    keypoints: Keypoints
    cameras: Cameras
    survey: Survey | None

    def after(
        self, solution: Solution, earlier: Sequence[Solution], keep: bool = False
    ) -> Solution:
        """A solution that may have come of one of the `earlier`, which are largest first.

        It keeps that one's origin. With `keep`, the first of them does not move.
        """
        if solution.placement:
            return solution
        base = next((own for own in earlier if np.isin(own.views, solution.views).any()), None)
        if base is None:
            return self.placed(solution)
        if base.is_by_hand:
            return replace(solution, placement=base.placement)
        if known := base.georeference:
            if np.array_equal(solution.poses[np.isin(solution.views, base.views)], base.poses):
                return self._described(solution, self._measured(solution, known))
            return self.placed(solution, known.origin)
        if keep and base is earlier[0] and self._evidence(solution):
            detail = "the map has no georeference, as it was kept where it lay"
            return replace(solution, placement=Placement(detail))
        return self.placed(solution)

    def after_edit(self, solution: Solution, base: Solution) -> Solution:
        """The user's own version of `base` does not move. It may still lie where that did."""
        if (known := base.georeference) and _is_near(solution, base):
            return self._described(solution, self._measured(solution, known))
        detail = (base.placement or Placement()).detail and MOVED_BY_HAND
        return replace(solution, placement=Placement(detail, is_by_hand=True))

    def placed(self, solution: Solution, origin: Origin | None = None) -> Solution:
        """By the first evidence that suffices, about `origin` or else about its median point."""
        notes = []
        for evidence in self._evidence(solution):
            levelling = upright(solution.poses, solution.points).R
            if not (fault := _shortage(evidence)):
                about = origin or Origin.among(evidence.places)
                first = evidence.fit(solution, about, levelling)
                fault = _fault(first, evidence, levelling)
            if fault:
                notes += [f"the {evidence.noun} were set aside, as {fault}", *evidence.remarks()]
                continue
            found, fit = self._adjusted(solution, evidence, first, about, levelling)
            if origin is None:
                about, found = _centered(about, found)
            sigmas = fit.scale_sigma, fit.heading_sigma_deg
            known = Georeference(evidence.name, about, np.empty(0), *sigmas)
            known = self._measured(found, known, evidence.left_out_m(first, fit, levelling))
            return self._described(found, known, [*_remarks(fit, evidence), *notes])
        if origin and not notes:
            notes = ["the views that placed the map on Earth are gone"]
        return replace(solution, placement=Placement("; ".join(notes)))

    def _evidence(self, solution: Solution) -> list[Evidence]:
        fixes = Fixes(solution, self.views)
        marks = [Marks(solution, self.views, self.survey)] if self.survey else []
        return [*marks, fixes] if len(fixes.places) else [*marks]

    def _adjusted(
        self,
        solution: Solution,
        evidence: Evidence,
        first: Fit,
        origin: Origin,
        levelling: np.ndarray,
    ) -> tuple[Solution, Fit]:
        """In metres. As a bend comes out of the map, the evidence proves better and weighs more.

        Evidence that is worse than it claims, and no better for the bend, only places the map.
        """
        start = bent = solution.moved(first.move)
        levelling, fit = levelling @ first.move.R.T, first
        bender, points = Bender(start, self.keypoints, self.cameras), evidence.points(start)
        for _ in range(MAX_ROUNDS):
            targets, pulls = evidence.points(bent) - fit.errors_m, fit.pulls
            bent = bender.bent(points, targets, pulls, partial(evidence.priors, start))
            fit = evidence.fit(bent, origin, levelling)
            bent = bent.moved(fit.move)
            if (fit.pulls <= WORTHWHILE_GAIN * pulls).all():
                break
        has_gained = (fit.weights.sum(axis=0) > WORTHWHILE_GAIN * first.weights.sum(axis=0)).any()
        is_as_claimed = fit.scatter_m <= MAX_SCATTER_RATIO * np.median(fit.ties.sigmas_m)
        return (bent, fit) if has_gained or is_as_claimed else (start, first)

    def _measured(
        self, solution: Solution, known: Georeference, left_out_m: dict[str, float] | None = None
    ) -> Georeference:
        """With the residuals of a solution that lies as `known` says."""
        if left_out_m is None:
            left_out_m = {p.name: p.left_out_m for p in known.control_points if p.used}
        marks = Marks(solution, self.views, self.survey) if self.survey else None
        points = marks.measured(solution, known.origin, left_out_m) if marks else ()
        residuals_m = (
            Fixes(solution, self.views).residuals_m(solution, known.origin)
            if known.by == "gps"
            else np.array([point.residual_m for point in points])
        )
        return replace(known, residuals_m=residuals_m, control_points=points)

    def _described(
        self, solution: Solution, known: Georeference, remarks: Sequence[str] = ()
    ) -> Solution:
        notes = _summary(known)
        miss_m = Fixes(solution, self.views).level_miss_m(solution, known.origin)
        if known.by != "gps" and miss_m > MAX_FIX_MISS_M:
            notes.append(
                f"its GPS fixes lie {_metres(miss_m)} from where the control points put it: check"
                " the list's coordinate system, zone and unit"
            )
        return replace(solution, placement=Placement("; ".join([*notes, *remarks]), known))


def _summary(known: Georeference) -> list[str]:
    used, count = sum(point.used for point in known.control_points), len(known.control_points)
    fixes = np.isfinite(known.residuals_m).sum()
    source = f"{fixes} GPS fixes" if known.by == "gps" else f"{used} of {count} control points"
    notes = [
        f"the map is in metres, east, north and up, by {source} (median residual"
        f" {_metres(np.nanmedian(known.residuals_m))}, scale ±{known.scale_sigma:.2%},"
        f" heading ±{known.heading_sigma_deg:.2f}°)"
    ]
    if worst := known.worst:
        off = _metres(worst.left_out_m)
        notes.append(f"the worst control point is {worst.name}, {off} off when left out")
    return notes


def _is_near(solution: Solution, base: Solution) -> bool:
    """Whether its cameras have moved by no more than the georeference is uncertain anyway."""
    assert base.georeference
    before = centers(base.poses)
    moved_m = np.median(np.linalg.norm(centers(solution.poses) - before, axis=1))
    return moved_m <= base.georeference.scale_sigma * np.sqrt(before.var(axis=0).sum())


def _shortage(evidence: Evidence) -> str | None:
    count = len(np.unique(evidence.places[:, :2], axis=0))
    reason = f"it takes {evidence.least} different places, and they give {count}"
    return reason if count < evidence.least else None


def _fault(fit: Fit, evidence: Evidence, levelling: np.ndarray) -> str | None:
    if _are_swapped(fit, evidence.places, levelling):
        return _MIRRORED
    targets = fit.ties.targets[fit.inliers, :2]
    if len(np.unique(targets, axis=0)) < evidence.least:
        return f"fewer than {evidence.least} of them agree with the map"
    radius_m, claimed_m = np.sqrt(targets.var(axis=0).sum()), np.median(fit.ties.sigmas_m)
    extent = f"their radius is {_metres(radius_m)}"
    if fit.scatter_m > max(MAX_SCATTER_SHARE * radius_m, claimed_m):
        return f"they disagree with the map: {extent}, and they stray by {_metres(fit.scatter_m)}"
    if fit.scale_sigma > MAX_SCALE_SIGMA or fit.heading_sigma_deg > MAX_HEADING_SIGMA_DEG:
        return (
            f"they span too little to fix its scale and heading: {extent}, and each may be"
            f" {_metres(max(claimed_m, fit.scatter_m))} off"
        )
    return _MIRRORED if fit.tilt_deg > MAX_TILT_DEG else None


def _are_swapped(fit: Fit, places: np.ndarray, levelling: np.ndarray) -> bool:
    """Whether they fit far better with east for north, or latitude for longitude.

    A few of a mirror image's places may well fit by chance, and the rest then pass for wild.
    """
    if fit.scatter_m <= PLAIN_RATIO * np.median(fit.ties.sigmas_m):
        return False
    readings, swapped = [fit.ties.targets[:, [1, 0, 2]]], places[:, [1, 0, 2]]
    if (np.abs(swapped[:, 0]) <= 90).all():
        readings.append(Origin.among(swapped).local(swapped))
    others = (level_fit(replace(fit.ties, targets=own), levelling) for own in readings)
    least = min(other.scatter_m / other.move.scale for other in others)
    return PLAIN_RATIO * least < fit.scatter_m / fit.move.scale


def _remarks(fit: Fit, evidence: Evidence) -> list[str]:
    remarks = [*fit.remarks, *evidence.remarks()]
    if wild := (~fit.inliers).sum():
        remarks.append(f"{wild} of the {evidence.noun} lay too far off to count")
    level_m = max(fit.scatter_m, np.median(fit.ties.sigmas_m))
    if fit.height_scatter_m > 2 * PLAIN_RATIO * level_m:
        remarks.append(
            f"the heights of the {evidence.noun} stray from the map by"
            f" {_metres(fit.height_scatter_m)}, so its own heights and tilt are in doubt: check"
            " their values and unit"
        )
    if np.isnan(fit.ties.targets[:, 2]).all():
        remarks.append(f"the {evidence.noun} have no heights, so the map's are only relative")
    return remarks


def _centered(origin: Origin, solution: Solution) -> tuple[Origin, Solution]:
    """About its median point, where up is a slightly different way."""
    middle = np.median(solution.points, axis=0)
    new = Origin(*origin.places(middle[None])[0].tolist())
    turn = new.axes @ origin.axes.T
    return new, solution.moved(Similarity(1.0, turn, -turn @ middle))


def _metres(length_m: float) -> str:
    if length_m >= FAR_M:
        return "over 1 km"
    return f"{length_m:.0f} m" if length_m >= 10 else f"{length_m:.2g} m"
