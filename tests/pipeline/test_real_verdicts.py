"""Default settings on the test sets that would mislead: each map is right, or says why not."""

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.truth import assert_one_map
from typecv_tk.sfm.graph import movers


@pytest.mark.parametrize(
    ("name", "errors"),
    [
        ("mover-room", (0.0026, 0.01)),
        ("mover-hand-held", (0.08, 0.25)),
        ("identical-shop-fronts", (0.0003, 0.001)),
    ],
)
def test_movers_and_repeats_bend_no_path(data, name, errors):
    folder = data / "hard" / name
    assert_one_map(tk.reconstruct(folder, progress=False), folder, errors)


def test_a_search_for_movers_spares_a_bare_corridor(data, monkeypatch):
    monkeypatch.setattr(movers, "MIN_SIGHTINGS", 0)
    stages = tk.reconstruct(data / "video-office-loop", progress=False)._stages
    assert (stages.moved / (stages.moved + stages.keypoints.counts + 1)).max() < 0.2


def test_a_camera_that_stays_put_maps_no_place(data):
    assert tk.reconstruct(data / "hard/tripod-pan-and-zoom", progress=False).maps == ()
    (found,) = tk.reconstruct(data / "hard/mover-still-camera", progress=False).maps
    assert "moving object" in [doubt.kind for doubt in found.doubts]


def test_a_cup_with_two_like_sides_is_a_full_ring(data, gpu):
    views = tk.reconstruct(data / "hard/cup", progress=False).maps[0].views
    ring = np.array([view.pose.center for view in sorted(views, key=lambda view: view.name)])
    x, y = np.linalg.svd(ring - ring.mean(axis=0), full_matrices=False)[0].T[:2]
    steps_deg = np.degrees(np.angle(np.roll(x + 1j * y, -1) / (x + 1j * y)))
    assert len(views) == 64
    assert abs(steps_deg.sum()) == pytest.approx(360)
    assert np.abs(steps_deg).max() < 20
