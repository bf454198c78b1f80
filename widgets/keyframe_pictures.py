"""What the views of a reconstruction share: keyframes' pictures, their captions, and a style."""

from collections.abc import Sequence
from pathlib import Path

import ipywidgets
import numpy as np
from PIL import Image, ImageOps

from typecv_tk.sfm.results.pairs import Keyframe, Pair
from typecv_tk.widgets import palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.marks import Dots, Labels, Lines, rectangle

_STYLE = Path(__file__).with_name("map_views.css").read_text(encoding="utf-8")
_MAX_LINES = 40
_MATTE = (24, 27, 32)


def style() -> ipywidgets.HTML:
    return ipywidgets.HTML(f"<style>{_STYLE}</style>", layout={"display": "none"})


def caption(keyframe: Keyframe) -> str:
    return keyframe.label if keyframe.time is None else f"{keyframe.label}, {keyframe.time:.1f} s"


def verdict(pair: Pair) -> str:
    fate = "accepted" if pair.accepted else "rejected"
    return f"{pair.inliers:,} inliers of {pair.matches:,} matches, {fate}: {pair.reason}"


def tile_size(keyframe: Keyframe, width: int, least_aspect: float) -> tuple[int, int]:
    """A tile of this keyframe's shape, unless that is too tall."""
    return width, round(width / max(keyframe.size[0] / keyframe.size[1], least_aspect))


def tiled(
    pictures: Sequence[np.ndarray], size: tuple[int, int], shape: Sequence[int]
) -> np.ndarray:
    """Pictures fitted into the tiles of a grid of (rows, columns), in reading order."""
    sheet = Image.new("RGB", (size[0] * shape[1], size[1] * shape[0]), _MATTE)
    for number, picture in enumerate(pictures):
        row, column = divmod(number, shape[1])
        tile = ImageOps.pad(Image.fromarray(picture), size, color=_MATTE)
        sheet.paste(tile, (column * size[0], row * size[1]))
    return np.asarray(sheet)


def in_tile(pixels: np.ndarray, keyframe: Keyframe, size: tuple[int, int]) -> np.ndarray:
    """Where source pixels (N, 2) fall in the keyframe's tile."""
    zoom = np.divide(size, keyframe.size).min()
    return (pixels - np.subtract(keyframe.size, 1) / 2) * zoom + np.subtract(size, 1) / 2


def show_matches(canvas: Canvas, pair: Pair, left: Keyframe) -> None:
    """Two keyframes side by side with their inliers. A match has one colour at both its ends."""
    order = 1 if left.id == pair.first.id else -1
    keyframes, size = (pair.first, pair.second)[::order], tile_size(left, 512, 16 / 9)
    sides = zip(pair.pixels[::order], keyframes, strict=True)
    ends = np.array([in_tile(pixels, keyframe, size) for pixels, keyframe in sides])
    hues = palette.heat(0.35 + 0.65 * ends[0, :, 0] / size[0])
    ends[1, :, 0] += size[0]
    some = slice(None, None, 1 + pair.inliers // _MAX_LINES)
    corners, names = [(0, 0), (size[0], 0)], list(map(caption, keyframes))
    with canvas.hold_sync():
        canvas.note = verdict(pair)
        canvas.show(tiled([keyframe.thumbnail for keyframe in keyframes], size, (1, 2)))
        canvas.draw(
            Lines(rectangle((size[0] - 2, -1), (size[0] + 1, size[1])), palette.PAPER, filled=True),
            Lines(ends.swapaxes(0, 1)[some], hues[some], width=1, opacity=0.65),
            Dots(ends.reshape(-1, 2), np.tile(hues, (2, 1)), radius=1.8, halo=True),
            Labels(corners, palette.WHITE, texts=names, anchor="lt", offset=(10, 7), halo=True),
        )
