"""What all views have in common: settings, redrawing, a still picture, and closing."""

import asyncio
import base64
import io
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import ipywidgets

from typecv_tk import checks
from typecv_tk.widgets import lifetime, stills
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.parts import Column

Control = TypeVar("Control", bound=ipywidgets.Widget)

_STYLE = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
_SNAPSHOT_WIDTH = 1000
_REST_S = 0.25  # a control that has been still for so long has been let go


class View(Column):
    """A subclass makes its `control`s, `arrange`s its parts, and draws in `refresh`.

    A view is closed, with every widget in its attributes, when the cell that made it runs again.
    """

    # Set here, since a view that refuses its arguments is closed half made.
    _resting: asyncio.TimerHandle | None = None

    def __init__(self) -> None:
        super().__init__()
        self.add_class("tk-view")
        self.controls: dict[str, Any] = {}
        self._style = ipywidgets.HTML(f"<style>{_STYLE}</style>", layout={"display": "none"})
        self._is_quiet = False
        self._unrounded: dict[ipywidgets.Widget, float] = {}
        self._outputs: list[stills.Outputs] = []
        lifetime.close_on_rerun(self)

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each control."""
        return {name: self._unrounded.get(c, c.value) for name, c in self.controls.items()}

    def set(self, **settings: Any) -> None:
        """Move controls, and redraw once. If one refuses its value, none moves."""
        for name in settings:
            checks.choice("setting", name, self.controls)
        allowed = {name: _allowed(name, v, self.controls[name]) for name, v in settings.items()}
        with self.quietly():
            for name, value in allowed.items():
                self._unrounded.pop(self.controls[name], None)
                self.controls[name].value = value
        self._settle()

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Move controls without a redraw."""
        before, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = before

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Send what is drawn in one message for each canvas, since each message costs time."""
        with ExitStack() as held:
            for canvas in _canvases(self):
                held.enter_context(canvas.hold_sync())
            yield

    def control(self, name: str, widget: Control) -> Control:
        """Make a widget's value the setting `name`, which redraws the view when it changes."""
        self.controls[name] = widget
        widget.add_class(f"tk-{name}")
        widget.observe(self._changed, "value")
        return widget

    def arrange(self, *parts: ipywidgets.Widget) -> None:
        """Lay the view out, from top to bottom."""
        self.children = self._style, *parts

    def refresh(self) -> None:
        """Compute and draw for the settings as they stand."""

    def preview(self) -> bool:
        """Draw something quick while a control is dragged, and say whether `refresh` must follow.

        The browser sends a control's next value only when this has returned, and skips those in
        between, so no stale work queues up.
        """
        self.refresh()
        return False

    def dragged(self) -> None:
        """Preview now, and refresh once the dragging rests."""
        self._stop_waiting()
        with self.at_once():
            is_unfinished = self.preview()
        if is_unfinished:
            self._resting = asyncio.get_running_loop().call_later(_REST_S, self._settle)

    def update_still(self) -> None:
        """Make the picture that is saved with the notebook show the view as it is now."""
        for outputs in self._outputs:
            outputs.show(self._repr_mimebundle_())

    def close(self) -> None:
        """Close the view and every widget that it made."""
        self._stop_waiting()
        lifetime.close_all(self)

    def _changed(self, change: Any) -> None:
        from_browser = bool(change.owner._property_lock)
        if from_browser and _only_rounds(change):
            self._unrounded.setdefault(change.owner, change.old)
            return
        self._unrounded.pop(change.owner, None)
        if self._is_quiet:
            return
        # A change from Python is finished at once, so that the cell sees its result or its error.
        if from_browser:
            self.dragged()
        else:
            self._settle()

    def _settle(self) -> None:
        self._stop_waiting()
        with self.at_once():
            self.refresh()

    def _stop_waiting(self) -> None:
        if self._resting:
            self._resting.cancel()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def _ipython_display_(self) -> None:
        self._outputs.append(stills.Outputs())
        self._outputs[-1].show(self._repr_mimebundle_())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        bundle = super()._repr_mimebundle_(**options) | {"text/plain": repr(self)}
        if picture := self.snapshot(_SNAPSHOT_WIDTH):
            picture.save(png := io.BytesIO(), "PNG")
            bundle["image/png"] = base64.b64encode(png.getvalue()).decode()
        return bundle


def _canvases(widget: ipywidgets.Widget) -> Iterator[Canvas]:
    if isinstance(widget, Canvas):
        yield widget
    for child in getattr(widget, "children", ()):
        yield from _canvases(child)


def _only_rounds(change: Any) -> bool:
    """The browser answers a value from Python with its slider's nearest step."""
    slider = change.owner
    if isinstance(slider, ipywidgets.FloatLogSlider):
        return abs(math.log(change.new / change.old, slider.base)) < 0.51 * slider.step
    is_float = isinstance(slider, ipywidgets.FloatSlider)
    return is_float and abs(change.new - change.old) < 0.51 * slider.step


def _allowed(name: str, value: Any, control: Any) -> Any:
    """Sliders would clamp a bad value silently."""
    if hasattr(control, "options"):
        values = control._options_values
        if value not in values:
            raise ValueError(f"{name}={value!r}: choose from {', '.join(map(repr, values))}")
        return value
    if isinstance(control, ipywidgets.FloatLogSlider):
        return checks.number(name, value, control.base**control.min, control.base**control.max)
    if hasattr(control, "max"):
        check = checks.integer if isinstance(control.value, int) else checks.number
        return check(name, value, control.min, control.max)
    return checks.flag(name, value) if isinstance(control.value, bool) else value
