"""Two places on a map, their distance, and a field for the true one."""

from collections.abc import Callable

import ipywidgets
import numpy as np

from typecv_tk.widgets import map_notes, palette
from typecv_tk.widgets.parts import Tag, Tags, Toolbar, call_on_enter


class Ruler(Toolbar):
    """`ends` are positions in the map. `on_scale` gets the text of the field."""

    def __init__(self, on_scale: Callable[[str], None]):
        self.ends: list[np.ndarray] = []
        self._reading = Tags()
        self._true = ipywidgets.Text(description="True distance, m").add_class("tk-true")
        call_on_enter(self._true, lambda: on_scale(self._true.value))
        self._scale = ipywidgets.Button(description="Scale the map", button_style="primary")
        self._scale.on_click(lambda _: on_scale(self._true.value))
        super().__init__(self._reading, self._true, self._scale)
        self.add_class("tk-buttons")

    @property
    def distance(self) -> float | None:
        return float(np.linalg.norm(np.subtract(*self.ends))) if len(self.ends) == 2 else None

    def add(self, place: np.ndarray) -> None:
        """The second end, or else the first of a new pair."""
        is_second = len(self.ends) == 1 and not np.array_equal(self.ends[0], place)
        self.ends = [*self.ends, place] if is_second else [place]

    def show(self, unit: str, is_locked: bool) -> None:
        distance = self.distance
        if distance is None:
            self._reading.show(Tag(f"click {'a second' if self.ends else 'a'} point on the map"))
            self._true.value = ""
        else:
            words = f"{map_notes.length(distance, unit or 'units')} apart"
            self._reading.show(Tag(words, palette.SELECTED))
        self._true.disabled = self._scale.disabled = distance is None or is_locked
