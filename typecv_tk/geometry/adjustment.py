"""Bundle adjustment of a `Scene`."""

import math
from collections.abc import Collection, Iterable
from dataclasses import asdict, field, replace

import numpy as np

from typecv_tk import checks, segments
from typecv_tk.camera import Camera, centers
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.bundle.covariance import Covariances
from typecv_tk.geometry.bundle.optimizer import SolverOptions, Summary, optimize
from typecv_tk.geometry.bundle.problem import DISTORTION, LENS, POSE, Blocks, Geometry, Problem
from typecv_tk.kernels.lenses.columns import D2
from typecv_tk.lenses import model_of
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.scene import Scene

HUBER_PX = 2.0
# A camera's unknowns are those of its LENS and DISTORTION blocks, numbered as the lens's columns.
_SHARED_UNKNOWNS = {"focal": [0], "aspect": [1], "principal_point": [2, 3]}
_REFINABLE = (*_SHARED_UNKNOWNS, "k1", "k2", "k3", "k4", "p1", "p2")


@result
class Adjustment(Summary):
    """The adjusted `scene`, its `cost`, and the `reason` for stopping.

    The reason is "converged", "max iterations", "no better step" or "solver failed".

    The covariances, if asked for, are for 1 px of noise, and zero for what is fixed. A view's
    (6, 6) covers a rotation vector in its own frame, then its centre. A camera's covers log fx,
    log(fy / fx), cx, cy and then its `dist`.
    """

    scene: Scene
    pose_covariances: np.ndarray | None = field(default=None, repr=False)
    camera_covariances: tuple[np.ndarray, ...] | None = field(default=None, repr=False)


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
    covariances: bool = False,
    progress: Progress = False,
) -> Adjustment:
    """Refine poses, points and cameras to minimise the reprojection error.

    `loss` is "huber" (at 2 px) or "squared". `refine` names what each camera may change, from
    "focal", "aspect", "principal_point", "k1", "k2", "k3", a fisheye's "k4", and a pinhole's "p1"
    and "p2"; a panorama has none. `window` lists the free views, by default all; a camera with no
    free view stays as it is, so an empty window moves only the points.

    The gauge: `anchor_view` keeps its pose and, where no second view is fixed, its distance to
    `scale_view`. They default to the first view and the one farthest from it.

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
    names = [refine] if isinstance(refine, str) else refine
    names = [checks.choice("refine", name, _REFINABLE) for name in names]
    free_lenses = np.zeros((len(scene.cameras), 12), bool)
    for number in np.unique(scene.view_cameras[free_views]):
        free_lenses[number, _unknowns(scene.cameras[number], names)] = True
    covariances = checks.flag("covariances", covariances)
    if not len(scene.pixels):
        raise GeometryEstimationError("the scene has no observations")
    if anchor_view is not None:
        free_views[anchor_view] = False
    gauge = _gauge(scene, free_views, scale_view) if free_views.any() else None

    offsets, order = segments.group_by(scene.observed_points, len(scene.points))
    families = (
        Blocks.by_view(POSE, free_views),
        Blocks(LENS, scene.view_cameras, free_lenses[:, :6]),
        Blocks(DISTORTION, scene.view_cameras, free_lenses[:, 6:]),
    )
    problem = Problem(offsets, scene.observed_views[order], scene.pixels[order], families)
    lenses = scene.lenses
    start = Geometry(scene.poses, lenses[scene.view_cameras], scene.view_motions, scene.points)
    with Reporter(progress) as reporter, reporter.stage("adjusting", max_iterations) as advance:
        found, summary = optimize(problem, start, options, gauge, advance)
    if not math.isfinite(summary.initial_cost):
        raise GeometryEstimationError(
            "the scene's error is not finite: remove points at depth 0 in a view, and wild values"
        )
    lenses[scene.view_cameras] = found.lenses
    cameras = tuple(map(Camera.from_lens, lenses))
    adjusted = replace(scene, cameras=cameras, poses=found.poses, points=found.points)
    adjustment = Adjustment(**asdict(summary), scene=adjusted)
    if not covariances:
        return adjustment
    marginals = Covariances(problem, found, huber_px, gauge)
    # Coefficients that are never refined index this extra row and column of zeros.
    joint = np.pad(marginals.of([1, 2]), ((0, 0), (0, 1), (0, 1)))
    places = ([*range(4), *model_of(lens).COEFFICIENTS.values()] for lens in lenses)
    by_camera = tuple(own[np.ix_(at, at)] for own, at in zip(joint, places, strict=True))
    return replace(adjustment, pose_covariances=marginals.of([0]), camera_covariances=by_camera)


def _unknowns(camera: Camera, names: Collection[str]) -> list[int]:
    """Those of the named unknowns that this camera's model can refine."""
    model = model_of(camera.lens)
    own = {name: [column] for name, column in model.COEFFICIENTS.items() if column < D2}
    known = {} if model.IS_PANORAMA else _SHARED_UNKNOWNS | own
    return [unknown for name in names for unknown in known.get(name, [])]


def _gauge(scene: Scene, free_views: np.ndarray, scale_view: int | None) -> tuple[int, int] | None:
    """The anchor and scale views, or None if two or more fixed views already fix the gauge."""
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
    edges = np.column_stack([scene.observed_views, count + scene.observed_points])
    groups = segments.connected(count + len(scene.points), edges)[:count]
    if (apart := np.flatnonzero(groups != groups[0])).size:
        raise GeometryEstimationError(
            f"the scene is disconnected: no chain of shared points ties view {apart[0]} to view"
            " 0; adjust each part by itself"
        )
