import subprocess
import sys

import pytest

SCRIPT = """
import sys

def loaded(*names):
    return [name for name in names if name in sys.modules]

JUPYTER = "IPython", "ipykernel", "ipywidgets", "anywidget", "pythreejs", "jupyter_core"

import typecv_tk as tk
assert not loaded("cv2", "av", "taichi", "scipy", *JUPYTER)

square = [(0, 0), (9, 0), (9, 9), (0, 9)]
assert tk.homography(square, square).inliers.all()
tk.relative_pose, tk.absolute_pose, tk.triangulate, tk.bundle_adjust, tk.read_bal, tk.read_flo
assert not loaded("cv2", "av"), "geometry needs neither OpenCV nor PyAV"

import typecv_tk.cli
for name in tk.__all__:
    getattr(tk, name)
assert not loaded(*JUPYTER), loaded(*JUPYTER)

tk.widgets.Lab
assert loaded("cv2", "ipywidgets") == ["cv2", "ipywidgets"]
"""


def test_imports_are_silent_and_wait_until_they_are_needed():
    pytest.importorskip("pythreejs")
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
