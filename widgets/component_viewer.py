"""The maps of a reconstruction in 3D, one at a time."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.pages import write_page
from typecv_tk.sfm.dense.cloud import Dense
from typecv_tk.sfm.reconstruction import Reconstruction, checked
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.maps import View as MapView
from typecv_tk.widgets import keyframe_pictures, map_notes, map_page, palette
from typecv_tk.widgets.dense_drawing import DenseDrawing
from typecv_tk.widgets.files import unused_path
from typecv_tk.widgets.map_drawing import FORMS, MAX_ERROR_PX
from typecv_tk.widgets.map_edits import Edited
from typecv_tk.widgets.map_picking import Ray
from typecv_tk.widgets.map_ruler import Ruler
from typecv_tk.widgets.map_stage import Stage
from typecv_tk.widgets.parts import CodeLine, Notes, Tag, Tags, Toolbar, reveal, typed_number
from typecv_tk.widgets.view import View


class ComponentViewer(View):
    """Drag to turn, right-drag to pan, click and scroll to zoom, and click a camera for its frame.

    The settings are `map` (an index into `result.maps`), `color` ("input" or "uncertainty"),
    `max_error_px`, `min_track_length`, `measuring`, and with a `dense` map `form` ("sparse",
    "dense" or "mesh"). `shown_points` are those on show, and `picked` is the chosen `tk.View`.

    `scale` and `drop` give the viewer a new `result`, and leave the one that it was given as it is.
    """

    def __init__(self, result: Reconstruction | None, dense: Dense | None = None):
        super().__init__()
        self.edited: Edited | None = None
        self.on_edit: Callable[[Edited], None] = lambda _: None
        self._earlier: list[Edited] = []
        self._picked: int | None = None
        self._is_locked, self._framed_form = False, FORMS[0]
        self._ruler = Ruler(lambda text: self._attempt(lambda: self._scale_typed(text)))
        self._lay_out()
        self.show(result, dense)

    @property
    def result(self) -> Reconstruction | None:
        """The result on show, with every edit that was made here."""
        return self.edited.result if self.edited else None

    @property
    def dense(self) -> Dense | None:
        """That of the map on show."""
        drawn = self.edited and self.edited.dense.get(self.settings["map"])
        return drawn.dense if drawn else None

    @property
    def code(self) -> str:
        """The calls that make the same edits."""
        return "; ".join(self.edited.code if self.edited else ())

    @property
    def shown_points(self) -> np.ndarray:
        """The points (N, 3) that pass the filters, or the dense ones, or the mesh's vertices."""
        return self._stage.points

    @property
    def picked(self) -> MapView | None:
        return None if self._picked is None else self._shown.views[self._picked]

    @property
    def distance(self) -> float | None:
        """Between the two points that are being measured."""
        return self._ruler.distance

    def show(self, result: Reconstruction | None, dense: Dense | None = None) -> None:
        """Show another result in place of this one, starting with its largest or its dense map."""
        edited = None if result is None else Edited(checked(result))
        if edited and dense is not None:
            edited = edited.with_dense(DenseDrawing(dense, edited.result))
        self.show_edited(edited, dense.map if dense else 0)

    def show_edited(self, edited: Edited | None, number: int = 0) -> None:
        self._earlier, self._stage.map = [], None
        with self.quietly():
            self._forms.value = "dense" if edited and number in edited.dense else "sparse"
        self._take(edited, number)

    def show_growing(self, growing: Map) -> None:
        """Show a map that is still being built, in place of the result."""
        self.edited, self._ruler.ends = None, []
        self.pick(None)
        reveal({self._stage: True, self._top: False, self._filters: False})
        for words in (self._legend, self._troubles, self._residuals):
            words.show()
        self._stage.show(growing, self.settings["color"])
        self._verdict.show(*map_notes.verdict(growing))
        self.refresh()

    def lock(self, is_locked: bool) -> None:
        """Refuse edits, while other work is about to replace the result."""
        self._is_locked = is_locked
        self._show_tools()

    def pick(self, view: int | None) -> None:
        """Mark the camera of `views[view]` in the map on show and show its frame, or neither."""
        if view is None or not self._stage.map or not self.result:
            self._picked = None
            self._stage.close_frame()
        else:
            self._picked = view = checks.integer("view", view, 0, len(self._shown.views) - 1)
            self._stage.open_frame(view, self.result.keyframes[self._shown.views[view].id])
        self._show_tools()

    def measure(self, point_a: int | ArrayLike, point_b: int | ArrayLike) -> float:
        """The distance between two places: indices into the map's `points`, or positions."""
        self._ruler.ends = [
            self._shown._place("point_a", point_a),
            self._shown._place("point_b", point_b),
        ]
        self.set(measuring=True)
        return self.distance or 0.0

    def scale(self, distance: float) -> None:
        """Size the map so that the two measured points lie `distance` metres apart."""
        if not self.distance:
            raise ValueError("no two points are being measured: click them, or call measure()")
        gain = checks.positive("distance", distance) / self.distance
        done = "scaled" + ", so it has no georeference any more" * bool(self._shown.georeference)
        edited = self._editable().scaled(self.settings["map"], gain)
        self._edit(edited, done, [gain * end for end in self._ruler.ends])

    def drop(self) -> None:
        """Adjust the map without the `picked` view."""
        if self._picked is None:
            raise ValueError("no view is picked: click a camera, or call pick()")
        before, view = self._editable(), self._shown.views[self._picked]
        self._status.show(Tag("adjusting…"))
        edited = before.without(self.settings["map"], self._picked)
        done = f"dropped {keyframe_pictures.caption(before.result.keyframes[view.id])}"
        done += map_notes.losses(before.result, edited.result)
        self._edit(edited, done + "; the dense map is out of date, and gone" * bool(before.dense))

    def undo(self) -> None:
        """Take back the last `scale` or `drop`."""
        self._editable()
        if not self._earlier:
            raise ValueError("there is no edit to undo")
        self._take(edited := self._earlier.pop(), self.settings["map"] or 0)
        self.on_edit(edited)

    def save_html(self, path: PathLike) -> Path:
        """Write every map as one page that needs no kernel and no network."""
        if not self.edited or not self.edited.result.maps:
            raise ValueError("there is no map to save")
        target = as_path("path", path)
        write_page(target, map_page.document("Map", map_page.viewer(self.edited, self.settings)))
        return target

    def refresh(self) -> None:
        settings, edited, stage = self.settings, self.edited, self._stage
        number, coloring = settings["map"], settings["color"]
        if edited:
            self._legend.show(*map_notes.legend(edited.result, number, coloring))
            if number is None:
                self._verdict.show(Tag("No map could be built.", palette.BAD))
                stage.map = None
            else:
                self._show_map(edited, number)
        if stage.map:
            if not settings["measuring"]:
                self._ruler.ends = []
            stage.show_form(settings["form"], edited.dense.get(number) if edited else None)
            stage.filter(settings["max_error_px"], settings["min_track_length"])
            stage.mark(self._ruler.ends, self.distance)
        if self._picked is not None and settings["form"] != self._framed_form:
            self.pick(self._picked)
        self._framed_form = settings["form"]
        self._show_tools()

    def __repr__(self) -> str:
        return repr(self.result) if self.result else super().__repr__()

    @property
    def _shown(self) -> Map:
        if not self._stage.map:
            raise ValueError("there is no map on show")
        return self._stage.map

    def _lay_out(self) -> None:
        def button(label: str, icon: str, action: Callable[[], object]) -> ipywidgets.Button:
            made = ipywidgets.Button(description=label, icon=icon)
            made.on_click(lambda _: self._attempt(action))
            return made

        def write(name: str, writer: Callable[[Path], Path]) -> None:
            self._status.show(Tag(f"saved as {writer(unused_path(name))}", palette.GOOD))

        self._stage, self._legend, self._status = Stage(self._clicked), Tags(), Tags()
        self._verdict = Notes().add_class("tk-verdict")
        self._troubles = Notes().add_class("tk-troubles")
        self._residuals, self._code = Tags().add_class("tk-residuals"), CodeLine()
        self._maps = self.control("map", ipywidgets.ToggleButtons())
        self._forms = self.control("form", ipywidgets.ToggleButtons(options=FORMS))
        measuring = ipywidgets.ToggleButton(description="Measure", icon="arrows-h")
        self._top = Toolbar(
            self._maps,
            self._forms,
            self.control("measuring", measuring),
            button("Reset view", "home", self._stage.scene.frame),
            button("Save HTML", "download", lambda: write("map.html", self.save_html)),
            button(
                "Report", "file-text", lambda: write("report.html", checked(self.result).report)
            ),
        ).add_class("tk-buttons")
        self._drop = button("Drop this camera", "trash", self.drop)
        self._undo = button("Take back", "undo", self.undo)
        self._tools = Toolbar(self._ruler, self._drop, self._undo, self._status, self._code)
        color = ipywidgets.ToggleButtons(options=map_notes.COLORINGS, description="Colour by")
        error = ipywidgets.FloatSlider(
            MAX_ERROR_PX, min=0, max=MAX_ERROR_PX, step=0.05, description="Error at most, px"
        )
        length = ipywidgets.IntSlider(2, min=2, max=20, description="Seen by at least")
        self._sliders = (
            self.control("max_error_px", error),
            self.control("min_track_length", length),
        )
        self._filters = Toolbar(self.control("color", color), *self._sliders)
        self.arrange(
            keyframe_pictures.style(),
            self._top,
            self._verdict,
            self._stage,
            self._tools.add_class("tk-buttons"),
            self._filters,
            self._legend,
            self._residuals,
            self._troubles,
        )

    def _take(self, edited: Edited | None, number: int, ends: Sequence[np.ndarray] = ()) -> None:
        """An edit of the map on show leaves that as it has been turned."""
        count_before = len(self.result.maps) if self.result and self._stage.map else 0
        self.edited, self._ruler.ends = edited, list(ends)
        names = map_notes.map_names(edited.result) if edited else []
        number = min(number, len(names) - 1)
        with self.quietly():
            self._maps.options = [(name, n) for n, name in enumerate(names)]
            self._maps.index = number if names else None
        self.pick(None)
        for words in (self._legend, self._status, self._verdict, self._residuals):
            words.show()
        self._troubles.show(*map_notes.troubles(edited.result) if edited else ())
        reveal(dict.fromkeys((self._stage, self._top, self._filters), bool(names)))
        if edited and names:
            shown, coloring = edited.result.maps[number], self.settings["color"]
            self._stage.show(
                shown, coloring, edited.unit(number), reframe=len(names) != count_before
            )
        self.refresh()

    def _show_map(self, edited: Edited, number: int) -> None:
        shown = edited.result.maps[number]
        if shown is not self._stage.map:
            self._ruler.ends = []
            self.pick(None)
        self._stage.show(shown, self.settings["color"], edited.unit(number))
        self._verdict.show(*map_notes.verdict(shown), *map_notes.placement(shown))
        self._residuals.show(*map_notes.residuals(shown))

    def _show_tools(self) -> None:
        edited, shown, settings = self.edited, self._stage.map, self.settings
        is_measuring = bool(edited and shown and settings["measuring"])
        if edited and is_measuring:
            self._ruler.show(edited.unit(settings["map"]), self._is_locked)
        self._stage.scene.aim(is_measuring)
        self._drop.disabled = self._undo.disabled = self._is_locked
        for slider in self._sliders:
            slider.disabled = self.dense is not None and settings["form"] != "sparse"
        self._code.show(self.code)
        tools = {
            self._ruler: is_measuring,
            self._drop: self._picked is not None,
            self._undo: bool(edited and self._earlier),
            self._code: bool(self.code),
            self._status: bool(self._status.tags),
        }
        reveal(tools | {self._tools: any(tools.values()), self._forms: self.dense is not None})
        reveal({self._residuals: bool(self._residuals.tags)})

    def _clicked(self, view: int | None, ray: Ray) -> None:
        if not (self.edited and self.settings["measuring"]):
            self.pick(view)
        elif (place := self._stage.place_under(ray)) is not None:
            self._ruler.add(place)
            self.refresh()

    def _scale_typed(self, text: str) -> None:
        if (distance := typed_number("the distance", re.sub(r"(?<=[\d ])m\s*$", "", text))) is None:
            raise ValueError("type the true distance first")
        self.scale(distance)

    def _editable(self) -> Edited:
        if not self.edited or self._is_locked:
            raise ValueError("there is no finished map to edit: wait for the work to end")
        return self.edited

    def _edit(self, edited: Edited, done: str, ends: Sequence[np.ndarray] = ()) -> None:
        self._earlier.append(self._editable())
        self._take(edited, self.settings["map"], ends)
        self._status.show(Tag(done))
        self._show_tools()
        self.on_edit(edited)

    def _attempt(self, action: Callable[[], object]) -> None:
        """For a control, which shows the user's mistakes instead of raising them."""
        try:
            action()
        except (OSError, ValueError) as error:
            self._status.show(Tag(str(error), palette.BAD))
        self._show_tools()
