"""Default settings on the test sets. Each bound, of the median or the worst view, is within twice
what is measured."""

import shutil

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.truth import (
    assert_errors,
    assert_one_map,
    map_error,
    pose_errors,
    registered_share,
    true_centers,
)


def assert_plain_and_good(result, folder, errors):
    assert_one_map(result, folder, errors)
    found = result.maps[0]
    assert found.verdict == "good"
    assert {view.camera.model for view in found.views} == {"pinhole"}
    assert len(found.scene.cameras) == len(result.sources)
    assert found.scene.motions is None


@pytest.fixture(scope="module")
def butte(data, gpu):
    return tk.reconstruct(data / "video-butte", progress=False)


def test_fifteen_flights_round_a_butte(data, butte):
    spire = [source for source in butte.sources if source.label != "elsewhere.mp4"]
    assert sorted(source.tag for source in butte.sources) == ["alone"] + ["component 1"] * 15
    assert {source.tag for source in spire} == {"component 1"}
    assert len(butte.maps[0].views) >= 300
    assert registered_share(spire) >= 0.98
    assert_errors(butte, data / "video-butte", (0.0001, 0.0005))
    assert tk.gates.quality(butte)
    assert tk.gates.connection(butte)


def test_submaps_and_a_later_video_are_as_accurate(data, butte, tmp_path):
    truth, files = true_centers(data / "video-butte"), [s.files[0] for s in butte.sources]
    tk.reconstruct(files[:-1], progress=False).save(tmp_path / "site.typecv")
    added = tk.load(tmp_path / "site.typecv").add(files[-1], progress=False)
    for other in (added, butte.rerun(growth="submaps", progress=False)):
        assert len(other.maps[0].views) >= 0.99 * len(butte.maps[0].views)
        assert map_error(other, truth) < 1.5 * map_error(butte, truth)


def test_the_gates_pass_on_the_butte(data, gpu):
    elsewhere = data / "video-butte" / "elsewhere.mp4"
    spire = sorted(set(elsewhere.parent.glob("*.mp4")) - {elsewhere})
    assert tk.gates.shuffle(elsewhere.parent, progress=False)
    assert tk.gates.distractor(spire, elsewhere, progress=False)


@pytest.mark.parametrize(
    ("name", "errors"), [("fountain-P11", (0.0006, 0.0015)), ("temple-ring", (0.002, 0.015))]
)
def test_one_accurate_map(data, name, errors):
    assert_plain_and_good(tk.reconstruct(data / name, progress=False), data / name, errors)


def test_a_courtyard(data, gpu):
    folder = data / "castle-P30"
    assert_plain_and_good(tk.reconstruct(folder, progress=False), folder, (0.002, 0.007))


def test_a_kitchen_grown_and_joined(data):
    """Its truth is coarse: COLMAP is 0.058 from it."""
    result = tk.reconstruct(data / "video-redkitchen", progress=False)
    for built in (result, result.rerun(growth="submaps", progress=False)):
        assert len(built.maps[0].views) >= 110
        assert_plain_and_good(built, data / "video-redkitchen", (0.07, 0.25))


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("fox", 1),
        ("sceaux-castle", 1),
        ("video-office-loop", 0.97),
        ("drone-dunes", 1),
        ("phone-headphones", 1),
    ],
)
def test_awkward_sets_register_under_any_seed(data, gpu, name, share):
    result = tk.reconstruct(data / name, progress=False)
    for other in (result, *(result.rerun(seed=seed, progress=False) for seed in range(1, 5))):
        assert registered_share(other.sources) >= share


def test_tourists_photos_of_unknown_lenses_start_no_warped_map(data):
    result = tk.reconstruct(data / "sacre-coeur", progress=False)
    for other in (result, *(result.rerun(seed=seed, progress=False) for seed in (2, 7))):
        assert len(other.maps[0].views) == 10
        assert other.maps[0].mean_error_px < 0.28


def test_a_camera_that_barely_travels_gets_no_wrong_map(data, gpu):
    result = tk.reconstruct(data / "video-tum-rotation", progress=False)
    assert {source.tag for source in result.sources if not source.maps} <= {"rotation"}
    for number in range(len(result.maps)):
        distance_m, angle_deg = pose_errors(result, data / "video-tum-rotation", number)
        assert distance_m < 0.03
        assert angle_deg < 2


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
    for number, (views, errors) in enumerate([(40, (0.003, 0.009)), (30, (0.002, 0.0049))]):
        assert len(result.maps[number].views) >= views
        assert_errors(result, folders[number], errors, number)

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


def test_a_short_real_pan_is_no_slide_under_any_seed(data):
    result = tk.reconstruct(data / "camera-files/pan_hevc10_hlg_rot90_editlist.mov", progress=False)
    for other in (result, *(result.rerun(seed=seed, progress=False) for seed in range(1, 5))):
        assert (other.sources[0].tag, other.maps) == ("rotation", ())
