import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.scenes import spoil

MATRIX = np.array([[0.9, 0.15, 30], [-0.1, 1.1, -12], [3e-4, -2e-4, 1]])
MIRROR = np.array([[-1, 0, 640], [0, 1, 0], [0, 0, 1]]) @ MATRIX
CORNERS = np.array([[0, 0], [640, 0], [640, 480], [0, 480]], float)


def warp(matrix, pixels):
    moved = np.column_stack([pixels, np.ones(len(pixels))]) @ matrix.T
    return moved[:, :2] / moved[:, 2:]


@pytest.mark.parametrize("matrix", [MATRIX, MIRROR, np.eye(3)])
def test_four_points(backend, matrix):
    found = tk.homography(CORNERS, warp(matrix, CORNERS))
    assert found.matrix == pytest.approx(matrix, rel=1e-4, abs=1e-4)
    assert found.inliers.all()


def test_noise_and_outliers_reach_the_least_squares_fit(backend):
    rng = np.random.default_rng(0)
    pixels0 = rng.uniform(0, (640, 480), (500, 2))
    pixels1, good = spoil(rng, warp(MATRIX, pixels0), 0.4, 0.7)
    found = tk.homography(pixels0.reshape(-1, 1, 2).astype(np.float32), pixels1)
    oracle, _ = cv2.findHomography(pixels0[good], pixels1[good])
    assert np.array_equal(found.inliers, good)
    assert np.abs(warp(found.matrix, CORNERS) - warp(oracle, CORNERS)).max() < 0.1


def test_far_from_the_origin(backend):
    pixels0 = np.random.default_rng(0).uniform(0, 480, (30, 2))
    pixels1 = warp(MATRIX, pixels0) + 2e5
    found = tk.homography(pixels0 + 1e5, pixels1)
    assert np.abs(warp(found.matrix, pixels0 + 1e5) - pixels1).max() < 1e-3


@pytest.mark.parametrize("kind", ["line", "point", "unrelated", "three"])
def test_degenerate_input_is_refused(backend, kind):
    rng = np.random.default_rng(0)
    pixels = {
        "line": np.outer(rng.uniform(0, 400, 40), (1, 0.37)) + 5,
        "point": np.ones((40, 2)),
        "unrelated": rng.uniform(0, 480, (40, 2)),
        "three": CORNERS[:3],
    }[kind]
    other = rng.permutation(pixels) if kind == "unrelated" else warp(MATRIX, pixels)
    with pytest.raises(tk.GeometryEstimationError, match="homography"):
        tk.homography(pixels, other, max_trials=500)
