"""Every lens model against OpenCV, and every geometry call under every model."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.lenses import FISHEYE, FIVE, PANORAMA, RATIONAL, K, project_any, room
from tests.reference.scenes import CAMERA, center_error, direction_error_deg, rotation_error_deg
from typecv_tk import lenses
from typecv_tk.camera import centers

every_camera = pytest.mark.parametrize(
    "camera", [FIVE, RATIONAL, FISHEYE, PANORAMA], ids=["five", "rational", "fisheye", "panorama"]
)
AHEAD = np.random.default_rng(0).uniform((-2, -1.5, 4), (2, 1.5, 8), (200, 3))


@pytest.mark.parametrize("dist", [CAMERA.dist[:4], FIVE.dist[:5], RATIONAL.dist])
def test_a_pinhole_agrees_with_opencv(dist):
    camera = tk.Camera.from_opencv(K, dist[None], (640, 480))
    expected = cv2.projectPoints(AHEAD, np.zeros(3), np.zeros(3), K, dist)[0][:, 0]
    assert camera.project(AHEAD) == pytest.approx(expected, abs=1e-9)


def test_a_fisheye_agrees_with_opencv():
    camera = tk.Camera.from_opencv(FISHEYE.K, FISHEYE.dist[:, None], (640, 480), fisheye=True)
    points = np.vstack([AHEAD * (9, 9, 1), (0, 0, 1)])
    zero = np.zeros(3)
    expected = cv2.fisheye.projectPoints(points[:, None], zero, zero, camera.K, camera.dist)[0]
    assert camera == FISHEYE
    assert camera.project(points) == pytest.approx(expected[:, 0], abs=1e-9)


@every_camera
def test_rays_come_back_to_their_pixels(backend, camera):
    pixels = np.random.default_rng(0).uniform(0, (camera.width - 1, camera.height - 1), (300, 2))
    pixels[0] = camera.cx, camera.cy
    rays = camera.rays(pixels)
    assert np.linalg.norm(rays, axis=1) == pytest.approx(1, abs=1e-12)
    assert project_any(camera, rays) == pytest.approx(pixels, abs=1e-8)
    assert camera.project(3 * rays) == pytest.approx(pixels, abs=1e-8)
    assert (rays[:, 2] < 0).any() == (camera.model != "pinhole")
    assert camera.rays([]).shape == (0, 3)


@every_camera
def test_a_ray_is_as_long_as_there_are_pixels_to_a_radian(backend, camera):
    pixels = np.array([(100.0, 90), (101, 90), (100, 91)])
    rays = lenses.rays(camera.lens[None], np.zeros(3, int), pixels)
    a, b, c = camera.rays(pixels)
    solid_angle = np.linalg.norm(np.cross(b - a, c - a))
    assert np.linalg.norm(rays[0]) == pytest.approx(solid_angle**-0.5, rel=0.01)


def test_no_ray_lands_beyond_a_fisheyes_circle(backend):
    rays = tk.Camera.centered(640, 480, 0.15, "fisheye").rays([(0, 0), (100, 240)])
    assert np.isnan(rays).all(axis=1).tolist() == [True, False]


def test_a_lens_that_folds_inside_its_picture_is_refused():
    with pytest.raises(ValueError, match=r"folds back 32[89] px from its principal point"):
        tk.Camera(640, 480, 517.3, 516.5, 318.6, 255.3, 0.2624, -0.9531)
    with pytest.raises(ValueError, match="folds back"):
        replace(FISHEYE, k1=-0.2)
    # A circle of 209° in a square picture, whose corners are dark.
    assert tk.Camera(500, 500, 210, 210, 250, 250, -0.1, model="fisheye").k1 == -0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((K, np.zeros(3), (640, 480)), "dist has 3 coefficients"),
        ((K, np.ones(14), (640, 480)), "dist has 14 coefficients"),
        ((K, np.ones(5), (640, 480), True), "give 4 for a fisheye"),
        ((K.T, None, (640, 480)), "K="),
        ((K + np.eye(3, k=1) * [0, 5, 0], None, (640, 480)), "skew of 5"),
        ((K, None, 640), "size=640"),
    ],
)
def test_a_malformed_calibration_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        tk.Camera.from_opencv(*arguments)


def test_a_camera_keeps_its_model_and_coefficients():
    with pytest.raises(ValueError, match="fisheye camera has no p1"):
        replace(FISHEYE, p1=0.01)
    assert PANORAMA.resized(400, 200) == tk.Camera.equirectangular(400, 200)
    for camera in (RATIONAL, FISHEYE, PANORAMA):
        assert (
            eval(repr(camera), {"Camera": tk.Camera}) == camera == tk.Camera.from_lens(camera.lens)
        )


def seen_by(scene, view, rng):
    """Each point's pixel or NaN, with 0.3 px of noise."""
    pixels, own = np.full((len(scene.points), 2), np.nan), scene.observed_views == view
    pixels[scene.observed_points[own]] = scene.pixels[own] + rng.normal(0, 0.3, (own.sum(), 2))
    return pixels


@every_camera
def test_poses_under_any_lens(backend, camera):
    scene = room(rng := np.random.default_rng(1), camera, points=300)
    first, second = seen_by(scene, 0, rng), seen_by(scene, 1, rng)
    both = ~np.isnan(first + second)[:, 0]
    first, second, wrong = first[both], second[both], np.arange(both.sum()) % 5 == 0
    second[wrong] = np.roll(second[wrong], 1, axis=0)
    a, b = map(tk.Pose.from_matrix, scene.poses[:2])

    placed = tk.absolute_pose(scene.points[both], second, camera)
    assert np.array_equal(placed.inliers, ~wrong)
    assert np.linalg.norm(placed.pose.center - b.center) < 0.01
    relative = tk.relative_pose(first, second, camera, camera)
    assert relative.inliers[~wrong].all() and relative.inliers[wrong].mean() < 0.15
    assert rotation_error_deg(relative.pose.R, b.R @ a.R.T) < 0.3
    assert direction_error_deg(relative.pose.t, b.apply([a.center])[0]) < 1.5
    assert not relative.planar


@pytest.mark.parametrize("camera", [FISHEYE, PANORAMA], ids=["fisheye", "panorama"])
def test_a_turn_under_a_wide_lens_is_a_pure_rotation(backend, camera):
    scene = room(np.random.default_rng(1), camera)
    pixels = [project_any(camera, scene.points @ pose[:, :3].T) for pose in scene.poses[:2]]
    assert tk.relative_pose(*pixels, camera, camera).pure_rotation


@every_camera
@pytest.mark.parametrize("rolls", [False, True])
def test_triangulating_and_adjusting_under_any_lens(backend, camera, rolls):
    rng = np.random.default_rng(2)
    truth = room(rng, camera, motions=rng.normal(0, 0.01, (6, 6)) if rolls else None)
    assert np.abs(truth.residuals()).max() < 1e-8
    assert tk.triangulate(truth).points == pytest.approx(truth.points, abs=1e-5)

    names = ("focal", "aspect", "principal_point", "k1", "k2", "k3", "k4", "p1", "p2")
    poses = truth.poses + np.pad(rng.normal(0, 0.02, (6, 3, 1)), ((0, 0), (0, 0), (3, 0)))
    if camera is not PANORAMA:
        camera = replace(camera, fx=1.02 * camera.fx, cx=camera.cx + 2, k3=camera.k3 + 0.001, p1=0)
    start = replace(truth, cameras=[camera], poses=poses, points=1.01 * truth.points)
    found = tk.bundle_adjust(start, refine=names, tolerance=1e-12)
    assert found.iterations < 60
    assert pytest.approx(truth.cameras[0].K, abs=0.5 if rolls else 1e-3) == found.scene.cameras[0].K
    assert center_error(centers(found.scene.poses), centers(truth.poses)) < (
        1e-3 if rolls else 1e-6
    )


def test_bal_refuses_what_it_cannot_hold(tmp_path):
    with pytest.raises(ValueError, match="BAL cannot hold"):
        tk.write_bal(tmp_path / "a.txt", room(np.random.default_rng(0), FISHEYE))
