"""With default settings, a picture gives the result of its bytes in any dtype and at any gain."""

import functools

import numpy as np
import pytest
from scipy import ndimage

import typecv_tk as tk
from tests.reference.flow_data import as_bytes
from typecv_tk.images import rgb_bytes

WALL = tk.samples.texture(size=(128, 96))
WALL = (WALL - WALL.min()) / np.ptp(WALL)
FIRST, SECOND = as_bytes(WALL), as_bytes(0.8 * ndimage.shift(WALL, (-2.2, 3.4), mode="mirror"))
POINTS = np.mgrid[20:110:10, 20:80:10].reshape(2, -1).T

FORMS = {
    "int16": lambda image: image.astype(np.int16),
    "int32": lambda image: image.astype(np.int32),
    "int64": lambda image: image.astype(np.int64),
    "all of uint64": lambda image: image * np.uint64(2**64 // 255),
    "all of int8": lambda image: (image - 128.0).astype(np.int8),
    "12 bits": lambda image: image * np.uint16(16),
    "12 bits in colour": lambda image: np.dstack([image * np.uint16(16)] * 3),
    "floats to 255": lambda image: image.astype(np.float16),
    "tiny": lambda image: image * 1e-25,
    "vast": lambda image: image * 1e12,
    "on a pedestal": lambda image: image + np.uint16(30_000),
}


def last_frame(*frames):
    return list(map(tk.KLTTracker().update, frames))[-1]


def in_order(points):
    return points[np.lexsort(points.reshape(-1, 2).T)]


def kept(values, ok):
    return np.where(ok[..., None], values, np.nan)


def dense(method, first, second):
    found = tk.dense_flow(first, second, method=method)
    return kept(found.flow, found.ok)[8:-8:4, 8:-8:4]


def sparse(first, second):
    found = tk.track(first, second, POINTS)
    return kept(found.flow, found.ok)


def opencvs(first, second):
    moved = np.roll(first, (2, 3), (0, 1))  # it allows for no change of exposure
    ends, status, _ = tk.cv.calcOpticalFlowPyrLK(first, moved, POINTS, None)
    return kept(ends, status[:, 0] == 1)


PAIR_CALLS = {
    "lk": functools.partial(dense, "lk"),
    "clg": functools.partial(dense, "clg"),
    "track": sparse,
    "align": lambda a, b: tk.align(a, b).matrix,
    "mosaic": lambda a, b: tk.mosaic([a, b], progress=False).matrices,
}
CALLS = PAIR_CALLS | {
    "KLTTracker": lambda a, b: np.sort(last_frame(a, b).points, axis=0),
    "good_features": lambda a, b: in_order(tk.good_features(a)),
    "sift": lambda a, b: np.sort(tk.sift(a).points, axis=0),
    "calcOpticalFlowPyrLK": opencvs,
    "harris": lambda a, b: in_order(
        tk.cv.goodFeaturesToTrack(a, 50, 0.01, 5, useHarrisDetector=True)
    ),
    "bytes": lambda a, b: rgb_bytes("image", a) / 100,
}


def assert_same(found, call):
    expected = CALLS[call](FIRST, SECOND)
    assert expected.size > 8 and np.isfinite(expected).mean() > 0.8
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("call", CALLS)
def test_both_pictures_in_one_form(call, form):
    assert_same(CALLS[call](FORMS[form](FIRST), FORMS[form](SECOND)), call)


@pytest.mark.parametrize("form", ["int32", "12 bits", "tiny"])
@pytest.mark.parametrize("call", PAIR_CALLS)
def test_bytes_beside_another_form(call, form):
    assert_same(CALLS[call](FORMS[form](FIRST), SECOND), call)


@pytest.mark.parametrize("gain", [0.3 / 255, 1 / 255, 0.4, 40])
@pytest.mark.parametrize("picture", [FIRST, SECOND, FIRST // 5, WALL**2, WALL > 0.5])
def test_sifts_thresholds_follow_any_gain(picture, gain):
    found, expected = tk.sift(picture * float(gain)), tk.sift(picture)
    assert len(expected) > 20 and len(found) == pytest.approx(len(expected), rel=0.01)


def test_figures_keep_the_units_of_the_images():
    first, second = FIRST.astype(np.int32), SECOND * 1e3 + 1e7
    tensor = tk.structure_tensor(first).min_eigenvalue[POINTS[:, 1], POINTS[:, 0]]
    np.testing.assert_allclose(tk.track(first, second, POINTS).min_eigenvalue, tensor, rtol=1e-3)
    bound = float(np.median(tensor))
    found = tk.track(first, second, POINTS, min_eigenvalue=bound)
    np.testing.assert_array_equal(found.status == tk.TrackStatus.FLAT_OR_EDGE, tensor < bound)
    fit = tk.align(first, second)
    assert (fit.gain, fit.bias - 1e7) == (pytest.approx(800, rel=0.02), pytest.approx(0, abs=2e3))
    np.testing.assert_allclose(tk.sift(first).responses, 255 * tk.sift(FIRST).responses, rtol=1e-3)
    np.testing.assert_allclose(tk.mosaic([first], progress=False).image, first, atol=0.01)
