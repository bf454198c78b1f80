"""The control points that a map's views show, as evidence of where it lies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from typecv_tk import lenses, segments
from typecv_tk.camera import centers, residuals_px
from typecv_tk.geometry.bundle.problem import LENS, POSE, Blocks, Prior, Term
from typecv_tk.geometry.georeference import ControlPoint
from typecv_tk.geometry.triangulation import Observed, Triangulation, triangulate_tracks
from typecv_tk.io.earth import Origin
from typecv_tk.kernels.lenses.columns import FX, FY
from typecv_tk.sfm.georeferencing.fitting import Fit, Ties, best_fit, refined
from typecv_tk.sfm.ingest.survey import Survey
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.mapping.solution import Solution

# In analysis pixels: a mark further off is on another thing, and none is surer than the second.
MAX_MARK_ERROR_PX, MARK_SIGMA_PX = 6.0, 0.1
MIN_ANGLE_DEG = 1.0
MAX_LINES_NAMED = 8
_NUDGE = 1e-6


class _Sighting(NamedTuple):
    """How a point `follows` (3, M, 2) its residuals in some `views`, and how those (M, 2, 6)
    change with each kind of block."""

    views: np.ndarray
    follows: np.ndarray
    by_kind: dict[int, np.ndarray]


class Marks:
    """The marks in a solution's views, by point. The points that they locate have `places`."""

    noun, least = "control points", 3

    def __init__(self, solution: Solution, all_views: Views, survey: Survey):
        numbers = {view: number for number, view in enumerate(solution.views.tolist())}
        marks = sorted(
            (mark.point, numbers[view], mark.x, mark.y, mark.line)
            for view, mark in survey.marks_by_view(all_views)
            if view in numbers
        )
        table = np.reshape(marks, (-1, 5))
        points, self._views, self._lines = table[:, [0, 1, 4]].T.astype(int)
        seen, self._owners, counts = np.unique(points, return_inverse=True, return_counts=True)
        self.names = [survey.control.names[point] for point in seen]
        self._offsets, self._all_places = segments.offsets_of(counts), survey.control.places[seen]
        frames = [all_views.frames[view] for view in solution.views[self._views]]
        zooms = [np.divide(frame.grey.shape[::-1], frame.source_size) for frame in frames]
        self._pixels = lenses.zoomed(table[:, 2:4], np.reshape(zooms, (-1, 2)))
        self._absent = len(survey.control.marks) - len(marks)
        first = self._triangulated(solution, np.ones(len(marks), bool), MAX_MARK_ERROR_PX)
        self._is_located, self._agrees = first.ok, first.inliers
        misses_px = first.errors_px[first.inliers]
        self._sigma_px = max(float(misses_px.sum()) / max(len(misses_px), 1), MARK_SIGMA_PX)
        self.places = self._all_places[first.ok]

    def points(self, solution: Solution) -> np.ndarray:
        return self._triangulated(solution, self._agrees, 1e6).points[self._is_located]

    def fit(self, solution: Solution, origin: Origin, levelling: np.ndarray) -> Fit:
        points, targets = self.points(solution), origin.local(self.places)
        rough_scale = _radius(targets[:, :2]) / _radius(points @ levelling[:2].T)
        per_px = [np.linalg.norm(follows) for _, follows, _ in self._sightings(solution)]
        sigmas_m = self._sigma_px * rough_scale * np.array(per_px)
        alone = np.ones(len(points)), np.zeros(len(points), int)
        return best_fit(Ties(points, targets, sigmas_m, *alone), levelling)

    def priors(
        self, solution: Solution, families: Sequence[Blocks], errors: np.ndarray, roots: np.ndarray
    ) -> list[Prior]:
        """A point is no unknown of the adjuster's, but follows the views that mark it."""
        priors = []
        for (views, follows, by_kind), error, root in zip(
            self._sightings(solution), errors, roots, strict=True
        ):
            terms = []
            for family in families:
                if family.kind in by_kind and (family.of_view[views] >= 0).all():
                    weights = np.einsum("a,amk,mku->amu", root, follows, by_kind[family.kind])
                    terms.append(Term(family, family.of_view[views, None], np.arange(6), weights))
            priors.append(Prior(error[:, None, None], terms))
        return priors

    def _sightings(self, solution: Solution) -> Iterator[_Sighting]:
        located = np.flatnonzero(self._is_located)
        for owner, point in zip(located, self.points(solution), strict=True):
            own = self._agrees & (self._owners == owner)
            yield _sighting(solution, self._views[own], point, self._pixels[own])

    def left_out_m(self, fit: Fit, levelling: np.ndarray) -> dict[str, float]:
        """For each point that the fit used, its error under a fit of the others that it used."""
        ties, located, found = fit.ties, np.flatnonzero(self._is_located), {}
        used = fit.inliers & ((fit.weights[:, 2] > 0) | np.isnan(ties.targets[:, 2]))
        for tie in np.flatnonzero(used):
            others = ties.only(fit.inliers & (np.arange(len(used)) != tie))
            move = refined(others, fit.move, levelling[2]).move
            error = move.apply(ties.points[[tie]]) - ties.targets[tie]
            found[self.names[located[tie]]] = float(np.linalg.norm(np.nan_to_num(error)))
        return found

    def measured(
        self, solution: Solution, origin: Origin, left_out_m: dict[str, float]
    ) -> tuple[ControlPoint, ...]:
        """In a solution that lies about `origin`. The points in `left_out_m` were used."""
        if not self.names:
            return ()
        targets, poses = origin.local(self._all_places), solution.poses[self._views]
        rays = lenses.rays(solution.lenses, solution.view_lenses[self._views], self._pixels)
        rays = np.einsum("nji,nj->ni", poses[:, :, :3], rays)
        misses = np.linalg.norm(np.cross(targets[self._owners] - centers(poses), rays), axis=1)
        misses /= np.linalg.norm(rays, axis=1).clip(1e-30)
        residuals = np.maximum.reduceat(misses, self._offsets[:-1])
        errors = np.nan_to_num(self.points(solution) - targets[self._is_located])
        residuals[self._is_located] = np.linalg.norm(errors, axis=1)
        return tuple(
            ControlPoint(name, residual, left_out_m.get(name, residual), name in left_out_m, target)
            for name, residual, target in zip(self.names, residuals.tolist(), targets, strict=True)
        )

    def remarks(self) -> list[str]:
        is_shared = np.diff(self._offsets)[self._owners] > 1
        lines = sorted(self._lines[is_shared & ~self._agrees].tolist())
        listed = ", ".join(map(str, lines[:MAX_LINES_NAMED])) + " and more" * (
            len(lines) > MAX_LINES_NAMED
        )
        counted = {
            f"marks that miss their point's other marks were left out (line {listed})": lines,
            f"{(~is_shared).sum()} of the points have one mark only": not is_shared.all(),
            f"{self._absent} of the marks are in pictures that are no views of this map": self._absent,
        }
        return [remark for remark, applies in counted.items() if applies]

    def _triangulated(
        self, solution: Solution, used: np.ndarray, max_error_px: float
    ) -> Triangulation:
        offsets, marks = segments.filtered(self._offsets, used)
        cameras = solution.poses, solution.lenses[solution.view_lenses], solution.motions
        observed = Observed(offsets, self._views[marks], self._pixels[marks])
        return triangulate_tracks(
            cameras, observed, max_error_px, MIN_ANGLE_DEG if used.all() else 0
        )


def _radius(points: np.ndarray) -> float:
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return max(float(np.median(distances)), 1e-9)


def _sighting(
    solution: Solution, views: np.ndarray, point: np.ndarray, pixels: np.ndarray
) -> _Sighting:
    poses, own = solution.poses[views], solution.lenses[solution.view_lenses[views]]
    in_camera = poses[:, :, :3] @ point + poses[:, :, 3]
    unmoved = np.tile(np.eye(3, 4), (len(views), 1, 1))

    def slope(lens_step: np.ndarray | float, point_step: np.ndarray | float) -> np.ndarray:
        ahead, behind = (
            residuals_px(unmoved, own + h * lens_step, None, in_camera + h * point_step, pixels)
            for h in (_NUDGE, -_NUDGE)
        )
        return (ahead - behind) / (2 * _NUDGE)

    by_point = np.stack([slope(0, poses[:, :, axis]) for axis in range(3)], axis=2)
    by_turn = np.stack([slope(0, np.cross(axis, in_camera)) for axis in np.eye(3)], axis=2)
    columns = np.eye(own.shape[1])
    lens_steps = [own * (columns[FX] + columns[FY]), own * columns[FY], *columns[2:6]]
    by_lens = np.stack([slope(step, 0) for step in lens_steps], axis=2)
    by_kind = {POSE: np.concatenate([by_turn, -by_point], axis=2), LENS: by_lens}
    return _Sighting(views, -np.linalg.pinv(by_point.reshape(-1, 3)).reshape(3, -1, 2), by_kind)
