"""Ways to get files into a view: a path with suggestions, and an upload of any size."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets

from typecv_tk.widgets.pipeline import SUFFIXES

UPLOADS = Path("uploads")
_MAX_SUGGESTIONS = 200


def unused_path(wanted: str | Path) -> Path:
    """`wanted`, or the same with the first number that makes it new."""
    path = Path(wanted)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(p for p in itertools.chain([path], numbered) if not os.path.lexists(p))


class PathField(ipywidgets.Combobox):
    """Suggests the videos, photos and folders of the folder that has been typed so far."""

    def __init__(self) -> None:
        super().__init__(placeholder="Path of a video, a photo or a folder")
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
                and (entry.is_dir() or entry.suffix.lower() in SUFFIXES)
            ]
        except (OSError, RuntimeError, ValueError):  # half a path is often none
            names = []
        self.options = [name for name in names if name.startswith(self.value)][:_MAX_SUGGESTIONS]


class Upload(anywidget.AnyWidget):
    """A button that copies files from the browser to a new folder under `uploads`.

    They come in pieces, since Jupyter silently drops a message of over 10 MiB.
    """

    _esm = Path(__file__).with_name("upload.js").read_text(encoding="utf-8")

    def __init__(self, on_files: Callable[[list[Path]], None], on_error: Callable[[OSError], None]):
        super().__init__()
        self.add_class("tk-upload")
        self._on_files, self._on_error = on_files, on_error
        self._files: list[Path] = []
        self.on_msg(self._receive)

    def _receive(self, _: object, piece: dict[str, Any], buffers: list[bytes]) -> None:
        try:
            if piece["first"]:
                self._folder, self._files = unused_path(UPLOADS / "batch"), []
                self._folder.mkdir(parents=True)
            if piece["offset"] == 0:
                self._files.append(unused_path(self._folder / Path(piece["name"]).name))
            with self._files[-1].open("ab") as file:
                file.write(buffers[0])
        except OSError as error:
            self.send({"written": False})
            self._on_error(error)
            return
        self.send({"written": True})
        if piece["last"]:
            self._on_files(self._files)
