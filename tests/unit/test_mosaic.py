import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.flow import corner_error_px
from tests.reference.flow_data import as_bytes
from typecv_tk import panorama
from typecv_tk.progress import silent

SIZE = (200, 150)
WALL = np.dstack([tk.samples.texture(size=(900, 400), seed=seed) for seed in range(3)])


def view(degrees, gain=1.0):
    """What a camera that pans in front of the wall sees, and the warp from the wall to it."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    lens, wall = ([[250, 0, x], [0, 250, y], [0, 0, 1]] for x, y in ((100, 75), (450, 200)))
    matrix = lens @ np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]) @ np.linalg.inv(wall)
    channels = [tk.samples.warped(WALL[..., c], matrix, size=SIZE) for c in range(3)]
    return as_bytes(gain * np.dstack(channels)), matrix


@pytest.mark.parametrize("count", [3, 13])
def test_a_pan_with_changing_exposure_has_no_seams(count):
    angles = np.linspace(-25, 25, count)
    images, matrices = zip(*(view(angle, 1 - abs(angle) / 100) for angle in angles), strict=True)
    found = tk.mosaic(iter(images), progress=False)
    from_wall = found.matrices[count // 2] @ matrices[count // 2]
    for placed, matrix in zip(found.matrices, matrices, strict=True):
        assert corner_error_px(placed, from_wall @ np.linalg.inv(matrix), SIZE[::-1]) < 0.3

    size = found.image.shape[1::-1]
    truth = np.dstack([tk.samples.warped(WALL[..., c], from_wall, size=size) for c in range(3)])
    errors = np.where(found.covered[..., None], found.image - 255 * truth, np.nan)
    assert found.image.dtype == np.uint8
    assert found.image.shape[1] > 500
    assert np.nanmean(np.abs(errors[:, 170:-170])) < 1
    # A seam would be a step in the error from one column to the next.
    assert np.abs(np.diff(np.nanmean(errors[:, 5:-5], axis=(0, 2)))).max() < 1


def test_blending_fades_from_one_picture_to_the_next(backend):
    grey = WALL[:30, :60, 0]
    matrices = np.array([np.eye(3), [[1, 0, 20], [0, 1, 0], [0, 0, 1]]])
    exposures = [np.eye(2), np.array([[0.5, 0.1], [0, 1]])]
    found = panorama._blend([grey[:, :40], 2 * grey[:, 20:]], matrices, exposures, silent)
    weights = np.pad((1 - np.abs(np.arange(40) + 0.5 - 20) / 20) ** 2, (0, 20))
    np.testing.assert_allclose(
        found.image, grey + 0.1 * weights[::-1] / (weights + weights[::-1]), atol=1e-5
    )
    assert found.covered.all()


def test_one_image_is_its_own_mosaic():
    image, _ = view(0)
    np.testing.assert_array_equal(tk.mosaic([image], progress=False).image, image)


def test_what_cannot_be_joined_is_refused():
    with pytest.raises(tk.GeometryEstimationError, match=r"images\[1\] shares too little"):
        tk.mosaic([view(-30)[0], view(30)[0]], progress=False)
    with pytest.raises(tk.GeometryEstimationError, match="too wide"):
        panorama._blend(
            [WALL], np.array([[[1, 0, 0], [0, 1, 0], [-0.01, 0, 1]]]), [np.eye(2)], silent
        )
    with pytest.raises(ValueError, match="images is empty"):
        tk.mosaic([])
