"""Turns the frames that a decoder gives into upright arrays with square pixels."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from typecv_tk.images import rgb_bytes
from typecv_tk.io import colour_matrices, hdr
from typecv_tk.io.orientation import Orientation
from typecv_tk.io.quicktime import Crop

_SCALER_NAMES = {
    colour_matrices.BT709: Colorspace.ITU709,
    colour_matrices.BT2020: Colorspace.BT2020,
}


class Converter:
    """Converts the frames of one video, on one thread. The first frame fixes `size` for all."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None, crop: Crop | None):
        matrix = first.side_data.get("DISPLAYMATRIX")
        self._orientation = Orientation()
        if matrix is not None:
            self._orientation = Orientation.from_display_matrix(np.frombuffer(matrix, np.int32))
        self._whole = Crop(0, 0, first.width, first.height)
        self._crop = crop if crop and _lies_within(crop, self._whole) else self._whole
        stretch = pixel_aspect if pixel_aspect and 1 / 4 <= pixel_aspect <= 4 else 1
        stored_size = max(1, round(self._crop.width * stretch)), self._crop.height
        self.size = self._orientation.size(stored_size)
        spherical = first.side_data.get("SPHERICAL")
        # FFmpeg's record begins with the projection, and 0 is the whole equirectangular sphere.
        self.is_panorama = spherical is not None and not any(bytes(spherical)[:4])
        self.is_deep = first.format.components[0].bits >= 16 and not _is_hdr(first)
        self._scalers: dict[tuple[str, tuple[int, int]], VideoReformatter] = {}

    def words(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """16-bit RGB (height, width, 3), area-averaged to `size`."""
        if _scaler_refuses(frame):
            stored = colour_matrices.to_rgb(self._stored(frame, "yuv444p16le", size), frame)
        else:
            stored = self._stored(frame, "rgb48le", size)
        return self._orientation.upright(stored)

    def rgb(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """RGB bytes (height, width, 3), area-averaged to `size`."""
        if _is_hdr(frame):
            return hdr.to_standard_range(self.words(frame, size), frame.color_trc)
        if self.is_deep:
            return rgb_bytes("frame", self.words(frame, size))
        if _scaler_refuses(frame):
            return cv2.convertScaleAbs(self.words(frame, size), alpha=1 / 257)
        return self._orientation.upright(self._stored(frame, "rgb24", size))

    def grey(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """Grey bytes (height, width), area-averaged to `size`. They may be FFmpeg's memory."""
        if _is_hdr(frame) or self.is_deep or _scaler_refuses(frame):
            return cv2.cvtColor(self.rgb(frame, size), cv2.COLOR_RGB2GRAY)
        stored = self._stored(frame, "gray", size)
        return self._orientation.upright(stored) if any(self._orientation) else stored

    def _stored(self, frame: av.VideoFrame, layout: str, size: tuple[int, int]) -> np.ndarray:
        stored_size, is_cropped = self._orientation.size(size), self._crop != self._whole
        if not (is_cropped or frame.interlaced_frame):
            return self._scaled(frame, layout, stored_size)
        whole_size = self._whole[2:] if is_cropped else (frame.width, frame.height)
        picture = self._scaled(frame, layout, whole_size)
        if frame.interlaced_frame:
            picture = _top_field(picture)
        if is_cropped:
            left, top, width, height = self._crop
            picture = picture[top : top + height, left : left + width]
        return cv2.resize(picture, stored_size, interpolation=cv2.INTER_AREA)

    def _scaled(self, frame: av.VideoFrame, layout: str, size: tuple[int, int]) -> np.ndarray:
        # Setting a scaler up costs more than using it, so each kind of output keeps its own.
        scaler = self._scalers.setdefault((layout, size), VideoReformatter())
        method = Interpolation.AREA
        if size != (frame.width, frame.height):
            method |= Interpolation.ACCURATE_RND
        matrix, told = colour_matrices.matrix_of(frame), None
        if matrix is not None and frame.colorspace not in colour_matrices.SCALER_KNOWS:
            # Where the output is luma and chroma too, any matrix on both sides leaves them be.
            told = _SCALER_NAMES.get(matrix, Colorspace.ITU601)
        return scaler.reformat(frame, *size, layout, told, told, method, threads=1).to_ndarray()


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (hdr.PQ, hdr.HLG)


def _scaler_refuses(frame: av.VideoFrame) -> bool:
    return colour_matrices.matrix_of(frame) not in (None, *colour_matrices.SCALER_KNOWS)


def _lies_within(crop: Crop, whole: Crop) -> bool:
    across = 0 <= crop.left < crop.left + crop.width <= whole.width
    return across and 0 <= crop.top < crop.top + crop.height <= whole.height


def _top_field(woven: np.ndarray) -> np.ndarray:
    """One instant of an interlaced picture: the odd rows are filled in from the even ones."""
    even = woven[::2]
    below = np.concatenate([even[1:], even[-1:]])
    picture = woven.copy()
    picture[1::2] = cv2.addWeighted(even, 0.5, below, 0.5, 0)[: len(woven) // 2]
    return picture
