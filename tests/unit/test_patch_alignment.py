"""Patch alignment against the renderer's own geometry."""

import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import CAMERA, arc
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.mapping import patch_alignment
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.tracks import Tracks
from typecv_tk.sfm.matching.keypoints import Keypoints, ViewFeatures


def ground_views(rng, zooms):
    """Three views of a textured plane, drawn by OpenCV, and 100 of its points in each."""
    poses, texture = arc(-100, -80, 3, radius=4, height=7), tk.samples.texture(size=(600, 600))
    world_from_texel = np.array([[1 / 25, 0, -12], [0, 1 / 25, -12], [0, 0, 1]])
    pictures = []
    for pose, gain, zoom in zip(poses, (255, 200, 230), zooms, strict=True):
        size = int(384 * zoom), int(216 * zoom)
        warp = CAMERA.resized(*size).K @ pose.matrix[:, [0, 1, 3]] @ world_from_texel
        picture = cv2.warpPerspective(texture, warp, size, flags=cv2.INTER_CUBIC)
        pictures.append(np.rint(gain * picture).astype(np.uint8))
    points = np.column_stack([rng.uniform(-3, 3, 100), rng.uniform(-0.5, 2.5, 100), np.zeros(100)])
    return poses, pictures, points, np.array([CAMERA.project(p.apply(points)) for p in poses])


@pytest.mark.parametrize("zooms", [(1, 1, 1), (2, 2, 2), (1.5, 1, 2)])
def test_observations_come_to_the_spot_that_the_held_view_sees(backend, monkeypatch, zooms):
    monkeypatch.setattr(patch_alignment, "CPU_BATCH_PIXELS", 100_000)
    rng = np.random.default_rng(0)
    poses, pictures, points, true = ground_views(rng, zooms)
    noisy = true + rng.uniform(-1, 1, true.shape) * [[[0]], [[1]], [[1]]]
    noisy[2, :10] += 9
    keypoints = Keypoints.of([ViewFeatures(own.astype("f4"), ()) for own in noisy])
    cameras = Cameras.one(CAMERA, 3)
    model = Model(Tracks.from_labels(keypoints, np.tile(np.arange(100), 3)), cameras, (0, 1))
    model.poses[:], model.points[:], model.errors_px[:] = [p.matrix for p in poses], points, 0
    model.registered[:] = model.held[0] = True

    rough = patch_alignment.refine_observations(model, pictures).reshape(100, 3).T
    found = model.tracks.pixels.reshape(100, 3, 2).swapaxes(0, 1)
    errors_px = np.linalg.norm(found - true, axis=2)
    assert np.array_equal(found[0], noisy[0].astype("f4"))
    assert rough[2, :10].mean() >= 0.9
    assert rough[:, 10:].mean() < 0.05
    assert np.median(errors_px[1:, 10:]) < 0.05
    assert np.percentile(errors_px[~rough], 97) < 0.2
