"""Reads photos."""

import contextlib
import struct
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from typecv_tk.io import exif
from typecv_tk.io.files import PathLike, as_path, check_file, unreadable
from typecv_tk.io.orientation import Orientation
from typecv_tk.results import result

pillow_heif.register_heif_opener()
# Pillow warns from 89 megapixels, which cameras exceed. It still refuses twice that.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Pillow knows more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "PPM", "GIF", "JPEG2000")
# What Pillow's decoders raise for a damaged file.
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)


@result
class Photo:
    """Upright RGB bytes, with the lens and its focal length over the long side from EXIF."""

    rgb: np.ndarray
    lens: str
    focal_ratio: float | None


def read_image(path: PathLike) -> np.ndarray:
    """A local photo as upright RGB bytes (height, width, 3).

    Sixteen bits are scaled to eight, and alpha is dropped. Raises `InputError` for a missing,
    unreadable or truncated file.
    """
    return read_photo(as_path("path", path)).rgb


def read_photo(path: Path, on_size: Callable[[int], object] = lambda pixels: None) -> Photo:
    """A photo with its lens. `on_size` learns the number of pixels before they are decoded."""
    check_file(path)
    try:
        with Image.open(path, formats=_FORMATS) as image:
            on_size(image.width * image.height)
            # Loading turns a TIFF upright and drops its orientation, so the tags are read after.
            image.load()
            tags, stored = _tags(image), _rgb(image)
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise unreadable(path, f"it has more than {limit} megapixels") from error
    except Image.UnidentifiedImageError as error:
        raise unreadable(path, "not a photo in a known format") from error
    except PermissionError as error:
        raise unreadable(path, "permission denied") from error
    except _DAMAGE as error:
        raise unreadable(path, "the photo is damaged or truncated") from error
    rgb = Orientation.from_exif(tags.get(ExifTags.Base.Orientation)).upright(stored)
    return Photo(rgb, exif.lens(tags), exif.focal_ratio(tags, (rgb.shape[1], rgb.shape[0])))


def _tags(image: Image.Image) -> exif.Tags:
    """As much of the EXIF as can be read: damage there does not spoil the pixels."""
    tags: dict[int, object] = {}
    with contextlib.suppress(*_DAMAGE):
        main = image.getexif()
        tags.update(main)
        tags.update(main.get_ifd(ExifTags.IFD.Exif))
    return tags


def _rgb(image: Image.Image) -> np.ndarray:
    # Pillow's own conversion clips deep grey, where it should scale.
    if image.mode.startswith(("I", "F")):
        scale = np.float32(255 if image.mode == "F" else 1 / 257)
        grey = np.nan_to_num(np.asarray(image, np.float32)).clip(0, 255 / scale) * scale
        return np.broadcast_to(np.rint(grey).astype(np.uint8)[..., None], (*grey.shape, 3))
    if image.mode in ("RGB", "RGBA"):
        return np.asarray(image)[..., :3]
    return np.asarray(image.convert("RGBA"))[..., :3]
