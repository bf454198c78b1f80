"""Opens JupyterLab on the user's own copy of the notebooks."""

import contextlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

FIRST = "01-tour.ipynb"


def copy_notebooks(folder: Path) -> None:
    """Add the notebooks that `folder` lacks. A file that is there is never touched."""
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in files("typecv_tk.notebooks").iterdir():
        if notebook.name.endswith(".ipynb"):
            with contextlib.suppress(FileExistsError), (folder / notebook.name).open("xb") as copy:
                copy.write(notebook.read_bytes())


def open_lab(folder: Path, jupyter_options: Sequence[str]) -> None:
    """Serve the notebooks in `folder` until JupyterLab is stopped."""
    from jupyterlab.labapp import LabApp

    copy_notebooks(folder)
    with contextlib.chdir(folder):
        LabApp.launch_instance([f"--LabApp.default_url=/lab/tree/{FIRST}", *jupyter_options])
