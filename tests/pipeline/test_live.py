import functools
import gc
import tracemalloc

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import arc, pan
from tests.reference.scenes import center_error

CAMERA = tk.Camera.centered(256, 144, 0.75)
FISHEYE = tk.Camera(480, 270, 170, 170, 239.5, 134.5, 0.02, model="fisheye")
PANORAMA = tk.Camera.equirectangular(640, 320)
FPS = 10


@pytest.fixture(scope="module")
def circle():
    """Once round the rock, in 200 frames."""
    poses = [
        tk.samples.look_at((9 * np.cos(a), 9 * np.sin(a), 3 + 0.4 * np.sin(3 * a)), (0.5, 0, 1.2))
        for a in np.linspace(0, 2 * np.pi, 200, endpoint=False)
    ]
    return tk.samples.render("rock", CAMERA, poses), np.array([pose.center for pose in poses])


@functools.cache
def wide_arc(camera):
    poses = arc(-130, -60, 18, 6, 2.5)
    return tk.samples.render("rock", camera, poses), np.array([pose.center for pose in poses])


def follow(mapper, frames, start=0):
    return [mapper.add(frame, (start + i) / FPS) for i, frame in enumerate(frames)]


def path_error(steps, centers):
    placed = [step for step in steps if step.pose]
    true = centers[[step.index % len(centers) for step in placed]]
    return center_error(np.array([step.pose.center for step in placed]), true)


def test_a_thousand_frames_in_flat_memory(circle):
    frames, centers = circle
    mapper, held = tk.LiveMapper(window=12, max_features=300, min_gap_s=0.5), []
    for lap in range(5):
        if lap == 1:
            tracemalloc.start()
        steps = follow(mapper, frames, 200 * lap)
        assert {(step.state, step.map_number) for step in steps[30 * (lap == 0) :]} == {
            ("tracking", 0)
        }
        assert path_error(steps, centers) < 0.04
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < 1.2 * held[1]
    assert len(mapper.map.views) == 12
    assert mapper.map.mean_error_px < 0.5
    assert mapper.camera.fx == pytest.approx(CAMERA.fx, rel=0.06)


def test_it_recovers_after_blank_frames_in_the_same_world(circle):
    frames, centers = circle[0][:60].copy(), circle[1]
    frames[35:41] = 0
    mapper = tk.LiveMapper(CAMERA)
    steps = follow(mapper, frames)
    assert steps[0].state == "starting"
    assert [step.state for step in steps[34:42]] == ["tracking", *["lost"] * 6, "tracking"]
    assert {step.map_number for step in steps[41:]} == {0}
    assert path_error(steps, centers) < 0.03
    assert mapper.camera == CAMERA


@pytest.mark.parametrize(
    ("camera", "hint"),
    [(FISHEYE, None), (FISHEYE, "lens"), (FISHEYE, "camera"), (PANORAMA, None)],
    ids=["fisheye", "fisheye by name", "calibrated fisheye", "panorama"],
)
def test_it_follows_a_wide_lens(camera, hint):
    frames, centers = wide_arc(camera)
    settings = {"lens": {"lens": camera.model}, "camera": {"camera": camera}}.get(hint, {})
    mapper = tk.LiveMapper(min_gap_s=0, max_gap_s=2 / FPS, **settings)
    steps = follow(mapper, frames)
    assert {(step.state, step.map_number) for step in steps[10:]} == {("tracking", 0)}
    assert path_error(steps, centers) < 0.015
    assert mapper.camera.model == camera.model
    assert mapper.camera.fx == pytest.approx(camera.fx, rel=0.02)


def test_a_burnt_in_logo_is_no_part_of_the_scene(circle):
    frames, centers = circle[0][:50].copy(), circle[1]
    frames[:, 4:68, -100:-4] = 255 * tk.samples.texture(size=(96, 64), seed=1)[..., None]
    mapper = tk.LiveMapper()
    steps = follow(mapper, frames)
    assert {(step.state, step.map_number) for step in steps[25:]} == {("tracking", 0)}
    assert path_error(steps, centers) < 0.02
    x, y = np.concatenate([features.pixels for features in mapper._window.features[1:]]).T
    assert np.mean((x > 160) & (y < 64)) < 0.05


def test_a_camera_at_rest_keeps_its_map_while_something_passes(circle):
    frames = np.repeat(circle[0][29:30], 60, axis=0)
    passer = 255 * tk.samples.texture(size=(40, 60), seed=2)[..., None]
    for i, frame in enumerate(frames):
        frame[80:140, 3 * i : 3 * i + 40] = passer
    steps = follow(tk.LiveMapper(CAMERA, window=8), [*circle[0][:30], *frames, *circle[0][30:40]])
    assert {(step.state, step.map_number) for step in steps[25:]} == {("tracking", 0)}
    assert sum(step.is_keyframe for step in steps[30:90]) <= 1


def test_a_fast_turn_adds_keyframes_within_the_least_gap():
    frames = tk.samples.render("rock", CAMERA, pan((0, -9, 3), 13))
    steps = follow(tk.LiveMapper(min_gap_s=10, max_gap_s=10), frames)
    assert sum(step.is_keyframe for step in steps) >= 4


def test_another_place_starts_another_map(circle):
    elsewhere = tk.samples.render("tower", CAMERA, arc(-120, -60, 25))
    steps = follow(tk.LiveMapper(), [*circle[0][:25], *elsewhere])
    assert [steps[i].map_number for i in (24, 25, -1)] == [0, None, 1]


def test_a_pan_starts_nothing_and_a_still_adds_no_keyframes():
    frames = tk.samples.render("rock", CAMERA, pan((0, -9, 3), 25))
    mapper = tk.LiveMapper()
    steps = follow(mapper, [*frames, *[frames[-1]] * 20])
    assert ({step.state for step in steps}, mapper.map) == ({"starting"}, None)
    assert sum(step.is_keyframe for step in steps[25:]) <= 1


def test_bad_frames_are_refused_and_change_nothing(circle):
    mapper, frame = tk.LiveMapper(), circle[0][0]
    mapper.add(frame, 1.0)
    for arguments, message in [
        ((frame, 1.0), "time=1.0"),
        ((frame, np.nan), "time=nan"),
        ((frame[:100], 2.0), "one size"),
        ((frame * np.nan, 2.0), "frame holds NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            mapper.add(*arguments)
    assert mapper.add(frame / 255, 2.0).index == 1
    with pytest.raises(ValueError, match="window=3"):
        tk.LiveMapper(window=3)
    with pytest.raises(ValueError, match="given for the stream is a pinhole"):
        tk.LiveMapper(CAMERA, lens="fisheye").add(frame, 0)
    upright = tk.LiveMapper(tk.Camera.centered(144, 256, 1))
    with pytest.raises(ValueError, match="camera is 144×256"):
        upright.add(frame, 0)
    assert upright.add(np.rot90(frame), 0).is_keyframe
