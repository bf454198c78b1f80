import numpy as np
import pytest

import typecv_tk as tk
from typecv_tk.sfm.results.undistortion import Undistorter, pinhole


@pytest.mark.parametrize("k1", [-0.1, 0, 0.1])
def test_a_pinhole_is_centred_and_shows_each_ray_where_it_projects(k1):
    camera = tk.Camera(320, 200, 300, 305, 171, 92, k1)
    ideal = pinhole(camera)
    assert (ideal.width, ideal.height, ideal.cx, ideal.cy, ideal.k1) == (320, 200, 159.5, 99.5, 0)
    pixels = np.stack(np.meshgrid(np.arange(320), np.arange(200)), axis=2).astype(np.float32)
    rays = np.column_stack([pixels.reshape(-1, 2), np.ones(320 * 200)]) @ np.linalg.inv(ideal.K).T
    sources = camera.project(rays)
    margin_px = min(sources.min(), ((319, 199) - sources).min())
    assert -0.02 < margin_px < 1  # no blank edge, and little more zoom than that
    assert Undistorter(camera, ideal)(pixels).reshape(-1, 2) == pytest.approx(sources, abs=0.15)


def test_an_ideal_camera_stays_and_an_axis_outside_the_picture_is_refused():
    assert pinhole(camera := tk.Camera.centered(320, 200, 0.8)) == camera
    with pytest.raises(ValueError, match="axis lies outside"):
        pinhole(tk.Camera(320, 200, 300, 300, -20, 100))
