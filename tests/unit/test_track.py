from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import pytest
import taichi as ti
from scipy import ndimage

import typecv_tk as tk
from tests.reference import flow as oracle
from tests.reference import flow_data
from typecv_tk import TrackStatus
from typecv_tk.flow import following, scanning, sparse
from typecv_tk.flow.pyramid import pyramid_levels
from typecv_tk.runtime import download

SIZE = (320, 240)
TEXTURE = tk.samples.texture(size=SIZE)
INNER = np.random.default_rng(0).uniform(30, np.subtract(SIZE, 30), (40, 2))


def shifted(image, dx, dy):
    return tk.samples.warped(image, [[1, 0, dx], [0, 1, dy], [0, 0, 1]])


def blobs(seed, sigma):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random((360, 480)), sigma)


def test_the_worked_example_comes_out_as_printed(backend):
    pair = tk.samples.worked_example()
    points = [(40, 40), (70, 110), (50, 80), (130, 80)]
    textbook = {"levels": 1, "sigma": 5, "gain_bias": False, "min_eigenvalue": 1e-3}
    found = tk.track(
        pair.image0, pair.image1, points, interpolation="cubic", history=True, **textbook
    )
    np.testing.assert_allclose(found.min_eigenvalue, [0.058, 0.044, 0.023, 0], atol=0.001)
    first_steps = [history.flow[0] for history in found.history[:3]]
    np.testing.assert_allclose(
        first_steps, [(1.65, -1.43), (2.08, -0.73), (1.64, -1.16)], atol=0.01
    )
    np.testing.assert_allclose(found.flow[:3], [(2.3, -1.4)] * 3, atol=0.01)
    assert found.status.tolist() == [TrackStatus.OK] * 3 + [TrackStatus.FLAT_OR_EDGE]
    assert len(found.history[3].flow) == 0


def test_the_sample_is_the_published_worked_example(data):
    published, pair = np.load(data / "lk-example.npz"), tk.samples.worked_example()
    np.testing.assert_allclose(pair.image0, published["image0"], atol=1e-12)
    np.testing.assert_allclose(pair.image1, published["image1"], atol=1e-12)


@pytest.mark.parametrize(
    ("window", "weights", "interpolation", "gain_bias"),
    [
        (21, "gaussian", "linear", True),
        (15, "uniform", "linear", False),
        (41, "uniform", "linear", True),
        (9, "gaussian", "cubic", True),
    ],
)
def test_each_step_is_the_oracles(backend, window, weights, interpolation, gain_bias):
    smooth = ndimage.gaussian_filter(TEXTURE, 1)
    moved = shifted(smooth, 0.6, -0.4) * (1.2 if gain_bias else 1)
    settings = {"window": window, "weights": weights, "interpolation": interpolation}
    off = {"min_eigenvalue": None, "max_backward_px": None, "epsilon_px": 0, "levels": 1}
    found = tk.track(
        smooth, moved, INNER[:5], iterations=2, gain_bias=gain_bias, history=True, **settings, **off
    )
    sigma, order = (
        window / 6 if weights == "gaussian" else np.inf,
        1 + 2 * (interpolation == "cubic"),
    )
    for point, history in zip(INNER[:5], found.history, strict=True):
        flows, residuals = oracle.lucas_kanade(
            smooth, moved, point, window, sigma, 2, order, gain_bias
        )
        np.testing.assert_allclose(history.flow, flows, atol=3e-4)
        np.testing.assert_allclose(history.residual, residuals, atol=1e-3)


@pytest.mark.parametrize("shape", [(37, 53), (64, 48), (9, 10)])
def test_the_pyramid_is_opencvs(backend, shape):
    expected = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    levels = pyramid_levels(expected, levels=3)
    expected = expected / 255
    for level in levels:
        np.testing.assert_allclose(level, expected, atol=1e-6)
        expected = cv2.pyrDown(expected)


def test_presmoothing_is_a_gaussian(backend):
    expected = ndimage.gaussian_filter(TEXTURE, 1.5, mode="mirror", radius=5)
    np.testing.assert_allclose(pyramid_levels(TEXTURE, presmooth=1.5)[0], expected, atol=1e-6)


def test_points_on_the_border_are_tracked_by_what_is_visible(backend):
    moved = shifted(TEXTURE, 3.3, 2.6)
    points = [(0, 0), (0, 100), (150, 0), (314, 100), (100, 235), (315, 236)]
    found = tk.track(TEXTURE, moved, points, max_backward_px=None)
    assert found.ok.all()
    np.testing.assert_allclose(found.flow, [(3.3, 2.6)] * 6, atol=0.15)


@pytest.mark.parametrize("interpolation", ["linear", "auto"])
@pytest.mark.parametrize("size", [(61, 43), (16, 30), (7, 30)])
def test_bytes_are_tracked_as_floats_are_up_to_the_arrays_ends(size, interpolation):
    (width, height), texture = size, ndimage.gaussian_filter(TEXTURE, 1)
    pair = [flow_data.as_bytes(i[:height, :width]) for i in (texture, shifted(texture, 0.3, 0.4))]
    points = [(x, y) for x in (1, width / 2, width - 2) for y in (1, height / 2, height - 2)]
    settings = {"window": 7, "interpolation": interpolation, "rivals": False}
    found = tk.track(*pair, points, **settings)
    expected = tk.track(*(image / 255 for image in pair), points, **settings)
    assert found.ok.sum() >= 6
    np.testing.assert_array_equal(found.status, expected.status)
    np.testing.assert_allclose(found.flow[found.ok], expected.flow[found.ok], atol=1e-3)


def test_tracks_that_hold_are_read_back_once(backend, monkeypatch):
    reads = []
    for module in (following, scanning, sparse):
        monkeypatch.setattr(module, "download", lambda array: reads.append(1) or download(array))
    assert tk.track(TEXTURE, shifted(TEXTURE, 2.5, 1), INNER[:8]).ok.all()
    assert len(reads) == 1


def test_a_point_gets_the_same_bits_alone_in_a_batch_and_with_history(backend, monkeypatch):
    moved, points = shifted(TEXTURE, 33.3, -4.1), np.vstack([INNER[:10], [(2, 3), (310, 230)]])
    alone = [tk.track(TEXTURE, moved, [point]).flow[0] for point in points]
    monkeypatch.setattr(following, "_CPU_TEAMS", 2)
    monkeypatch.setattr(following, "_CPU_BATCH_PIXELS", 7 * 21**2)
    monkeypatch.setattr(following, "_GPU_SCRATCH_CELLS", 6 * 3000)
    together = tk.track(TEXTURE, moved, points, history=True)
    np.testing.assert_array_equal(together.flow, alone)
    for row in np.flatnonzero(together.ok):
        history = together.history[row]
        assert (history.level[0], history.level[-1]) == (3, 0)
        assert (np.diff(history.level) <= 0).all()
        np.testing.assert_array_equal(history.flow[-1], together.flow[row])
        assert history.residual[-1] == together.residual[row]


@pytest.mark.parametrize("image", [blobs(0, 2.5), tk.samples.texture(size=(480, 360))])
@pytest.mark.parametrize("shift", [(40, 0), (-28, 29)])
def test_a_shift_of_40_px_is_found(backend, image, shift):
    points = np.random.default_rng(0).uniform(70, (410, 290), (60, 2))
    found = tk.track(image, shifted(image, *shift), points)
    assert found.ok.mean() >= 0.95
    assert np.abs(found.flow[found.ok] - shift).max() < 0.05


def test_one_level_finds_a_large_shift_only_from_a_guess():
    moved = shifted(TEXTURE, 25, 0)
    assert tk.track(TEXTURE, moved, INNER, levels=1).ok.mean() < 0.15
    guess = np.full((40, 2), (24, 1), np.float32)
    found = tk.track(TEXTURE, moved, INNER, levels=1, initial_flow=guess)
    np.testing.assert_allclose(found.flow, [(25, 0)] * 40, atol=0.02)
    assert found.ok.all()
    assert (guess == (24, 1)).all()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((blobs(0, sigma), blobs(1, sigma)) for sigma in (0, 2, 5)),
        (TEXTURE, tk.samples.texture(size=SIZE, seed=1)),
        (TEXTURE, np.full_like(TEXTURE, 0.5)),
        (TEXTURE, np.zeros_like(TEXTURE)),
    ],
)
def test_nothing_is_tracked_into_an_unrelated_or_blank_frame(first, second):
    assert tk.track(first, second, tk.good_features(first)).ok.mean() <= 0.01


def test_points_that_cross_the_border_are_lost():
    points = np.random.default_rng(0).uniform((308, 0), (319, 239), (300, 2))
    found = tk.track(TEXTURE, shifted(TEXTURE, 12, 0), points)
    assert found.ok.mean() <= 0.01
    assert np.mean(found.status == TrackStatus.LEFT_IMAGE) > 0.8


@pytest.mark.parametrize(("period", "wear"), [((17, 25), 0.1), ((50, 60), 0.3), ((70, 70), 0.2)])
def test_a_facade_is_not_tracked_to_the_wrong_window(period, wear):
    first, second = flow_data.facade(period, wear)
    found = tk.track(first, second, tk.good_features(first))
    assert found.ok.mean() > 0.4
    assert np.mean(np.hypot(*(found.flow[found.ok] - (120, 0)).T) > 1) <= 0.02


@pytest.mark.parametrize("name", ["castle-P30", "sceaux-castle", "entry-P10"])
def test_a_real_facade_is_not_tracked_to_the_wrong_window(data, name):
    first, second = flow_data.photo_pair(data / name)
    found = tk.track(first, second, tk.good_features(first))
    assert found.ok.mean() > 0.6
    assert np.mean(np.hypot(*(found.flow[found.ok] - (120, 0)).T) > 1) <= 0.02


def test_windows_that_are_all_alike_are_ambiguous(backend):
    first, second = flow_data.facade((32, 44), 0, shift=70, size=(320, 240))
    points = tk.good_features(first, max_count=50)
    fooled = tk.track(first, second, points, rivals=False)
    assert np.mean(fooled.ok & (fooled.flow[:, 0] < 60)) > 0.5
    assert (tk.track(first, second, points).status[fooled.ok] == TrackStatus.AMBIGUOUS).all()


def test_each_failure_has_its_status():
    y, x = np.indices(TEXTURE.shape)
    edge = np.tanh((0.8 * x + 0.6 * y - 200) / 1.5)
    on_edge = tk.track(edge, shifted(edge, 1, 1), [(160, 120), (20, 20)])
    assert (on_edge.status == TrackStatus.FLAT_OR_EDGE).all()
    assert np.isnan(on_edge.residual).all()

    noisy = shifted(TEXTURE, 2, 1) + np.random.default_rng(0).normal(0, 0.02, TEXTURE.shape)
    for settings, status in [
        ({"max_residual": 0.01}, TrackStatus.RESIDUAL),
        ({"max_backward_px": 1e-6}, TrackStatus.INCONSISTENT),
        ({"iterations": 1, "levels": 1, "max_residual": None}, TrackStatus.NOT_CONVERGED),
    ]:
        assert (tk.track(TEXTURE, noisy, INNER, **settings).status == status).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (255, 0), (65535, 0), (0.05, 10)])
def test_the_defaults_suit_dim_and_bright_images(scale, offset):
    pair = (image * scale + offset for image in (TEXTURE, shifted(TEXTURE, 4.2, 1.7)))
    found = tk.track(*pair, INNER)
    assert found.ok.all()
    np.testing.assert_allclose(found.flow, [(4.2, 1.7)] * 40, atol=0.06)


def test_middlebury(data):
    kept, error_px, over_one_px = flow_data.sparse_scores(
        flow_data.middlebury(data), flow_data.our_tracks
    )
    assert kept >= 0.93
    assert error_px <= 0.22
    assert over_one_px <= 0.035


@pytest.mark.parametrize("gain", [0.8, 1.2])
def test_a_change_of_exposure_loses_few_tracks(data, gain):
    for pair in flow_data.middlebury(data):
        points, changed = (
            flow_data.peer_corners(pair.image0),
            flow_data.as_bytes(pair.image1 / 255 * gain),
        )
        kept = [tk.track(pair.image0, second, points).ok.sum() for second in (pair.image1, changed)]
        assert kept[1] > 0.95 * kept[0]


@pytest.mark.parametrize("name", ["video-kitti07", "video-office-loop"])
def test_video_keeps_as_many_corners_as_opencv(data, name):
    assert flow_data.kept_over_peer(data / name, every=10) >= 0.92


def test_stray_points_and_no_points(backend):
    points = [(np.nan, 5), (-30, 5), (1e300, np.inf), (100, 100)]
    found = tk.track(TEXTURE, TEXTURE, points)
    assert found.status.tolist() == [TrackStatus.LEFT_IMAGE] * 3 + [TrackStatus.OK]
    assert np.isnan(found.points[:3]).all()
    assert tk.track(TEXTURE, TEXTURE, INNER, initial_flow=(1e30, 0)).ok.sum() == 0
    nothing = tk.track(TEXTURE, TEXTURE, [], history=True)
    assert (nothing.points.shape, nothing.ok.shape, nothing.history) == ((0, 2), (0,), ())


def test_a_window_far_above_the_image_reads_nothing():
    points = np.float32([(100, -1e6), (100, 1e6)])
    assert not tk.cv.calcOpticalFlowPyrLK(TEXTURE, TEXTURE, points, None)[1].any()


def test_a_new_size_compiles_nothing():
    tk.track(TEXTURE, TEXTURE, INNER)
    runtime = ti.lang.impl.get_runtime()
    before = sum(len(kernel.compiled_kernels) for kernel in runtime.kernels)
    tk.track(TEXTURE[:77, :131], TEXTURE[:77, :131], INNER[:3], window=33, levels=2)
    assert sum(len(kernel.compiled_kernels) for kernel in runtime.kernels) == before > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image1": TEXTURE[1:]}, "image0 is 320×240 but image1 is 320×239"),
        ({"image1": TEXTURE * np.nan}, "image1 holds NaN"),
        ({"image0": TEXTURE[:20]}, "image0 is 320×20, smaller than the window"),
        ({"points": np.zeros((4, 3))}, "points has shape"),
        ({"window": 20}, "window=20"),
        ({"levels": 0}, "levels=0"),
        ({"weights": "hann"}, "weights='hann'"),
        ({"min_eigenvalue": "low"}, "min_eigenvalue='low'"),
        ({"max_residual": -1}, "max_residual=-1"),
        ({"initial_flow": np.zeros((3, 2))}, "initial_flow has 3 rows"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        tk.track(**{"image0": TEXTURE, "image1": TEXTURE, "points": INNER, **change})


def test_another_thread_gets_the_same_bits(backend):
    call = partial(tk.track, TEXTURE, shifted(TEXTURE, 2.5, 1), INNER)
    expected = call().flow
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(call).result().flow, expected)
