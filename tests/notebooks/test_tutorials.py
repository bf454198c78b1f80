"""The notebooks as they are committed and handed out. nbval runs their cells."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image

import typecv_tk as tk
from tests.reference.footage import CAMERA, arc, film
from typecv_tk import tutorials

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
RAISING_CALLBACKS = """
import ipywidgets
slider, button = ipywidgets.IntSlider(), ipywidgets.Button()
slider.observe(lambda _: 1 / 0, "value")
button.on_click(lambda _: 1 / 0)
"""


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_shows_pictures_without_a_kernel(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    kinds = {kind for cell in cells for output in cell.outputs for kind in output.get("data", {})}
    assert kinds == {"image/png", "text/plain"}
    assert path.stat().st_size < 1_000_000
    assert sum("your-files" in cell.metadata.get("tags", ()) for cell in cells) == 1


def test_the_map_notebooks_own_files_cells_run_on_real_paths(tmp_path):
    videos, photos = ["my walk.mp4", "drône.mov"], ["left.jpg", "right.jpg"]
    film(tmp_path / videos[0], arc(-200, -160, 7))
    film(tmp_path / videos[1], arc(-190, -160, 6, 8, 4.5))
    for name, pixels in zip(photos, tk.samples.render("rock", CAMERA, arc(0, 8, 2)), strict=True):
        Image.fromarray(pixels).save(tmp_path / name)
    # What each cell must then say. Only notebook 6's needs a cell before it.
    says = {"01": "component 1", "06": "inliers", "07": "ViewGraph", "08": "Lab", "09": "passed"}
    cells = []
    for number in says:
        [path] = (path for path in NOTEBOOKS if path.name.startswith(number))
        code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        [own] = (cell.source for cell in code if "your-files" in cell.metadata.get("tags", ()))
        own, count = re.subn(r"= \[\]", f"= {photos if number == '06' else videos}", own)
        assert count == 1
        cells += ["%reset -f", code[0].source * (number == "06"), own]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))

    NotebookClient(notebook, kernel_name="python3").execute(cwd=tmp_path)

    for cell, expected in zip(notebook.cells[2::3], says.values(), strict=True):
        texts = (
            out.get("text") or out.get("data", {}).get("text/plain", "") for out in cell.outputs
        )
        assert expected in "".join(texts), cell.source


def test_a_wrong_number_or_a_raising_callback_fails_the_run(tmp_path):
    notebook = nbformat.read(NOTEBOOKS[1], 4)
    files, setup = [cell.source for cell in notebook.cells if cell.cell_type == "code"][:2]
    right = "assert np.allclose(tk.track(image0, image1, points).flow[0], (2.3, -1.4), atol=0.02)"
    sources = [f"{files}\n{setup}", right, RAISING_CALLBACKS]
    faults = [right.replace("2.3", "2.4"), "slider.value = 1", "button.click()"]
    notebook.cells = list(map(nbformat.v4.new_code_cell, sources + faults))
    nbformat.write(notebook, tmp_path / "planted.ipynb")

    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.startswith("...FFF"), run.stdout


def test_typecv_lab_serves_a_copy_and_keeps_the_users_edits(tmp_path):
    folder = tmp_path / "typecv-notebooks"
    folder.mkdir()
    (folder / tutorials.FIRST).write_text("edited")
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    folders = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"), str(tmp_path))
    with subprocess.Popen(
        [sys.executable, "-m", "typecv_tk", "lab", *options],
        cwd=tmp_path,
        env=os.environ | folders,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        serving = next((line for line in server.stderr if "Serving notebooks" in line), "")
        server.kill()

    assert str(folder) in serving
    assert (folder / tutorials.FIRST).read_text() == "edited"
    assert all((folder / path.name).read_bytes() == path.read_bytes() for path in NOTEBOOKS[1:])
