"""A canvas with axes. It takes the same marks, and reports the pointer, in the axes' units."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk.widgets import palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.marks import Labels, Lines

_MOST_TICKS = 6
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Axis:
    """From `start` at the left or the bottom to `end`."""

    label: str
    start: float
    end: float
    _: KW_ONLY
    log: bool = False
    whole: bool = False  # ticks at whole numbers only
    format: str = "g"

    def warped(self, values: ArrayLike) -> np.ndarray:
        return np.log10(np.maximum(values, 1e-300)) if self.log else np.asarray(values, float)

    def unwarped(self, values: np.ndarray) -> np.ndarray:
        return 10**values if self.log else values

    def ticks(self) -> np.ndarray:
        low, high = np.sort(self.warped([self.start, self.end]))
        if self.log and high - low < 2 and low > -2 and high < 3:
            ticks = np.outer(10.0 ** np.arange(-2, 3), (1, 2, 5)).ravel()
            return ticks[(ticks >= 10**low) & (ticks <= 10**high)]
        least = max((high - low) / _MOST_TICKS, 1 if self.log or self.whole else 0)
        steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        step = steps[steps >= least][0]
        return self.unwarped(np.arange(np.ceil(low / step - 1e-9), high / step + 1e-9) * step + 0.0)

    def text(self, tick: float) -> str:
        if self.log and not 0.005 < tick < 5000:
            return "10" + str(round(np.log10(tick))).translate(_SUPERSCRIPTS)
        return format(tick, self.format).replace("-", "−")


class Chart(Canvas):
    """Set the `axes`, then `draw`."""

    def __init__(self, title: str = "", **traits: Any):
        super().__init__(title, _padding=(40, 20, 16, 34), **traits)
        self.x, self.y = Axis("", 0, 1), Axis("", 0, 1)

    def axes(self, x: Axis, y: Axis, *, grid: bool = True) -> None:
        self.x, self.y = x, y
        self.frame(self._warped((x.start, y.end)), self._warped((x.end, y.start)))
        xs, ys = x.ticks(), y.ticks()
        rules = [[(at, y.start), (at, y.end)] for at in xs]
        rules += [[(x.start, at), (x.end, at)] for at in ys]

        def labels(points: Any, texts: list[str], anchor: str, *offset: Any) -> Labels:
            place: dict[str, Any] = {"anchor": anchor, "offset": offset, "clipped": False}
            return Labels(points, palette.MUTED, texts=texts, thinned=anchor == "mt", **place)

        self._axes = self._encoded(
            (
                Lines(rules if grid else [], palette.GRID, width=1, clipped=False),
                labels([(at, y.start) for at in xs], list(map(x.text, xs)), "mt", 0, 4),
                labels([(x.start, at) for at in ys], list(map(y.text, ys)), "rm", -5, 0),
                labels(self.from_unit((0.5, 1)), [x.label], "mt", 0, 19),
                labels((x.start, y.end), [y.label], "lb", 0, -4),
            )
        )

    def to_unit(self, points: ArrayLike) -> np.ndarray:
        return super().to_unit(self._warped(points))

    def from_unit(self, shares: ArrayLike) -> np.ndarray:
        x, y = np.moveaxis(super().from_unit(shares), -1, 0)
        return np.stack([self.x.unwarped(x), self.y.unwarped(y)], axis=-1)

    def _warped(self, points: ArrayLike) -> np.ndarray:
        x, y = np.moveaxis(np.asarray(points, float), -1, 0)
        return np.stack([self.x.warped(x), self.y.warped(y)], axis=-1)
