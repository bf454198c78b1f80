"""Every benchmark, each in a process of its own: python -m tests.benchmarks [NAME...]

TYPECV_DATA names the test sets, and TYPECV_BACKEND picks the backend.
"""

import os
import subprocess
import sys
from pathlib import Path

SETS = (
    "video-butte", "video-courthouse", "video-redkitchen", "video-kitti07", "video-tsukuba",
    "temple-ring", "castle-P30", "fountain-P11",
)  # fmt: skip
FOLDERS = [str(Path(os.environ["TYPECV_DATA"], name)) for name in SETS]
ARGUMENTS = {
    "colmap": FOLDERS,
    "startup": [FOLDERS[SETS.index("video-tsukuba")]],
    "cores": [FOLDERS[SETS.index("video-redkitchen")]],
    "retrieval": FOLDERS[:3],
    "posing": [FOLDERS[0], FOLDERS[2], FOLDERS[3], FOLDERS[-1]],
    **{
        name: []
        for name in ("growth", "geometry", "features", "flow", "flow_accuracy", "dense", "views")
    },
}

for name in sys.argv[1:] or ARGUMENTS:
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}", *ARGUMENTS[name]], check=True)
