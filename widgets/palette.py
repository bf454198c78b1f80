"""The colours of every view. Each reads on a light page, on a dark one and over a photograph."""

import colorsys

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor

# These follow the notebook's theme (style.css). A snapshot takes their light values.
INK, MUTED, GRID, PAPER = (f"var(--tk-{name})" for name in ("ink", "muted", "grid", "paper"))
_ON_PAPER = {INK: "#1f2328", MUTED: "#656d76", GRID: "#e1e4e8", PAPER: "#ffffff"}

BLUE, ORANGE, GREEN, PINK = "#2f8fef", "#f28a1e", "#12b886", "#e64fa3"
PURPLE, YELLOW, CYAN, RED = "#9470f0", "#f5c518", "#22b8cf", "#f0483e"
WHITE, BLACK, GREY = "#ffffff", "#000000", "#8b949e"
GOOD, BAD, WARNING, SELECTED = GREEN, RED, ORANGE, YELLOW
SERIES = (BLUE, ORANGE, GREEN, PINK, PURPLE, YELLOW, CYAN, RED, "#82b32a", "#b5835a", GREY)


def series(index: int) -> str:
    """The colour of the index-th video, method or curve. No two are the same."""
    if index < len(SERIES):
        return SERIES[index]
    # Steps of the golden angle keep hues apart, and three lightnesses part those that come near.
    color = colorsys.hls_to_rgb(index * 0.381966 % 1, (0.36, 0.72, 0.5)[index % 3], 0.62)
    return "#" + bytes(round(255 * channel) for channel in color).hex()


def rgb(color: str) -> tuple[int, ...]:
    return ImageColor.getrgb(_ON_PAPER.get(color, color))[:3]


def heat(shares: ArrayLike) -> np.ndarray:
    """RGB bytes (..., 3) for values in 0..1, from dark violet to yellow."""
    return _look_up(_HEAT, shares)


def signed(shares: ArrayLike) -> np.ndarray:
    """RGB bytes (..., 3) for values in −1..1: blue, dark at zero, orange."""
    return _look_up(_SIGNED, np.asarray(shares) / 2 + 0.5)


def flow_colors(flow: np.ndarray, full_px: float) -> np.ndarray:
    """RGB bytes for flow (H, W, 2): the hue is the direction, and white is no motion."""
    x, y = np.nan_to_num(flow).astype(np.float32).transpose(2, 0, 1)
    length, degrees = cv2.cartToPolar(x, y, angleInDegrees=True)
    hsv = cv2.merge([degrees, np.minimum(length / np.float32(full_px), 1), np.ones_like(length)])
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), alpha=255)


def _look_up(table: np.ndarray, shares: ArrayLike) -> np.ndarray:
    return table.take((np.fmin(np.fmax(shares, 0), 1) * 255).astype(np.uint8), axis=0)


def _ramp(*colors: str) -> np.ndarray:
    stops = np.linspace(0, 255, len(colors))
    channels = np.transpose([rgb(color) for color in colors])
    return np.transpose([np.interp(range(256), stops, c) for c in channels]).astype(np.uint8)


_HEAT = cv2.applyColorMap(np.arange(256, dtype="u1"), cv2.COLORMAP_VIRIDIS).reshape(-1, 3)[:, ::-1]
_SIGNED = _ramp("#cfe6ff", BLUE, "#14171c", ORANGE, "#ffe8c7")
