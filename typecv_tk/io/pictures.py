"""Turns the frames that a decoder gives into upright arrays with square pixels."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from typecv_tk.io import hdr
from typecv_tk.io.orientation import Orientation


class Converter:
    """Converts the frames of one video, on one thread. The first frame fixes `size` for all."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None):
        matrix = first.side_data.get("DISPLAYMATRIX")
        self._orientation = Orientation()
        if matrix is not None:
            self._orientation = Orientation.from_display_matrix(np.frombuffer(matrix, np.int32))
        stretch = pixel_aspect if pixel_aspect and 1 / 4 <= pixel_aspect <= 4 else 1
        self.size = self._orientation.size((max(1, round(first.width * stretch)), first.height))
        self._scalers: dict[tuple[str, tuple[int, int]], VideoReformatter] = {}

    def rgb(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """RGB bytes (height, width, 3), area-averaged to `size`."""
        if frame.color_trc in (hdr.PQ, hdr.HLG):
            deep = self._orientation.upright(self._stored(frame, "rgb48le", size))
            return hdr.to_standard_range(deep, frame.color_trc)
        return self._orientation.upright(self._stored(frame, "rgb24", size))

    def grey(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """Grey bytes (height, width), area-averaged to `size`. They may be FFmpeg's memory."""
        if frame.color_trc in (hdr.PQ, hdr.HLG):
            return cv2.cvtColor(self.rgb(frame, size), cv2.COLOR_RGB2GRAY)
        stored = self._stored(frame, "gray", size)
        return self._orientation.upright(stored) if any(self._orientation) else stored

    def _stored(self, frame: av.VideoFrame, layout: str, size: tuple[int, int]) -> np.ndarray:
        stored_size = self._orientation.size(size)
        if frame.interlaced_frame:
            whole = _top_field(self._scaled(frame, layout, (frame.width, frame.height)))
            return cv2.resize(whole, stored_size, interpolation=cv2.INTER_AREA)
        return self._scaled(frame, layout, stored_size)

    def _scaled(self, frame: av.VideoFrame, layout: str, size: tuple[int, int]) -> np.ndarray:
        # Setting a scaler up costs more than using it, so each kind of output keeps its own.
        scaler = self._scalers.setdefault((layout, size), VideoReformatter())
        method = Interpolation.AREA
        if size != (frame.width, frame.height):
            method |= Interpolation.ACCURATE_RND
        return scaler.reformat(frame, *size, layout, interpolation=method, threads=1).to_ndarray()


def _top_field(woven: np.ndarray) -> np.ndarray:
    """One instant of an interlaced picture: the odd rows are filled in from the even ones."""
    even = woven[::2]
    below = np.concatenate([even[1:], even[-1:]])
    picture = woven.copy()
    picture[1::2] = cv2.addWeighted(even, 0.5, below, 0.5, 0)[: len(woven) // 2]
    return picture
