"""Reads the pages of a TIFF file, at their own depth."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from typecv_tk.io import stills
from typecv_tk.io.faults import blamed_on
from typecv_tk.io.files import check_file, unreadable
from typecv_tk.io.orientation import Orientation

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_tiff(path: Path) -> bool:
    check_file(path)
    with blamed_on(path, "it cannot be opened"), path.open("rb") as file:
        return file.read(4) in _SIGNATURES


class Tiff:
    """The `count` pictures of a file, without its previews and masks. Use it in a `with` block."""

    def __init__(self, path: Path):
        self.path = path
        with blamed_on(path, stills.DAMAGED):
            # An OME file names others that belong with it, and tifffile would open them.
            self._file: Any = tifffile.TiffFile(path, is_ome=False)
            try:
                self._first: Any = self._file.pages.first
                self.pixels = int(self._first.imagewidth * self._first.imagelength)
                self._numbers = list(self._picture_numbers())
                self.count = max(len(self._numbers), self._unlisted_count())
            except BaseException:
                self._file.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    @property
    def is_cut_off(self) -> bool:
        """Whether the last page that was found promises another."""
        handle, layout = self._file.filehandle, self._file.tiff
        handle.seek(self._file.pages.next_page_offset)
        return handle.read(layout.offsetsize) != struct.pack(layout.offsetformat, 0)

    def exif(self) -> Image.Exif:
        """The first page's tags, which can be read while the file is open."""
        tags = Image.Exif()
        tags.bigtiff, tags.endian = self._file.is_bigtiff, self._file.byteorder
        tags.load_from_fp(self._file.filehandle, self._first.offset)
        return tags

    def picture(self, index: int) -> np.ndarray:
        """Upright RGB (height, width, 3), in the type of the samples."""
        with blamed_on(self.path, stills.DAMAGED):
            is_listed = index < len(self._numbers)
            number = self._numbers[index] if is_listed else 0
            page = self._file.pages[number]
            stills.check_size(self.path, page.imagewidth * page.imagelength)
            if page.imagedepth > 1 or page.dtype is None or page.dtype.kind == "c":
                raise unreadable(self.path, "it holds a volume, or samples that are not real")
            if not _holds_intensities(page):
                # Given a name, Pillow maps the file, and garbles a picture that lies on its side.
                with self.path.open("rb") as file, TiffImageFile(file) as image:
                    image.seek(number)
                    return stills.rgb_of(image)  # which loading has turned upright
            samples = page.asarray(maxworkers=1) if is_listed else self._unlisted(index)
            samples = samples.reshape(page.shape)  # a page without data decodes to nothing
            if page.axes.startswith("S"):
                samples = np.moveaxis(samples, 0, -1)
            if page.photometric == PHOTOMETRIC.MINISWHITE:
                is_unsigned = samples.dtype.kind == "u"
                samples = (2**page.bitspersample - 1) - samples if is_unsigned else -samples
            orientation = Orientation.from_exif(page.tags.valueof(Tag.Orientation))
            return orientation.view(stills.three_channels(samples)).copy()

    def opaque(self) -> np.ndarray | None:
        """Upright flags for the first picture's pixels that are at least half opaque, or None."""
        page, alphas = self._first, (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
        if not page.extrasamples or page.extrasamples[0] not in alphas:
            return None
        with blamed_on(self.path, stills.DAMAGED):
            samples = page.asarray(maxworkers=1).reshape(page.shape)
            alpha = samples.take(-len(page.extrasamples), axis=page.axes.index("S"))
            opaque = alpha > alpha.max() / 2
            orientation = Orientation.from_exif(page.tags.valueof(Tag.Orientation))
            return None if opaque.all() else orientation.view(opaque).copy()

    def _picture_numbers(self) -> Iterator[int]:
        for number, page in enumerate(self._file.pages):
            # Not every writer marks its previews.
            is_preview = page.is_reduced or 2 * page.imagewidth <= self._first.imagewidth
            if number == 0 or not (is_preview or page.is_mask):
                yield number

    def _unlisted_count(self) -> int:
        """ImageJ lists only the first page of a stack over 4 GB. The others follow it."""
        is_one_run = len(self._file.pages) == 1 and self._first.is_final
        return (self._file.imagej_metadata or {}).get("images", 0) if is_one_run else 0

    def _unlisted(self, index: int) -> np.ndarray:
        page, handle = self._first, self._file.filehandle
        handle.seek(page.dataoffsets[0] + index * page.nbytes)
        stored_type = self._file.byteorder + page.dtype.char
        return handle.read_array(stored_type, page.size).reshape(page.shape)


def _holds_intensities(page: Any) -> bool:
    """Otherwise it needs Pillow, for a palette, inks, single bits or colours times their alpha."""
    plain = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    if page.dtype.itemsize > 1:
        return page.photometric in (*plain, PHOTOMETRIC.MINISWHITE)
    is_multiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return page.photometric in plain and page.bitspersample == 8 and not is_multiplied
