"""Still figures for a notebook's own results, on the canvas that the views use."""

from numpy.typing import ArrayLike
from PIL import Image

from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.marks import Mark
from typecv_tk.widgets.motion.pictures import displayable
from typecv_tk.widgets.parts import Row
from typecv_tk.widgets.view import View

_MOST_HEIGHT = 320


class Figure(View):
    """Panels from `picture` and `plot`, side by side at one height."""

    def __init__(self, *panels: Canvas):
        if not panels or not all(isinstance(panel, Canvas) for panel in panels):
            raise ValueError("panels: give at least one, each from picture() or plot()")
        super().__init__()
        aspects = [panel.aspect for panel in panels]
        self._most_width = round(_MOST_HEIGHT * sum(aspects))
        row = Row(*panels, weights=aspects)
        row.layout.max_width = f"{self._most_width}px"
        self.arrange(row)

    def snapshot(self, width: int) -> Image.Image | None:
        return super().snapshot(min(width, self._most_width))


def picture(title: str, image: ArrayLike, *marks: Mark, note: str = "") -> Canvas:
    """An image, with marks in its pixels."""
    (pixels,) = displayable(image=image)
    canvas = Canvas(title, note=note)
    canvas.show(pixels)
    canvas.draw(*marks)
    return canvas


def plot(title: str, x: Axis, y: Axis, *marks: Mark, note: str = "", aspect: float = 1.3) -> Chart:
    """Marks between two axes."""
    chart = Chart(title, note=note, aspect=aspect)
    chart.axes(x, y)
    chart.draw(*marks)
    return chart
