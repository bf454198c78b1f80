"""Paints a mask on a frame."""

from collections.abc import Callable

import cv2
import ipywidgets
import numpy as np

from typecv_tk.sfm.ingest.selection import fitted
from typecv_tk.widgets import palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.parts import Column, Toolbar

_EDGE = 640


class MaskPainter(Column):
    """`on_done` gets flags of the picture's size, which are true where it was left unpainted."""

    def __init__(
        self, picture: np.ndarray, used: np.ndarray | None, on_done: Callable[[np.ndarray], None]
    ):
        self._size = picture.shape[1], picture.shape[0]
        size = fitted(self._size, _EDGE)
        self._picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        hidden = np.zeros(size[::-1], bool) if used is None else ~used
        self._hidden = cv2.resize(hidden.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        self._canvas = Canvas("Mask", note="paint over what is to be ignored in every frame")
        self._canvas.layout.max_width = f"{45 * size[0] / size[1]:.0f}vh"
        self._canvas.on_press(self._paint)
        self._tool = ipywidgets.ToggleButtons(options=["paint", "erase"])
        self._brush = ipywidgets.IntSlider(50, min=5, max=150, description="Brush", readout=False)
        done = ipywidgets.Button(description="Use this mask", icon="check", button_style="primary")
        done.on_click(lambda _: on_done(self._used()))
        super().__init__(self._canvas, Toolbar(self._tool, self._brush, done))
        self._draw()

    def _paint(self, _: object) -> None:
        trail = (
            self._canvas.trail.round().astype(np.int32).repeat(2, axis=0)
        )  # a click is a line too
        cv2.polylines(
            self._hidden, [trail], False, int(self._tool.value == "paint"), self._brush.value
        )
        self._draw()

    def _draw(self) -> None:
        tinted = self._picture // 3 + np.array(palette.rgb(palette.RED), np.uint8) // 3 * 2
        self._canvas.show(np.where(self._hidden[..., None], tinted, self._picture))

    def _used(self) -> np.ndarray:
        return cv2.resize(self._hidden, self._size, interpolation=cv2.INTER_NEAREST) == 0
