"""Decides whether a map's control points or fixes can place it, and says what they show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from typecv_tk.geometry.georeference import Georeference
from typecv_tk.geometry.similarity import Similarity
from typecv_tk.io.earth import Origin
from typecv_tk.sfm.georeferencing.bending import Bender
from typecv_tk.sfm.georeferencing.control import Marks
from typecv_tk.sfm.georeferencing.fitting import Fit
from typecv_tk.sfm.georeferencing.gps import Fixes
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
# The map is adjusted again, with firmer priors, while the scatter falls to this share or less.
MAX_ROUNDS, WORTHWHILE_SCATTER = 4, 0.7
# A map that the user has changed is still in place if its residuals have grown by less than this.
MAX_RESIDUAL_GROWTH = 1.25

Evidence = Fixes | Marks


@dataclass(frozen=True)
class Placer:
    """Places the solutions of one run. One that it cannot place keeps every bit."""

    views: Views
    keypoints: Keypoints
    cameras: Cameras
    survey: Survey | None

    def after(self, solution: Solution, earlier: Sequence[Solution], keep: bool) -> Solution:
        """A solution that may have grown from one of the `earlier`, which come largest first.

        It keeps that one's world. With `keep`, the first of them does not move.
        """
        if solution.placement:
            return solution
        base = next((own for own in earlier if np.isin(own.views, solution.views).any()), None)
        if base is None:
            return self.placed(solution)
        before = base.placement or Placement()
        if before.is_by_hand:
            return replace(solution, placement=before)
        shared = np.isin(solution.views, base.views)
        if before.georeference and np.array_equal(solution.poses[shared], base.poses):
            return self._in_place(solution, before.georeference)
        if keep and base is earlier[0]:
            reason = "the map has no georeference, as it was kept where it lay"
            return replace(solution, placement=Placement(reason * bool(self._evidence(solution))))
        return self.placed(solution, before.georeference and before.georeference.origin)

    def after_edit(self, solution: Solution, base: Solution) -> Solution:
        """The user's own version of `base` does not move. It may still lie where that did."""
        before = base.placement and base.placement.georeference
        if before:
            measured = self._in_place(solution, before)
            assert measured.placement and measured.placement.georeference
            now, then = (own.residuals_m for own in (measured.placement.georeference, before))
            if np.nanmedian(now) <= MAX_RESIDUAL_GROWTH * np.nanmedian(then):
                return measured
        detail = (base.placement or Placement()).detail and MOVED_BY_HAND
        return replace(solution, placement=Placement(detail, is_by_hand=True))

    def placed(self, solution: Solution, origin: Origin | None = None) -> Solution:
        """By the first evidence that suffices, about `origin` or else about its median point."""
        refusals = []
        for evidence in self._evidence(solution):
            found = self._placed_by(evidence, solution, origin)
            if isinstance(found, Solution):
                assert found.placement
                detail = "; ".join([found.placement.detail, *refusals])
                return replace(found, placement=found.placement._replace(detail=detail))
            refusals.append(f"the {evidence.noun} were set aside, as {found}")
            refusals += evidence.remarks() if isinstance(evidence, Marks) else []
        return replace(solution, placement=Placement("; ".join(refusals)))

    def _evidence(self, solution: Solution) -> list[Evidence]:
        fixes = Fixes(solution, self.views)
        marks = [Marks(solution, self.views, self.survey)] if self.survey else []
        return [*marks, *[fixes] * bool(len(fixes.places))]

    def _placed_by(
        self, evidence: Evidence, solution: Solution, given: Origin | None
    ) -> Solution | str:
        """Or why not."""
        count = len(np.unique(evidence.places[:, :2], axis=0))
        if count < evidence.least:
            return f"it takes {evidence.least} different places, and they give {count}"
        origin = given or Origin.among(evidence.places)
        levelling = upright(solution.poses, solution.points).R
        first = evidence.fit(solution, origin, levelling)
        if fault := _fault(first, evidence):
            return fault
        start, levelling_after = solution.moved(first.move), levelling @ first.move.R.T
        bender, points, fit = (
            Bender(start, self.keypoints, self.cameras),
            evidence.points(start),
            first,
        )
        targets = points - fit.errors_m
        for _ in range(MAX_ROUNDS):
            bent = bender.bent(points, targets, fit.weights, partial(evidence.priors, start))
            before, fit = fit, evidence.fit(bent, origin, levelling_after)
            bent = bent.moved(fit.move)
            targets = evidence.points(bent) - fit.errors_m
            if not (
                fit.weights.sum(axis=0) * WORTHWHILE_SCATTER**2 > before.weights.sum(axis=0)
            ).any():
                break
        if given is None:
            origin, bent = _centered(origin, bent)
        left_out_m = evidence.left_out_m(first, levelling) if isinstance(evidence, Marks) else {}
        by = "control points" if isinstance(evidence, Marks) else "gps"
        found = Georeference(by, origin, np.empty(0), fit.scale_sigma, fit.heading_sigma_deg)
        return self._in_place(bent, found, left_out_m, _remarks(fit, evidence))

    def _in_place(
        self,
        solution: Solution,
        known: Georeference,
        left_out_m: dict[str, float] | None = None,
        remarks: Sequence[str] = (),
    ) -> Solution:
        """With the residuals and the words for a solution that lies as `known` says."""
        if left_out_m is None:
            left_out_m = {p.name: p.left_out_m for p in known.control_points if p.used}
        marks = Marks(solution, self.views, self.survey) if self.survey else None
        points = marks.measured(solution, known.origin, left_out_m) if marks else ()
        if known.by == "gps":
            residuals_m = Fixes(solution, self.views).residuals_m(solution, known.origin)
            source = f"{np.isfinite(residuals_m).sum()} GPS fixes"
        else:
            residuals_m = np.array([point.residual_m for point in points])
            source = f"{sum(point.used for point in points)} of {len(points)} control points"
        found = replace(known, residuals_m=residuals_m, control_points=points)
        notes = [
            f"the map is in metres, east, north and up, by {source} (median residual"
            f" {_metres(np.nanmedian(residuals_m))}, scale ±{found.scale_sigma:.2%},"
            f" heading ±{found.heading_sigma_deg:.2f}°)",
            *remarks,
        ]
        if marks and (worst := found.worst):
            notes.append(
                f"the worst control point is {worst.name}, {_metres(worst.left_out_m)} off when left out"
            )
            notes += marks.remarks() if known.by != "gps" else []
        return replace(solution, placement=Placement("; ".join(notes), found))


def _fault(fit: Fit, evidence: Evidence) -> str | None:
    targets = fit.ties.targets[fit.inliers, :2]
    if len(np.unique(targets, axis=0)) < evidence.least:
        return f"fewer than {evidence.least} of them agree with the map"
    radius_m, claimed_m = np.sqrt(targets.var(axis=0).sum()), np.median(fit.ties.sigmas_m)
    within = f"they lie within about {_metres(radius_m)} of their middle"
    if fit.scatter_m > max(MAX_SCATTER_SHARE * radius_m, claimed_m):
        return (
            f"they disagree with the map: {within}, and stray from it by {_metres(fit.scatter_m)}"
        )
    if fit.scale_sigma > MAX_SCALE_SIGMA or fit.heading_sigma_deg > MAX_HEADING_SIGMA_DEG:
        return (
            f"they span too little to fix its scale and heading: {within}, and each may be"
            f" {_metres(max(claimed_m, fit.scatter_m))} off"
        )
    if fit.tilt_deg > MAX_TILT_DEG:
        return "they fit only the map's mirror image: east and north may be swapped"
    return None


def _remarks(fit: Fit, evidence: Evidence) -> list[str]:
    wild = (~fit.inliers).sum()
    counted = {
        f"{wild} of the {evidence.noun} were too far off to count": wild,
        "they have no heights, so heights count from the map's middle": np.isnan(
            fit.ties.targets[:, 2]
        ).all(),
    }
    return [*fit.remarks, *(remark for remark, applies in counted.items() if applies)]


def _centered(origin: Origin, solution: Solution) -> tuple[Origin, Solution]:
    """About its median point, where up is a slightly different way."""
    middle = np.median(solution.points, axis=0)
    new = Origin(*origin.places(middle[None])[0].tolist())
    turn = new.axes @ origin.axes.T
    return new, solution.moved(Similarity(1.0, turn, -turn @ middle))


def _metres(length_m: float) -> str:
    """Roughly. The distance of a wild fix, such as one at 0° N, could tell the place."""
    if length_m >= 1000:
        return "over 1 km"
    return f"{length_m:.0f} m" if length_m >= 10 else f"{length_m:.2g} m"
