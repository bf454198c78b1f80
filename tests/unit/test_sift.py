import dataclasses
import importlib

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

import typecv_tk as tk
from tests.benchmarks.features import correct_matches, opencv_sift, oxford_pairs
from tests.reference import features as reference
from typecv_tk.features import scale_space
from typecv_tk.features.sift import extract
from typecv_tk.runtime import download


def texture(height=61, width=83, seed=0):
    noise = np.random.default_rng(seed).normal(size=(3, height, width))
    image = sum(s * ndimage.gaussian_filter(n, s) for s, n in zip((1, 2, 4), noise, strict=True))
    return np.clip(128 + 60 * image / image.std(), 0, 255).astype(np.uint8)


def blob(x, y, sigma, size=96):
    rows, columns = np.mgrid[:size, :size]
    return 0.2 + 0.6 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))


def assert_same(a, b):
    for field in dataclasses.fields(a):
        np.testing.assert_array_equal(getattr(a, field.name), getattr(b, field.name), strict=True)


@pytest.mark.parametrize("shape", [(61, 83), (6, 40), (33, 7)])
def test_scale_space_matches_scipy(backend, shape):
    images = [texture(*shape, seed) for seed in range(2)]
    space = scale_space.ScaleSpace(*shape, 2)
    space.build(images)
    expected = [octave for image in images for octave in reference.scale_space(image / 255)]
    np.testing.assert_allclose(download(space.space), np.concatenate(expected, None), atol=2e-6)


def test_no_keypoint_is_lost_when_gpu_threads_take_several_pixels(backend):
    image = texture(200, 260)
    space = scale_space.ScaleSpace(*image.shape, 1)
    space.build([image])
    found = space.find_keypoints([0.01])
    octave = reference.scale_space(image / 255)[0]
    expected = np.ravel_multi_index(
        np.transpose([*reference.keypoints(octave, 0.01)]), octave.shape
    )
    assert len(expected) > 1000
    # Rounding decides a near tie or two.
    assert len(np.setxor1d(found["sample"][found["octave"] == 0], expected)) <= 4


def test_features_match_the_oracle(backend):
    image = texture(seed=1)
    found, expected = tk.sift(image), reference.sift(image / 255)
    assert len(found) == len(expected) > 100
    frames = np.column_stack([found.points, found.scales, found.angles])
    # Rounding may swap features of nearly equal response.
    order = cdist(frames, expected[:, :4]).argmin(axis=1)
    assert abs(order - np.arange(len(found))).max() <= 2
    np.testing.assert_allclose(frames, expected[order, :4], atol=0.01)
    np.testing.assert_allclose(found.responses, expected[order, 4], atol=1e-5)
    errors = abs(found.descriptors - expected[order, 5:])
    assert errors.max() <= 2
    assert errors.mean() < 0.1


@pytest.mark.parametrize("sigma", [1.4, 2.5, 5, 9])
def test_a_blob_is_found_at_its_centre_and_size(backend, sigma):
    centres = np.random.default_rng(0).uniform(44, 52, (4, 2))
    features = tk.sift([blob(*centre, sigma) for centre in centres])
    for centre, found in zip(centres, features, strict=True):
        np.testing.assert_allclose(found.points[0], centre, atol=0.015 * sigma)
        # The difference of two levels is named after the finer one.
        assert found.scales[0] == pytest.approx(sigma / 2 ** (1 / 6), rel=0.05)


def test_a_half_turn_shows_no_bias(backend):
    image = texture(80, 96)
    a, b = tk.sift([image, image[::-1, ::-1]])
    i, j = tk.match(a, b).T
    assert len(i) > 0.85 * len(a)
    assert abs(np.mean(a.points[i] + b.points[j] - (95, 79), axis=0)).max() < 0.01
    assert np.median(abs((a.angles[i] - b.angles[j]) % (2 * np.pi) - np.pi)) < 0.001


def test_a_batch_changes_no_bit(backend, monkeypatch):
    images = [texture(seed=seed) for seed in range(5)]
    images[1:1] = [texture(40, 50), np.zeros((61, 83), np.uint8), images[0] / 255]
    alone = [tk.sift(image, max_features=90) for image in images]
    for budget in ("_CPU_BATCH_BYTES", "_GPU_BATCH_BYTES"):
        monkeypatch.setattr(scale_space, budget, 3_000_000)
    finished = []
    for a, b in zip(alone, extract(images, 90, finished.append), strict=True):
        assert_same(a, b)
    assert finished == [4, 2, 1, 1]


def test_the_keypoint_list_grows(backend, monkeypatch):
    expected = tk.sift(texture())
    monkeypatch.setattr(scale_space, "_PIXELS_PER_KEYPOINT", 1000)
    assert_same(tk.sift(texture()), expected)


def test_the_cap_keeps_the_first():
    everything, capped = tk.sift(texture()), tk.sift(texture(), max_features=20)
    assert_same(capped, tk.Features(*(field[:20] for field in dataclasses.astuple(everything))))


def test_a_dim_image_keeps_its_features():
    image = texture() / 255
    assert len(tk.match(tk.sift(image), tk.sift(image / 6))) == len(tk.sift(image))


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: np.dstack([grey] * 3),
        lambda grey: np.dstack([grey] * 4),
        lambda grey: grey.astype(np.uint16) * 257,
        lambda grey: np.asfortranarray(grey / 255),
    ],
)
def test_any_form_of_an_image_gives_its_features(convert):
    found, expected = tk.sift(convert(texture())), tk.sift(texture())
    np.testing.assert_allclose(found.points, expected.points, atol=0.01)


def test_a_huge_image_is_shrunk_and_keeps_its_coordinates(monkeypatch):
    monkeypatch.setattr(importlib.import_module(extract.__module__), "MAX_PIXELS", 60 * 60)
    found = tk.sift(blob(41.3, 52.6, 5))
    np.testing.assert_allclose(found.points[0], (41.3, 52.6), atol=0.08)
    assert found.scales[0] == pytest.approx(5 / 2 ** (1 / 6), rel=0.05)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (5, 300), (6, 6), (40, 50, 3)])
def test_blank_and_tiny_images_have_no_features(backend, shape):
    found = tk.sift(np.full(shape, 0.7))
    assert (found.points.shape, found.descriptors.shape) == ((0, 2), (0, 128))
    assert (found.points.dtype, found.descriptors.dtype) == (np.float32, np.uint8)


def test_no_images_give_no_features():
    assert tk.sift([]) == []


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="max_features=0"):
        tk.sift(texture(), max_features=0)
    with pytest.raises(ValueError, match=r"images\[1\] holds NaN"):
        tk.sift([texture(), np.full((9, 9), np.nan)])
    with pytest.raises(ValueError, match="images has shape"):
        tk.sift(np.zeros((2, 30, 30)))


def test_as_many_correct_matches_as_opencv(data):
    first, second, homography = oxford_pairs(data, "graf")[1]
    ours = correct_matches(*tk.sift([first, second]), homography)
    theirs = correct_matches(opencv_sift(first), opencv_sift(second), homography)
    assert len(ours) >= 0.95 * len(theirs) > 200
