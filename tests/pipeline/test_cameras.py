"""Fisheyes, panoramas, rolling shutters and stabilisation: found unasked, saved and exported."""

import json

import numpy as np
import pycolmap
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.clips import add_atom, atom
from tests.reference.footage import CAMERA, Take, arc, assert_same_maps, center_errors, film, tags
from typecv_tk.io.video_writer import write_video

FISHEYE = tk.Camera(480, 270, 170, 170, 239.5, 134.5, 0.02, model="fisheye")
PANORAMA = tk.Camera.equirectangular(800, 400)
READOUT_S = 0.025


def reconstruct(*takes, **settings):
    return tk.reconstruct(takes, progress=False, **settings)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lenses")
    shots = {
        "fisheye": (arc(-120, -70, 8, 6, 2.5), FISHEYE),
        "panorama": (arc(-115, -65, 7, 5.5, 3), PANORAMA),
        "plain": (arc(-120, -80, 7), CAMERA),
    }
    return [film(folder / f"{name}.mp4", poses, camera=c) for name, (poses, c) in shots.items()]


@pytest.fixture(scope="module")
def mixed(clips):
    return reconstruct(*clips)


@pytest.fixture(scope="module")
def rolling_take(tmp_path_factory):
    """A shaken arc and back. Each band of four rows is drawn from where the camera then was."""

    def pose_at(time):
        pose = arc(-100 + 30 * np.sin(1.3 * time), 0, 1, height=2 + time / 2)[0]
        shake = Rotation.from_rotvec(0.02 * np.sin([14, 17, 9] * np.array(time))).as_matrix()
        return tk.Pose(shake @ pose.R, shake @ pose.t)

    def band(time, top):
        camera = tk.Camera(384, 4, CAMERA.fx, CAMERA.fy, CAMERA.cx, CAMERA.cy - top)
        return tk.samples.render(
            "rock", camera, [pose_at(time + READOUT_S * ((top + 2) / 216 - 0.5))]
        )[0]

    times = np.arange(14) / 4
    frames = [np.vstack([band(time, top) for top in range(0, 216, 4)]) for time in times]
    path = write_video(tmp_path_factory.mktemp("rolling") / "rolling.mp4", frames, fps=4)
    return Take(path, list(map(pose_at, times)))


@pytest.fixture(scope="module")
def rolling(rolling_take):
    return reconstruct(rolling_take)


def test_three_lenses_make_one_map(clips, mixed):
    assert tags(mixed) == ["component 1"] * 3
    assert len(mixed.maps[0].views) == 22
    fisheye, panorama, plain = (source.camera for source in mixed.sources)
    assert (fisheye.model, plain.model) == ("fisheye", "pinhole")
    assert panorama.lens == pytest.approx(PANORAMA.lens)
    assert (fisheye.fx, plain.fx) == pytest.approx((FISHEYE.fx, CAMERA.fx), rel=0.005)
    assert center_errors(mixed, clips).max() < 0.004
    assert "a fisheye lens" in mixed.sources[0].detail and "360°" in mixed.sources[1].detail


def test_a_map_of_any_lenses_is_saved_and_added_to(clips, mixed, tmp_path):
    assert_same_maps(tk.load(mixed.save(tmp_path / "all.typecv")), mixed)
    saved = reconstruct(clips[0]).save(tmp_path / "one.typecv")
    larger = tk.load(saved).add(clips[1:], lens={"panorama.mp4": "equirectangular"}, progress=False)
    assert [source.camera.model for source in larger.sources] == [
        s.camera.model for s in mixed.sources
    ]
    assert len(larger.maps[0].views) == 22
    assert center_errors(larger, clips).max() < 0.006


def test_a_wide_lens_is_analysed_at_a_larger_size(clips, mixed, tmp_path):
    analysed = [frame.grey.shape[1] for frame in mixed._stages.views.frames]
    assert {width for width in analysed if width > 480} == {800}
    alone = reconstruct(clips[1], max_features=1000)
    assert_same_maps(
        alone.rerun(seed=1, progress=False), reconstruct(clips[1], max_features=1000, seed=1)
    )
    fixed = reconstruct(clips[1], analysis_edge=400, max_features=1000)
    assert fixed._stages.views.frames[0].grey.shape == (200, 400)


def colmap_residual_px(folder):
    model = pycolmap.Reconstruction(folder / "sparse/0")
    model.update_point_3d_errors()
    for image in model.images.values():
        assert Image.open(folder / "images" / image.name).size == (
            image.camera.width,
            image.camera.height,
        )
    return model, model.compute_mean_reprojection_error()


def own_residual_px(found):
    errors = np.linalg.norm(found.scene.residuals(), axis=1)
    return (np.bincount(found.scene.observed_points, errors) / found.track_lengths).mean()


@pytest.mark.parametrize(
    ("number", "taken", "pictures"),
    [(0, "OPENCV_FISHEYE", 1), (1, "EQUIRECTANGULAR", 6), (2, "OPENCV", 1)],
)
def test_colmap_reads_both_exports(clips, tmp_path, number, taken, pictures):
    result = reconstruct(clips[number], max_features=1500)
    (found,) = result.maps
    for undistort, name, count in ((True, "PINHOLE", pictures), (False, taken, 1)):
        model, residual_px = colmap_residual_px(
            result.export(tmp_path, undistort=undistort, progress=False)
        )
        assert {camera.model.name for camera in model.cameras.values()} == {name}
        assert len(model.images) == len(list(tmp_path.glob("images/*"))) == count * len(found.views)
        assert residual_px == pytest.approx(own_residual_px(found), rel=0.25)
        transforms = json.loads((tmp_path / "maps/0/transforms.json").read_text())
        assert transforms["camera_model"] == ("OPENCV" if undistort else taken)


def test_exported_pictures_are_those_of_the_exported_cameras(
    clips, mixed, rolling_take, rolling, tmp_path
):
    """Each is compared with a render through that camera, from the true pose."""
    calibrated = rolling.rerun(camera=CAMERA, progress=False)
    for result, takes in ((mixed, clips), (calibrated, [rolling_take])):
        model = colmap_residual_px(result.export(tmp_path, progress=False))[0]
        for number, take in enumerate(takes):
            view = [view for view in result.maps[0].views if view.source == number][2]
            stem = f"{take.path.stem}_{view.frame:06d}"
            images = [image for image in model.images.values() if image.name.startswith(stem)]
            assert len(images) == (6 if view.camera.model == "equirectangular" else 1)
            for image in images:
                fx, fy, cx, cy = image.camera.params
                camera = tk.Camera(
                    image.camera.width, image.camera.height, fx, fy, cx - 0.5, cy - 0.5
                )
                turn, true = (
                    image.cam_from_world().rotation.matrix() @ view.pose.R.T,
                    take.poses[view.frame],
                )
                (drawn,) = tk.samples.render(
                    "rock", camera, [tk.Pose(turn @ true.R, turn @ true.t)]
                )
                written = tk.read_image(tmp_path / "images" / image.name)
                assert np.abs(written - drawn.astype(int)).mean() < 6, image.name


def test_mixed_lenses_as_taken_have_no_transforms_file(mixed, tmp_path):
    model, _ = colmap_residual_px(mixed.export(tmp_path, undistort=False, progress=False))
    assert len({camera.model for camera in model.cameras.values()}) == 3
    assert not (tmp_path / "maps/0/transforms.json").exists()


def test_a_rolling_shutter_is_found_and_timed(rolling_take, rolling, tmp_path):
    (source,), (found,) = rolling.sources, rolling.maps
    assert source.readout_s == pytest.approx(READOUT_S, rel=0.15)
    assert (
        f"a rolling shutter with a readout time of {1000 * source.readout_s:.1f} ms"
        in source.detail
    )
    error = center_errors(rolling, [rolling_take]).max()
    assert error < 0.01
    unmodelled = rolling.rerun(shutter="global", progress=False)
    assert unmodelled.sources[0].readout_s is None and unmodelled.maps[0].scene.motions is None
    assert center_errors(unmodelled, [rolling_take]).max() > 2 * error

    scaled = rolling.with_map(0, found.scaled(0, 10, 100))
    loaded = tk.load(scaled.save(tmp_path / "a.typecv"))
    assert loaded.maps[0].scene.residuals() == pytest.approx(found.scene.residuals(), abs=1e-6)
    assert loaded.sources[0].readout_s == pytest.approx(source.readout_s)


def test_a_rolling_shutter_in_portrait_runs_sideways(rolling_take, tmp_path):
    frames = (np.rot90(frame) for frame in tk.read_frames(rolling_take))
    result = reconstruct(write_video(tmp_path / "portrait.mp4", frames, fps=4))
    assert result.sources[0].readout_s == pytest.approx(READOUT_S, rel=0.15)


def test_a_rolling_shutter_that_is_asked_for_finds_none(clips):
    result = reconstruct(clips[2], shutter="rolling")
    assert result.sources[0].readout_s < 0.02  # of the 0.5 s between frames
    assert center_errors(result, clips[2:]).max() < 0.01


def test_stabilisation_moves_the_principal_point(tmp_path):
    poses, shifts = arc(-130, -60, 12), 25 * np.sin(np.outer(np.arange(12), (1.1, 0.7)))
    cameras = [tk.Camera(384, 216, 300, 300, 191.5 + x, 107.5 + y) for x, y in shifts]
    frames = [tk.samples.render("rock", c, [p])[0] for c, p in zip(cameras, poses, strict=True)]
    result = reconstruct(take := Take(write_video(tmp_path / "a.mp4", frames, fps=2), poses))
    found = np.array([view.camera.K for view in result.maps[0].views])
    assert found == pytest.approx(np.array([camera.K for camera in cameras]), abs=2.5)
    assert center_errors(result, [take]).max() < 0.003
    assert "electronic stabilisation" in result.sources[0].detail


def test_a_circular_fisheye_of_200_degrees(tmp_path):
    camera = tk.Camera.centered(560, 420, 0.21, "fisheye")
    dark = np.hypot(*(np.indices((420, 560)) - [[[209.5]], [[279.5]]])) > 205

    def surround(frames):
        frames[:, dark] = 3
        return frames

    take = film(tmp_path / "a.mp4", arc(-120, -60, 8, 5, 2.5), camera=camera, edit=surround)
    result = reconstruct(take)
    assert result.sources[0].camera.model == "fisheye"
    assert result.sources[0].camera.fx == pytest.approx(camera.fx, rel=0.01)
    assert center_errors(result, [take]).max() < 0.004
    assert np.hypot(*(result._stages.keypoints.pixels - (279.5, 209.5)).T).max() < 203
    picture = tk.read_image(next(result.export(tmp_path / "out", progress=False).glob("images/*")))
    assert picture[[0, 0, -1, -1], [0, -1, 0, -1]].mean(axis=1).min() > 15


def test_a_plain_video_twice_as_wide_as_high_is_no_panorama(tmp_path):
    camera = tk.Camera.centered(400, 200, 0.7)
    found = (
        reconstruct(film(tmp_path / "a.mp4", arc(-120, -80, 7), camera=camera)).sources[0].camera
    )
    assert (found.model, found.fx) == ("pinhole", pytest.approx(camera.fx, rel=0.01))


def test_metadata_tells_a_panorama_that_has_no_pairs(tmp_path):
    (picture,) = tk.samples.render("rock", tk.Camera.equirectangular(128, 64), arc(0, 0, 1))
    xmp = b'<rdf:Description GPano:ProjectionType="equirectangular"/>'
    Image.fromarray(picture).save(tmp_path / "a.jpg", xmp=xmp)
    video = write_video(tmp_path / "b.mp4", [picture[::-1]], fps=1)
    facts = {"Spherical": "true", "Stitched": "true", "ProjectionType": "equirectangular"}
    facts["StitchingSoftware"] = "none"
    xml = "".join(f"<GSpherical:{key}>{value}</GSpherical:{key}>" for key, value in facts.items())
    spherical = atom(b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd"), xml.encode())
    add_atom(video, [b"moov", b"trak"], spherical)
    result = reconstruct(tmp_path / "a.jpg", video)
    assert [source.camera.model for source in result.sources] == ["equirectangular"] * 2


def test_five_known_coefficients_beat_no_calibration(tmp_path):
    matrix = [[310.4, 0, 191], [0, 309.9, 115], [0, 0, 1]]
    camera = tk.Camera.from_opencv(matrix, [0.2624, -0.9531, -0.0054, 0.0026, 1.1633], (384, 216))
    take = film(tmp_path / "a.mp4", arc(-130, -70, 9), camera=camera)
    known, unknown = reconstruct(take, camera=camera), reconstruct(take)
    assert known.sources[0].camera == camera
    assert center_errors(known, [take]).mean() < 0.8 * center_errors(unknown, [take]).mean()
    model, residual_px = colmap_residual_px(
        known.export(tmp_path / "out", undistort=False, progress=False)
    )
    assert model.cameras[1].model.name == "FULL_OPENCV"
    assert residual_px == pytest.approx(own_residual_px(known.maps[0]), rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lens": "wide"}, "lens='wide': choose from 'auto', 'pinhole'"),
        ({"shutter": {"plain.mp4": True}}, r"shutter\['plain.mp4'\]=True"),
        ({"lens": "fisheye", "camera": CAMERA}, "the camera given for plain.mp4 is a pinhole"),
    ],
)
def test_a_bad_lens_or_shutter_is_named(clips, settings, message):
    with pytest.raises(ValueError, match=message):
        reconstruct(clips[2], **settings)
