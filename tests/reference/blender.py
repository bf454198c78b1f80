"""Where Blender's camera puts the points of a glTF file."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

MANUAL = Path(__file__).parents[2] / "docs/every-frame.md"
# What the manual says to do in Blender's own window.
BY_HAND = """
import sys, bpy
scene, render = bpy.context.scene, bpy.context.scene.render
render.fps, render.resolution_x, render.resolution_y = {fps}, {width}, {height}
bpy.ops.import_scene.gltf(filepath=sys.argv[-2], import_shading="FLAT")
scene.camera = bpy.data.objects[sys.argv[-1]]
"""
REPORT = """
import json, numpy as np
cloud, found = bpy.data.objects["points"], []
points = np.array([(*vertex.co, 1) for vertex in cloud.data.vertices])
size = render.resolution_x, render.resolution_y
for frame in {frames}:
    scene.frame_set(frame)
    matrix = scene.camera.calc_matrix_camera(
        bpy.context.evaluated_depsgraph_get(), x=size[0], y=size[1],
        scale_x=render.pixel_aspect_x, scale_y=render.pixel_aspect_y,
    ) @ scene.camera.matrix_world.inverted() @ cloud.matrix_world
    x, y, _, w = np.array(matrix) @ points.T
    found.append((np.column_stack([1 + x / w, 1 - y / w]) / 2 * size - 0.5).tolist())
print("PIXELS", json.dumps(found))
"""


def manual_script():
    return re.search(r"^# blender --python.*?(?=^```)", MANUAL.read_text(), re.S | re.M)[0]


def pixels_in_blender(script, file, name, frames):
    """(frames, points, 2)."""
    if not shutil.which("blender") and not os.environ.get("CI"):
        pytest.skip("Blender is not installed")
    code = script + REPORT.format(frames=list(frames))
    command = ["blender", "-b", "--factory-startup", "--python-expr", code, "--", file, name]
    # Debian's Blender looks for its Python on the PATH, where it must not find ours.
    folder = Path(shutil.which("blender")).parent
    env = {"PATH": f"{folder}:{os.defpath}", "HOME": str(Path(file).parent)}
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
    found = re.search("PIXELS (.*)", done.stdout)
    assert found, done.stdout + done.stderr
    return np.array(json.loads(found[1]))


def assert_same_pixels(found, points, cameras, poses):
    for pixels, camera, pose in zip(found, cameras, poses, strict=True):
        ours = camera.project(pose.apply(points))
        inside = ((ours > 0) & (ours < (camera.width, camera.height))).all(axis=1)
        assert inside.sum() > 20
        assert np.linalg.norm(pixels - ours, axis=1)[inside].max() < 0.05
