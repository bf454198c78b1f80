"""The maps of a reconstruction in 3D, one at a time."""

from collections.abc import Callable
from pathlib import Path

import ipywidgets
import numpy as np
from PIL import Image

from typecv_tk import checks
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.pages import write_page
from typecv_tk.sfm.reconstruction import Reconstruction, checked
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.maps import View as MapView
from typecv_tk.widgets import (
    keyframe_pictures,
    map_drawing,
    map_notes,
    map_page,
    palette,
    snapshots,
)
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.files import unused_path
from typecv_tk.widgets.map_drawing import MAX_ERROR_PX
from typecv_tk.widgets.map_scene import MapScene
from typecv_tk.widgets.marks import Dots
from typecv_tk.widgets.parts import Notes, Tag, Tags, Toolbar
from typecv_tk.widgets.view import View

_MAX_MARKED_POINTS = 1500


class Stage(ipywidgets.Box):
    """A map that can be turned, with its figures in one corner and a frame in another."""

    def __init__(self, on_pick: Callable[[int | None], None]):
        self.scene, self.figures, self.frame = MapScene(on_pick), Tags(), Canvas("Frame")
        self.frame.layout.display = "none"
        self.frame.on_press(self._toggle_frame)
        self._stroke: int | None = None
        super().__init__([self.scene, self.figures, self.frame])
        self.add_class("tk-stage")
        self.map: Map | None = None
        self._coloring = ""
        self.size_frame(is_large=False)

    def show(self, shown: Map, coloring: str) -> None:
        """A map that is on show already stays as it has been turned."""
        self._colors = map_notes.view_colors(shown, coloring)
        if shown is not self.map:
            self.scene.show(map_drawing.draw_map(shown), self._colors)
        elif coloring != self._coloring:
            self.scene.color(self._colors)
        self.map, self._coloring = shown, coloring

    def filter(self, max_error_px: float, min_track_length: int) -> None:
        assert self.map and self.scene.drawing
        self.scene.filter(max_error_px, min_track_length)
        self.kept = self.scene.drawing.kept(max_error_px, min_track_length)
        count, total = np.count_nonzero(self.kept), len(self.kept)
        self.figures.show(
            Tag(f"{count:,} points" if count == total else f"{count:,} of {total:,} points"),
            *map_notes.figures(self.map),
        )

    def size_frame(self, is_large: bool) -> None:
        self.is_frame_large, aspect = is_large, self.frame.aspect
        self.frame.cursor = "zoom-out" if is_large else "zoom-in"
        large = f"min(100% - 20px, {aspect:.3f} * (100cqh - 50px))"
        self.frame.layout.width = large if is_large else f"min(30%, {55 * aspect:.0f}cqh)"

    def snapshot(self, width: int) -> Image.Image | None:
        if not self.scene.drawing:
            return None
        picture = Image.fromarray(map_drawing.paint(self.scene.drawing, self.kept, self._colors))
        picture.thumbnail((width, width))
        return snapshots.titled(picture, "Map", ", ".join(tag.text for tag in self.figures.tags))

    def _toggle_frame(self, _: object) -> None:
        if self.frame.stroke != self._stroke:  # once for a click, however the hand shakes
            self._stroke = self.frame.stroke
            self.size_frame(not self.is_frame_large)


class ComponentViewer(View):
    """Drag to turn, right-drag to pan, click and scroll to zoom, and click a camera for its frame.

    The settings are `map` (an index into `result.maps`), `color` ("input" or "uncertainty"),
    `max_error_px` and `min_track_length`. `shown_points` are those that pass both filters, and
    `picked` is the chosen `tk.View`.
    """

    def __init__(self, result: Reconstruction | None):
        super().__init__()
        self.result: Reconstruction | None = None
        self.picked: MapView | None = None
        self._stage, self._legend = Stage(self.pick), Tags()
        self._verdict = Notes().add_class("tk-verdict")
        self._troubles = Notes().add_class("tk-troubles")
        color = ipywidgets.ToggleButtons(options=map_notes.COLORINGS, description="Colour by")
        self._maps = self.control("map", ipywidgets.ToggleButtons())
        error = ipywidgets.FloatSlider(
            MAX_ERROR_PX, min=0, max=MAX_ERROR_PX, step=0.05, description="Error at most, px"
        )
        length = ipywidgets.IntSlider(2, min=2, max=20, description="Seen by at least")
        reset = ipywidgets.Button(description="Reset view", icon="home")
        reset.on_click(lambda _: self._stage.scene.frame())
        save = ipywidgets.Button(description="Save HTML", icon="download")
        save.on_click(lambda _: self._write("map.html", self.save_html))
        report = ipywidgets.Button(description="Report", icon="file-text")
        report.on_click(lambda _: self._write("report.html", checked(self.result).report))
        self._saved = Tags()
        self._top = Toolbar(self._maps, self._saved, reset, save, report).add_class("tk-buttons")
        self._filters = Toolbar(
            self.control("color", color),
            self.control("max_error_px", error),
            self.control("min_track_length", length),
        )
        self.arrange(
            keyframe_pictures.style(),
            self._top,
            self._verdict,
            self._stage,
            self._filters,
            self._legend,
            self._troubles,
        )
        self.show(result)

    @property
    def shown_points(self) -> np.ndarray:
        """The points (N, 3) of the map on show that pass the filters."""
        shown = self._stage.map
        return shown.points[self._stage.kept] if shown else np.zeros((0, 3))

    def show(self, result: Reconstruction | None) -> None:
        """Show another result in place of this one, starting with its largest map."""
        self.result = None if result is None else checked(result)
        names = map_notes.map_names(result) if result else []
        self._stage.map = None
        with self.quietly():
            self._maps.options = [(name, number) for number, name in enumerate(names)]
            self._maps.index = 0 if names else None
        self.pick(None)
        self._legend.show()
        self._saved.show()
        self._verdict.show()
        self._troubles.show(*map_notes.troubles(result) if result else ())
        self._reveal(stage=bool(names), tools=bool(names))
        self.refresh()

    def show_growing(self, growing: Map) -> None:
        """Show a map that is still being built, in place of the result."""
        self.result = None
        self._reveal(stage=True, tools=False)
        self._legend.show()
        self._troubles.show()
        self._show_map(growing)
        self.refresh()

    def pick(self, view: int | None) -> None:
        """Mark the camera of `views[view]` in the map on show and show its frame, or neither."""
        shown, frame = self._stage.map, self._stage.frame
        if view is None or not shown or not self.result:
            self.picked, frame.layout.display = None, "none"
            self._stage.scene.choose(None)
            self._stage.size_frame(is_large=False)
            return
        self.picked = shown.views[checks.integer("view", view, 0, len(shown.views) - 1)]
        keyframe = self.result.keyframes[self.picked.id]
        pixels = shown.scene.pixels[shown.scene.observed_views == view]
        picture, note = keyframe_pictures.enlarged(self.picked), map_notes.view_notes(shown)[view]
        marked = pixels[:: 1 + len(pixels) // _MAX_MARKED_POINTS]
        with frame.hold_sync():
            frame.note = f"{keyframe_pictures.caption(keyframe)}: {note}"
            frame.show(picture)
            dots = keyframe_pictures.in_tile(marked, keyframe, picture.shape[1::-1])
            frame.draw(Dots(dots, palette.series(keyframe.source), radius=1))
        self._stage.size_frame(self._stage.is_frame_large)
        frame.layout.display = None
        self._stage.scene.choose(view)

    def save_html(self, path: PathLike) -> Path:
        """Write every map as one page that needs no kernel and no network."""
        if not self.result or not self.result.maps:
            raise ValueError("there is no map to save")
        target = as_path("path", path)
        write_page(target, map_page.document("Map", map_page.viewer(self.result, self.settings)))
        return target

    def refresh(self) -> None:
        number, coloring = self.settings["map"], self.settings["color"]
        if self.result:
            self._legend.show(*map_notes.legend(self.result, number, coloring))
            if number is None:
                self._verdict.show(Tag("No map could be built.", palette.BAD))
            else:
                self._show_map(self.result.maps[number])
        if self._stage.map:
            self._stage.filter(self.settings["max_error_px"], self.settings["min_track_length"])

    def _show_map(self, shown: Map) -> None:
        if shown is not self._stage.map:
            self.pick(None)
        self._stage.show(shown, self.settings["color"])
        self._verdict.show(*map_notes.verdict(shown))

    def _reveal(self, *, stage: bool, tools: bool) -> None:
        for part, visible in ((self._stage, stage), (self._top, tools), (self._filters, tools)):
            part.layout.display = None if visible else "none"

    def __repr__(self) -> str:
        return repr(self.result) if self.result else super().__repr__()

    def _write(self, name: str, write: Callable[[Path], Path]) -> None:
        try:
            self._saved.show(Tag(f"saved as {write(unused_path(name))}", palette.GOOD))
        except OSError as error:
            self._saved.show(Tag(str(error), palette.BAD))
