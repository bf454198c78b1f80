"""Footage on which the map must be right, or say why not."""

import numpy as np
import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference.footage import CAMERA, Take, arc, center_errors, film, survey_flights, tags
from tests.reference.spoilt import add_mover, line, render_repeats, seeded_case, survey
from typecv_tk.io.video_writer import write_video
from typecv_tk.sfm import running


def reconstruct(*takes, **settings):
    return tk.reconstruct(takes, progress=False, **settings)


def kinds(result):
    return [doubt.kind for doubt in result.maps[0].doubts]


def test_a_sound_map_is_good_and_knows_its_uncertainty(result, tmp_path):
    found = result.maps[0]
    assert (found.verdict, found.doubts) == ("good", ())
    assert tk.gates.quality(result)
    view = found.views[3]
    assert 0 < view.focal_sigma < 0.005 and 0 < view.center_sigma < 0.005
    assert view.name == result.keyframes[view.id].name and view.sharpness > 0
    larger = found.transformed(tk.Similarity(10.0, np.eye(3), np.zeros(3)))
    loaded = tk.load(result.with_map(0, larger).save(tmp_path / "a.typecv")).maps[0]
    for other in (larger, loaded):
        assert other.views[3].center_sigma == pytest.approx(10 * view.center_sigma)


@pytest.mark.parametrize("shares", [[0.1], [0.25], [0.12, 0.12]], ids=str)
def test_solids_that_move_are_left_out(tmp_path, shares):
    poses = arc(-130, -60, 14)

    def walk_through(frames):
        routes = [((0.2, 0.6), (0.8, 0.5)), ((0.85, 0.4), (0.4, 0.7))]
        for share, route, scene in zip(shares, routes, ("tower", "rock"), strict=False):
            add_mover(frames, share, np.linspace(*route, len(frames)), scene=scene)
        return frames

    take = film(tmp_path / "a.mp4", poses, edit=walk_through)
    result = reconstruct(take)
    assert (len(result.maps[0].views), kinds(result)) == (14, [])
    assert center_errors(result, [take]).max() < 0.005
    assert result.sources[0].camera.fx == pytest.approx(CAMERA.fx, rel=0.01)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, id="it outvotes the world in the first view"),
        pytest.param(38, id="two hide the lens, and so win every pair"),
        pytest.param(222, id="it outvotes the world for half of the walk"),
        pytest.param(309, id="it fits the poses of the last views"),
    ],
)
def test_a_mover_is_left_out_for_as_long_as_it_is_in_view(tmp_path, seed):
    case = seeded_case(seed, tmp_path)
    result = reconstruct(case.take)
    assert (len(result.maps[0].views), kinds(result)) == (14, [])
    assert center_errors(result, [case.take]).max() < 0.007
    assert result.sources[0].camera.fx == pytest.approx(case.camera.fx, rel=0.01)


def test_a_map_of_the_mover_is_doubted(tmp_path, monkeypatch):
    find = running.find_movers
    monkeypatch.setattr(running, "find_movers", lambda *a: (~find(*a)[0], a[3]))
    route = np.linspace((0.3, 0.6), (0.7, 0.5), 14)
    take = film(tmp_path / "a.mp4", arc(-130, -60, 14), edit=lambda f: add_mover(f, 0.2, route))
    (doubt,) = (d for d in reconstruct(take).maps[0].doubts if d.kind == "moving object")
    assert "mask the mover" in doubt.text and len(doubt.views) == 14


def test_a_tripod_that_pans_and_zooms_makes_no_map(tmp_path):
    poses = [tk.samples.look_at((0, -9, 3), (x, 0, 0.5)) for x in np.linspace(-2, 2, 8)]
    cameras = [tk.Camera.centered(384, 216, ratio) for ratio in np.linspace(0.8, 1.3, 8)]
    frames = [tk.samples.render("rock", c, [p])[0] for c, p in zip(cameras, poses, strict=True)]
    result = reconstruct(write_video(tmp_path / "a.mp4", frames, fps=2))
    assert (tags(result), result.maps) == (["rotation"], ())


@pytest.mark.parametrize("nudge_px", [0, 1.5])
def test_a_turntable_maps_and_says_so(tmp_path, nudge_px):
    jolts = nudge_px * np.sin(np.outer(np.arange(10), (2.1, 1.3)))
    cameras = [tk.Camera(480, 270, 400, 400, 239.5 + x, 134.5 + y) for x, y in jolts]
    frames = np.array([tk.samples.render("tower", c, arc(-90, -90, 1, 20, 6))[0] for c in cameras])
    add_mover(frames, 0.2, (0.5, 0.5) + jolts / (480, 270), turn_deg=90)
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    result = reconstruct(tmp_path)
    assert len(result.maps[0].views) == 10 and "moving object" in kinds(result)
    axes = [view.pose.R[2] for view in result.maps[0].views]
    assert np.degrees(np.arccos(np.inner(axes, axes).min())) == pytest.approx(90, abs=5)
    assert not tk.gates.quality(result)


def test_eight_fixed_cameras_map_as_videos(tmp_path):
    def grainy(frames):
        return frames | np.random.default_rng(0).integers(0, 3, frames.shape, "u1")

    poses = arc(-130, -60, 8)
    takes = [film(tmp_path / f"{i}.mp4", [pose] * 4, edit=grainy) for i, pose in enumerate(poses)]
    result = reconstruct(*takes)
    assert tags(result) == ["component 1"] * 8 and "moving object" not in kinds(result)
    assert center_errors(result, takes).max() < 0.02


@pytest.mark.parametrize(("pitch_deg", "strips"), [(45, 1), (65, 2), (90, 1), (90, 2)])
def test_a_survey_on_one_heading_stands_upright(tmp_path, pitch_deg, strips):
    take = film(tmp_path / "a.mp4", survey(pitch_deg, strips))
    (found,) = reconstruct(take, focal_ratio=0.75).maps
    for view in found.views:
        assert np.degrees(np.arccos(view.pose.R[:, 2] @ take.poses[view.frame].R[:, 2])) < 3


def test_a_slow_flight_over_flat_ground_is_no_pan(tmp_path):
    result = reconstruct(*survey_flights(tmp_path, 1))
    assert (tags(result), len(result.maps[0].views)) == (["alone"], 50)


def test_a_slide_past_a_wall_stays_upright(tmp_path):
    wall = (255 * tk.samples.texture(size=(700, 216))).astype("u1")
    frames = [wall[:, x : x + 384] for x in range(0, 300, 30)]
    (found,) = reconstruct(write_video(tmp_path / "a.mp4", frames, fps=2)).maps
    assert found.views[0].pose.R[1] == pytest.approx((0, 0, -1), abs=0.05)


def test_a_level_slide_doubts_its_focal_length(tmp_path):
    take = film(tmp_path / "a.mp4", line((-4, -9, 2), (4, -9, 2), 10, (0, 1, -0.1)))
    result = reconstruct(take)
    (doubt,) = (doubt for doubt in result.maps[0].doubts if doubt.kind == "focal length")
    assert doubt.views == tuple(range(10)) and "calibrated camera" in doubt.text
    assert "uncertain" in repr(result)
    assert result.rerun(camera=CAMERA, progress=False).maps[0].verdict == "good"


def test_flattening_the_ground_is_a_doubt(tmp_path):
    camera = tk.Camera(384, 216, 288, 288, 191.5, 107.5, -0.08)
    take = film(tmp_path / "a.mp4", line((40, 0, 6), (55, 0, 6), 16, (0, 0, -1)), camera=camera)
    assert "flat ground" in kinds(reconstruct(take))


def test_a_walk_past_repeats_does_not_jump_back(tmp_path):
    poses = line((-5, -8, 6), (25, -8, 6), 24, (0, 1, -0.8), np.random.default_rng(0), 0.05)
    take = Take(write_video(tmp_path / "a.mp4", render_repeats(CAMERA, poses), fps=2), poses)
    result = reconstruct(take)
    assert (len(result.maps[0].views), kinds(result)) == (24, [])
    assert center_errors(result, [take]).max() < 0.01


def test_photos_of_one_thing_in_two_places_are_doubted(tmp_path):
    here, there = arc(-130, -70, 5, 11), arc(-118, -55, 5, 11.7, 3.5)
    points = tk.samples.points("rock", CAMERA, there)
    on_rock = (np.hypot(points[..., 0], points[..., 1]) < 2.5) & (points[..., 2] > 0.2)
    far_off = [tk.Pose(pose.R, pose.t + pose.R @ (-25, 0, 0)) for pose in there]
    pictures = tk.samples.render("rock", CAMERA, here + there)
    pictures[5:][~on_rock] = tk.samples.render("tower", CAMERA, far_off)[~on_rock]
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    result = reconstruct(tmp_path)
    assert (len(result.maps[0].views), kinds(result)) == (10, ["look-alike"])
