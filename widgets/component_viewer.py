"""The maps of a reconstruction in 3D, one at a time."""

from collections.abc import Callable
from pathlib import Path

import ipywidgets
import numpy as np
from PIL import Image

from typecv_tk import checks
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.sfm.reconstruction import Reconstruction, checked
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.maps import View as MapView
from typecv_tk.widgets import keyframe_pictures, map_drawing, map_page, palette, snapshots
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.files import unused_path
from typecv_tk.widgets.map_drawing import MAX_ERROR_PX
from typecv_tk.widgets.map_scene import MapScene
from typecv_tk.widgets.marks import Dots
from typecv_tk.widgets.parts import Tag, Tags, Toolbar
from typecv_tk.widgets.view import View

_SNAPSHOT_BACKGROUND = (30, 34, 41)
_MAX_MARKED_POINTS = 1500


class Stage(ipywidgets.Box):
    """A map that can be turned, with its figures in one corner and a frame in another."""

    def __init__(self, on_pick: Callable[[int], None]):
        self.scene, self.figures, self.frame = MapScene(on_pick), Tags(), Canvas("Frame")
        self.frame.layout.display = "none"
        super().__init__([self.scene, self.figures, self.frame])
        self.add_class("tk-stage")
        self.map: Map | None = None

    def show(self, shown: Map) -> None:
        self.map = shown
        self.scene.show(map_drawing.draw_map(shown))

    def filter(self, max_error_px: float, min_track_length: int) -> None:
        assert self.map and self.scene.drawing
        self.scene.filter(max_error_px, min_track_length)
        self.kept = self.scene.drawing.kept(max_error_px, min_track_length)
        count, total = np.count_nonzero(self.kept), len(self.kept)
        self.figures.show(
            Tag(f"{count:,} points" if count == total else f"{count:,} of {total:,} points"),
            Tag(f"{len(self.map.views):,} views"),
            Tag(f"{self.map.mean_error_px:.2f} px mean error"),
        )

    def snapshot(self, width: int) -> Image.Image | None:
        if not self.scene.drawing:
            return None
        picture = Image.fromarray(
            map_drawing.paint(self.scene.drawing, self.kept, _SNAPSHOT_BACKGROUND)
        )
        picture.thumbnail((width, width))
        return snapshots.titled(picture, "Map", ", ".join(tag.text for tag in self.figures.tags))


class ComponentViewer(View):
    """Drag to turn, scroll to zoom, right-drag to pan, and click a camera for its frame.

    The settings are `map` (an index into `result.maps`), `max_error_px` and `min_track_length`.
    `shown_points` are those that pass both filters, and `picked` is the chosen `tk.View`.
    """

    def __init__(self, result: Reconstruction | None):
        super().__init__()
        self.result: Reconstruction | None = None
        self.picked: MapView | None = None
        self._stage, self._legend = Stage(self.pick), Tags()
        self._stage.frame.on_press(lambda _: self.pick(None))
        self._stage.frame.cursor = "zoom-out"
        self._maps = self.control("map", ipywidgets.ToggleButtons())
        error = ipywidgets.FloatSlider(
            MAX_ERROR_PX, min=0, max=MAX_ERROR_PX, step=0.05, description="Error at most, px"
        )
        length = ipywidgets.IntSlider(2, min=2, max=20, description="Seen by at least")
        reset = ipywidgets.Button(description="Reset view", icon="home")
        reset.on_click(lambda _: self._stage.scene.frame())
        save = ipywidgets.Button(description="Save HTML", icon="download")
        save.on_click(self._save_clicked)
        self._saved = Tags()
        self._top = Toolbar(self._maps, self._saved, reset, save).add_class("tk-buttons")
        self._filters = Toolbar(
            self.control("max_error_px", error), self.control("min_track_length", length)
        )
        self.arrange(keyframe_pictures.style(), self._top, self._stage, self._filters, self._legend)
        self.show(result)

    @property
    def shown_points(self) -> np.ndarray:
        """The points (N, 3) of the map on show that pass the filters."""
        shown = self._stage.map
        return shown.points[self._stage.kept] if shown else np.zeros((0, 3))

    def show(self, result: Reconstruction | None) -> None:
        """Show another result in place of this one, starting with its largest map."""
        self.result = None if result is None else checked(result)
        names = map_names(result) if result else []
        self._stage.map = None
        with self.quietly():
            self._maps.options = [(name, number) for number, name in enumerate(names)]
            self._maps.index = 0 if names else None
        self.pick(None)
        self._legend.show()
        self._saved.show()
        self._reveal(stage=bool(names), tools=bool(names))
        self.refresh()

    def show_growing(self, growing: Map) -> None:
        """Show a map that is still being built, in place of the result."""
        self.result = None
        self._reveal(stage=True, tools=False)
        self._legend.show()
        self.pick(None)
        self._stage.show(growing)
        self.refresh()

    def pick(self, view: int | None) -> None:
        """Mark the camera of `views[view]` in the map on show and show its frame, or neither."""
        shown, frame = self._stage.map, self._stage.frame
        if view is None or not shown or not self.result:
            self.picked, frame.layout.display = None, "none"
            self._stage.scene.choose(None)
            return
        self.picked = shown.views[checks.integer("view", view, 0, len(shown.views) - 1)]
        keyframe = self.result.keyframes[self.picked.id]
        pixels = shown.scene.pixels[shown.scene.observed_views == view]
        size = keyframe.thumbnail.shape[1::-1]
        marked = pixels[:: 1 + len(pixels) // _MAX_MARKED_POINTS]
        with frame.hold_sync():
            frame.note = f"{keyframe_pictures.caption(keyframe)}, {len(pixels):,} points"
            frame.show(keyframe.thumbnail)
            dots = keyframe_pictures.in_tile(marked, keyframe, size)
            frame.draw(Dots(dots, palette.series(keyframe.source), radius=1))
        frame.layout.width = f"{min(30, 22 * frame.aspect):.0f}%"
        frame.layout.display = None
        self._stage.scene.choose(view)

    def save_html(self, path: PathLike) -> Path:
        """Write every map as one page that needs no kernel and no network."""
        if not self.result or not self.result.maps:
            raise ValueError("there is no map to save")
        target = as_path("path", path)
        legends = [self._source_tags(number) for number in range(len(self.result.maps))]
        page = map_page.page(self.result, map_names(self.result), legends, self.settings)
        target.write_text(page, encoding="utf-8")
        return target

    def refresh(self) -> None:
        number = self._maps.value
        if self.result and number is None:
            self._legend.show(Tag("no map could be built", palette.BAD), *self._source_tags(None))
        elif self.result and self._stage.map is not self.result.maps[number]:
            self.pick(None)
            self._stage.show(self.result.maps[number])
            self._legend.show(*self._source_tags(number))
        if self._stage.map:
            self._stage.filter(self.settings["max_error_px"], self.settings["min_track_length"])

    def _reveal(self, *, stage: bool, tools: bool) -> None:
        for part, visible in ((self._stage, stage), (self._top, tools), (self._filters, tools)):
            part.layout.display = None if visible else "none"

    def _source_tags(self, number: int | None) -> list[Tag]:
        """Those in this map have their colour; the others say where they went."""
        assert self.result
        return [
            Tag(source.label, palette.series(index), source.detail)
            if number in source.maps
            else Tag(f"{source.label}: {source.tag}", None, source.detail)
            for index, source in enumerate(self.result.sources)
        ]

    def _save_clicked(self, _: object) -> None:
        try:
            self._saved.show(
                Tag(f"saved as {self.save_html(unused_path('map.html'))}", palette.GOOD)
            )
        except OSError as error:
            self._saved.show(Tag(str(error), palette.BAD))


def map_names(result: Reconstruction) -> list[str]:
    """A distinct name for each map, in the words of the sources' tags."""
    names: list[str] = []
    shared = 0
    for number in range(len(result.maps)):
        labels = [source.label for source in result.sources if number in source.maps]
        shared += len(labels) > 1
        name = f"component {shared}" if len(labels) > 1 else f"alone: {labels[0]}"
        names.append(f"{name} (map {number})" if name in names else name)
    return names
