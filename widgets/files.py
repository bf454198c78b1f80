"""Ways to get files into a view: a path with suggestions, and an upload of any size."""

import itertools
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets

from typecv_tk.sfm.ingest.inputs import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from typecv_tk.widgets.parts import call_on_enter

UPLOADS = Path("uploads")
_MAX_SUGGESTIONS = 200


def unused_path(wanted: str | Path) -> Path:
    """`wanted`, or the same with the first number that makes it new."""
    path = Path(wanted)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(p for p in itertools.chain([path], numbered) if not os.path.lexists(p))


class PathField(ipywidgets.Combobox):
    """Suggests the videos, photos and folders of the folder that has been typed so far."""

    def __init__(self, on_enter: Callable[[], None]) -> None:
        super().__init__(placeholder="Path of a video, a photo or a folder")
        call_on_enter(self, on_enter)
        self.add_class("tk-path")
        self.observe(self._suggest, "value")
        self._suggest()

    def _suggest(self, _: object = None) -> None:
        typed = self.value[: max(self.value.rfind("/"), self.value.rfind(os.sep)) + 1]
        try:
            names = [
                typed + entry.name + "/" * entry.is_dir()
                for entry in sorted(Path(typed).expanduser().iterdir())
                if not entry.name.startswith(".")
                and (entry.is_dir() or entry.suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES)
            ]
        except (OSError, RuntimeError, ValueError):  # half a path is often none
            names = []
        self.options = [name for name in names if name.startswith(self.value)][:_MAX_SUGGESTIONS]


class Upload(anywidget.AnyWidget):
    """A button that copies files from the browser to a new folder under `uploads`.

    They come in pieces, since Jupyter silently drops a message of over 10 MiB. A piece that gets
    no answer is sent again. The folder is hidden until all have come, so no half file is offered.
    """

    _esm = Path(__file__).with_name("upload.js").read_text(encoding="utf-8")

    def __init__(self, on_files: Callable[[list[Path]], None], on_error: Callable[[OSError], None]):
        super().__init__()
        self.add_class("tk-upload")
        self._on_files, self._on_error = on_files, on_error
        self._draft: Path | None = None
        self._files: list[Path] = []
        self._written = "", -1  # the upload, and the number of its last piece
        self.on_msg(self._receive)

    def discard(self) -> None:
        """Remove what has come of an unfinished upload."""
        if self._draft:
            shutil.rmtree(self._draft, ignore_errors=True)
        self._draft, self._files = None, []

    def _receive(self, _: object, piece: dict[str, Any], buffers: list[bytes]) -> None:
        if piece.get("stopped"):
            self.discard()
            return
        upload, number = piece["upload"], piece["number"]
        answer = {"upload": upload, "number": number, "written": True}
        try:
            if upload != self._written[0] or number > self._written[1]:
                self._write(piece, buffers[0])
                self._written = upload, number
        except OSError as error:
            self.discard()
            self._on_error(error)
            answer["written"] = False
        self.send(answer)

    def _write(self, piece: dict[str, Any], content: bytes) -> None:
        if piece["number"] == 0:
            self.discard()
            self._draft = unused_path(UPLOADS / ".arriving")
            self._draft.mkdir(parents=True)
        if not self._draft:
            raise OSError("the upload was interrupted: choose the files again")
        if piece["offset"] == 0:
            self._files.append(unused_path(self._draft / Path(piece["name"]).name))
        with self._files[-1].open("ab") as file:
            file.write(content)
        if piece["last"]:
            folder = self._draft.rename(unused_path(UPLOADS / "batch"))
            self._draft = None
            self._on_files([folder / file.name for file in self._files])
