"""A canvas for the user's picture, which can show a part of it at full detail."""

from typing import Any

import ipywidgets
import numpy as np
import traitlets
from numpy.typing import ArrayLike

from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.marks import Mark

_MOST_HEIGHT_VH = 46  # of the browser's window, which leaves room for the controls
_BLOCKY_SIDE = 160  # a part with fewer pixels across shows them as squares


class ZoomCanvas(Canvas):
    """Coordinates stay those of the whole picture, whichever part is shown."""

    def __init__(self, title: str, **traits: Any):
        super().__init__(title, **traits)
        self._whole, self._part = self._corners, np.array([[0.0, 0.0], [1.0, 1.0]])
        self._pixels: np.ndarray | None = None
        self._drawn: tuple[Mark, ...] = ()
        self._overlaid: tuple[Mark, ...] = ()
        self._limit_height()

    def cover(self, shape: tuple[int, ...]) -> None:
        """Take the shape and coordinates of an image."""
        self.frame((-0.5, -0.5), np.subtract(shape[1::-1], 0.5))
        self.aspect = shape[1] / shape[0]

    def look(self, centre: ArrayLike, zoom: float) -> None:
        """Enlarge by `zoom`, as nearly around `centre` as the borders allow."""
        low, high = self._whole
        half = 0.5 / zoom
        middle = np.clip((centre - low) / (high - low), half, 1 - half)
        self._part = np.array([middle - half, middle + half])
        self.frame(low, high)
        if self._pixels is not None:
            self.backdrop(self._pixels)
        self.draw(*self._drawn)
        self.overlay(*self._overlaid)

    def frame(self, top_left: ArrayLike, bottom_right: ArrayLike) -> None:
        self._whole = low, high = np.array([top_left, bottom_right], float)
        # Whole pixels, so that the marks lie exactly on the part that is cut out.
        super().frame(*low + self._cut(high - low))

    def backdrop(self, pixels: np.ndarray, *, smooth: bool = True) -> None:
        self._pixels = pixels
        (left, top), (right, bottom) = self._cut(np.array(pixels.shape[1::-1]))
        part = pixels[top:bottom, left:right]
        is_blocky = part.size < pixels.size and max(part.shape[:2]) < _BLOCKY_SIDE
        super().backdrop(np.ascontiguousarray(part), smooth=smooth and not is_blocky)

    def draw(self, *marks: Mark) -> None:
        self._drawn = marks
        super().draw(*marks)

    def overlay(self, *marks: Mark) -> None:
        self._overlaid = marks
        super().overlay(*marks)

    def _cut(self, size: np.ndarray) -> np.ndarray:
        start, end = self._part * size
        return np.array([np.floor(start), np.ceil(end)], int)

    @traitlets.observe("aspect")
    def _limit_height(self, _: Any = None) -> None:
        limit_height(self, self.aspect)


def limit_height(panel: ipywidgets.DOMWidget, aspect: float) -> None:
    """Let a panel of this shape grow no taller than a picture may."""
    panel.layout.max_width = f"{_MOST_HEIGHT_VH * aspect:.1f}vh"
