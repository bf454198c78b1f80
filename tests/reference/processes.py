"""Runs code in a Python of its own, for whatever a process can do only once, or may not survive."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(code, **variables):
    """`tk` is imported first. A variable of the environment that is given as None is unset."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])} | variables
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")  # Taichi reads a kernel's source from its file
        script.write_text(f"import typecv_tk as tk\n{textwrap.dedent(code)}")
        return subprocess.run(
            [sys.executable, script],
            env={name: value for name, value in environment.items() if value is not None},
            capture_output=True,
            text=True,
            timeout=600,
        )
