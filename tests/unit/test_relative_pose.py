import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import typecv_tk as tk
from tests.reference.scenes import (
    CAMERA,
    OTHER_CAMERA,
    direction_error_deg,
    points_ahead,
    pose_at,
    project,
    rotation_error_deg,
    spoil,
)
from typecv_tk.geometry.coordinates import camera_rays
from typecv_tk.geometry.ransac import Problems
from typecv_tk.geometry.two_view import estimate_two_views

SIDEWAYS = pose_at((1, 0.2, 0.1), (0.03, 0.15, -0.05))
FORWARD = pose_at((0.05, 0, 1), (0.01, -0.03, 0))
TURNED = pose_at((0, 0, 0), (0.05, 0.2, 0.03))


def pair(pose, count=200, noise_px=0.0, outliers=0.0, planar=False, seed=0):
    rng = np.random.default_rng(seed)
    points = points_ahead(rng, count, planar)
    pixels0, _ = spoil(rng, project(CAMERA, pose_at((0, 0, 0)), points), noise_px, 0)
    pixels1, good = spoil(rng, project(OTHER_CAMERA, pose, points), noise_px, outliers)
    return pixels0, pixels1, good, points


@given(seed=st.integers(0, 10_000), count=st.integers(7, 40))
def test_exact_pixels_give_the_exact_pose(backend, seed, count):
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=3)
    pose = pose_at(direction / np.linalg.norm(direction), rng.uniform(-0.1, 0.1, 3))
    pixels0, pixels1, *_ = pair(pose, count, seed=seed)
    found = tk.relative_pose(pixels0, pixels1, CAMERA, OTHER_CAMERA)
    assert rotation_error_deg(found.pose.R, pose.R) < 1e-3
    assert direction_error_deg(found.pose.t, pose.t) < 1e-2
    assert found.inliers.all()


@pytest.mark.parametrize("pose", [SIDEWAYS, FORWARD])
def test_noise_and_outliers(backend, pose):
    pixels0, pixels1, good, points = pair(pose, 400, noise_px=0.5, outliers=0.5)
    found = tk.relative_pose(pixels0, pixels1, CAMERA, OTHER_CAMERA)
    assert rotation_error_deg(found.pose.R, pose.R) < 0.15
    assert direction_error_deg(found.pose.t, pose.t) < 0.8
    assert found.inliers[good].mean() > 0.99
    assert found.inliers[~good].mean() < 0.03
    assert not found.planar
    assert not found.pure_rotation
    parallax = np.median([direction_error_deg(p, p - pose.center) for p in points[good]])
    assert found.parallax_deg == pytest.approx(parallax, abs=0.2)


def test_as_accurate_as_poselib(backend):
    poselib = pytest.importorskip("poselib")
    described = [
        {"model": "OPENCV", "width": c.width, "height": c.height, "params": [*c.lens[:6], 0, 0]}
        for c in (CAMERA, OTHER_CAMERA)
    ]
    ours, theirs = [], []
    for seed in range(20):
        pixels0, pixels1, *_ = pair(SIDEWAYS, noise_px=0.5, outliers=0.3, seed=seed)
        found = tk.relative_pose(pixels0, pixels1, CAMERA, OTHER_CAMERA)
        peer, _ = poselib.estimate_relative_pose(pixels0, pixels1, *described, {"max_error": 2.0})
        ours.append(direction_error_deg(found.pose.t, SIDEWAYS.t))
        theirs.append(direction_error_deg(peer.t, SIDEWAYS.t))
    assert np.mean(ours) < 1.1 * np.mean(theirs)


def test_a_plane_is_reported_and_solved(backend):
    pixels0, pixels1, *_ = pair(SIDEWAYS, noise_px=0.3, outliers=0.2, planar=True)
    found = tk.relative_pose(pixels0, pixels1, CAMERA, OTHER_CAMERA)
    assert found.planar
    assert not found.pure_rotation
    assert rotation_error_deg(found.pose.R, SIDEWAYS.R) < 0.5


@pytest.mark.parametrize(("baseline", "noise_px"), [(0, 0), (0, 0.4), (0.005, 0.4)])
def test_no_or_weak_baseline_is_a_rotation(backend, baseline, noise_px):
    pose = pose_at((baseline, 0, 0), (0.05, 0.2, 0.03))
    pixels0, pixels1, good, _ = pair(pose, noise_px=noise_px, outliers=0.2)
    found = tk.relative_pose(pixels0, pixels1, CAMERA, OTHER_CAMERA)
    assert found.pure_rotation
    assert rotation_error_deg(found.pose.R, pose.R) < 0.1
    assert found.parallax_deg < 0.15
    assert found.inliers[good].mean() > 0.97


def test_identical_views_are_a_rotation(backend):
    pixels, *_ = pair(SIDEWAYS)
    found = tk.relative_pose(pixels, pixels, CAMERA, CAMERA)
    assert found.pure_rotation
    assert rotation_error_deg(found.pose.R, np.eye(3)) < 1e-3


def test_a_pan_is_recognised_under_a_wrong_focal_length(backend):
    true, assumed = tk.Camera.centered(640, 480, 0.7), tk.Camera.centered(640, 480, 1.1)
    points = points_ahead(np.random.default_rng(0), 200)
    pixels = [project(true, pose, points) for pose in (pose_at((0, 0, 0)), TURNED)]
    rows = np.hstack([camera_rays("camera", assumed, side) for side in pixels])
    contexts = np.array([[0, 1, 1, 0], [0, 0.4, 2.5, 0]])
    problems = Problems(np.vstack([rows, rows]), np.array([0, 200, 400]), contexts, np.zeros(2))
    assert estimate_two_views(problems, 2.0, 200, 15).pure_rotation.tolist() == [False, True]


def test_a_result_is_the_same_alone_and_in_a_batch(backend):
    problems = []
    for seed, count in enumerate([60, 3, 0, 150]):
        pixels0, pixels1, *_ = pair(SIDEWAYS, count, 0.5, 0.4, seed=seed)
        rays = camera_rays("", CAMERA, pixels0), camera_rays("", OTHER_CAMERA, pixels1)
        problems.append(Problems.single(np.hstack(rays), seed))
    batch = Problems(
        np.vstack([p.rows for p in problems]),
        np.cumsum([0] + [len(p.rows) for p in problems]),
        np.vstack([p.contexts for p in problems]),
        np.arange(4),
    )
    together = estimate_two_views(batch, 2.0, 1000, 15).consensus
    alone = [estimate_two_views(problem, 2.0, 1000, 15).consensus for problem in problems]
    assert np.array_equal(together.models, np.vstack([found.models for found in alone]))
    assert (together.counts > 0).tolist() == [True, False, False, True]


@pytest.mark.parametrize("count", [0, 5, 60, 1000])
def test_unrelated_or_too_few_pixels_are_refused(count):
    pixels0, pixels1 = np.random.default_rng(1).uniform(0, 480, (2, count, 2))
    with pytest.raises(tk.GeometryEstimationError, match="relative pose"):
        tk.relative_pose(pixels0, pixels1, CAMERA, CAMERA)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"pixels1": np.zeros((9, 2))}, "pixels1 has 9"),
        ({"pixels0": np.full((10, 2), np.nan)}, "pixels0 holds NaN"),
        ({"camera1": np.eye(3)}, "camera1"),
        ({"max_error_px": 0}, "max_error_px=0"),
        ({"max_trials": 10**6}, "max_trials=1000000"),
        ({"seed": -1}, "seed=-1"),
    ],
)
def test_bad_arguments_are_named(change, named):
    pixels = np.zeros((10, 2))
    arguments = {"pixels0": pixels, "pixels1": pixels, "camera0": CAMERA, "camera1": CAMERA}
    with pytest.raises(ValueError, match=named):
        tk.relative_pose(**arguments | change)
