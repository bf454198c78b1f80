import cv2
import numpy as np
import pytest
from scipy import ndimage

import typecv_tk as tk
from tests.reference import flow as oracle
from tests.reference import flow_data
from tests.reference.flow_data import endpoint_error
from typecv_tk.flow.pyramid import gradient_energy

METHODS = ("lk", "horn_schunck", "clg")
LAYERS = tk.samples.pair("layers", size=(161, 123))
FIRST = tk.samples.texture(size=(75, 41))
SECOND = tk.samples.warped(FIRST, [[1, 0.005, 0.2], [0, 1, -0.3], [0, 0, 1]])
ONE_SOLVE = {"levels": 1, "warps": 1, "median": False, "gain_bias": False}


def tensors(window, taps=(1,)):
    blurred = (
        ndimage.correlate(image, np.outer(taps, taps), mode="mirror") for image in (FIRST, SECOND)
    )
    return oracle.motion_tensors(*blurred, window) / gradient_energy(FIRST)


@pytest.mark.parametrize("window", [3, 9, 35])
def test_lk_solves_each_window(backend, window):
    matrices = tensors(window, np.array([1, 4, 1]) / 6)
    damping = 0.01 + 1e-3 * (matrices[..., 0, 0] + matrices[..., 1, 1])
    damped = matrices[..., :2, :2] + damping[..., None, None] * np.eye(2)
    expected = np.linalg.solve(damped, -matrices[..., :2, 2:])[..., 0]
    found = tk.dense_flow(FIRST, SECOND, method="lk", window=window, **ONE_SOLVE)
    np.testing.assert_allclose(found.flow, expected, atol=5e-4)


@pytest.mark.parametrize("window", [1, 5])
def test_the_global_solver_reaches_the_exact_minimum(backend, window):
    settings = {"window": window, "penalty": "squared", "smoothness": 2, "iterations": 80}
    found = tk.dense_flow(FIRST, SECOND, method="clg", **settings, **ONE_SOLVE)
    np.testing.assert_allclose(found.flow, oracle.horn_schunck(tensors(window), 2), atol=2e-4)


def test_the_median_runs_along_rows_and_then_columns(backend):
    flow = tk.dense_flow(FIRST, SECOND, method="lk", **ONE_SOLVE).flow
    for size in (1, 5, 1), (5, 1, 1):
        flow = ndimage.median_filter(flow, size, mode="nearest")
    found = tk.dense_flow(FIRST, SECOND, method="lk", **ONE_SOLVE | {"median": True})
    np.testing.assert_array_equal(found.flow, flow)


def test_clg_with_a_window_of_one_pixel_is_horn_schunck(backend):
    clg = tk.dense_flow(FIRST, SECOND, method="clg", window=1)
    np.testing.assert_array_equal(
        clg.flow, tk.dense_flow(FIRST, SECOND, method="horn_schunck").flow
    )


@pytest.mark.parametrize(("method", "bound"), [("lk", 0.5), ("horn_schunck", 0.3), ("clg", 0.4)])
def test_two_layers_are_told_apart_whatever_the_exposure(backend, method, bound):
    found = tk.dense_flow(LAYERS.image0, LAYERS.image1, method=method)
    assert endpoint_error(found.flow, LAYERS.flow) < bound
    assert np.median(np.linalg.norm(found.flow - LAYERS.flow, axis=2)) < 0.02
    changed = tk.dense_flow(1e-3 * LAYERS.image0, 1e-3 * (0.7 * LAYERS.image1 + 0.2), method=method)
    assert endpoint_error(changed.flow, found.flow) < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_a_large_shift_is_found_and_what_leaves_is_not_ok(method):
    wide = tk.samples.texture(size=(360, 240))
    found = tk.dense_flow(wide[:, 30:], wide[:, :-30], method=method)
    assert np.mean(found.ok[:, :295]) > 0.98
    assert np.mean(found.ok[:, 305:]) < 0.02
    assert endpoint_error(found.flow[found.ok], (30, 0)) < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_blank_images_have_no_flow(method):
    found = tk.dense_flow(np.full((20, 30), 0.3), np.full((20, 30), 0.3), method=method)
    np.testing.assert_allclose(found.flow, 0, atol=1e-4)
    assert not found.ok.any()


def test_lk_marks_the_aperture_problem():
    pair = tk.samples.worked_example()
    ok = tk.dense_flow(pair.image0, pair.image1, method="lk").ok
    assert ok[5:, :90].mean() > 0.98
    assert not ok[:, 115:].any()


def test_the_rendered_pair_has_the_flow_that_it_claims():
    pair = tk.samples.pair("rock", size=(240, 160))
    errors = np.linalg.norm(tk.dense_flow(pair.image0, pair.image1).flow - pair.flow, axis=2)
    assert np.nanmedian(errors) < 0.15 < 0.2 * np.nanmedian(np.linalg.norm(pair.flow, axis=2))


@pytest.mark.parametrize(("method", "bound"), [("lk", 0.29), ("horn_schunck", 0.19), ("clg", 0.17)])
def test_middlebury(data, method, bound):
    assert middlebury_error(flow_data.middlebury(data), method) <= bound


@pytest.mark.parametrize("name", ["medium", "hard"])
def test_sintel(data, name):
    pair, visible = flow_data.sintel(data, name)
    found = tk.dense_flow(pair.image0, pair.image1)
    ours, theirs = (endpoint_error(f, pair.flow) for f in (found.flow, flow_data.peer_flow(pair)))
    assert ours <= 0.75 * theirs
    wrong, kept = flow_data.trust_scores(found, pair.flow, visible)
    assert wrong <= 0.05
    assert kept >= 0.8


def test_matching_keeps_a_small_fast_thing_and_what_it_hides_is_not_ok(backend):
    pair = tk.samples.pair("dart", size=(320, 240))
    is_dart, (dx, dy) = pair.flow[..., 0] > 10, np.rint(pair.flow.max(axis=(0, 1))).astype(int)
    found = tk.dense_flow(pair.image0, pair.image1)
    textbook = tk.dense_flow(pair.image0, pair.image1, matching=False)
    errors = [np.linalg.norm(f.flow - pair.flow, axis=2)[is_dart] for f in (found, textbook)]
    assert np.median(errors[0]) < 0.2 < 20 < np.median(errors[1])
    assert textbook.ok[is_dart].mean() < 0.1
    assert found.ok[np.roll(is_dart, (dy, dx), (0, 1))].mean() < 0.1
    assert found.ok.mean() > 0.75
    np.testing.assert_array_equal(tk.dense_flow(pair.image0, pair.image1).flow, found.flow)


@pytest.mark.parametrize("method", METHODS)
def test_nothing_is_ok_between_unrelated_images(method):
    other = tk.samples.texture(size=(161, 123), seed=7)
    assert tk.dense_flow(LAYERS.image0, other, method=method).ok.mean() < 0.02


@pytest.mark.parametrize(("period", "wear"), [((33.3, 44.6), 0), ((17, 25), 0.02)])
def test_a_small_shift_of_a_pattern_is_not_taken_for_a_repeat(period, wear):
    found = tk.dense_flow(*flow_data.facade(period, wear, shift=3, size=(320, 240)))
    assert endpoint_error(found.flow, (3, 0)) < 0.1


def test_clg_beats_horn_schunck_in_noise(data):
    pairs = [flow_data.with_noise(pair, 10) for pair in flow_data.middlebury(data)]
    assert middlebury_error(pairs, "clg") < 0.97 * middlebury_error(pairs, "horn_schunck")


def middlebury_error(pairs, method):
    return np.mean(
        [
            endpoint_error(tk.dense_flow(p.image0, p.image1, method=method).flow, p.flow)
            for p in pairs
        ]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image1": SECOND[1:]}, "image0 is 75×41 but image1 is 75×40"),
        ({"image0": FIRST * np.nan}, "image0 holds NaN"),
        ({"window": 43}, "image0 is 75×41, smaller than the window"),
        ({"method": "farneback"}, "method='farneback'"),
        ({"method": "horn_schunck", "window": 5}, "window=5"),
        ({"smoothness": 0}, "smoothness=0"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        tk.dense_flow(**{"image0": FIRST, "image1": SECOND, **change})


def test_flo_files_are_opencvs_with_nan_for_unknown(tmp_path):
    flow = LAYERS.flow.astype(np.float32)
    cv2.writeOpticalFlow(str(tmp_path / "theirs.flo"), flow)
    tk.write_flo(tmp_path / "ours.flo", flow)
    assert (tmp_path / "ours.flo").read_bytes() == (tmp_path / "theirs.flo").read_bytes()
    flow[3, 4] = np.nan
    tk.write_flo(tmp_path / "ours.flo", flow)
    assert (cv2.readOpticalFlow(str(tmp_path / "ours.flo"))[3, 4] > 1e9).all()
    np.testing.assert_array_equal(tk.read_flo(tmp_path / "ours.flo"), flow)


def test_a_bad_flo_file_is_refused(tmp_path):
    path = tmp_path / "a.flo"
    with pytest.raises(tk.InputError, match="no such file"):
        tk.read_flo(path)
    tk.write_flo(path, LAYERS.flow)
    for content, message in [
        (path.read_bytes()[:-1], "161×123"),
        (b"some other file", "not a .flo"),
    ]:
        path.write_bytes(content)
        with pytest.raises(tk.InputError, match=message):
            tk.read_flo(path)
    with pytest.raises(ValueError, match="flow has shape"):
        tk.write_flo(path, FIRST)
