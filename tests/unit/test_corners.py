import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import typecv_tk as tk
from tests.reference import flow as oracle
from tests.reference import flow_data

TEXTURE = tk.samples.texture(size=(131, 90))


@pytest.mark.parametrize(("weights", "sigma"), [("gaussian", 2.5), ("uniform", np.inf)])
def test_the_structure_tensor_is_the_oracles(backend, weights, sigma):
    found = tk.structure_tensor(TEXTURE, window=15, weights=weights)
    expected = oracle.structure_tensor(TEXTURE, 15, sigma)
    np.testing.assert_allclose(found.matrix, expected, atol=1e-8)
    eigenvalues = np.dstack([found.min_eigenvalue, found.max_eigenvalue])
    np.testing.assert_allclose(eigenvalues, np.linalg.eigvalsh(expected), atol=1e-8)


def test_the_structure_tensor_is_the_one_that_track_forms(backend):
    x, y = np.transpose([(0, 0), (130, 89), (3, 40), (60, 85), (64, 45)])
    tracked = tk.track(TEXTURE, TEXTURE, np.column_stack([x, y]), presmooth=1)
    found = tk.structure_tensor(TEXTURE, presmooth=1)
    np.testing.assert_allclose(found.min_eigenvalue[y, x], tracked.min_eigenvalue, rtol=1e-3)
    np.testing.assert_allclose(found.max_eigenvalue[y, x], tracked.max_eigenvalue, rtol=1e-3)


def test_good_features_are_opencvs(backend):
    image, mask = flow_data.as_bytes(TEXTURE), np.tri(90, 131, 30, np.uint8)
    expected = cv2.goodFeaturesToTrack(image, 60, 0.05, 6.5, mask=mask)
    found = tk.good_features(image, max_count=60, quality=0.05, min_distance_px=6.5, mask=mask)
    np.testing.assert_array_equal(found, expected[:, 0])
    assert pdist(found).min() >= 6.5


@pytest.mark.parametrize(
    "image", [np.zeros((0, 0)), np.ones((1, 1)), np.ones((30, 30)), np.indices((30, 30))[1] ** 2.0]
)
def test_an_image_without_corners_gives_none(image):
    assert tk.good_features(image).shape == (0, 2)


def test_a_bad_argument_is_named():
    with pytest.raises(ValueError, match="mask is 131×89 but image is 131×90"):
        tk.good_features(TEXTURE, mask=TEXTURE[1:])
    with pytest.raises(ValueError, match="quality=2"):
        tk.good_features(TEXTURE, quality=2)
    with pytest.raises(ValueError, match="image is 131×9, smaller than the window"):
        tk.structure_tensor(TEXTURE[:9])
