from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference import render as reference
from typecv_tk.io.video_writer import write_video
from typecv_tk.samples import clips, look_at, rendering
from typecv_tk.samples.scenes import SCENES

WIDE = tk.Camera(97, 61, 70, 76, 44.3, 33.1, -0.12, 0.03)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(
    ("center", "target"),
    [((5, -6, 2.5), (0, 0, 1.5)), ((0.3, 0.2, 9), (0.3, 0.2, 0)), ((2, -2, 1.7), (-3, 0, 1))],
)
def test_points_match_plain_ray_casting(backend, scene, center, target):
    pose = look_at(center, target)
    found = tk.samples.points(scene, WIDE, [pose])[0]
    expected = reference.surface_points(SCENES[scene](), WIDE, pose)
    ranges = np.linalg.norm(expected - center, axis=2)
    assert (expected[..., 2] > 0.01).mean() > 0.05
    assert np.isnan(found[np.isnan(ranges)]).all()
    errors = (np.linalg.norm(found - expected, axis=2) / ranges)[ranges < 300]
    assert np.median(errors) < 3e-7
    assert errors.max() < 1e-4


def test_two_cameras_see_a_point_in_the_same_colour(backend):
    first = tk.Camera(160, 120, 400, 400, 79.5, 59.5)
    second = tk.Camera(200, 170, 390, 410, 90.2, 88.7, -0.4, 0.1)
    poses = look_at((40, 0, 6), (40, 0, 0)), look_at((40.3, -0.4, 6), (40, 0, 0))
    ground = reference.surface_points(SCENES["tower"](), first, poses[0]).reshape(-1, 3)
    pixels = second.project(poses[1].apply(ground)).reshape(120, 160, 2)
    image = tk.samples.render("rock", first, poses[:1])[0]
    other = tk.samples.render("rock", second, poses[1:])[0]

    def difference(shift):
        return np.abs(reference.sample(other, pixels + shift) - image)[20:-20, 20:-20].mean()

    shifts = [(0.05, 0), (-0.05, 0), (0, 0.05), (0, -0.05)]
    assert image[..., 1].std() > 10
    assert difference(0) < 1.5
    assert difference(0) < min(map(difference, shifts))


@pytest.mark.parametrize("name", ["orbit", "tower"])
def test_frames_alias_far_less_than_point_samples(name):
    clip = tk.samples.clip(name, size=(200, 112), frame_count=1)
    cameras = clip.camera, replace(clip.camera, cx=clip.camera.cx - 0.5, cy=clip.camera.cy - 0.5)
    frames = [tk.samples.render(clip.scene, camera, clip.poses)[0] for camera in cameras]
    large = tk.samples.render(clip.scene, clip.camera.resized(800, 448), clip.poses)[0]
    between = np.indices((112, 200))[::-1].transpose(1, 2, 0) + 0.5

    def aliasing(image, shifted):
        return (reference.sample(image, between) - shifted)[5:-5, 5:-5].std()

    assert aliasing(*frames) < 0.4 * aliasing(large[::4, ::4], large[2::4, 2::4])


def test_shadows_lie_where_the_sun_is_hidden(backend, monkeypatch):
    camera, pose = tk.Camera.centered(64, 64, 1.2), look_at((0, 0, 12), (0, 0, 0))
    image = tk.samples.render("tower", camera, [pose])[0]
    sun, ranges = rendering._sun_view("tower", backend)
    monkeypatch.setattr(rendering, "_sun_view", lambda *_: (sun, np.full_like(ranges, 1e4)))
    unshadowed = tk.samples.render("tower", camera, [pose])[0]
    points = tk.samples.points("tower", camera, [pose])[0]
    on_ground = points[..., 2] < 1e-4
    darkened = (image[..., 1] < 0.85 * unshadowed[..., 1])[on_ground]
    ground = points[on_ground] * (1, 1, 0)
    hidden = np.isfinite(reference.solid_reach(SCENES["tower"](), ground, sun.center - ground))
    assert hidden.sum() > 200
    assert (darkened != hidden).sum() < 0.15 * hidden.sum()


def test_a_frame_does_not_depend_on_the_others(backend):
    clip = tk.samples.clip("ascent", size=(50, 35), frame_count=3)
    frames = clip.frames()
    assert (frames.shape, frames.dtype) == ((3, 35, 50, 3), np.uint8)
    assert np.array_equal(tk.samples.render("rock", clip.camera, clip.poses[2:]), frames[2:])
    assert tk.samples.render("rock", clip.camera, []).shape == (0, 35, 50, 3)


def test_rock_clips_match_each_other_and_not_the_tower():
    found = {}
    for name in clips.NAMES:
        clip = tk.samples.clip(name, frame_count=3)
        frame = replace(clip, poses=clip.poses[1:2]).frames()[0]
        found[name] = cv2.SIFT_create().detectAndCompute(frame, None)[1]
        assert len(found[name]) > 1000

    def matches(name):
        pairs = cv2.BFMatcher().knnMatch(found["orbit"], found[name], k=2)
        return sum(best.distance < 0.7 * second.distance for best, second in pairs)

    assert min(matches("ascent"), matches("lateral")) > 100
    assert matches("tower") < 10


def test_look_at_centres_the_target_and_keeps_the_horizon_level():
    pose = look_at((1, 2, 3), (4, 6, 3))
    np.testing.assert_allclose(
        pose.apply([(4, 6, 3), (4, 6, 4)]), [(0, 0, 5), (0, -1, 5)], atol=1e-12
    )
    np.testing.assert_allclose(look_at((0, 0, 2), (0, 0, 0)).R, np.diag([1, -1, -1]))


def test_videos_are_written_once(tmp_path, monkeypatch):
    short = tk.samples.clip("tower", size=(160, 90), frame_count=3)
    monkeypatch.setattr(clips, "clip", lambda name: short)
    monkeypatch.setattr(clips.platformdirs, "user_cache_path", lambda name: tmp_path)
    (path,) = tk.samples.videos(names="tower")
    assert path == tmp_path / f"samples-{clips.VERSION}" / "tower.mp4"
    with av.open(path) as container:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert np.abs(frames - short.frames().astype(float)).mean() < 4
    written = path.stat().st_mtime_ns
    assert tk.samples.videos(path.parent, ["tower"]) == [path]
    assert path.stat().st_mtime_ns == written


def test_videos_leave_other_files_alone(tmp_path):
    (tmp_path / "tower.mp4").write_text("notes")
    write_video(tmp_path / "lateral.mp4", np.zeros((1, 16, 16)), fps=8)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in ("tower", "lateral"):
        with pytest.raises(FileExistsError, match=name):
            tk.samples.videos(tmp_path, ["orbit", name])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tk.samples.clip("moon"), "name='moon'"),
        (lambda: tk.samples.clip("orbit", size=640), "size=640"),
        (lambda: tk.samples.clip("orbit", frame_count=0), "frame_count=0"),
        (lambda: tk.samples.videos(names=["moon"]), "names='moon'"),
        (lambda: tk.samples.render("moon", WIDE, []), "scene='moon'"),
        (lambda: tk.samples.render("rock", WIDE, look_at((9, 0, 1), (0, 0, 0))), "list of tk.Pose"),
        (lambda: tk.samples.points("rock", WIDE, [look_at((9, 0, -1), (0, 0, 0))]), "ground"),
        (lambda: look_at((1, 2, 3), (1, 2, 3)), "target"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
