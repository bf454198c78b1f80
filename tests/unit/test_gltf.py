"""The glTF scene, as Blender and another reader see it."""

import numpy as np
import pytest
import trimesh
from pygltflib import GLTF2

import typecv_tk as tk
from tests.reference.blender import assert_same_pixels, manual_script, pixels_in_blender
from tests.reference.footage import arc
from typecv_tk.io.gltf import Take, write_scene

POINTS = np.random.default_rng(0).normal((0, 0, 1), 1, (200, 3))
COLORS = np.tile(np.uint8([255, 188, 0]), (200, 1))


def take_of(name, poses, cameras, rate):
    times_s = np.arange(len(poses)) / rate
    return Take(name, np.array([pose.matrix for pose in poses]), cameras, times_s, rate)


def test_the_manuals_script_follows_a_zoom_and_a_moving_crop_at_a_broken_rate(tmp_path):
    poses, frames = arc(0, 700, 900), [0, 451, 899]
    cameras = [tk.Camera(360, 640, 400 + i, 404 + 1.01 * i, 170 + i / 40, 330) for i in range(900)]
    takes = [
        take_of("a", arc(0, 9, 2), cameras[:2], 24),
        take_of("b", poses, cameras, 30000 / 1001),
    ]
    write_scene(tmp_path / "scene.glb", POINTS, COLORS, takes)
    found = pixels_in_blender(manual_script(), tmp_path / "scene.glb", "b", frames)
    assert_same_pixels(found, POINTS, [cameras[i] for i in frames], [poses[i] for i in frames])
    file = GLTF2.load(tmp_path / "scene.glb")
    pointer = file.animations[0].channels[-1].target.extensions["KHR_animation_pointer"]
    assert pointer == {"pointer": "/cameras/1/perspective/yfov"}


def test_a_far_scene_keeps_its_millimetres_and_colours_are_linear(tmp_path):
    far = POINTS + np.array([533000, 5152000, 400])
    write_scene(tmp_path / "scene.glb", far, COLORS, [])
    (cloud,) = trimesh.load(tmp_path / "scene.glb").dump()
    assert cloud.vertices == pytest.approx(far[:, [0, 2, 1]] * (1, 1, -1), abs=1e-5)
    assert cloud.colors[0, :3].tolist() == [255, 128, 0]
