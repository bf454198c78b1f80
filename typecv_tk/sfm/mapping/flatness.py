"""Takes the dome out of a flat scene.

A camera that slides over a plane without turning cannot tell its lens's distortion from a curve of
the ground: every `k1` fits, each with its own dome. Of these equal fits, the flat one is taken.
"""

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.geometry.bundle.optimizer import SolverOptions
from typecv_tk.geometry.bundle.problem import LENS_UNKNOWNS
from typecv_tk.lenses import is_panorama
from typecv_tk.sfm.mapping.incremental import MIN_ANGLE_DEG, POINTS_PER_VIEW
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.unknowns import CENTERED_LENS

K1 = LENS_UNKNOWNS.index("k1")
# A scene is one surface if half its points lie within this share of their depth of a sphere.
MAX_ROUGHNESS = 0.01
# A bend is the depth over the sphere's radius, and comes to about twice the error in k1.
MIN_BEND, BEND_PER_K1, MAX_K1 = 0.001, 2.0, 0.3
STEPS = 4
# Noise alone bends a map by up to this much, so taking that out assumes nothing.
NOTABLE_BEND = 0.002
# The flat fit may have this much more error, and still count as equal.
EQUAL_ERROR = 1.03
SOLVER = SolverOptions(
    huber_px=0.3, max_iterations=30, tolerance=1e-4, first_damping=1e-8, is_final=True
)
_SAMPLE = 2000


def flattened(model: Model, rough: np.ndarray | None, max_error_px: float) -> Model:
    """The model without its bend if that costs nothing, or else as it is."""
    camera = np.bincount(model.cameras.of_view[model.registered]).argmax()
    bend, fixed = _bend(model), model.cameras.calibrated | is_panorama(model.cameras.lenses)
    if model.held.any() or fixed[camera] or not abs(bend) > MIN_BEND:
        return model
    trial, slope = model.copy(), BEND_PER_K1
    unknowns = np.tile(CENTERED_LENS, (len(model.changes), 1))
    views = model.cameras.of_view == camera
    unknowns[camera, [0, K1]] = False
    for _ in range(STEPS):
        step = -bend / slope
        trial.lenses[views, K1] += step
        if not np.abs(trial.lenses[views, K1]).max() < MAX_K1:
            return model
        trial.adjust(SOLVER, unknowns, points_per_view=2 * POINTS_PER_VIEW, ignored=rough)
        trial.triangulate(max_error_px, MIN_ANGLE_DEG)
        before, bend = bend, _bend(trial)
        if not abs(bend) > MIN_BEND / 2 or bend == before:
            break
        slope = (bend - before) / step
    fits = np.nanmean(trial.errors_px) < EQUAL_ERROR * np.nanmean(model.errors_px)
    trial.is_flattened |= abs(_bend(model)) > NOTABLE_BEND
    return trial if abs(bend) < MIN_BEND and fits else model


def _bend(model: Model) -> float:
    """Positive for a dome, negative for a bowl, and NaN for a scene that is not one surface."""
    observations = np.flatnonzero(model.inliers)
    observations = observations[:: 1 + len(observations) // _SAMPLE]
    if len(observations) < 20:
        return np.nan
    points = model.points[model.tracks.owners[observations]]
    to_cameras = centers(model.poses)[model.tracks.views[observations]] - points
    points = (points - np.median(points, axis=0)) / np.median(np.linalg.norm(to_cameras, axis=1))
    # On a sphere a|x|² + n·x + c = 0, and on a plane a = 0.
    terms = np.column_stack([(points**2).sum(axis=1), points, np.ones(len(points))])
    close = np.ones(len(points), bool)
    for _ in range(3):
        sphere = np.linalg.svd(terms[close], full_matrices=False).Vh[-1]
        normals = 2 * sphere[0] * points + sphere[1:4]
        lengths = np.linalg.norm(normals, axis=1)
        distances = np.abs(terms @ sphere) / lengths
        close = distances <= 3 * np.median(distances)
    if np.median(distances) > MAX_ROUGHNESS:
        return np.nan
    outwards = np.sign(np.median((normals * to_cameras).sum(axis=1)))
    return float(2 * sphere[0] * outwards / np.median(lengths))
