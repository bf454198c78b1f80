"""Default settings, and no hint, on the test sets whose cameras are no fixed pinholes."""

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.truth import (
    assert_one_map,
    map_error,
    pose_errors,
    registered_share,
    true_centers,
)


def models(result):
    return [source.camera.model for source in result.sources]


def mean_residual_px(result):
    return np.linalg.norm(result.maps[0].scene.residuals(), axis=1).mean()


@pytest.mark.parametrize(
    ("name", "model", "errors"),
    [
        ("video-butte-fisheye", "fisheye", (0.0002, 0.0007)),
        ("video-butte-pano", "equirectangular", (0.0001, 0.0007)),
    ],
)
def test_rendered_wide_lenses(data, gpu, name, model, errors):
    result = tk.reconstruct(data / name, progress=False)
    assert models(result) == [model] * 3
    assert_one_map(result, data / name, errors)


def test_a_fisheye_a_panorama_and_a_plain_clip_share_a_map(data, gpu):
    clips = "butte-fisheye/orbit_00", "butte-pano/ascent_01", "butte/lateral_02"
    result = tk.reconstruct([data / f"video-{clip}.mp4" for clip in clips], progress=False)
    assert models(result) == ["fisheye", "equirectangular", "pinhole"]
    assert registered_share(result.sources) >= 0.95
    folders = [(data / f"video-{clip}").parent for clip in clips]
    truth = {
        key: center
        for folder, source in zip(folders, result.sources, strict=True)
        for key, center in true_centers(folder).items()
        if key[0] == source.label
    }
    assert map_error(result, truth) < 0.0003


def test_a_fisheye_on_a_car(data, gpu):
    result = tk.reconstruct(data / "fisheye-car", progress=False)
    assert models(result) == ["fisheye"]
    assert_one_map(result, data / "fisheye-car", (0.0038, 0.0065))
    assert pose_errors(result, data / "fisheye-car")[1] < 0.2


def test_panoramas_of_a_flat(data, gpu):
    result = tk.reconstruct(data / "pano-flat", progress=False)
    assert (models(result), len(result.maps[0].views)) == (["equirectangular"], 11)
    assert mean_residual_px(result) < 0.6


def test_a_gopro_chooses_its_lens(data):
    result = tk.reconstruct(data / "video-gopro-walk", progress=False)
    assert (models(result), registered_share(result.sources)) == (["fisheye"], 1)
    assert mean_residual_px(result) < 0.48


def test_a_drones_rolling_shutter(data, gpu):
    result = tk.reconstruct(data / "video-butte-rolling", progress=False)
    assert_one_map(result, data / "video-butte-rolling", (0.0005, 0.0027))
    assert [source.readout_s for source in result.sources] == pytest.approx([0.028] * 3, rel=0.15)


def test_a_stabilised_crop(data, gpu):
    result = tk.reconstruct(data / "hard/stabilised-crop", progress=False)
    assert_one_map(result, data / "hard/stabilised-crop", (0.00025, 0.0007))
    assert "stabilisation" in result.sources[0].detail


def test_a_zoom_while_driving_straight_on_is_in_doubt(data):
    (found,) = tk.reconstruct(data / "hard/zoom-while-driving", progress=False).maps
    assert "focal length" in [doubt.kind for doubt in found.doubts]
