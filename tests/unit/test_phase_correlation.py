import cv2
import numpy as np
import pytest

from tests.reference.clips import texture, zoomed
from tests.reference.phase_correlation import correlate
from typecv_tk.sfm.ingest.motion import SIDE, WEAK_PEAK, has_changed, measure_motion


def view(x=0, y=0, zoom=1, seed=0, side=SIDE):
    """A thumbnail of 256 × 256 pixels of a wall, with the content moved by (x, y)."""
    wall = zoomed(texture(512, 512, seed)[..., 1], zoom)
    crop = wall[128 - y : 384 - y, 128 - x : 384 - x]
    return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("side", [16, SIDE, 256])
def test_agrees_with_numpy(backend, side):
    others = [{}, {"x": 9, "y": -14}, {"x": -30, "y": 1}, {"zoom": 1.05}]
    pairs = [(view(side=side), view(side=side, **other)) for other in others]
    found = np.array(measure_motion(pairs)) * (side, side, 1)
    np.testing.assert_allclose(found, [correlate(*pair) for pair in pairs], atol=2e-3)


def test_finds_shifts_whole_or_not(backend):
    shifts = np.array([(0, 0), (2, 2), (-5, 8), (22, -10), (-48, 30)])
    found = np.array(measure_motion([(view(), view(x, y)) for x, y in shifts]))
    np.testing.assert_allclose(found[:, :2], shifts / 256, atol=0.15 / SIDE)
    assert found[:4, 2].min() > 0.6


def test_zoom_is_distance_without_shift(backend):
    zooms = np.array([1.03, 1.06, 1.1])
    motions = measure_motion([(view(), view(zoom=zoom)) for zoom in zooms])
    assert max(np.hypot(motion.x, motion.y) for motion in motions) < 0.015
    rms_displacement = (zooms - 1) / np.sqrt(6)
    np.testing.assert_allclose([m.distance for m in motions], rms_displacement, rtol=0.35)


def test_unrelated_and_blank_pictures_peak_weakly(backend):
    blank = np.full((SIDE, SIDE), 77, np.uint8)
    pairs = [(view(), view(seed=seed)) for seed in range(1, 6)] + [(blank, blank), (view(), blank)]
    motions = measure_motion(pairs)
    assert np.isfinite(motions).all()
    assert max(motion.peak for motion in motions) < WEAK_PEAK


def test_a_pair_does_not_depend_on_its_batch(backend):
    pairs = [(view(), view(x, 3)) for x in range(7)]
    assert measure_motion(pairs) == [measure_motion([pair])[0] for pair in pairs]


def test_noise_and_exposure_are_no_change():
    noise = np.random.default_rng(0).normal(0, 0.6, (SIDE, SIDE))
    assert not has_changed(view(), np.rint(0.8 * view() + 10 + noise).astype(np.uint8))
    assert not has_changed(np.zeros((SIDE, SIDE), np.uint8), np.rint(9 + noise).astype(np.uint8))
    assert has_changed(view(), view(x=1))
    assert has_changed(view(), np.zeros((SIDE, SIDE), np.uint8))
