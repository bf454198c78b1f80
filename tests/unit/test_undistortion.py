"""Each cutout shows a ray where its pinhole projects it."""

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.lenses import FISHEYE, PANORAMA, RATIONAL, project_any
from typecv_tk.sfm.results.cutouts import cutouts_of
from typecv_tk.sfm.results.undistortion import Undistortion

STILL = np.zeros((1, 6))


def grid(camera):
    return np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).astype("f4")


def one_view(camera, motion=None):
    """At the origin, with a point at range 5 behind every 20th pixel."""
    rays = camera.rays(grid(camera)[10::20, 10::20].reshape(-1, 2))
    points = 5 * rays[~np.isnan(rays[:, 0])]
    observations = np.zeros(len(points), int), np.arange(len(points)), camera.project(points)
    return tk.Scene([camera], [0], [np.eye(3, 4)], points, *observations, motion)


@pytest.mark.parametrize(
    "camera",
    [*(tk.Camera(320, 200, 300, 305, 171, 92, k1) for k1 in (-0.1, 0, 0.1)), RATIONAL, FISHEYE],
)
def test_a_cutout_is_centred_and_shows_each_ray_where_it_projects(camera):
    undistortion = Undistortion(one_view(camera))
    ((cutout,),) = undistortion.cutouts
    ideal = cutout.camera
    assert (ideal.cx, ideal.cy) == ((ideal.width - 1) / 2, (ideal.height - 1) / 2)
    assert (ideal.model, ideal.dist.any()) == ("pinhole", False)
    pixels = grid(ideal).reshape(-1, 2)
    rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(ideal.K).T
    sources = project_any(camera, rays)
    margin_px = min(sources.min(), ((camera.width - 1, camera.height - 1) - sources).min())
    assert margin_px > -0.02
    if camera.model == "pinhole":
        assert margin_px < 1 and (ideal.width, ideal.height) == (camera.width, camera.height)
    (redrawn,) = undistortion.redrawn(0, grid(camera))
    assert redrawn.reshape(-1, 2) == pytest.approx(sources, abs=0.15)
    assert np.abs(undistortion.scene().residuals()).max() < 1e-6


def test_a_panorama_becomes_a_cube():
    undistortion = Undistortion(scene := one_view(PANORAMA))
    rays = PANORAMA.rays(grid(PANORAMA).reshape(-1, 2)).reshape(PANORAMA.height, -1, 3)
    faces = undistortion.redrawn(0, rays.astype("f4"))
    middles = {}
    for cutout, face in zip(undistortion.cutouts[0], faces, strict=True):
        expected = cutout.directions(grid(cutout.camera).reshape(-1, 2))
        assert np.percentile(np.abs(face.reshape(-1, 3) - expected), 99.9) < 0.005
        middles[cutout.face] = np.rint(face[len(face) // 2, len(face) // 2]).tolist()
    assert middles == {
        "front": [0, 0, 1], "right": [1, 0, 0], "back": [0, 0, -1], "left": [-1, 0, 0],
        "up": [0, -1, 0], "down": [0, 1, 0],
    }  # fmt: skip
    cube = undistortion.scene()
    assert len(cube.pixels) == len(scene.pixels)
    assert np.abs(cube.residuals()).max() < 1e-6


def test_a_rolling_shutter_is_undone():
    camera, motion = tk.Camera.centered(320, 200, 0.9), np.array([0.01, 0.03, 0, 0.1, 0, 0])
    undistortion = Undistortion(one_view(camera, [motion]))
    ((cutout,),), (sources,) = undistortion.cutouts, undistortion.redrawn(0, grid(camera))
    points, sources = (
        5 * cutout.directions(grid(cutout.camera).reshape(-1, 2)),
        sources.reshape(-1, 2),
    )
    phases = (sources[:, 1:] + 0.5) / 200 - 0.5
    moved = points + phases * (np.cross(motion[:3], points) + motion[3:])
    assert project_any(camera, moved) == pytest.approx(sources, abs=0.15)
    assert np.abs(project_any(camera, points) - sources).max() > 5


def test_an_ideal_camera_stays_and_an_axis_outside_the_picture_is_refused():
    assert cutouts_of(camera := tk.Camera.centered(320, 200, 0.8), STILL)[0].camera == camera
    with pytest.raises(ValueError, match="axis lies outside"):
        cutouts_of(tk.Camera(320, 200, 300, 300, -20, 100), STILL)


def test_a_fitted_lens_that_folds_is_cut_short_of_the_fold():
    camera = tk.Camera.estimated(width=640, height=480, fx=517, fy=517, cx=319, cy=240, k2=-0.95)
    ideal = cutouts_of(camera, STILL)[0].camera
    assert np.hypot(ideal.cx, ideal.cy) / ideal.fx == pytest.approx((5 * 0.95) ** -0.25, abs=1e-3)
