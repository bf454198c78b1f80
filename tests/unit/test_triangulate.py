from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares

import typecv_tk as tk
from tests.reference.scenes import CAMERA, pose_at, project, ring_scene, spoil

Status = tk.TriangulationStatus
POINT = np.array([0.3, -0.2, 6.0])


def track(centers, point=POINT):
    poses = [pose_at(center, (0, 0.02 * (i % 5), 0)) for i, center in enumerate(centers)]
    return [(CAMERA, pose, project(CAMERA, pose, point[None])[0]) for pose in poses]


@pytest.mark.parametrize(
    ("length", "outliers"), [(2, 0), (3, 0.3), (8, 0.5), (30, 0.6), (500, 0.3)]
)
@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_the_inliers_least_squares_point(backend, length, outliers, scale):
    rng = np.random.default_rng(length)
    clean = track(scale * rng.uniform(-1.5, 1.5, (length, 3)), scale * POINT)
    pixels, good = spoil(rng, np.array([item[2] for item in clean]), 0.3, outliers)
    observed = [
        (camera, pose, pixel) for (camera, pose, _), pixel in zip(clean, pixels, strict=True)
    ]

    def residuals(point):
        return np.array([project(c, p, scale * point[None])[0] - x for c, p, x in observed])

    oracle = least_squares(lambda point: residuals(point)[good].ravel(), POINT).x
    found = tk.triangulate([observed])
    assert found.ok.all()
    assert np.array_equal(found.inliers, good)
    assert found.points[0] / scale == pytest.approx(oracle, abs=1e-3)
    errors = np.linalg.norm(residuals(found.points[0] / scale), axis=1)
    assert found.errors_px[good] == pytest.approx(errors[good], abs=1e-4)


def test_each_failure_has_its_status(backend):
    wide = track([(0, 0, 0), (1, 0, 0)])
    tracks = {
        "good": (wide, Status.OK),
        "empty": ([], Status.TOO_FEW_OBSERVATIONS),
        "single": (wide[:1], Status.TOO_FEW_OBSERVATIONS),
        "skew": ([wide[0], (CAMERA, wide[1][1], wide[1][2] + (0, 40))], Status.NO_CONSENSUS),
        "behind": (track([(0, 0, 0), (1, 0, 0)], -POINT), Status.NO_CONSENSUS),
        "weak": (track([(0, 0, 0), (0.03, 0, 0)]), Status.TOO_LITTLE_PARALLAX),
        "in place": (track([(1, 0, 0)] * 3), Status.TOO_LITTLE_PARALLAX),
    }
    found = tk.triangulate([observations for observations, _ in tracks.values()])
    assert found.status.tolist() == [status for _, status in tracks.values()]
    assert np.isnan(found.points[1:]).all()
    assert found.inliers.sum() == 2
    assert tk.triangulate([tracks["weak"][0]], min_angle_deg=0.25).ok.all()


def test_a_scene_keeps_its_order_of_observations(backend):
    scene = ring_scene(np.random.default_rng(0))
    pixels = scene.pixels.copy()
    pixels[17] += 50
    found = tk.triangulate(replace(scene, points=0 * scene.points, pixels=pixels))
    assert found.points == pytest.approx(scene.points, abs=1e-7)
    assert np.flatnonzero(~found.inliers).tolist() == [17]


def test_empty_and_malformed_input():
    assert tk.triangulate([]).points.shape == (0, 3)
    assert tk.triangulate([[]]).status.tolist() == [Status.TOO_FEW_OBSERVATIONS]
    with pytest.raises(ValueError, match="tracks is malformed"):
        tk.triangulate([[(1, 2)]])
