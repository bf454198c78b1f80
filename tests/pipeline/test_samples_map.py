"""`reconstruct` on the rendered samples, whose cameras and surfaces are known exactly."""

import json
import shutil

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import assert_same_maps
from tests.reference.scenes import center_error, fit_similarity, rotation_error_deg


def true_pose(result, view):
    return tk.samples.clip(result.sources[view.source].label.removesuffix(".mp4")).poses[view.frame]


def paths(result, found):
    pairs = [(view.pose.center, true_pose(result, view).center) for view in found.views]
    return np.array(pairs).swapaxes(0, 1)


def test_the_rock_is_one_map_and_the_tower_another(result):
    assert [(s.label, s.tag, s.maps) for s in result.sources] == [
        ("orbit.mp4", "component 1", (0,)),
        ("ascent.mp4", "component 1", (0,)),
        ("lateral.mp4", "component 1", (0,)),
        ("tower.mp4", "alone", (1,)),
    ]
    assert all(k.registered for source in result.sources for k in source.keyframes)
    assert "linked to 2 of the other inputs" in result.sources[0].detail
    assert "closest miss" in result.sources[3].detail


def test_poses_and_cameras_are_true(result):
    for found in result.maps:
        assert center_error(*paths(result, found)) < 0.0004
        assert found.mean_error_px < 0.3
    _, turn, _ = fit_similarity(*paths(result, result.maps[0]))
    for view in result.maps[0].views:
        assert rotation_error_deg(view.pose.R @ turn.T, true_pose(result, view).R) < 0.15
    for source in result.sources:
        true = tk.samples.clip(source.label.removesuffix(".mp4")).camera
        assert source.camera.fx == pytest.approx(true.fx, rel=0.003)
        assert source.camera.k1 == pytest.approx(true.k1, abs=0.006)


def test_points_lie_on_the_surface_in_its_colours(result):
    found = result.maps[0]
    view, scene = found.views[3], found.scene
    clip = tk.samples.clip(result.sources[view.source].label.removesuffix(".mp4"))
    seen = scene.observed_views == 3
    x, y = scene.pixels[seen].round().astype(int).T
    surface = tk.samples.points("rock", clip.camera, [clip.poses[view.frame]])[0, y, x]
    picture = tk.samples.render("rock", clip.camera, [clip.poses[view.frame]])[0, y, x]
    move = tk.Similarity(*fit_similarity(*paths(result, found)))
    points = scene.observed_points[seen]
    assert np.nanmedian(np.linalg.norm(move.apply(found.points[points]) - surface, axis=1)) < 0.03
    assert np.median(np.abs(found.colors[points].astype(int) - picture)) < 12
    assert np.linalg.norm(scene.residuals(), axis=1).mean() == pytest.approx(
        found.mean_error_px, 1e-3
    )


def test_maps_stand_upright(result):
    for found in result.maps:
        _, turn, _ = fit_similarity(*paths(result, found))
        assert np.degrees(np.arccos(turn[2, 2])) < 1.5


def test_the_graph_lists_every_pair_with_its_reason(result):
    assert len(result.graph) == result.record["counts"]["pairs"]
    across = [p for p in result.graph if (p.first.source == 3) != (p.second.source == 3)]
    assert len(across) >= 9
    assert {p.reason for p in across} <= {"too few matches", "too few inliers"}
    assert all(15 <= p.inliers <= p.matches for p in result.graph if p.accepted)


def test_order_names_repeats_and_bad_files_change_nothing(result, videos, tmp_path):
    names = ["z.mp4", '<b>a & "b".mp4', "é y.MP4", "c.mov"]
    copies = [
        shutil.copy(video, tmp_path / name) for video, name in zip(videos, names, strict=True)
    ]
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "empty too.mp4").touch()
    (tmp_path / "notes.mp4").write_text("not a video\n" * 200)
    bad = [tmp_path / name for name in ("empty.mp4", "notes.mp4", "empty too.mp4")]
    other = tk.reconstruct([*bad, *copies[::-1], videos[1]], progress=False)
    tags = ["unreadable"] * 3 + ["alone"] + ["component 1"] * 3 + ["duplicate"]
    assert [source.tag for source in other.sources] == tags
    assert "empty" in other.sources[0].detail
    assert names[1] in other.sources[-1].detail
    assert_same_maps(result, other)
    assert not any(name in json.dumps(other.record, ensure_ascii=False) for name in names)
    assert str(tmp_path) not in json.dumps(other.record)


@pytest.mark.parametrize(
    ("settings", "first_stage"),
    [
        ({"min_video_share": 0.9}, "results"),
        ({"min_pnp_inliers": 20}, "mapping"),
        ({"min_edge_inliers": 40}, "edges"),
        ({"seed": 1}, "calibration"),
    ],
)
def test_a_rerun_repeats_only_what_a_setting_affects(result, settings, first_stage):
    before = result.maps[0].points.copy()
    again = result.rerun(progress=False, **settings)
    stages = list(result.record["seconds"])
    assert list(again.record["seconds"]) == stages[stages.index(first_stage) :]
    assert again.record["options"] == result.record["options"] | settings
    assert center_error(*paths(again, again.maps[0])) < 0.0005
    assert np.array_equal(result.maps[0].points, before)


def test_a_rerun_equals_a_fresh_run(videos):
    first = tk.reconstruct(videos[1], max_features=600, progress=False)
    fresh = tk.reconstruct(videos[1], max_features=600, ratio=0.7, progress=False)
    assert_same_maps(first.rerun(ratio=0.7, progress=False), fresh)
    assert len(fresh.maps[0].points) != len(first.maps[0].points)


def test_a_calibrated_camera_is_kept_and_a_focal_ratio_refined(result, videos):
    camera = tk.samples.clip("orbit").camera
    again = result.rerun(
        camera={videos[0]: camera}, focal_ratio={"ascent.mp4": 0.8}, progress=False
    )
    assert again.sources[0].camera == camera
    assert again.sources[1].camera.fx == pytest.approx(0.75 * 640, rel=0.003)
    assert list(again.record["options"]["camera"]) == [result.sources[0].id]


def test_a_shared_camera_is_one_camera(result):
    assert len(result.maps[0].scene.cameras) == 3
    assert len(result.rerun(shared_camera=True, progress=False).maps[0].scene.cameras) == 1


def test_progress_is_reported_and_can_cancel(result):
    reports, sizes = [], []
    result.rerun(
        seed=2,
        progress=lambda *report: reports.append(report),
        on_growth=lambda m: sizes.append(len(m.views)),
    )
    assert all(0 <= done <= total for _, done, total in reports)
    assert reports[0][0] == "calibration"
    assert sizes[0] < max(sizes) == len(result.maps[0].views)

    def cancel(stage, done, total):
        if stage == "mapping" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        result.rerun(seed=2, progress=cancel)
