"""The controls and tags that the motion views share."""

from collections.abc import Iterable
from typing import Any

import ipywidgets

from typecv_tk.flow.sparse import TrackStatus
from typecv_tk.widgets import palette
from typecv_tk.widgets.parts import Tag

STATUS_TAGS = {
    TrackStatus.OK: Tag("tracked", palette.GOOD, "It passed every test"),
    TrackStatus.FLAT_OR_EDGE: Tag("flat or edge", palette.BAD, "The window cannot fix the motion"),
    TrackStatus.LEFT_IMAGE: Tag("left the image", palette.GREY),
    TrackStatus.RESIDUAL: Tag("looks different", palette.ORANGE, "Its residual is too large"),
    TrackStatus.INCONSISTENT: Tag("no way back", palette.PINK, "Tracked back, it misses"),
    TrackStatus.NOT_CONVERGED: Tag("not converged", palette.PURPLE, "It ran out of iterations"),
    TrackStatus.APPEARANCE: Tag("changed", palette.BLUE, "It no longer looks as it first did"),
    TrackStatus.AMBIGUOUS: Tag("ambiguous", palette.YELLOW, "Another place fits as well"),
    TrackStatus.MASKED: Tag("masked", palette.GREY, "It has moved out of the mask"),
}


def window_slider(
    shape: tuple[int, ...], value: int = 21, most: int = 63, label: str = "Window", least: int = 3
) -> ipywidgets.SelectionSlider:
    """Odd sides that fit in an image of this shape."""
    sides = range(least, min(most, *shape[:2]) + 1, 2)
    return ipywidgets.SelectionSlider(options=sides, value=min(value, sides[-1]), description=label)


def levels_slider(value: int, most: int) -> ipywidgets.IntSlider:
    return ipywidgets.IntSlider(min(value, most), 1, most, description="Levels")


def presmooth_slider() -> ipywidgets.FloatSlider:
    return ipywidgets.FloatSlider(0, max=5, step=0.25, description="Blur σ")


def dropdown(label: str, options: Iterable[Any], value: str) -> ipywidgets.Dropdown:
    return ipywidgets.Dropdown(options=list(options), value=value, description=label)


def checkbox(label: str, value: bool = True) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(value, description=label, indent=False)


class Player(ipywidgets.Play):
    """Play, pause and rewind for a slider, which it makes."""

    def __init__(self, label: str, interval_ms: int):
        super().__init__(interval=interval_ms, show_repeat=False)
        self.slider = ipywidgets.IntSlider(description=label)
        # In the kernel: a link in the browser answers late, and undoes what Python has set since.
        self._link = ipywidgets.link((self.slider, "value"), (self, "value"))

    def reset(self, last: int, value: int | None = None) -> None:
        """Run from 0 to `last`, and stand at `value` or else at the end."""
        value = last if value is None else min(value, last)
        # In two messages: a slider that gets both at once clamps the value to its old range.
        self.max = self.slider.max = last
        self.slider.value = value


def split(settings: dict[str, Any], controls: dict[str, Any]) -> tuple[dict[str, Any], ...]:
    """The settings that have a control, and the others."""
    return tuple(
        {name: value for name, value in settings.items() if (name in controls) == has_control}
        for has_control in (True, False)
    )
