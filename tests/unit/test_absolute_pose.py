import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import typecv_tk as tk
from tests.reference.scenes import (
    CAMERA,
    points_ahead,
    pose_at,
    project,
    rotation_error_deg,
    spoil,
)

POSE = pose_at((0.5, -0.3, 0.2), (0.1, 0.1, 0.8))


@given(seed=st.integers(0, 10_000), planar=st.booleans())
def test_four_points_are_enough(backend, seed, planar):
    points = points_ahead(np.random.default_rng(seed), 4, planar)
    found = tk.absolute_pose(points, project(CAMERA, POSE, points), CAMERA)
    assert rotation_error_deg(found.pose.R, POSE.R) < 0.01
    assert found.pose.center == pytest.approx(POSE.center, abs=1e-3)


def test_a_square_seen_head_on(backend):
    square = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    pose = pose_at((0, 0, -5))
    found = tk.absolute_pose(square, project(CAMERA, pose, square), CAMERA)
    assert found.pose.center == pytest.approx(pose.center, abs=1e-3)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-3, 0), (1e4, 0), (1, 5e6)])
def test_noise_and_outliers_at_any_scale(backend, planar, scale, shift):
    rng = np.random.default_rng(0)
    points = points_ahead(rng, 300, planar)
    pixels, good = spoil(rng, project(CAMERA, POSE, points), 0.5, 0.6)
    found = tk.absolute_pose(points * scale + shift, pixels, CAMERA)
    distortion = np.array([CAMERA.k1, CAMERA.k2, 0, 0])
    _, rotation_vector, t = cv2.solvePnP(points[good], pixels[good], CAMERA.K, distortion)
    oracle = tk.Pose(cv2.Rodrigues(rotation_vector)[0], t)
    assert np.array_equal(found.inliers, good)
    assert rotation_error_deg(found.pose.R, oracle.R) < 0.03
    assert (found.pose.center - shift) / scale == pytest.approx(oracle.center, abs=3e-3)


def test_trials_adapt_to_the_outliers(backend):
    rng = np.random.default_rng(0)
    points = points_ahead(rng, 300)
    exact = project(CAMERA, POSE, points)
    pixels, good = spoil(rng, exact, 0.3, 0.92)
    hard = tk.absolute_pose(points, pixels, CAMERA)
    assert np.array_equal(hard.inliers, good)
    assert tk.absolute_pose(points, exact, CAMERA).trials < 100 < 10_000 < hard.trials < 40_000


@pytest.mark.parametrize("kind", ["line", "unrelated", "three"])
def test_degenerate_input_is_refused(backend, kind):
    rng = np.random.default_rng(0)
    points = points_ahead(rng, 3 if kind == "three" else 50)
    if kind == "line":
        points = np.outer(points[:, 0], (1, 0.3, 0.7)) + np.array([0, 0, 6])
    pixels = project(CAMERA, POSE, rng.permutation(points) if kind == "unrelated" else points)
    with pytest.raises(tk.GeometryEstimationError, match="pose"):
        tk.absolute_pose(points, pixels, CAMERA, max_trials=500)
