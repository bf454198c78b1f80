"""Photos, and footage that gives no map."""

import numpy as np
import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference.scenes import center_error
from typecv_tk.io.video_writer import write_video
from typecv_tk.sfm.ingest import views

CAMERA = tk.Camera.centered(480, 270, 0.7)


def film(path, poses, scene="rock"):
    return write_video(path, tk.samples.render(scene, CAMERA, poses), fps=4)


def test_photos_of_two_sizes_are_one_source_with_two_cameras(tmp_path):
    clips = [
        tk.samples.clip("orbit", size=size, frame_count=9) for size in [(640, 360), (480, 360)]
    ]
    for i in range(9):
        clip = clips[i % 2]
        picture = tk.samples.render("rock", clip.camera, [clip.poses[i]])[0]
        Image.fromarray(picture).save(tmp_path / f"{i}.png")
    (tmp_path / "broken.jpg").write_bytes(b"no photo")
    result = tk.reconstruct(tmp_path, max_features=2000, progress=False)
    (source,), (found,) = result.sources, result.maps
    assert (source.tag, len(found.views), len(result.graph)) == ("alone", 9, 36)
    assert "broken.jpg" in source.detail
    assert sorted(c.fx for c in found.scene.cameras) == pytest.approx([408, 544], rel=0.01)
    true = [clips[0].poses[int(k.name[0])].center for k in source.keyframes]
    assert center_error(np.array([v.pose.center for v in found.views]), np.array(true)) < 0.002


def test_a_pan_a_still_and_a_blank_make_no_map(tmp_path):
    place = (0, -9, 3)
    pan = [tk.samples.look_at(place, (x, 0, 0.5)) for x in np.linspace(-5, 5, 10)]
    still = [tk.samples.look_at(place, (0, 0, 2))] * 6
    blank = write_video(tmp_path / "blank.mp4", np.zeros((6, 90, 160), np.uint8), fps=4)
    inputs = [film(tmp_path / "pan.mp4", pan), film(tmp_path / "still.mp4", still, "tower"), blank]
    result = tk.reconstruct(inputs, progress=False)
    assert [source.tag for source in result.sources] == ["rotation"] + ["not connected"] * 2
    assert "step sideways" in result.sources[0].detail
    assert result.sources[2].keyframes[0].reason == "too few features"
    assert result.maps == ()


def test_one_blank_photo_is_not_connected(tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "a.png")
    result = tk.reconstruct(tmp_path / "a.png", progress=False)
    assert (result.sources[0].tag, result.maps, result.graph) == ("not connected", (), ())


def test_flat_ground_from_above_starts_and_stays_flat(tmp_path):
    turns = np.linspace(0, 2, 10)
    poses = [tk.samples.look_at((40 + 3 * t, t * t, 6), (40 + 3 * t, t * t + 2, 0)) for t in turns]
    (found,) = tk.reconstruct(film(tmp_path / "flat.mp4", poses), progress=False).maps
    assert len(found.views) == 10
    spread = np.linalg.svd(found.points - found.points.mean(axis=0), compute_uv=False)
    assert spread[2] < 0.01 * spread[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ratio": 1.5}, "ratio=1.5"),
        ({"k": "ten"}, "k='ten'"),
        ({"sample_fps": 0}, "sample_fps=0"),
        ({"max_feature": 100}, "did you mean max_features"),
        ({"focal_ratio": 800}, "not pixels"),
        ({"focal_ratio": {"other.mp4": 1}}, "'other.mp4', which is no input"),
        ({"camera": np.eye(3)}, "give a tk.Camera"),
        ({"on_growth": 1}, "on_growth=1"),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(videos, settings, message):
    with pytest.raises(ValueError, match=message):
        tk.reconstruct(videos, progress=lambda *_: pytest.fail("work began"), **settings)


def test_a_camera_of_the_wrong_shape_is_refused_before_features(videos):
    stages = set()
    portrait = tk.Camera.centered(360, 640, 1)
    with pytest.raises(ValueError, match=r"camera is 360×640, but orbit\.mp4 is 640×360"):
        tk.reconstruct(videos[0], camera=portrait, progress=lambda stage, *_: stages.add(stage))
    assert stages - {"compiling"} == {"keyframes"}


def test_missing_or_only_unreadable_files_raise(videos, tmp_path):
    with pytest.raises(tk.InputError, match=r"gone\.mp4: no such file"):
        tk.reconstruct([*videos, tmp_path / "gone.mp4"], progress=lambda *_: pytest.fail("began"))
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(tk.InputError, match=r"empty\.mp4: the file is empty"):
        tk.reconstruct(tmp_path / "empty.mp4", progress=False)


@pytest.mark.parametrize("kind", ["photos", "video"])
def test_too_many_keyframes_are_refused_before_features(photos, takes, monkeypatch, kind):
    monkeypatch.setattr(views, "MAX_KEYFRAMES", 5)
    reports = []
    with pytest.raises(ValueError, match="the limit is 5: split them"):
        inputs = photos if kind == "photos" else takes["west"]
        tk.reconstruct(inputs, progress=lambda *report: reports.append(report))
    assert {stage for stage, _, _ in reports} <= {"keyframes", "compiling"}
    assert kind == "video" or reports == [("keyframes", 0, 1)]
