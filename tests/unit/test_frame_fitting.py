"""Single pictures against fixed points, for every lens and every way in which a camera changes."""

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import arc
from tests.reference.lenses import FISHEYE, PANORAMA, RATIONAL
from typecv_tk.camera import residuals_px
from typecv_tk.geometry.bundle.problem import LENS, MOTION
from typecv_tk.sfm.posing.fitting import fit
from typecv_tk.sfm.posing.sampling import _in_stretches
from typecv_tk.sfm.posing.viewpoints import Sightings, poses_of, project, viewpoints_of

CAMERAS = [RATIONAL, FISHEYE, tk.Camera.centered(360, 640, 0.8), PANORAMA]


def test_a_fit_finds_pose_zoom_crop_and_shutter_despite_outliers(backend):
    random = np.random.default_rng(0)
    points, count = random.normal((0, 0, 1), 2.5, (400, 3)), len(CAMERAS)
    poses, lenses = [p.matrix for p in arc(0, 90, count)], [camera.lens for camera in CAMERAS]
    true = viewpoints_of(np.array(poses), np.array(lenses), random.normal(0, 0.01, (count, 6)))
    views, numbers = np.indices((count, len(points))).reshape(2, -1)
    pixels, is_seen = project(true, views, points[numbers])
    seen = Sightings(views, numbers, pixels, np.ones(len(views))).where(is_seen)
    own = true[seen.views]
    residuals = residuals_px(
        poses_of(own), own["lens"], own["motion"], points[seen.numbers], seen.pixels
    )
    assert np.abs(residuals).max() < 0.01 and seen.counts(count).min() > 150

    seen.pixels[::5] += 30
    start = true.copy()
    start["center"] += 0.02
    start["motion"] = 0
    start["lens"][:-1, :4] *= 1.005  # a panorama has no zoom or crop
    sigmas = {LENS: np.array([1, 0, 100, 100, 0, 0]), MOTION: np.full(6, 10)}
    found = fit(start, points, seen, sigmas, (8, 2, 0.5), 8).viewpoints
    for name, tolerance in {"R": 1e-3, "center": 0.005, "motion": 0.005, "lens": 0.2}.items():
        assert found[name] == pytest.approx(true[name], abs=tolerance), name


def test_a_picture_that_sees_nothing_stays_and_is_undetermined():
    start = viewpoints_of(np.array([np.eye(3, 4)] * 2), np.array([RATIONAL.lens] * 2), 0)
    seen = Sightings(np.array([1]), np.array([0]), np.array([[300.0, 200]]), np.ones(1))
    found = fit(start, np.array([[0, 0, 5.0]]), seen, {}, (8,))
    assert found.viewpoints[0] == start[0] and found.sigmas[:, :3].max(axis=1).min() > 1


def test_a_leap_takes_one_stretch_of_a_path():
    assert _in_stretches(np.array([1.0, 1, 100, 1, 1]), 3).tolist() == [0.5, 0.5, 1, 0.5, 0.5]
