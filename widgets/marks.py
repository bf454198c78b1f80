"""What a canvas draws. Positions are in the canvas's coordinates, sizes in screen pixels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk.widgets import palette

Color: TypeAlias = str | np.ndarray  # one from `palette`, or RGB bytes (N, 3) with a row an item


@dataclass(frozen=True)
class Mark:
    points: ArrayLike
    color: Color = palette.INK
    _: KW_ONLY
    opacity: float = 1
    halo: bool = False  # a dark rim, which sets it off from a photograph
    clipped: bool = True  # to the area inside a chart's axes


@dataclass(frozen=True, kw_only=True)
class Dots(Mark):
    """Discs, or rings, at points (N, 2). Each of the `tips` shows when the pointer is near."""

    radius: float = 3
    hollow: bool = False
    tips: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Lines(Mark):
    """A path (K, 2), or N of them (N, K, 2). Points that are NaN are left out."""

    width: float = 1.5
    dashed: bool = False
    filled: bool = False


@dataclass(frozen=True, kw_only=True)
class Labels(Mark):
    """`texts` at points (N, 2). With a halo they stand on a dark plate."""

    texts: Sequence[str]
    anchor: str = "mm"  # left, middle or right, then top, middle or bottom: "lt", "rm", ...
    offset: tuple[float, float] = (0, 0)
    thinned: bool = False  # of texts evenly spaced in a row, leave out some if all would touch


def rectangle(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """The closed path (..., 5, 2) around opposite corners (..., 2)."""
    is_high = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]], bool)
    return np.where(is_high, np.asarray(high)[..., None, :], np.asarray(low)[..., None, :])


def ellipse(centre: ArrayLike, axes: ArrayLike) -> np.ndarray:
    """The closed path of an ellipse whose semi-axes are the columns of `axes` (2, 2)."""
    angles = np.linspace(0, 2 * np.pi, 65)
    return np.column_stack([np.cos(angles), np.sin(angles)]) @ np.transpose(axes) + centre


def arrows(tails: ArrayLike, heads: ArrayLike, barb: float) -> np.ndarray:
    """Paths (N, 5, 2) from tails to heads, with barbs no longer than `barb`."""
    tail, head = (np.reshape(ends, (-1, 2)) @ (1, 1j) for ends in (tails, heads))
    back = (tail - head) * np.minimum(0.4, barb / (np.abs(tail - head) + 1e-12))
    path = np.column_stack(
        [tail, head, head + back * np.exp(0.5j), head, head + back / np.exp(0.5j)]
    )
    return np.dstack([path.real, path.imag])
