import csv
import tracemalloc
from functools import partial

import numpy as np
import pytest
import tifffile

import typecv_tk as tk
from tests.reference import flow as oracle
from tests.reference import flow_data
from tests.reference.clips import pan, write_clip
from typecv_tk import TrackStatus
from typecv_tk.flow import pyramid
from typecv_tk.flow.looks import Looks
from typecv_tk.flow.scanning import best_matches
from typecv_tk.kernels.flow import appearance, scanning
from typecv_tk.runtime import on_device

track_points = partial(tk.track_points, progress=False)
SHORT = tk.samples.sequence(frame_count=4, size=(96, 80), step_px=(1.3, 0.6))
PAIR = tk.samples.pair("turn", size=(96, 80))
TWO = np.array([(40, 36), (55, 44)])


def errors_px(found, paths):
    return np.linalg.norm(found.points - paths, axis=2)


@on_device
def test_a_step_of_the_fit_is_the_oracles(backend):
    (first,), (second,) = pyramid.build([PAIR.image0, PAIR.image1], 1)
    points, slots, looks = TWO + 0.3, np.array([1, 0]), Looks(2, 17, iterations=1)
    starts = np.array([[[1.02, -0.03, x], [0.04, 1, y]] for x, y in points])
    looks.remember(first, points, slots)
    for point, start, warp, residual in zip(
        points, starts, *looks.fit(second, slots, starts), strict=True
    ):
        step = oracle.appearance_step(
            PAIR.image0, PAIR.image1, point, start, 17, appearance.DAMPING
        )
        np.testing.assert_allclose(warp, step[0], atol=2e-4)
        np.testing.assert_allclose(residual, step[1], atol=2e-4)


@pytest.mark.parametrize(("spacing", "reach", "hole"), [(1, 9, 0), (2, 13, 0), (1, 12, 5)])
@on_device
def test_a_scan_finds_the_oracles_best_match(backend, spacing, reach, hole):
    (first,), (second,) = pyramid.build([PAIR.image0, PAIR.image1], 1)
    settings, expected = {"spacing": spacing, "hole": hole}, np.add(TWO, (2, -1))
    (places,), (scores,), _ = best_matches(
        [(first, second)], TWO, expected, reaches=[reach], **settings
    )
    for row in range(2):
        images = PAIR.image0, PAIR.image1
        place, score = oracle.best_match(
            *images, TWO[row], expected[row], scanning.SIDE, reach=reach, **settings
        )
        assert (*places[row], scores[row]) == pytest.approx((*place, score), abs=1e-3)


@on_device
def test_of_equal_matches_a_scan_takes_the_first(backend):
    tiles = np.tile(PAIR.image0[:8, :8], (10, 12))
    (first,), (second,) = pyramid.build([tiles, tiles], 1)
    (places,), _, _ = best_matches([(first, second)], TWO, TWO, reaches=[20])
    np.testing.assert_array_equal(places, TWO - 16)


def test_points_are_followed_with_the_same_bits_each_time(backend):
    found = track_points(SHORT.frames, TWO)
    assert found.ok.all()
    assert errors_px(found, flow_data.true_paths(SHORT, TWO)[0]).max() < 0.05
    np.testing.assert_array_equal(track_points(iter(SHORT.frames), TWO).points, found.points)


@pytest.mark.parametrize("photo", [0, 1, 2, 3])
def test_real_texture_does_not_drift(data, photo):
    sequence = flow_data.filmed(list(flow_data.middlebury(data))[photo].image0, 100)
    points = tk.good_features(sequence.frames[0], max_count=100)
    paths, stays = flow_data.true_paths(sequence, points)
    found = track_points(sequence.frames, points[stays])
    assert found.ok.all(axis=0).mean() >= 0.9
    assert np.nanmean(errors_px(found, paths[:, stays])[-1]) <= 0.03


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("cover", ["grey", "texture"])
def test_a_hidden_point_is_not_ok_and_is_found_again(count, cover):
    sequence = tk.samples.sequence(frame_count=40, step_px=(1.1, -0.4), turn_deg=0.3)
    points = np.random.default_rng(0).uniform((110, 70), (170, 170), (count, 2))
    paths, frames = flow_data.true_paths(sequence, points)[0], sequence.frames.copy()
    paint = flow_data.as_bytes(tk.samples.texture(size=(110, 240), seed=5))
    frames[10:30, :, 90:200] = 128 if cover == "grey" else paint
    found = track_points(frames, points)
    assert not found.ok[10:30][paths[10:30, :, 0] < 200].any()
    assert np.isnan(found.points[~found.ok]).all()
    assert found.ok[:10].all() and found.ok[30:].all()
    assert np.nanmax(errors_px(found, paths)) < 0.5
    assert errors_px(found, paths)[30:].mean() < 0.03


def test_a_point_on_an_edge_is_not_taken_for_the_edge_of_what_hides_it():
    [frame] = tk.samples.clip("orbit", size=(520, 380), frame_count=1).frames()
    film = np.array([frame.mean(axis=2) / 255] * 6)
    film[2:4, 76:141, 200:265] = 0.5
    found = tk.track_points(film, [(225, 106)], progress=False)
    assert found.ok[:, 0].tolist() == [True, True, False, False, True, True]
    assert found.points[-1, 0] == pytest.approx((225, 106), abs=0.01)


def test_without_anchors_it_is_chained_tracking():
    frames = SHORT.frames.copy()
    frames[2, :, 45:] = 0
    found = track_points(frames, [(20, 36), (70, 40)], levels=1, anchored=False)
    step = tk.track(*frames[:2], found.points[0], levels=1, interpolation="linear")
    np.testing.assert_array_equal(found.points[1], step.points)
    assert found.ok.T.tolist() == [[True] * 4, [True, True, False, False]]


def test_frames_may_share_one_buffer_and_change_their_type():
    def filmed():
        buffer = SHORT.frames[0].copy()
        for buffer[:] in SHORT.frames[:3]:
            yield buffer
        yield SHORT.frames[3] / 255

    found, expected = (track_points(f, TWO, anchored=False) for f in (filmed(), SHORT.frames))
    assert found.ok.all()
    np.testing.assert_allclose(found.points, expected.points, atol=1e-3)


def test_a_point_that_leaves_the_frame_is_found_when_it_returns():
    wall = tk.samples.texture(size=(300, 100))
    lefts = np.rint(70 * np.sin(np.linspace(0, np.pi, 30))).astype(int)
    found = track_points([wall[:, x : x + 160] for x in lefts], [(30, 50), (120, 40)])
    assert (found.status[lefts > 31, 0] == TrackStatus.LEFT_IMAGE).all()
    assert found.ok[lefts < 20].all()
    np.testing.assert_allclose(found.displacement[-1], 0, atol=0.01)


def test_a_hidden_dot_of_a_grid_is_not_taken_for_its_neighbour():
    y, x = np.indices((120, 160))
    frames = [
        np.cos((x - 0.7 * i) * np.pi / 12) ** 2 * np.cos(y * np.pi / 12) ** 2 for i in range(12)
    ]
    for frame in frames[4:8]:
        frame[45:76, 60:93] = 0
    found = track_points(frames, [(72, 60), (24, 24)])
    assert found.status[4:8, 0].tolist() == [TrackStatus.AMBIGUOUS] * 4
    np.testing.assert_allclose(found.displacement[-1], [(7.7, 0)] * 2, atol=0.01)


@pytest.mark.parametrize(("diameter_px", "density"), [(2.5, 0.04), (3, 0.04), (4, 0.3)])
def test_particles_and_speckle_are_measured_without_bias(diameter_px, density):
    shifts = np.linspace(0, 1, 9)[:, None] * (1, 0)
    frames = [flow_data.spots(shift, diameter_px, density) for shift in shifts]
    points = np.mgrid[20:140:10, 20:100:10].reshape(2, -1).T
    found = track_points(frames, points)
    pairwise = [tk.track(frames[0], frame, points).flow.mean(axis=0) for frame in frames]
    assert np.abs(pairwise - shifts).max() <= 0.01
    assert found.ok.mean() > 0.98
    assert np.abs(np.nanmean(found.displacement, axis=1) - shifts).max() <= 0.01


def test_a_video_gives_its_own_times(tmp_path):
    ticks = np.array([0, 1, 2, 6, 7])
    video = write_clip(tmp_path / "a.mp4", pan(2 * ticks), ticks=ticks.tolist())
    found = track_points(video, [(40, 24)])
    np.testing.assert_allclose(found.times / found.times[1], ticks)
    np.testing.assert_allclose(abs(found.displacement[:, 0, 0]), 2 * ticks, atol=0.1)
    np.testing.assert_allclose(track_points(video, [], fps=1000).times, np.arange(5) / 1000)


@pytest.mark.parametrize(
    ("written", "interval"),
    [
        ({"photometric": "minisblack"}, 1),
        ({"imagej": True, "metadata": {"axes": "TYX", "finterval": 2, "tunit": "min"}}, 120),
        ({"ome": True, "metadata": {"axes": "TYX", "TimeIncrement": 0.25}}, 0.25),
    ],
)
def test_a_deep_stack_is_tracked_as_its_arrays_are(tmp_path, written, interval):
    tifffile.imwrite(tmp_path / "a.tif", SHORT.frames * np.uint16(16), **written)
    found = track_points(tmp_path / "a.tif", TWO)
    np.testing.assert_allclose(found.points, track_points(SHORT.frames, TWO).points, atol=1e-3)
    np.testing.assert_allclose(found.times, np.arange(4) * interval)


def test_a_stack_of_several_channels_is_refused(tmp_path):
    stack = SHORT.frames.reshape(2, 2, 80, 96)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(ValueError, match="interleaves 2 channels"):
        track_points(tmp_path / "a.tif", TWO)


def test_memory_does_not_grow_with_the_frames():
    image = tk.samples.texture(size=(320, 240))
    track_points([image] * 2, TWO)
    tracemalloc.start()
    track_points((image.copy() for _ in range(100)), TWO)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * image.nbytes


def test_the_table_has_a_row_for_each_point_in_each_frame(tmp_path):
    frames = SHORT.frames.copy()
    frames[:, :30, :30] = 9
    found = track_points(frames, [*TWO, (10, 10)], names=["=1+1", "Zoë, 2", "007"], fps=50)
    table = found.table()
    assert table["name"].tolist() == ["=1+1", "Zoë, 2", "007"] * 4
    np.testing.assert_array_equal(table["dx"], found.displacement[..., 0].ravel())
    with found.to_csv(tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert (rows[0], len(rows)) == (list(table), 13)
    assert [row[2] for row in rows[1:4]] == ["'=1+1", "Zoë, 2", "'007"]
    assert rows[6] == ["1", "0.02", "'007", "", "", "", "", "0", "flat_or_edge"]
    assert list(map(float, rows[-2][3:5])) == pytest.approx(found.points[-1, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": [(40, 90)]}, r"'0' at \(40, 90\), outside the 96×80 frame"),
        ({"frames": SHORT.frames[0]}, "give a video, a TIFF stack"),
        ({"frames": []}, "frames is empty"),
        ({"frames": [SHORT.frames[0], SHORT.frames[1, 1:]]}, "give frames of one size"),
        ({"names": ["a", "a"]}, "names does not fit"),
        ({"fps": 0}, "fps=0"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        track_points(**{"frames": SHORT.frames, "points": TWO, **change})
