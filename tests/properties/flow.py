"""Whatever they are given, the Lucas–Kanade calls refuse it by name or give a sound result."""

import numpy as np
import pytest
import taichi as ti
from hypothesis import given, settings
from hypothesis import strategies as st

import typecv_tk as tk
from tests.properties.strategies import (
    answer,
    examples,
    finite,
    frames,
    generators,
    masks,
    mostly,
    points_near,
    some_of,
    spoiled,
)
from typecv_tk.flow import warps
from typecv_tk.io.video_writer import write_video
from typecv_tk.kernels.flow import fields

WINDOW = {"window": [3, 5, 9, 23], "weights": ["uniform"], "sigma": [0.1, 1e6]}
SPACING = {"quality": [0, 1], "min_distance_px": [0, 0.5, 1e300]}


def is_inside(points, image):
    return ((points >= -0.5) & (points <= np.flip(image.shape[:2]) - 0.5)).all()


def test_debug_mode_catches_a_stray_index():
    tk.init()
    small = np.zeros((2, 2, 2), np.float32)
    with pytest.raises(ti.TaichiAssertionError, match="Out of bound"):
        fields.enlarge(small, np.zeros((4, 4, 2), np.float32)[:2], (2, 3))


@examples
@given(frames(1), st.data(), some_of(max_count=[0, 1, None, 10**12], **SPACING))
def test_good_features(images, data, options):
    found = answer(tk.good_features, *images, mask=data.draw(masks(*images)), **options)
    assert found is None or is_inside(found, *images)


@examples
@given(frames(1), some_of(presmooth=[1e-300, 0.5, 100], **WINDOW))
def test_structure_tensor(images, options):
    if found := answer(tk.structure_tensor, *images, **options):
        assert finite(found.matrix, found.max_eigenvalue)
        assert ((found.min_eigenvalue >= 0) & (found.min_eigenvalue <= found.max_eigenvalue)).all()


@examples
@given(
    frames(2),
    st.data(),
    some_of(
        levels=[1, 16],
        iterations=[1, 100],
        epsilon_px=[0, 1e300],
        min_eigenvalue=[None, 0],
        max_residual=[None],
        max_backward_px=[None],
        gain_bias=[False],
        search=[False],
        presmooth=[1e-300, 2],
        initial_flow=[(3, -2), (-70, 0), (1e300, 1e9)],
        interpolation=["cubic"],
        history=[True],
        **WINDOW,
    ),
)
def test_track(images, data, options):
    points = data.draw(points_near(images[0]))
    if found := answer(tk.track, *images, points, **options):
        ok = found.ok
        assert len(ok) == len(points)
        assert is_inside(found.points[ok], images[1])
        assert finite(found.flow[ok], found.residual[ok], found.min_eigenvalue[ok])


@examples
@given(
    frames(2),
    some_of(
        method=["lk", "horn_schunck"],
        window=[1, 3, 23],
        levels=[1],
        warps=[1, 6],
        smoothness=[1e-4, 1e6],
        penalty=["squared"],
        median=[False],
        gain_bias=[False],
        min_eigenvalue=[None, 0],
    ),
)
def test_dense_flow(images, options):
    if found := answer(tk.dense_flow, *images, **options):
        assert finite(found.flow[found.ok])
        assert is_inside(np.argwhere(found.ok)[:, ::-1] + found.flow[found.ok] * 0.9999, images[0])


@examples
@given(
    frames(2),
    st.data(),
    spoiled([[1, 0, 1], [0, 1, -2], [0, 0, 1]]),
    some_of(
        warp=list(warps.GENERATORS),
        algorithm=list(warps.ALGORITHMS),
        levels=[1],
        epsilon_px=[0, 1e300],
        gain_bias=[False],
        loss=["squared", "huber"],
        max_residual=[None],
    ),
)
def test_align(images, data, initial, options):
    template = images[0][data.draw(mostly(0, 9)) :]
    options |= {"initial": initial, "mask": data.draw(masks(template)), "iterations": 8}
    found = answer(tk.align, template, images[1], **options)
    if found and found.converged:
        assert finite(found.matrix, found.gain, found.bias, found.residual)


@examples
@given(
    frames(4),
    some_of(
        max_count=[1, 20],
        window=[3, 9],
        max_residual=[None],
        max_backward_px=[None],
        max_appearance_residual=[None, 1e300],
        **SPACING,
    ),
)
def test_klt_tracker(images, options):
    tracker = tk.KLTTracker(**{"max_count": 40} | options)
    for image in images:
        if found := answer(tracker.update, image):
            assert is_inside(found.points, image)
            assert len({*found.ids, *found.ended_ids}) == len(found.ids) + len(found.ended_ids)


@examples
@given(
    frames(2),
    st.data(),
    some_of(
        winSize=[(3, 3), (4, 30), (101, 8)],
        maxLevel=[0, 99],
        criteria=[(0, 0, 0), (3, -1, -1), (3, 1e9, 0), (3, np.nan, np.nan)],
        flags=[4, 8, 12],
        minEigThreshold=[-1, 0, 1e300],
    ),
)
def test_opencvs_tracking(images, data, options):
    points = data.draw(points_near(images[0]))
    guesses = data.draw(spoiled(points + 1))
    found = answer(tk.cv.calcOpticalFlowPyrLK, *images, points, guesses, **options)
    if found and len(points):
        ends, status, errors = found
        assert finite(ends[status[:, 0] == 1], errors[status == 1])


@examples
@given(
    frames(1),
    st.sampled_from([0, 5]),
    st.sampled_from([0, 3.5, 1e300]),
    some_of(blockSize=[1, 2, 99], useHarrisDetector=[True], k=[0, -1, 1e300], gradientSize=[1, 7]),
)
def test_opencvs_corners(images, count, distance, options):
    found = answer(tk.cv.goodFeaturesToTrack, *images, count, 0.01, distance, **options)
    assert found is None or is_inside(found, *images)


@settings(examples, max_examples=examples.max_examples // 4)
@given(st.integers(1, 3).flatmap(lambda count: frames(count, least=64)))
def test_mosaic(images):
    if found := answer(tk.mosaic, images, progress=False):
        assert finite(found.image, found.matrices)


@settings(examples, max_examples=examples.max_examples // 4)
@given(
    st.tuples(st.integers(1, 4), st.integers(1, 40), st.integers(1, 40)),
    generators,
    some_of(smoothing_s=[0.001, 1e4], max_zoom=[1, 4]),
)
def test_stabilize(tmp_path, shape, rng, options):
    count, height, width = shape
    wall = tk.samples.texture(size=(48, 48)) * rng.integers(2)
    views = [wall[y : y + height, x : x + width] for x, y in rng.integers(0, 4, (count, 2))]
    video = write_video(tmp_path / "shaky.mp4", views, fps=30)
    if found := answer(tk.stabilize, video, tmp_path / "steady.mp4", progress=False, **options):
        assert finite(found.matrices)
        assert [frame.shape for frame in tk.read_frames(found.path)] == [(height, width, 3)] * count


@examples
@given(
    frames(3),
    st.data(),
    some_of(window=[5, 9], levels=[1], search_px=[0, 127], max_residual=[0, 1.4], anchored=[False]),
)
def test_track_points(images, data, options):
    size = np.flip(images[0].shape[:2])
    points = data.draw(generators).uniform(-0.5, size - 0.5, (5, 2))
    if found := answer(tk.track_points, images, points, progress=False, **options):
        assert is_inside(found.points[found.ok], images[0])
        assert np.isnan(found.points[~found.ok]).all()


@settings(examples, max_examples=4)
@given(st.integers(45, 170), st.integers(45, 170))
def test_matching_stays_inside_images_of_any_size(width, height):
    pair = tk.samples.pair("shift", size=(width, height))
    assert abs(np.median(tk.dense_flow(pair.image0, pair.image1).flow - pair.flow)) < 0.05
