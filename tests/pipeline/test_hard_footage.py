"""Footage on which a mapper is tempted to give a confident wrong answer, or none."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import CAMERA, Take, arc, center_errors, film, pan, tags
from typecv_tk.io.video_writer import write_video
from typecv_tk.progress import silent
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage


def reconstruct(*takes, **settings):
    return tk.reconstruct(takes, progress=False, **settings)


def crossing(result):
    return [pair for pair in result.graph if pair.first.source != pair.second.source]


def test_tripods_in_several_places_make_no_map(tmp_path):
    noise = np.random.default_rng(0).integers(0, 3, (6, CAMERA.height, CAMERA.width, 3), "u1")
    still = [tk.samples.look_at((-1.5, -9, 3), (0, 0, 1))] * 6
    result = reconstruct(
        film(tmp_path / "left.mp4", pan((0, -9, 3))),
        film(tmp_path / "right.mp4", pan((1.5, -9, 3))),
        film(tmp_path / "still.mp4", still, edit=lambda frames: frames | noise),
    )
    assert (tags(result), result.maps) == (["rotation", "rotation", "not connected"], ())
    assert "step sideways" in result.sources[0].detail
    assert sum(pair.accepted for pair in crossing(result)) > 10


def test_an_action_camera_on_a_tripod_makes_no_map(tmp_path):
    camera = replace(tk.Camera.centered(640, 360, 0.5), k1=-0.2, k2=0.03)
    angles = np.radians(np.linspace(-35, 35, 8))
    poses = [tk.samples.look_at((0, -7, 2), (9 * np.sin(a), 9 * np.cos(a) - 7, 0)) for a in angles]
    result = reconstruct(film(tmp_path / "wide.mp4", poses, camera=camera), max_features=1000)
    assert (tags(result), result.maps) == (["rotation"], ())
    assert result.sources[0].camera.fx == pytest.approx(camera.fx, rel=0.1)


def test_a_zoom_from_a_tripod_makes_no_map(tmp_path):
    cameras = [tk.Camera.centered(384, 216, ratio) for ratio in np.linspace(0.8, 1.5, 7)]
    frames = [tk.samples.render("rock", camera, arc(-90, -90, 1))[0] for camera in cameras]
    result = reconstruct(write_video(tmp_path / "zoom.mp4", frames, fps=2))
    assert (tags(result), result.maps) == (["rotation"], ())
    assert "zooms from one spot" in result.sources[0].detail


def test_a_noisy_still_is_no_rotation(tmp_path):
    def grainy(frames):
        return np.clip(frames + np.random.default_rng(0).normal(0, 25, frames.shape), 0, 255) / 255

    result = reconstruct(film(tmp_path / "still.mp4", arc(-90, -90, 1) * 6, edit=grainy))
    assert (tags(result), len(result.keyframes)) == (["not connected"], 6)


def test_a_pan_registers_in_the_map_of_another_and_not_elsewhere(takes, tmp_path):
    turning = film(tmp_path / "pan.mp4", pan((-8.5, -1, 3.3), 6))
    clips = takes["west"], turning, film(tmp_path / "other.mp4", pan((0, -9, 3)), "tower")
    result = reconstruct(*clips)
    assert (tags(result), len(result.maps)) == (["component 1", "component 1", "rotation"], 1)
    assert center_errors(result, clips).max() < 0.01


@pytest.mark.parametrize("second_size", [(384, 216), (320, 240)])
def test_one_logo_and_timestamp_on_two_places(tmp_path, second_size):
    def burn_in(frames):
        for i, frame in enumerate(frames):
            frame[6:70, -102:-6], frame[-26:-4, 4:250] = (
                255 * tk.samples.texture(size=(96, 64), seed=1)[..., None],
                0,
            )
            cv2.putText(
                frame,
                f"2021-07-14 18:35:{i // 2:02d} CAM3",
                (8, len(frame) - 9),
                0,
                0.5,
                (255,) * 3,
            )
        return frames

    other = tk.Camera.centered(*second_size, 0.8)
    result = reconstruct(
        film(tmp_path / "rock.mp4", arc(-120, -80, 8), "rock", CAMERA, burn_in),
        film(tmp_path / "tower.mp4", arc(-120, -80, 8), "tower", other, burn_in),
    )
    assert tags(result) == ["alone", "alone"]
    assert max(pair.inliers for pair in crossing(result)) < 25 / 2


def with_poster(poses):
    """An edit that stands a picture on the ground, south of the middle."""
    poster = np.dstack([255 * tk.samples.texture(size=(120, 90), seed=2)] * 3).astype("u1")
    corners = np.float32([(0, 0), (119, 0), (119, 89), (0, 89)])
    places = np.array([(-1.2, -4, 2.6), (1.2, -4, 2.6), (1.2, -4, 0.8), (-1.2, -4, 0.8)])

    def edit(frames):
        for frame, pose in zip(frames, poses, strict=True):
            seen = CAMERA.project(pose.apply(places)).astype("f4")
            warp = cv2.getPerspectiveTransform(corners, seen)
            cv2.warpPerspective(
                poster, warp, frame.shape[1::-1], frame, borderMode=cv2.BORDER_TRANSPARENT
            )
        return frames

    return edit


@pytest.mark.parametrize(("scene", "tag"), [("tower", "alone"), ("rock", "component 1")])
def test_a_shared_poster_joins_only_what_is_one_place(tmp_path, scene, tag):
    first, second = arc(-110, -75, 7), arc(-105, -70, 7, 9.5, 2.5)
    result = reconstruct(
        film(tmp_path / "a.mp4", first, edit=with_poster(first)),
        film(tmp_path / "b.mp4", second, scene, edit=with_poster(second)),
    )
    assert tags(result) == [tag, tag]
    if tag == "alone":
        assert any(pair.reason == "shares only a flat picture" for pair in result.graph)
        assert "shares a flat picture with b.mp4" in result.sources[0].detail


@pytest.mark.parametrize("x", [3, 60], ids=["among rocks", "over bare ground"])
def test_straight_ahead_starts_by_itself(tmp_path, x):
    poses = [tk.samples.look_at((x, y, 1.6), (x, y + 1, 1.6)) for y in np.linspace(-13, -7, 10)]
    take = film(tmp_path / "ahead.mp4", poses)
    result = reconstruct(take)
    assert len(result.maps[0].views) == 10
    assert center_errors(result, [take]).max() < 0.005


def from_above(xs, y=0.0):
    return [
        tk.samples.look_at((x, y + 0.1 * np.sin(x), 6), (x, y + 0.1 * np.sin(x), 0)) for x in xs
    ]


@pytest.mark.parametrize("k1", [0, -0.08])
def test_flat_ground_from_straight_above_does_not_bend(tmp_path, k1):
    take = film(
        tmp_path / "flat.mp4", from_above(40 + np.arange(20)), camera=replace(CAMERA, k1=k1)
    )
    result = reconstruct(take)
    (found,) = result.maps
    assert len(found.views) == 20
    spread = np.linalg.svd(found.points - found.points.mean(axis=0), compute_uv=False)
    assert spread[2] < 0.005 * spread[0]
    assert center_errors(result, [take]).max() < 0.005


def test_two_flights_over_flat_ground_are_one_map(tmp_path):
    flights = [film(tmp_path / f"{y}.mp4", from_above(40 + np.arange(6), y)) for y in (0, 2.5)]
    assert tags(reconstruct(*flights)) == ["component 1"] * 2


@pytest.mark.parametrize("degrees", [40, 100])
def test_a_field_of_view_calibrates(tmp_path, degrees):
    camera = tk.Camera.centered(384, 216, 0.5 / np.tan(np.radians(degrees / 2)))
    result = reconstruct(film(tmp_path / "a.mp4", arc(-130, -70, 9), camera=camera))
    assert result.sources[0].camera.fx == pytest.approx(camera.fx, rel=0.01)


@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, lambda frame: cv2.blur(frame, (31, 9)), lambda frame: cv2.blur(frame, (11, 3))],
    ids=["black", "blurred", "smeared"],
)
def test_ten_spoilt_frames_give_no_wild_pose(tmp_path, spoil):
    def edit(frames):
        frames[6:16] = list(map(spoil, frames[6:16]))
        return frames

    take = film(tmp_path / "a.mp4", arc(-120, -70, 22), edit=edit)
    result = reconstruct(take)
    (found,) = result.maps
    assert {view.frame for view in found.views} >= {*range(6), *range(16, 22)}
    assert center_errors(result, [take]).max() < 0.03


def test_a_cut_between_two_places_feeds_two_maps(tmp_path):
    poses = arc(-120, -80, 7)
    frames = [tk.samples.render(scene, CAMERA, poses) for scene in ("rock", "tower")]
    take = Take(write_video(tmp_path / "cut.mp4", np.concatenate(frames), fps=2), poses * 2)
    result = reconstruct(take)
    assert (tags(result), result.sources[0].maps) == (["alone"], (0, 1))
    for number, found in enumerate(result.maps):
        assert [view.frame % 7 for view in found.views] == list(range(7))
        assert center_errors(result, [take], number).max() < 0.005


@pytest.mark.parametrize(
    "ratios",
    [np.linspace(0.7, 1.3, 14), np.linspace(0.8, 0.92, 14), [0.6] * 7 + [1.2] * 7],
    ids=["steady", "slight", "another lens"],
)
def test_a_zoom_is_solved(tmp_path, ratios):
    poses, cameras = arc(-130, -60, 14), [tk.Camera.centered(384, 216, r) for r in ratios]
    frames = [tk.samples.render("rock", c, [p])[0] for c, p in zip(cameras, poses, strict=True)]
    take = Take(write_video(tmp_path / "zoom.mp4", frames, fps=2), poses)
    result = reconstruct(take)
    (found,) = result.maps
    assert [v.camera.fx for v in found.views] == pytest.approx([c.fx for c in cameras], rel=0.02)
    assert center_errors(result, [take]).max() < 0.02
    assert "it zooms" in result.sources[0].detail


def test_a_five_minute_walk_outgrows_the_cap_and_standing_adds_nothing(tmp_path):
    """Once for five minutes, and once twice as fast, with a wait as long as the walk."""
    camera = tk.Camera.centered(192, 108, 0.7)
    poses = []
    for angle in np.arange(600) / 240:
        place = np.array([60 * np.cos(angle), 60 * np.sin(angle), 3])
        glance = 0.5 * np.array([np.sin(30 * angle), np.cos(23 * angle), 0])
        poses.append(tk.samples.look_at(place, place * (1.03, 1.03, 0) + glance))
    frames = tk.samples.render("rock", camera, poses)
    take = Take(write_video(tmp_path / "walk.mp4", frames, fps=2), poses)
    result = reconstruct(take)
    keyframes = len(result.keyframes)
    assert len(result.maps[0].views) == keyframes > 60
    for other in (result, *(result.rerun(seed=seed, progress=False) for seed in (1, 2))):
        errors = center_errors(other, [take])
        assert np.median(errors) < 0.0035 and errors.max() < 0.01

    noise = np.random.default_rng(0).integers(0, 3, (7, *frames.shape[1:]), "u1")
    waiting = (frames[300] | noise[i % 7] for i in range(600))
    paused = itertools.chain(frames[:300], waiting, frames[300:])
    inputs = find_inputs(write_video(tmp_path / "wait.mp4", paused, fps=4))
    (footage,) = read_footage(inputs, KeyframeOptions(), silent)
    assert sum(300 < frame.index < 900 for frame in footage.frames) <= 2
    assert len(footage.frames) < 1.2 * keyframes
