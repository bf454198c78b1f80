"""What the motion views share: the call that they tune, zoom, and word of slow work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk.progress import Advance, Reporter, silent
from typecv_tk.widgets.motion.zooming import ZoomCanvas
from typecv_tk.widgets.parts import CodeLine
from typecv_tk.widgets.view import View

_ZOOMS = (1, 2, 4, 8, 16, 32)
_LEAST_ZOOMED_SIDE = 32
_SLOW_PIXELS = 1_000_000  # work on fewer is over before word of it could be read


class MotionView(View):
    """A subclass gives its `keywords` and its `_call`, and lays out `code_line` and the zoom."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.code_line, self._shape = CodeLine(), shape[:2]
        self._zoomed: tuple[ZoomCanvas, ...] = ()
        self._focus, self._zoom = np.divide(shape[1::-1], 2), 1

    @property
    def keywords(self) -> dict[str, Any]:
        """Those with which the library's own call gives the view's result."""
        raise NotImplementedError

    @property
    def code(self) -> str:
        """That call, as the view shows it."""
        texts = (f"{name}={_literal(name, value)}" for name, value in self.keywords.items())
        return self._call(", ".join(texts))

    def _call(self, keywords: str) -> str:
        raise NotImplementedError

    def _zoom_control(self, *canvases: ZoomCanvas) -> ipywidgets.Widget:
        """It enlarges these pictures together, around the last click on one of them."""
        self._zoomed = canvases
        for canvas in canvases:
            canvas.cover(self._shape)
            canvas.on_press(self._focus_on)
        most = max(max(self._shape) / _LEAST_ZOOMED_SIDE, 1)
        options = [(f"{zoom}×", zoom) for zoom in _ZOOMS if zoom <= most]
        menu = ipywidgets.Dropdown(options=options, description="Zoom")
        menu.tooltip = "Around the last click on the picture"
        return self.control("zoom", menu)

    def _focus_on(self, point: ArrayLike) -> None:
        """The pictures follow only if the point is out of sight: they must not slip from a drag."""
        self._focus = np.asarray(point, float)
        if np.abs(self._zoomed[0].to_unit(self._focus) - 0.5).max() > 0.51:
            self._look()

    def _look(self) -> None:
        self._zoom = self.settings["zoom"]
        for canvas in self._zoomed:
            canvas.look(self._focus, self._zoom)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        with super().at_once():
            if self._zoom != self.settings["zoom"]:
                self._look()
            try:
                yield
            finally:
                self.code_line.show(self.code)

    @contextmanager
    def _working(self, stage: str, steps: int = 1, images: int = 1) -> Iterator[Advance]:
        """Progress shows in the view, or under the cell while there is no view to see yet."""
        if not steps or images * np.prod(self._shape) < _SLOW_PIXELS:
            yield silent
            return
        progress = self.code_line.report if self._outputs else True
        with Reporter(progress) as reporter, reporter.stage(stage, steps) as advance:
            yield advance


def _literal(name: str, value: Any) -> str:
    """A picture, such as a mask, goes by its name."""
    if np.size(value) > 9:
        return name
    return repr(np.asarray(value).tolist()).replace("'", '"')
