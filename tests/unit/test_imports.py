import subprocess
import sys

import pytest

from tests.reference.processes import python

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


def test_compressing_is_safe_beside_pycolmap(tmp_path):
    pytest.importorskip("pycolmap")
    file = str(tmp_path / "saved.npz")
    ran = python(f"""
        import pycolmap, numpy as np
        np.savez_compressed({file!r}, values=np.arange(100_000))
        print(np.load({file!r})["values"][-1])
    """)
    assert (ran.returncode, ran.stdout) == (0, "99999\n")
