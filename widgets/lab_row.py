"""One input of the lab."""

import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path

import ipywidgets
import numpy as np

from typecv_tk.errors import InputError
from typecv_tk.io.decoding import Video
from typecv_tk.io.drafts import replacing
from typecv_tk.io.photos import read_photo
from typecv_tk.io.video import read_pictures
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.ingest.masks import Mask, read_mask
from typecv_tk.sfm.options import LENSES
from typecv_tk.sfm.results.sources import Source
from typecv_tk.widgets import lifetime, map_notes, palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.keyframe_pictures import tiled
from typecv_tk.widgets.lab_plan import Entry, typed_path
from typecv_tk.widgets.mask_painter import MaskPainter
from typecv_tk.widgets.parts import Column, Notes, Row, Tag, Tags, Toolbar, set_class

_THUMBNAIL_SIZE = (160, 90)
_LENS_NAMES = {"pinhole": "ordinary", "equirectangular": "360°"}


class InputRow(Column):
    """Its thumbnail, label, focal length, lens, keyframe count and tag; folded, its trim and mask.

    A removed row stays where it is, with a way back, until the next run has finished.
    """

    def __init__(self, entry: Entry, masks: Path, on_change: Callable[[], None]):
        self._masks, self._on_change, self.is_removed = masks, on_change, False
        self._thumbnail, self._size = Canvas(), entry.size
        self.read(entry.input)
        self._label, self._count = (Tags().add_class("tk-plain") for _ in range(2))
        self._tag, self._notes = Tags(), Notes()
        self.fields = {
            "focal_mm": _text("Focal, mm", "The 35 mm equivalent, such as 24 for a phone"),
            "lens": ipywidgets.Dropdown(
                options=[(_LENS_NAMES.get(name, name), name) for name in LENSES], description="Lens"
            ),
            "start_s": _text("From, s", "Seconds from the first frame", placeholder="start"),
            "end_s": _text("To, s", "Seconds from the first frame", placeholder="end"),
            "mask": _text("Mask", "Black is ignored", placeholder="a picture or a folder of them"),
        }
        for name, field in self.fields.items():
            field.value = getattr(entry, name)
            field.add_class(f"tk-{name}").observe(lambda _: on_change(), "value")
        focal, lens, *trim, mask = self.fields.values()
        is_video = entry.input.kind == "video"
        self._more = ipywidgets.ToggleButton(description="Trim, mask" if is_video else "Mask")
        self._more.observe(lambda _: self._lay_out(), "value")
        paint = ipywidgets.Button(description="Paint…", icon="paint-brush")
        paint.on_click(lambda _: self._open_painter())
        remove = ipywidgets.Button(icon="times", tooltip="Remove").add_class("tk-remove")
        remove.on_click(lambda _: self._remove_clicked(True))
        undo = ipywidgets.Button(description="Undo", icon="undo")
        undo.on_click(lambda _: self._remove_clicked(False))
        self._editor = Toolbar(*trim * is_video, mask, paint).add_class("tk-buttons")
        self._painter: MaskPainter | None = None
        self._line = Row(
            *(
                self._thumbnail,
                self._label,
                focal,
                lens,
                self._count,
                self._tag,
                self._more,
                remove,
            ),
            weights=(1, 4.6, 2.7, 2.6, 2.6, 3, 1.8, 0.5),
        ).add_class("tk-line")
        self._gone_label = Tags().add_class("tk-plain")
        self._gone = Toolbar(undo, self._gone_label).add_class("tk-line")
        super().__init__()
        self.add_class("tk-input")
        self._lay_out()

    @property
    def entry(self) -> Entry:
        typed = {name: field.value.strip() for name, field in self.fields.items()}
        typed["mask"] = typed_path(typed["mask"])
        return Entry(self.input, self._size, **typed)

    def read(self, item: Input) -> None:
        """Stand for this input, which may be the same one in another place."""
        self.input, self._problem, pictures = item, None, []
        try:
            pictures = [self._first_picture()]
            self._size = pictures[0].shape[1], pictures[0].shape[0]
            if item.kind == "video" and _is_cut_short(item.files[0]):
                self._problem = Tag(
                    "truncated or damaged: only a part can be read", palette.WARNING
                )
        except InputError as error:
            self._problem = Tag(f"unreadable: {_without_path(error, item.files[0])}", palette.BAD)
        self._thumbnail.show(tiled(pictures, _THUMBNAIL_SIZE, (1, 1)))

    def set_removed(self, is_removed: bool) -> None:
        self.is_removed = is_removed
        self._lay_out()

    def check(self) -> None:
        """A mistake in a field shows in the row, and raises `ValueError`."""
        try:
            self.entry.focal_ratio(), self.entry.trim()
        except ValueError as error:
            self._notes.show(Tag(str(error), palette.BAD))
            raise ValueError(f"{self.input.label}: {error}") from None

    def show_if_named(self, error: BaseException) -> None:
        """Show an error that speaks of one of this input's files."""
        for file in self.input.files:
            if re.search(rf"(?:^|[\s/\\'\"]){re.escape(file.name)}(?:$|[\s:,'\"])", str(error)):
                self._notes.show(Tag(_without_path(error, file), palette.BAD))
                return

    def show(self, number: int | None, source: Source | None, made: Entry | None) -> None:
        """With what the map on show made of it, as its `number`-th source, if it has it."""
        entry, color = self.entry, None if number is None else palette.series(number)
        self._label.show(Tag(self.input.label, color, str(self.input.files[0])))
        self._gone_label.show(Tag(f"{self.input.label} is removed"))
        self._more.icon = "check" if entry.start_s or entry.end_s or entry.mask else ""
        for name, field in self.fields.items():
            set_class(
                field, "tk-changed", bool(made) and getattr(made, name) != getattr(entry, name)
            )
        camera = source.camera if source else None
        ratio = camera and camera.fx / max(camera.width, camera.height)
        self.fields["focal_mm"].placeholder = (
            f"{ratio * entry.long_side_mm:.0f}" if ratio else "auto"
        )
        keyframes = source.keyframes if source else ()
        placed = f"{sum(keyframe.registered for keyframe in keyframes)} of {len(keyframes)} placed"
        self._count.show(
            *([Tag(placed, None, "keyframes or photos in a map")] if keyframes else [])
        )
        self._tag.show(*([map_notes.status(source)] if source else []))
        if source and map_notes.is_troubled(source):
            self._notes.show(Tag(source.detail, map_notes.status(source).color))
        else:
            self._notes.show(*([self._problem] if self._problem else []))

    def _lay_out(self) -> None:
        unfolded = [self._editor, *filter(None, [self._painter])] if self._more.value else []
        self.children = [self._gone] if self.is_removed else [self._line, self._notes, *unfolded]
        set_class(self, "tk-unfolded", bool(unfolded) and not self.is_removed)

    def _remove_clicked(self, is_removed: bool) -> None:
        self.set_removed(is_removed)
        self._on_change()

    def _first_picture(self) -> np.ndarray:
        file = self.input.files[0]
        if self.input.kind == "video":
            return next(read_pictures(file, [0])).rgb()
        return read_photo(file).rgb

    def _open_painter(self) -> None:
        try:
            mask = Path(self.entry.mask)
            used = read_mask(mask) if mask.is_file() else None
            self._set_painter(MaskPainter(self._first_picture(), used, self._painted))
        except InputError as error:
            self._notes.show(Tag(str(error), palette.BAD))

    def _painted(self, used: np.ndarray) -> None:
        """The file is named by its content, so that an earlier work keeps the mask that it had."""
        png = Mask.of(used).png
        file = self._masks / f"{hashlib.sha256(png).hexdigest()[:16]}.png"
        try:
            self._masks.mkdir(parents=True, exist_ok=True)
            with replacing(file) as draft:
                draft.write_bytes(png)
        except OSError as error:
            self._notes.show(Tag(str(error), palette.BAD))
            return
        self._set_painter(None)
        self.fields["mask"].value = "" if used.all() else str(file)

    def _set_painter(self, painter: MaskPainter | None) -> None:
        before, self._painter = self._painter, painter
        self._lay_out()
        lifetime.close_all(before)


def _text(label: str, tip: str, **traits: str) -> ipywidgets.Text:
    return ipywidgets.Text(description=label, tooltip=tip, continuous_update=False, **traits)


def _is_cut_short(file: Path) -> bool:
    with Video(file) as video:
        video.may_hold(sys.maxsize)  # reads every packet, and decodes none
        return bool(video.problems())


def _without_path(error: BaseException, file: Path) -> str:
    return str(error).replace(f"{file}: ", "")
