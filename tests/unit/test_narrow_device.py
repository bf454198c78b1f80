"""Lucas–Kanade on a Vulkan device that has neither f64 nor i64: lavapipe, with those hidden."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import BACKENDS

LAVAPIPE = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
SHIM = Path(__file__).parents[1] / "reference" / "narrow_device.c"
PROGRAM = """
import numpy as np, pytest, typecv_tk as tk
tk.init("vulkan")
pair = tk.samples.pair("shift", size=(96, 80))
images, points = (pair.image0, pair.image1), tk.good_features(pair.image0[:60, :70], max_count=3)
flows = [
    tk.track(*images, points + 9).flow,
    tk.track_points(images, points + 9).displacement[1],
    tk.dense_flow(*images).flow[40, 40],
    tk.align(*images, warp="translation").matrix[:2, 2],
]
assert abs(np.vstack(flows) - (5.3, -3.4)).max() < 0.1
pixels = np.random.default_rng(0).uniform(0, 99, (20, 2))
with pytest.raises(tk.DeviceError, match="lacks f64"):
    tk.homography(pixels, pixels)
assert tk.backend() == "vulkan" and tk.track(*images, points + 9).ok.all()
"""


@pytest.mark.skipif(
    not ("vulkan" in BACKENDS and LAVAPIPE and shutil.which("cc")), reason="needs lavapipe and cc"
)
def test_flow_runs_and_geometry_says_what_is_missing(tmp_path):
    driver = json.loads(LAVAPIPE[0].read_text())
    real, driver["ICD"]["library_path"] = driver["ICD"]["library_path"], str(tmp_path / "shim.so")
    build = ["cc", "-shared", "-fPIC", f'-DREAL="{real}"', SHIM, "-o", tmp_path / "shim.so", "-ldl"]
    subprocess.run(build, check=True)
    (tmp_path / "driver.json").write_text(json.dumps(driver))
    environment = os.environ | {"VK_ICD_FILENAMES": str(tmp_path / "driver.json")}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
