"""One input of the lab."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path

import ipywidgets

from typecv_tk.errors import InputError
from typecv_tk.io.photos import read_photo
from typecv_tk.io.video import read_pictures
from typecv_tk.sfm.results.sources import Source
from typecv_tk.widgets import palette, pipeline
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.keyframe_pictures import tiled
from typecv_tk.widgets.parts import Row, Tag, Tags

_THUMBNAIL_SIZE = (160, 90)
_TAG_COLORS = {"component": palette.GOOD, "alone": palette.BLUE, "unreadable": palette.BAD}


class InputRow(Row):
    """Its thumbnail, label, focal field, keyframe count and tag, and a button to remove it."""

    def __init__(
        self,
        item: pipeline.Input,
        focal_ratio: float | None,
        on_focal: Callable[[], None],
        on_remove: Callable[["InputRow"], None],
    ):
        self.input, self._problem = item, ""
        thumbnail = Canvas()
        thumbnail.show(tiled(self._first_picture(), _THUMBNAIL_SIZE, (1, 1)))
        self._label, self._count, self._tag = Tags(), Tags(), Tags()
        self.focal = ipywidgets.Text(
            str(focal_ratio or ""),
            description="Focal",
            tooltip="The focal length over the long side, such as 0.85",
            continuous_update=False,
        )
        self.focal.observe(lambda _: on_focal(), "value")
        self.remove = ipywidgets.Button(icon="times", tooltip="Remove")
        self.remove.on_click(lambda _: on_remove(self))
        parts = thumbnail, self._label, self.focal, self._count, self._tag, self.remove
        super().__init__(*parts, weights=(2, 6, 4, 4.5, 8, 0.8))
        self.add_class("tk-input")
        self._label.add_class("tk-plain")
        self._count.add_class("tk-plain")

    def focal_ratio(self) -> float | None:
        """What the field says. A mistake shows in the row, and raises `ValueError`."""
        text = self.focal.value.strip()
        given: float | str | None = text or None
        with contextlib.suppress(ValueError):
            given = float(text.replace(",", "."))
        try:
            return pipeline.completed({"focal_ratio": given}, [])["focal_ratio"]
        except ValueError as error:
            self._tag.show(Tag(str(error), palette.BAD))
            raise ValueError(f"{self.input.label}: {error}") from None

    def show_if_named(self, error: BaseException) -> None:
        """Show an error that speaks of one of this input's files."""
        for file in self.input.files:
            if re.search(rf"(?:^|[\s/\\'\"]){re.escape(file.name)}(?:$|[\s:,'\"])", str(error)):
                self._tag.show(Tag(_without_path(error, file), palette.BAD))
                return

    def show(self, number: int, source: Source | None) -> None:
        """As the `number`-th input, with what a run made of it."""
        self._label.show(Tag(self.input.label, palette.series(number), str(self.input.files[0])))
        camera = source.camera if source else None
        self.focal.placeholder = (
            f"{camera.fx / max(camera.width, camera.height):.2f}" if camera else "auto"
        )
        keyframes = source.keyframes if source else ()
        placed = (
            f"{sum(keyframe.registered for keyframe in keyframes)} of {len(keyframes)} keyframes"
        )
        self._count.show(*([Tag(placed, None, "placed in a map")] if keyframes else []))
        if source:
            color = _TAG_COLORS.get(source.tag.split()[0], palette.WARNING)
            text = source.tag if source.keyframes else f"{source.tag}: {source.detail}"
            self._tag.show(Tag(text, color, source.detail))
        else:
            self._tag.show(*([Tag(self._problem, palette.BAD)] if self._problem else []))

    def _first_picture(self) -> list:
        file = self.input.files[0]
        try:
            if self.input.kind == "video":
                return [picture.rgb() for picture in read_pictures(file, [0])]
            return [read_photo(file).rgb]
        except InputError as error:
            self._problem = f"unreadable: {_without_path(error, file)}"
            return []


def _without_path(error: BaseException, file: Path) -> str:
    return str(error).replace(f"{file}: ", "")
