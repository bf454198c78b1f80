"""Reads photos."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile

from typecv_tk.images import rgb_bytes
from typecv_tk.io import exif, stills
from typecv_tk.io.faults import blamed_on
from typecv_tk.io.files import PathLike, as_path, unreadable
from typecv_tk.io.fixes import Fix
from typecv_tk.io.orientation import Orientation
from typecv_tk.io.tiffs import Tiff, is_tiff
from typecv_tk.results import result

_OnSize = Callable[[int], object]
_Decoded = tuple[np.ndarray, np.ndarray | None, exif.Tags]


@result
class Photo:
    """Upright RGB at its own depth, with the lens and its focal length over the long side.

    It `is_panorama` if its XMP says that it is equirectangular. `opaque` flags the pixels that
    its alpha shows, if it hides any. `fix` is where it was taken.
    """

    pixels: np.ndarray
    lens: str
    focal_ratio: float | None
    is_panorama: bool
    opaque: np.ndarray | None
    fix: Fix | None

    @property
    def rgb(self) -> np.ndarray:
        """The pixels as bytes. One that is not a number, as where a float TIFF has a hole, is 0."""
        known = self.pixels
        if known.dtype.kind == "f":
            known = np.nan_to_num(known, posinf=0, neginf=0)
        return rgb_bytes("photo", known)


def read_image(path: PathLike) -> np.ndarray:
    """A local photo as upright RGB (height, width, 3), without alpha.

    It is bytes, unless the file holds 16-bit, wider or float samples: those are given as they are.
    Raises `InputError` for a missing, unreadable or truncated file, and for a stack of pictures,
    which `read_frames` reads.
    """
    return read_photo(as_path("path", path)).pixels


def read_photo(path: Path, on_size: _OnSize = lambda pixels: None) -> Photo:
    """A photo with its lens. `on_size` learns the number of pixels before they are decoded."""
    pixels, opaque, tags = (_read_tiff if is_tiff(path) else _read_still)(path, on_size)
    ratio = exif.focal_ratio(tags, pixels.shape[1::-1])
    return Photo(
        pixels, exif.lens(tags), ratio, exif.is_equirectangular(tags), opaque, exif.fix(tags)
    )


def _read_tiff(path: Path, on_size: _OnSize) -> _Decoded:
    with Tiff(path) as tiff:
        _admit(path, tiff.count, tiff.pixels, on_size)
        return tiff.picture(0), tiff.opaque(), _tags(tiff.exif)


def _read_still(path: Path, on_size: _OnSize) -> _Decoded:
    with contextlib.ExitStack() as held:
        with blamed_on(path, stills.DAMAGED):
            image = stills.open_still(held.enter_context(path.open("rb")), path)
            held.callback(image.close)
            # A JPEG or HEIF may hold previews and depth maps too, but it names its main picture.
            count = getattr(image, "n_frames", 1) if image.format in ("GIF", "PNG") else 1
        _admit(path, count, image.width * image.height, on_size)
        with blamed_on(path, stills.DAMAGED):
            stored, tags = _stored(image, path), _tags(image.getexif)
            tags = {ExifTags.Base.XMLPacket: image.info.get("xmp", b""), **tags}
            opaque = stills.opaque_of(image)
            image.close()
            orientation = Orientation.from_exif(tags.get(ExifTags.Base.Orientation))
            opaque = None if opaque is None else orientation.view(opaque).copy()
            return orientation.upright(stored) if any(orientation) else stored, opaque, tags


def _admit(path: Path, count: int, pixels: int, on_size: _OnSize) -> None:
    if count > 1:
        raise unreadable(path, f"a stack of {count} pictures, not a photo: tk.read_frames reads it")
    stills.check_size(path, pixels)
    on_size(pixels)


def _tags(read: Callable[[], Image.Exif]) -> exif.Tags:
    """As much of the EXIF as can be read: damage there does not spoil the pixels."""
    tags: dict[int, object] = {}
    with contextlib.suppress(Exception):
        main = read()
        tags.update(main)
        tags.update(main.get_ifd(ExifTags.IFD.Exif))
        tags[ExifTags.IFD.GPSInfo] = main.get_ifd(ExifTags.IFD.GPSInfo)
    return tags


def _stored(image: ImageFile.ImageFile, path: Path) -> np.ndarray:
    """RGB in a new array. Pillow keeps the depth of grey only, so OpenCV decodes deep colour."""
    if image.mode.startswith(("I", "F")):
        grey = np.asarray(image, np.float32 if image.mode == "F" else np.uint16)
        return stills.three_channels(grey).copy()
    if _may_be_deep(image):
        image.load()  # which finds damage without printing
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        bgr = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        if bgr is not None and bgr.itemsize > 1:
            return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, bgr)
    return stills.rgb_of(image)


def _may_be_deep(image: ImageFile.ImageFile) -> bool:
    if image.format == "PNG":
        return ";16" in str(image.tile[0][3])
    return image.format in ("PPM", "JPEG2000") and image.mode.startswith("RGB")
