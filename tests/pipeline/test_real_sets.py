"""Default settings on the test sets. The bounds on error are COLMAP's own, unless noted."""

import shutil

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.truth import map_error, true_centers


def registered_share(sources):
    return np.mean([k.map == 0 for source in sources for k in source.keyframes])


@pytest.fixture
def gpu():
    if tk.backend() == "cpu":
        pytest.skip("takes minutes without a GPU")


def test_fifteen_flights_round_a_butte(data, gpu):
    result = tk.reconstruct(data / "video-butte", progress=False)
    spire = [source for source in result.sources if source.label != "elsewhere.mp4"]
    assert sorted(source.tag for source in result.sources) == ["alone"] + ["component 1"] * 15
    assert {source.tag for source in spire} == {"component 1"}
    assert len(result.maps[0].views) >= 300
    assert registered_share(spire) >= 0.98
    assert map_error(result, true_centers(data / "video-butte")) < 0.00023


@pytest.mark.parametrize(
    ("name", "views", "error"),
    [
        ("fountain-P11", 11, 0.0012),
        ("temple-ring", 47, 0.003),
        ("castle-P30", 30, 0.0058),
        ("video-redkitchen", 110, 0.07),  # its truth is coarse: COLMAP is 0.058 from it
    ],
)
def test_one_accurate_map(data, name, views, error):
    result = tk.reconstruct(data / name, progress=False)
    assert len(result.maps[0].views) >= views
    assert registered_share(result.sources) >= 0.95
    assert map_error(result, true_centers(data / name)) < error


def test_a_symmetric_building_is_not_folded(data):
    result = tk.reconstruct(data / "video-courthouse", progress=False)
    assert len(result.maps[0].views) >= 240
    assert registered_share(result.sources) >= 0.95
    assert any(pair.reason == "contradicts stronger pairs" for pair in result.graph)
    views = result.maps[0].views
    path = np.array([view.pose.center for view in views])
    steps = np.linalg.norm(np.diff(path, axis=0), axis=1)[np.diff([v.source for v in views]) == 0]
    assert steps.max() < 5 * np.median(steps)


def test_two_places_and_a_repeat_in_any_order(data, tmp_path):
    folders = [data / "video-kitti07", data / "video-tsukuba"]
    clips = [clip for folder in folders for clip in sorted(folder.glob("*.mp4"))]
    result = tk.reconstruct([*clips, clips[4]], progress=False)
    tags = ["component 1"] * 3 + ["component 2"] * 3 + ["duplicate"]
    assert [source.tag for source in result.sources] == tags
    assert all(k.registered for source in result.sources for k in source.keyframes)
    for number, (views, error) in enumerate([(40, 0.008), (30, 0.0035)]):
        assert len(result.maps[number].views) >= views
        assert map_error(result, true_centers(folders[number]), number) < error

    order = [4, 2, 5, 0, 4, 3, 1]
    renamed = [shutil.copy(clips[k], tmp_path / f"{i}.mp4") for i, k in enumerate(order)]
    for ours, other in zip(result.maps, tk.reconstruct(renamed, progress=False).maps, strict=True):
        assert np.array_equal(ours.points, other.points)
        assert np.array_equal(ours.scene.poses, other.scene.poses)


def test_real_pans_invent_no_depth(data):
    result = tk.reconstruct(data / "camera-files", progress=False)
    tags = [source.tag for source in result.sources]
    assert tags == ["alone", "rotation", "rotation", "not connected"]
    assert len(result.maps) == 1
