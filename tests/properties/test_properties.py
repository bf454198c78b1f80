"""Runs the property-based tests in a process of their own, where Taichi checks every index.

To run one file by hand, and search further:
TI_DEBUG=1 TYPECV_EXAMPLES=1000 pytest tests/properties/flow.py
"""

import os
import subprocess
import sys
from pathlib import Path


def test_the_properties_hold_in_debug_mode():
    files = [Path(__file__).with_name(f"{name}.py") for name in ("flow", "geometry", "readers")]
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files],
        env=os.environ | {"TI_DEBUG": "1", "TYPECV_TEST_BACKENDS": "cpu"},
        capture_output=True,
        text=True,
        timeout=900,  # a hang fails too
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
