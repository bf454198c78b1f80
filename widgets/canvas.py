"""The one drawing surface: a picture, marks over it, and the pointer in its coordinates."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import cv2
import numpy as np
import traitlets
from numpy.typing import ArrayLike
from PIL import Image

from typecv_tk.widgets import snapshots
from typecv_tk.widgets.marks import Mark

_LONGEST_SIDE = 1280  # of a picture as it is sent
_FEW_PIXELS = 128 * 128  # up to here a picture is sent without loss


class Canvas(anywidget.AnyWidget):
    """Fills its width. `show` a picture, `draw` marks, and observe `pressed` or `hovered`.

    Coordinates are the picture's pixels, unless `frame` gives others. The browser keeps one pointer
    message in flight and merges the rest, so a slow observer skips positions and never lags.
    """

    _esm = Path(__file__).with_name("canvas.js").read_text(encoding="utf-8")

    title = traitlets.Unicode().tag(sync=True)
    note = traitlets.Unicode().tag(sync=True)  # beside the title
    cursor = traitlets.Unicode("default").tag(sync=True)
    aspect = traitlets.Float(4 / 3).tag(sync=True)  # width over height
    pressed = traitlets.Any(None)  # (x, y) of the last click or drag
    hovered = traitlets.Any(None)  # (x, y), or None once the pointer has left

    # In the browser, positions run from 0 to 1 across the area inside the padding.
    _padding = traitlets.Tuple((0, 0, 0, 0)).tag(sync=True)  # left, top, right, bottom
    _picture = traitlets.Dict().tag(sync=True)
    _axes: Any = traitlets.List().tag(sync=True)
    _marks: Any = traitlets.List().tag(sync=True)
    _overlay: Any = traitlets.List().tag(sync=True)
    _press = traitlets.Any(None).tag(sync=True)  # x, y, a count that makes each new, stroke, trail
    _hover = traitlets.Any(None).tag(sync=True)

    def __init__(self, title: str = "", **traits: Any):
        super().__init__(title=title, **traits)
        self.add_class("tk-canvas")
        self._corners = np.array([[0.0, 0.0], [1.0, 1.0]])

    def frame(self, top_left: ArrayLike, bottom_right: ArrayLike) -> None:
        """Set the coordinates of the two corners, for what is drawn from now on."""
        self._corners = np.array([top_left, bottom_right], float)

    def show(self, pixels: np.ndarray, *, smooth: bool = True) -> None:
        """Show grey or RGB bytes, and take their shape and coordinates."""
        height, width = pixels.shape[:2]
        self.frame((-0.5, -0.5), (width - 0.5, height - 0.5))
        self.aspect = width / height
        self.backdrop(pixels, smooth=smooth)

    def backdrop(self, pixels: np.ndarray, *, smooth: bool = True) -> None:
        """Stretch grey or RGB bytes behind the marks, and keep the coordinates."""
        if (shrink := _LONGEST_SIDE / max(pixels.shape)) < 1:
            pixels = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        suffix = ".png" if pixels.shape[0] * pixels.shape[1] <= _FEW_PIXELS else ".jpg"
        bgr = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        encoded = cv2.imencode(suffix, bgr)[1]
        self._picture = {"encoded": encoded.tobytes(), "smooth": smooth}

    def draw(self, *marks: Mark) -> None:
        """Replace the marks."""
        self._marks = self._encoded(marks)

    def overlay(self, *marks: Mark) -> None:
        """Replace the marks on top, which change often, without sending the others again."""
        self._overlay = self._encoded(marks)

    def on_press(self, callback: Callable[[tuple[float, float]], None]) -> None:
        """Call with (x, y) at a click and along a drag."""
        self.cursor = "crosshair"
        self.observe(lambda change: callback(change.new) if change.new else None, "pressed")

    @property
    def stroke(self) -> int | None:
        """A number that the presses of one drag share."""
        return self._press and self._press[3]

    @property
    def trail(self) -> np.ndarray:
        """The last positions (N, 2) of the drag, with those that a slow observer has skipped."""
        return self.from_unit(self._press[4]) if self._press else np.empty((0, 2))

    def on_hover(self, callback: Callable[[tuple[float, float] | None], None]) -> None:
        """Call with (x, y) as the pointer moves, and with None when it leaves."""
        self.observe(lambda change: callback(change.new), "hovered")

    def to_unit(self, points: ArrayLike) -> np.ndarray:
        """Points (..., 2) as shares of the drawing area's width and height."""
        low, high = self._corners
        return (np.asarray(points, float) - low) / (high - low)

    def from_unit(self, shares: ArrayLike) -> np.ndarray:
        low, high = self._corners
        return low + np.asarray(shares, float) * (high - low)

    def snapshot(self, width: int) -> Image.Image:
        size = width, round(width / self.aspect)
        marks = self._axes + self._marks + self._overlay
        drawing = snapshots.painted(size, self._padding, self._picture, marks)
        return snapshots.titled(drawing, self.title, self.note)

    @traitlets.observe("_press")
    def _pass_on_press(self, change: Any) -> None:
        self.pressed = None  # so that a second click on one spot counts too
        self.pressed = tuple(self.from_unit(change.new[:2]).tolist())

    @traitlets.observe("_hover")
    def _pass_on_hover(self, change: Any) -> None:
        self.hovered = change.new and tuple(self.from_unit(change.new).tolist())

    def _encoded(self, marks: tuple[Mark, ...]) -> list[dict[str, Any]]:
        return [self._encode(mark) for mark in marks if np.size(mark.points)]

    def _encode(self, mark: Mark) -> dict[str, Any]:
        points = np.atleast_2d(self.to_unit(mark.points)).clip(-100, 100).astype("<f4")
        color = mark.color if isinstance(mark.color, str) else mark.color.astype("u1").tobytes()
        shape = {"kind": type(mark).__name__, "length": points.shape[-2]}
        return vars(mark) | shape | {"points": points.tobytes(), "color": color}
