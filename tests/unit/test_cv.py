"""Each call is made twice, on `cv2` and on `tk.cv`."""

import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference import flow_data

PAIR = tk.samples.pair("turn", size=(320, 240))
FIRST, SECOND = flow_data.as_bytes(PAIR.image0), flow_data.as_bytes(PAIR.image1)
POINTS = np.random.default_rng(0).uniform(25, (295, 215), (100, 1, 2)).astype(np.float32)


def both(name, *args, **kwargs):
    return [getattr(module, name)(*args, **kwargs) for module in (tk.cv, cv2)]


def share_within(ours, theirs, px):
    return np.mean(np.linalg.norm(ours - theirs, axis=-1) <= px)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"winSize": (15, 15), "maxLevel": 2, "criteria": (3, 10, 0.03)},
        {"winSize": (31, 12), "maxLevel": 9, "criteria": (cv2.TERM_CRITERIA_EPS, 0, 0.001)},
        {"maxLevel": 0, "criteria": (cv2.TERM_CRITERIA_COUNT, 1, 0)},
        {"criteria": (cv2.TERM_CRITERIA_COUNT, 0, 0)},
        {"flags": cv2.OPTFLOW_LK_GET_MIN_EIGENVALS, "minEigThreshold": 0.03},
    ],
)
def test_tracking_agrees(backend, settings):
    ours, theirs = both("calcOpticalFlowPyrLK", FIRST, SECOND, POINTS, None, **settings)
    assert [(a.shape, a.dtype) for a in ours] == [(a.shape, a.dtype) for a in theirs]
    np.testing.assert_array_equal(ours[1], theirs[1])
    found = theirs[1].ravel() == 1
    assert share_within(ours[0][found], theirs[0][found], 0.02) >= 0.97
    assert np.isclose(ours[2][found], theirs[2][found], rtol=0.02).mean() >= 0.97


def test_initial_flow_is_read_from_the_output_array_and_overwritten():
    x, y = POINTS.astype(int).T
    guesses = [POINTS + np.float32(PAIR.flow[y, x].reshape(-1, 1, 2) + 0.7) for _ in range(2)]
    for module, guess in zip((tk.cv, cv2), guesses, strict=True):
        flags = module.OPTFLOW_USE_INITIAL_FLOW
        assert (
            module.calcOpticalFlowPyrLK(FIRST, SECOND, POINTS, guess, maxLevel=0, flags=flags)[0]
            is guess
        )
    assert share_within(*guesses, 0.02) == 1


def test_odd_points_get_opencvs_status():
    points = np.float32([(np.nan, 3), (-50, 20), (-3, 100), (0, 0), (319, 120), (400, 400)])
    ours, theirs = both("calcOpticalFlowPyrLK", FIRST, FIRST, points, None, flags=8)
    assert ours[0].shape == (6, 2)
    np.testing.assert_array_equal(ours[1], theirs[1])
    assert both("calcOpticalFlowPyrLK", FIRST, FIRST, points[:0], None) == [(None,) * 3] * 2
    ours, theirs = both("calcOpticalFlowPyrLK", 0 * FIRST, FIRST, POINTS, None)
    assert not ours[1].any()
    np.testing.assert_array_equal(ours[0], theirs[0])


@pytest.mark.parametrize("colour", [cv2.IMREAD_GRAYSCALE, cv2.IMREAD_COLOR])
def test_tracking_agrees_on_real_images(data, colour):
    for name in flow_data.MIDDLEBURY:
        paths = (str(data / "flow-middlebury" / name / f"frame{i}.png") for i in (10, 11))
        first, second = (cv2.imread(path, colour) for path in paths)
        points = flow_data.peer_corners(np.atleast_3d(first)[..., 0].copy())
        ours, theirs = both("calcOpticalFlowPyrLK", first, second, points, None)
        inner = ((points > 10) & (points < np.flip(first.shape[:2]) - 11)).all(axis=1)
        assert share_within(ours[0][inner], theirs[0][inner], 0.05) >= 0.95, name
        assert np.mean(ours[1] == theirs[1]) >= 0.97


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((100, 0.3, 7), {"mask": None, "blockSize": 7}),
        ((0, 0.05, 0), {}),
        ((50, 0.01, 10, None, np.tri(240, 320, dtype=np.uint8), 4, True, 0.06), {}),
        ((50, 0.01, 10, np.tri(240, 320, dtype=np.uint8)), {"blockSize": 5, "gradientSize": 5}),
        ((50, 0.01, 10), {"mask": None, "blockSize": 3, "gradientSize": 7}),
        ((50, 0.01, 10), {"mask": None, "blockSize": 3, "gradientSize": -1}),
        ((50, 0.01, 10), {"mask": None, "blockSize": 3, "gradientSize": 1}),
    ],
)
def test_corners_agree(backend, args, kwargs):
    ours, theirs = both("goodFeaturesToTrack", FIRST, *args, **kwargs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert share_within(ours, theirs, 0) >= 0.98


def test_no_corners_is_none():
    assert both("goodFeaturesToTrack", 0 * FIRST, 10, 0.01, 5) == [None, None]


def test_a_bad_argument_is_named():
    with pytest.raises(ValueError, match="prevImg is 320×240 but nextImg is 320×239"):
        tk.cv.calcOpticalFlowPyrLK(FIRST, SECOND[1:], POINTS, None)
    with pytest.raises(ValueError, match="winSize=2"):
        tk.cv.calcOpticalFlowPyrLK(FIRST, SECOND, POINTS, None, winSize=(2, 9))
    with pytest.raises(ValueError, match="nextPts"):
        tk.cv.calcOpticalFlowPyrLK(FIRST, SECOND, POINTS, None, flags=4)
    with pytest.raises(ValueError, match="prevPts"):
        tk.cv.calcOpticalFlowPyrLK(FIRST, SECOND, None, None)
