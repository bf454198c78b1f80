"""Still pictures of views, for readers without a kernel. canvas.js paints the same, live."""

import functools
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from typecv_tk.widgets import palette

GAP = 10
_FINE = 2  # Pillow does not smooth outlines, so they are painted larger and reduced
_HALO = (0, 0, 0, 150)


def painted(
    size: tuple[int, int], padding: Sequence[int], picture: dict[str, Any], marks: list[Any]
) -> Image.Image:
    """A canvas, from the state that it sends to the browser."""
    page = Image.new("RGB", (size[0] * _FINE, size[1] * _FINE), "white")
    low = np.multiply(padding[:2], _FINE)
    extent = np.maximum(page.size - np.multiply(padding[2:], _FINE) - low, 1)
    inside = (*low.tolist(), *(low + extent).tolist())
    if picture:
        sampling = Image.Resampling.BILINEAR if picture["smooth"] else Image.Resampling.NEAREST
        backdrop = Image.open(io.BytesIO(picture["encoded"])).resize(tuple(extent), sampling)
        page.paste(backdrop, tuple(low))
    for mark in marks:
        origin = low * mark["clipped"]
        part = page.crop(inside) if mark["clipped"] else page
        points = np.frombuffer(mark["points"], "<f4").reshape(-1, 2) * extent + low - origin
        _PAINTERS[mark["kind"]](ImageDraw.Draw(part, "RGBA"), mark, points)
        page.paste(part, tuple(origin))
    return page.reduce(_FINE)


def titled(picture: Image.Image, title: str, note: str = "") -> Image.Image:
    if not title:
        return picture
    caption = text_line([(title, palette.INK), (note, palette.MUTED)], picture.width)
    return stacked([caption, picture], gap=0)


def text_line(parts: Sequence[tuple[str, str]], width: int) -> Image.Image:
    """Texts, each with its colour, one after another."""
    line = Image.new("RGB", (width, 20), "white")
    pen, x = ImageDraw.Draw(line), 0.0
    for text, color in parts:
        pen.text((x, 2), text, palette.rgb(color), _font(12))
        x += _font(12).getlength(text) + GAP / 2
    return line


def stacked(pictures: Sequence[Image.Image], gap: int = GAP, axis: int = 1) -> Image.Image:
    """One below another, or with `axis=0` side by side."""
    sizes = np.array([picture.size for picture in pictures])
    ends, size = np.cumsum(sizes[:, axis] + gap) - gap, sizes.max(axis=0)
    size[axis] = ends[-1]
    page = Image.new("RGB", tuple(size), "white")
    for picture, start in zip(pictures, ends - sizes[:, axis], strict=True):
        page.paste(picture, (0, start) if axis else (start, 0))
    return page


def _dots(pen: ImageDraw.ImageDraw, mark: dict[str, Any], points: np.ndarray) -> None:
    radius = (mark["radius"] + 0.75 * mark["hollow"]) * _FINE
    for i in np.flatnonzero(np.isfinite(points).all(axis=1)):
        centre, color = tuple(points[i]), _color(mark, i)
        if mark["halo"]:
            pen.circle(centre, radius + _FINE, outline=_HALO, width=3 * _FINE)
        pen.circle(centre, radius, None if mark["hollow"] else color, color, 3 * mark["hollow"])


def _lines(pen: ImageDraw.ImageDraw, mark: dict[str, Any], points: np.ndarray) -> None:
    width = round(mark["width"] * _FINE)
    for i, path in enumerate(points.reshape(-1, mark["length"], 2)):
        path = path[np.isfinite(path).all(axis=1)]
        if len(path) < 2:
            continue
        if mark["filled"]:
            pen.polygon(path.ravel().tolist(), _color(mark, i))
            continue
        if mark["halo"]:
            pen.line(path.ravel().tolist(), _HALO, width + 2 * _FINE * (not mark["dashed"]))
        for piece in _dashes(path) if mark["dashed"] else [path]:
            pen.line(piece.ravel().tolist(), _color(mark, i), width)


def _dashes(path: np.ndarray) -> list[np.ndarray]:
    along = np.r_[0, np.hypot(*np.diff(path, axis=0).T).cumsum()]
    ends = np.arange(0, along[-1], 9 * _FINE)[:, None] + (0, 5 * _FINE)
    return list(np.dstack([np.interp(ends, along, values) for values in path.T]))


def _labels(pen: ImageDraw.ImageDraw, mark: dict[str, Any], points: np.ndarray) -> None:
    font = _font(11 * _FINE)
    shares = np.array(["lmr".index(mark["anchor"][0]), "tmb".index(mark["anchor"][1])]) / 2
    widths = list(map(font.getlength, mark["texts"]))
    room = abs(points[1, 0] - points[0, 0]) if mark["thinned"] and len(points) > 1 else np.inf
    stride = max(1, int(np.ceil((max(widths) + 3 * _FINE) / room)))
    for i in np.flatnonzero(np.isfinite(points).all(axis=1))[::stride]:
        size = np.array([widths[i], 14 * _FINE])
        low = points[i] + np.multiply(mark["offset"], _FINE) - shares * size
        if mark["halo"]:
            rim = np.multiply((3, 1), _FINE)
            pen.rectangle((*(low - rim), *(low + size + rim)), _HALO)
        pen.text(tuple(low), mark["texts"][i], _color(mark, i), font)


def _color(mark: dict[str, Any], index: Any) -> tuple[int, ...]:
    color = mark["color"]
    rgb = palette.rgb(color) if isinstance(color, str) else color[3 * index : 3 * index + 3]
    return *rgb, round(255 * mark["opacity"])


@functools.cache
def _font(size: int) -> Any:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)  # Pillow's own, which has no Greek


_PAINTERS = {"Dots": _dots, "Lines": _lines, "Labels": _labels}
