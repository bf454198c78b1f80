"""Bundle adjustment of a `Scene`."""

import math
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from typecv_tk import checks, segments
from typecv_tk.camera import centers
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle.optimizer import SolverOptions, Summary, optimize
from typecv_tk.geometry.bundle.problem import LENS_UNKNOWNS, Geometry, Problem
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.scene import Scene

HUBER_PX = 2.0
_REFINABLE = {name: (name,) for name in ("focal", "aspect", "k1", "k2")} | {
    "principal_point": ("cx", "cy")
}


@result
class Adjustment(Summary):
    """The adjusted `scene`, its `cost`, and the `reason` for stopping.

    The reason is "converged", "max iterations", "no better step" or "solver failed".
    """

    scene: Scene


def bundle_adjust(
    scene: Scene,
    *,
    loss: str = "huber",
    refine: Collection[str] = ("focal", "k1", "k2"),
    window: Iterable[int] | None = None,
    anchor_view: int | None = None,
    scale_view: int | None = None,
    solver: str = "auto",
    max_iterations: int = 100,
    tolerance: float = 1e-6,
    max_cg_iterations: int = 500,
    cg_tolerance: float = 0.03,
    progress: Progress = False,
) -> Adjustment:
    """Move poses, points and cameras to the least reprojection error.

    `loss` is "huber" (at 2 px) or "squared". `refine` names what each camera may change, from
    "focal", "aspect", "principal_point", "k1" and "k2". `window` lists the free views, by default
    all; a camera with no free view stays as it is, so an empty window moves only the points.

    `anchor_view` keeps its pose. Where no second view is fixed, the anchor also keeps its distance
    to `scale_view`. They default to the first view and the one farthest from it.

    `solver` is "cholesky", "pcg", or "auto" to pick by size. The solve ends when a step gains less
    than `tolerance` of the cost. PCG fails, and its step is rejected, unless it shrinks its
    residual by `cg_tolerance` within `max_cg_iterations`.

    Raises `GeometryEstimationError` for a disconnected scene or a zero gauge baseline.
    """
    if not isinstance(scene, Scene):
        raise ValueError(f"scene is a {type(scene).__name__}: give a tk.Scene")
    huber_px = (
        HUBER_PX if checks.choice("loss", loss, ("huber", "squared")) == "huber" else math.inf
    )
    options = SolverOptions(
        huber_px, max_iterations, tolerance, solver, max_cg_iterations, cg_tolerance
    )
    last_view = len(scene.poses) - 1
    for name, view in (("anchor_view", anchor_view), ("scale_view", scale_view)):
        if view is not None:
            checks.integer(name, view, 0, last_view)
    free_views = np.zeros(len(scene.poses), bool)
    for view in range(len(scene.poses)) if window is None else window:
        free_views[checks.integer("a view in window", view, 0, last_view)] = True
    free_lenses = np.zeros((len(scene.cameras), 6), bool)
    free_lenses[scene.view_cameras[free_views]] = _free_unknowns(refine)
    if not len(scene.pixels):
        raise GeometryEstimationError("the scene has no observations")
    if anchor_view is not None:
        free_views[anchor_view] = False
    gauge = _gauge(scene, free_views, scale_view) if free_views.any() else None

    offsets, order = segments.group_by(scene.observed_points, len(scene.points))
    problem = Problem(
        view_lens=scene.view_cameras,
        offsets=offsets,
        views=scene.observed_views[order],
        pixels=scene.pixels[order],
        free_views=free_views,
        free_lenses=free_lenses,
        prior_lenses=scene.lenses,
        prior_precision=np.zeros(free_lenses.shape),
    )
    start = Geometry(scene.poses, scene.lenses, scene.points)
    with Reporter(progress) as reporter, reporter.stage("adjusting", max_iterations) as advance:
        found, summary = optimize(problem, start, options, gauge, advance)
    if not math.isfinite(summary.initial_cost):
        raise GeometryEstimationError(
            "the scene's error is not finite: remove points at depth 0 in a view, and wild values"
        )
    cameras = tuple(c.with_lens(lens) for c, lens in zip(scene.cameras, found.lenses, strict=True))
    adjusted = replace(scene, cameras=cameras, poses=found.poses, points=found.points)
    return Adjustment(**asdict(summary), scene=adjusted)


def _free_unknowns(refine: Collection[str]) -> np.ndarray:
    names = [refine] if isinstance(refine, str) else refine
    free = [u for name in names for u in _REFINABLE[checks.choice("refine", name, _REFINABLE)]]
    return np.isin(LENS_UNKNOWNS, free)


def _gauge(scene: Scene, free_views: np.ndarray, scale_view: int | None) -> tuple[int, int] | None:
    """The anchor and scale views, or None where fixed views in two places hold the gauge."""
    _require_connected(scene)
    fixed = np.flatnonzero(~free_views)
    anchor = int(fixed[0]) if len(fixed) else 0
    positions = centers(scene.poses)
    distances = np.linalg.norm(positions - positions[anchor], axis=1)
    if len(fixed) > 1:
        scale_view = fixed[distances[fixed].argmax()]
    elif scale_view is None:
        scale_view = int(distances.argmax())
    depth = np.median(np.linalg.norm(scene.points - positions[anchor], axis=1))
    if distances[scale_view] <= 1e-9 * depth:
        raise GeometryEstimationError(
            f"the gauge baseline is zero: views {anchor} and {scale_view} stand in one place, so"
            " nothing holds the scale; fix, or name as scale_view, a view that stands apart"
        )
    return None if len(fixed) > 1 else (anchor, int(scale_view))


def _require_connected(scene: Scene) -> None:
    count = len(scene.poses)
    edges = scene.observed_views, count + scene.observed_points
    graph = scipy.sparse.coo_array(
        (np.ones(len(scene.pixels), bool), edges), shape=(count + len(scene.points),) * 2
    )
    groups = connected_components(graph, directed=False)[1][:count]
    if (apart := np.flatnonzero(groups != groups[0])).size:
        raise GeometryEstimationError(
            f"the scene is disconnected: no chain of shared points ties view {apart[0]} to view"
            " 0; adjust each part by itself"
        )
