"""Two places on a map, their distance, and a field for the true one."""

from collections.abc import Callable

import ipywidgets
import numpy as np

from typecv_tk.sfm.results.maps import Map
from typecv_tk.widgets import map_notes, palette
from typecv_tk.widgets.map_edits import Place
from typecv_tk.widgets.parts import Tag, Tags, Toolbar, call_on_enter


class Ruler(Toolbar):
    """`on_scale` gets the text of the field."""

    def __init__(self, on_scale: Callable[[str], None]):
        self.ends: list[Place] = []
        self._reading = Tags()
        self._true = ipywidgets.Text(description="True distance, m").add_class("tk-true")
        call_on_enter(self._true, lambda: on_scale(self._true.value))
        self._scale = ipywidgets.Button(description="Scale the map", button_style="primary")
        self._scale.on_click(lambda _: on_scale(self._true.value))
        super().__init__(self._reading, self._true, self._scale)
        self.add_class("tk-buttons")

    def positions(self, shown: Map) -> np.ndarray:
        return np.reshape([shown._place("a point", end) for end in self.ends], (-1, 3))

    def distance(self, shown: Map) -> float | None:
        places = self.positions(shown)
        return float(np.linalg.norm(places[1] - places[0])) if len(places) == 2 else None

    def show(self, shown: Map, unit: str, is_locked: bool) -> None:
        distance = self.distance(shown)
        if distance is None:
            self._reading.show(Tag(f"click {'a second' if self.ends else 'a'} point on the map"))
            self._true.value = ""
        else:
            words = f"{map_notes.length(distance, unit or 'units')} apart"
            self._reading.show(Tag(words, palette.SELECTED))
        self._true.disabled = self._scale.disabled = distance is None or is_locked
