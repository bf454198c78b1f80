"""The lab's export: its fields, and the job."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets

from typecv_tk import checks
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.sfm.ingest.inputs import content_id_of
from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.widgets import palette
from typecv_tk.widgets.files import unused_path
from typecv_tk.widgets.job import Job
from typecv_tk.widgets.lab_runner import Runner
from typecv_tk.widgets.map_edits import Edited
from typecv_tk.widgets.parts import Tag, Toolbar, reveal


class ExportBar(Toolbar):
    """Its buttons call `export` with what the fields hold."""

    def __init__(self, runner: Runner, export: Callable[..., None]):
        def clicked(replace: bool) -> None:
            export(folder.value, frames=_typed_frames(frames.value), replace=replace)

        self._runner = runner
        folder = ipywidgets.Text("export", description="Folder").add_class("tk-folder")
        frames = ipywidgets.Text(
            description="Frames",
            placeholder="keyframes",
            tooltip='About how many sharp frames to write, such as 300, or "all"',
        ).add_class("tk-frames")
        self.button = runner.button("Export", lambda: clicked(False), icon="download")
        self._replace = runner.button("Replace it", lambda: clicked(True), button_style="danger")
        folder.observe(lambda _: reveal({self._replace: False}), "value")
        reveal({self._replace: False})
        super().__init__(frames, folder, self._replace, self.button)
        self.add_class("tk-buttons")

    def start(
        self, edited: Edited, files: Sequence[Path], folder: PathLike, frames: Any, replace: bool
    ) -> None:
        """`files` are where the inputs lie now."""
        if not str(folder).strip():
            raise ValueError("folder is empty: give the name of a folder")
        target, result = as_path("folder", folder), edited.result
        is_taken = not checks.flag("replace", replace) and _holds_other_inputs(target, result)
        reveal({self._replace: is_taken})
        if is_taken:
            raise FileExistsError(
                f"{target} holds an export of other inputs: replace it, or choose another folder,"
                f" such as {unused_path(target.absolute()).name}"
            )

        def write(job: Job) -> None:
            result.export(
                target, frames=frames, sources=moved(result, files), progress=job.progress
            )
            for drawn in edited.dense.values():
                drawn.dense.export(target, progress=job.progress)

        done = f"exported to {target}" + ", with the dense cloud and mesh" * bool(edited.dense)
        self._runner.start(
            "export", write, lambda _: self._runner.status.show(Tag(done, palette.GOOD))
        )


def moved(result: Reconstruction, files: Sequence[Path]) -> list[Path] | None:
    """The `sources` argument that finds the files which the result knows under other paths."""
    known = {file for source in result.sources for file in source.files}
    return [file for file in files if file not in known and file.exists()] or None


def _typed_frames(text: str) -> int | str | None:
    text = text.strip().lower()
    if text in ("", "keyframes", "all"):
        return "all" if text == "all" else None
    if not text.isdecimal():
        raise ValueError(f'Frames is {text!r}: give a number or "all", or leave it empty')
    return int(text)


def _holds_other_inputs(folder: Path, result: Reconstruction) -> bool:
    try:
        exported = json.loads((folder / "record.json").read_bytes())["sources"]
        ids = {content_id_of(source["id"]) for source in exported}
    except (OSError, ValueError, LookupError, TypeError):
        return False  # whatever is there is no export, and `export` leaves it alone
    return ids != {content_id_of(source.id) for source in result.sources}
