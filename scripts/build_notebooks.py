"""Runs notebooks and saves them fit to commit: `python scripts/build_notebooks.py NOTEBOOK...`.

Pictures stay and show without a kernel. Widget state, timestamps and warnings go.
"""

import argparse
import base64
import io
import re
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

MAX_BYTES = 1_000_000
WIDGET = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def build(path: Path) -> int:
    """Run a notebook in an empty folder, save it in place, and return its size in bytes."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        options = {"kernel_name": "python3", "record_timing": False, "coalesce_streams": True}
        NotebookClient(notebook, timeout=900, **options).execute(cwd=folder)
    strip(notebook)
    text = nbformat.writes(notebook) + "\n"
    if (size := len(text.encode())) >= MAX_BYTES:
        raise SystemExit(f"{path} would take {size:,} bytes: show fewer or smaller pictures")
    path.write_text(text, encoding="utf-8")
    return size


def strip(notebook: nbformat.NotebookNode) -> None:
    notebook.metadata = nbformat.from_dict(METADATA)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = [_stripped(output) for output in cell.outputs if _is_lasting(output)]


def _is_lasting(output: nbformat.NotebookNode) -> bool:
    """Not a warning, a finished progress bar, a widget without a picture, or a stand-in."""
    if "data" not in output:
        return output.get("name") != "stderr"
    data = output.data
    is_stand_in = "tk-still" in data.get("text/html", "")
    return bool(data) and not is_stand_in and (WIDGET not in data or "image/png" in data)


def _stripped(output: nbformat.NotebookNode) -> nbformat.NotebookNode:
    data = output.get("data", {})
    data.pop(WIDGET, None)
    if "image/png" in data:
        data["image/png"] = _with_fewer_colors(data["image/png"])
    text = output.get("text", "") + data.get("text/plain", "")
    folders = (re.escape(str(f)) for f in (Path.home(), Path.cwd(), tempfile.gettempdir()))
    if re.search("|".join(folders), text):
        raise SystemExit(f"an output names a folder of this machine: {text}")
    return output


def _with_fewer_colors(encoded: str) -> str:
    picture = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    reduced = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    reduced.save(png := io.BytesIO(), "PNG", optimize=True)
    return base64.b64encode(png.getvalue()).decode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    for notebook_path in parser.parse_args().notebooks:
        print(f"{notebook_path}: {build(notebook_path) / 1000:.0f} kB")
