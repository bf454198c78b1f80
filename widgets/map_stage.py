"""A map that can be turned, with its figures in one corner and a frame in another."""

from collections.abc import Callable
from dataclasses import replace

import ipywidgets
import numpy as np
from PIL import Image

from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.pairs import Keyframe
from typecv_tk.widgets import (
    keyframe_pictures,
    map_drawing,
    map_notes,
    map_picking,
    palette,
    snapshots,
)
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.dense_drawing import DenseDrawing
from typecv_tk.widgets.map_picking import Ray
from typecv_tk.widgets.map_scene import MapScene
from typecv_tk.widgets.marks import Dots
from typecv_tk.widgets.parts import Tag, Tags

_MAX_MARKED_POINTS = 1500


class Stage(ipywidgets.Box):
    """`on_click` is told of the view under a click, if there is one, and of the click's ray."""

    def __init__(self, on_click: Callable[[int | None, Ray], None]):
        self.scene, self.figures, self.frame = MapScene(on_click), Tags(), Canvas("Frame")
        self.frame.layout.display = "none"
        self.frame.on_press(self._toggle_frame)
        self._stroke: int | None = None
        super().__init__([self.scene, self.figures, self.frame])
        self.add_class("tk-stage")
        self.map: Map | None = None
        self.kept = np.zeros(0, bool)
        self._coloring, self._form, self._unit = "", "sparse", ""
        self._dense: DenseDrawing | None = None
        self._sent: dict[str, DenseDrawing] = {}
        self.size_frame(is_large=False)

    def show(self, shown: Map, coloring: str, unit: str = "", reframe: bool = True) -> None:
        """A map that is on show already stays as it has been turned."""
        self._colors = map_notes.view_colors(shown, coloring)
        if shown is not self.map:
            self.scene.show(map_drawing.draw_map(shown), self._colors, reframe)
            self._sent = {}
        elif coloring != self._coloring:
            self.scene.color(self._colors)
        self.map, self._coloring, self._unit = shown, coloring, unit

    def show_form(self, form: str, dense: DenseDrawing | None) -> None:
        """One of `map_drawing.FORMS`. The arrays of each are sent when it is first shown."""
        assert self.scene.drawing
        self._form, self._dense = (
            ("sparse", None) if form == "sparse" or not dense else (form, dense)
        )
        if self._dense and self._sent.get(form) is not self._dense:
            self.figures.show(Tag(f"making the {form} view…"))
            self.scene.fill(form, self._dense.layer(form, self.scene.drawing))
            self._sent[form] = self._dense
        self.scene.reveal(self._form)

    def filter(self, max_error_px: float, min_track_length: int) -> None:
        drawing = self.scene.drawing
        assert self.map and drawing
        self.scene.filter(max_error_px, min_track_length)
        self.kept = drawing.kept(max_error_px, min_track_length)
        sparse = map_notes.point_count(int(self.kept.sum()), len(self.kept))
        self.figures.show(
            Tag(self._dense.count(self._form) if self._dense else sparse),
            *map_notes.figures(self.map),
            *map_notes.grid(drawing.grid_step, self._unit),
        )

    @property
    def points(self) -> np.ndarray:
        """Those on show, or the mesh's vertices, in the map's world."""
        if self._dense:
            return self._dense.mesh().vertices if self._form == "mesh" else self._dense.points
        return self.map.points[self.kept] if self.map else np.zeros((0, 3))

    def place_under(self, ray: Ray) -> np.ndarray | None:
        drawing = self.scene.drawing
        assert drawing
        ray, points = ray._replace(eye=drawing.origin + drawing.radius * ray.eye), self.points
        if self._dense and self._form == "mesh":
            return map_picking.surface_under(ray, points, self._dense.mesh().faces)
        found = map_picking.point_under(ray, points, map_drawing.point_size(len(points)))
        return None if found is None else points[found]

    def mark(self, ends: list[np.ndarray], distance: float | None) -> None:
        """The control points, and the ends of a ruler."""
        assert self.map and self.scene.drawing
        marks = map_notes.landmarks(self.map)
        if ends:
            text = "" if distance is None else map_notes.length(distance, self._unit)
            marks.append(map_notes.Landmark(np.array(ends), text, palette.SELECTED))
        self.scene.mark(self.scene.drawing.marks(marks))

    def open_frame(self, view: int, keyframe: Keyframe) -> None:
        """With its points, or over a dense map with its depth."""
        shown = self.map
        assert shown
        picture, note = keyframe_pictures.enlarged(shown.views[view]), ""
        pixels = shown.scene.pixels[shown.scene.observed_views == view]
        marked = pixels[:: 1 + len(pixels) // _MAX_MARKED_POINTS]
        dots = keyframe_pictures.in_tile(marked, keyframe, picture.shape[1::-1])
        if self._dense:
            (picture, note), dots = self._dense.depth_picture(view, picture, self._unit), dots[:0]
        with self.frame.hold_sync():
            note = note or map_notes.view_notes(shown)[view]
            self.frame.note = f"{keyframe_pictures.caption(keyframe)}: {note}"
            self.frame.show(picture)
            self.frame.draw(Dots(dots, palette.series(keyframe.source), radius=1))
        self.size_frame(self._is_frame_large)
        self.frame.layout.display = None
        self.scene.choose(view)

    def close_frame(self) -> None:
        self.frame.layout.display = "none"
        self.scene.choose(None)
        self.size_frame(is_large=False)

    def size_frame(self, is_large: bool) -> None:
        self._is_frame_large, aspect = is_large, self.frame.aspect
        self.frame.cursor = "zoom-out" if is_large else "zoom-in"
        large = f"min(100% - 20px, {aspect:.3f} * (100cqh - 50px))"
        self.frame.layout.width = large if is_large else f"min(30%, {55 * aspect:.0f}cqh)"

    def snapshot(self, width: int) -> Image.Image | None:
        drawing, kept = self.scene.drawing, self.kept
        if not drawing:
            return None
        if dense := self._dense:
            colors = dense.mesh().colors if self._form == "mesh" else dense.colors
            drawing = replace(drawing, points=drawing.placed(self.points), point_colors=colors)
            kept = np.ones(len(colors), bool)
        picture = Image.fromarray(map_drawing.paint(drawing, kept, self._colors))
        picture.thumbnail((width, width))
        return snapshots.titled(picture, "Map", ", ".join(tag.text for tag in self.figures.tags))

    def _toggle_frame(self, _: object) -> None:
        if self.frame.stroke != self._stroke:  # once for a click, however the hand shakes
            self._stroke = self.frame.stroke
            self.size_frame(not self._is_frame_large)
