"""Opens and decodes a still picture with Pillow, under our limit on its size and not Pillow's."""

import struct
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageFile

from typecv_tk.io.files import unreadable

pillow_heif.register_heif_opener()

MAX_PIXELS = 2**28
DAMAGED = "the photo is damaged or truncated"

# Pillow knows more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "PPM", "GIF", "JPEG2000")
# Pillow holds the interpreter's lock while it copies, so a strip is small enough to stay in cache.
_STRIP_PIXELS = 2**18


def open_still(file: BinaryIO, path: Path) -> ImageFile.ImageFile:
    """As `Image.open`, whose limit on the size is one setting for the whole process."""
    Image.init()
    prefix = file.read(16)
    for opener, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        if accepts is None or accepts(prefix) is True:
            file.seek(0)
            try:
                return opener(file, "")
            except (SyntaxError, IndexError, TypeError, struct.error):
                continue  # AVIF and HEIF begin alike
    raise unreadable(path, "not a photo in a known format")


def check_size(path: Path, pixels: int) -> None:
    if pixels < 1:
        raise unreadable(path, DAMAGED)
    if pixels > MAX_PIXELS:
        raise unreadable(path, f"it has more than {MAX_PIXELS // 10**6} megapixels")


def rgb_of(image: Image.Image) -> np.ndarray:
    """The pixels as RGB bytes. Strip by strip, since Pillow makes two copies of what it gives."""
    image.load()
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        fours = (
            strip.tobytes("raw", "RGBX") if strip.mode == "RGB" else strip.convert("RGBA").tobytes()
        )
        padded = np.frombuffer(fours, np.uint8).reshape(strip.height, strip.width, 4)
        cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB, rgb[top : top + rows])
    return rgb


def opaque_of(image: Image.Image) -> np.ndarray | None:
    """Flags for the pixels that are at least half opaque, or None if all are."""
    if not image.has_transparency_data or image.mode.startswith(("I", "F")):
        return None
    alpha = (image if "A" in image.getbands() else image.convert("RGBA")).getchannel("A")
    opaque = np.asarray(alpha) >= 128
    return None if opaque.all() else opaque


def three_channels(samples: np.ndarray) -> np.ndarray:
    """An RGB view of grey or RGB samples, with or without alpha."""
    samples = np.atleast_3d(samples)
    colours = samples[..., : 3 if samples.shape[2] >= 3 else 1]
    return np.broadcast_to(colours, (*samples.shape[:2], 3))
