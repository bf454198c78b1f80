import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.scenes import fit_similarity, pose_at, rotation_error_deg

ROTATION = Rotation.from_rotvec((1.0, -2.0, 0.5)).as_matrix()


@pytest.mark.parametrize("scale", [1e-3, 2.0, 1e4])
@pytest.mark.parametrize("planar", [False, True])
def test_points_with_noise_and_outliers(backend, scale, planar):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(100, 3)) * (1, 1, not planar)
    b = scale * ((a + rng.normal(0, 0.005, a.shape)) @ ROTATION.T + (100, 2, 3))
    b[:40] += scale * rng.normal(size=(40, 3))
    found = tk.align_similarity(a, b)
    oracle_scale, rotation, t = fit_similarity(a[40:], b[40:])
    assert found.inliers.tolist() == [False] * 40 + [True] * 60
    assert found.scale == pytest.approx(oracle_scale, rel=1e-4)
    assert rotation_error_deg(found.R, rotation) < 0.005
    assert found.apply(a) == pytest.approx(oracle_scale * a @ rotation.T + t, abs=3e-4 * scale)


@pytest.mark.parametrize("count", [2, 9])
def test_cameras_in_a_line(backend, count):
    a = [pose_at((i, 0, 0), (0, 0.1 * i, 0)) for i in range(count)]
    b = [tk.Pose(p.R @ ROTATION.T, -p.R @ ROTATION.T @ (3 * ROTATION @ p.center + 1)) for p in a]
    if count > 2:
        b[4] = pose_at(b[4].center, (2, 0, 0))
    found = tk.align_similarity(a, b)
    assert found.scale == pytest.approx(3, rel=1e-5)
    assert found.inliers.tolist() == [i != 4 for i in range(count)]
    assert found.apply_to_pose(a[1]).matrix == pytest.approx(b[1].matrix, abs=1e-4)


def test_max_error_is_in_the_units_of_b():
    a = np.random.default_rng(0).normal(size=(30, 3))
    b = 1000 * a
    b[0, 0] += 5
    assert tk.align_similarity(a, b, max_error=10).inliers[0]
    assert not tk.align_similarity(a, b, max_error=2).inliers[0]


def test_bad_input_is_refused():
    line = np.outer(np.random.default_rng(0).normal(size=20), (1, 0.3, 0.7))
    with pytest.raises(tk.GeometryEstimationError, match="in one line"):
        tk.align_similarity(line, 2 * line)
    with pytest.raises(tk.GeometryEstimationError, match="one place"):
        tk.align_similarity([pose_at((0, 0, 0))] * 3, [pose_at((1, 0, 0))] * 3)
    with pytest.raises(ValueError, match="two of a kind"):
        tk.align_similarity(line[:3], [pose_at((0, 0, 0))] * 3)
