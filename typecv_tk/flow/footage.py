"""What `stabilize` reads, several times over: a video, or pictures in a stack or in memory."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from typecv_tk import images
from typecv_tk.flow import arguments
from typecv_tk.images import Span, span_of
from typecv_tk.io.decoding import Video
from typecv_tk.io.files import as_path
from typecv_tk.io.recordings import Frames, is_grey_stack, is_path, open_recording
from typecv_tk.io.tiffs import is_tiff
from typecv_tk.io.video_writer import Original

_USUAL_FPS = 30.0


class Footage:
    """`size` is (width, height), and `path` is None for arrays."""

    def __init__(self, source: Frames, fps: float | None):
        self._is_grey = False
        self.path = as_path("video", source) if is_path(source) else None
        self._video = self.path if self.path and not is_tiff(self.path) else None
        if self._video and fps is not None:
            raise ValueError(f"{fps=}: a video keeps its own times, so leave it out")
        if self.path and not self._video:
            self._is_grey = is_grey_stack(self.path)
        self._fps = fps
        self._source = self.path or [frame for _, frame in open_recording("video", source, fps)[0]]
        recording = open_recording("video", self._source, fps)
        self._first: np.ndarray = next((frame for _, frame in recording.frames), np.zeros((0, 0)))
        if self._first.size == 0:
            raise ValueError("video is empty: give at least one frame")
        self.size: tuple[int, int] = self._first.shape[1], self._first.shape[0]
        self.interval_s: float | None = None  # between frames, if anything says so
        if self._video:
            with Video(self._video) as probe:
                self.fps = probe.frame_rate
            self.interval_s = 1 / self.fps
        else:
            self.interval_s = recording.interval_s
            self.fps = 1 / self.interval_s if self.interval_s else _USUAL_FPS

    def frames(self) -> Iterator[np.ndarray]:
        for _, frame in open_recording("video", self._source, self._fps).frames:
            arguments.same_size(**{"a frame": frame, "the first": self._first})
            yield frame[..., 0] if self._is_grey else frame

    def greys(self, size: tuple[int, int]) -> Iterator[np.ndarray]:
        if self._video and self._first.dtype == np.uint8:
            with Video(self._video) as video:
                yield from (picture.grey(size) for picture in video.pictures())
        else:
            for frame in self.frames():
                yield cv2.resize(images.grey("frame", frame), size, interpolation=cv2.INTER_AREA)

    def survey(self) -> tuple[np.ndarray, Original | None, Span | None]:
        """The frames' times, a video's own timing and, if frames are deep, one span for all."""
        if self._video:
            original, spans = _survey(self._video)
            times = np.array(original.times[:-1])
        else:
            original, spans = None, [span_of(frame) for frame in self.frames()]
            times = np.arange(len(spans)) / self.fps
        span = Span(min(s.black for s in spans), max(s.white for s in spans)) if spans else None
        return times, original, span


def _survey(source: Path) -> tuple[Original, list[Span]]:
    times, spans = [], []
    with Video(source) as video:
        for picture in video.pictures():
            times.append(picture.time)
            if picture.converter.is_deep:
                spans.append(span_of(picture.at_own_depth()))
        time_base = video.time_base or Fraction(1, 90_000)
        last_s = float(picture.frame.duration * time_base) or 1 / video.frame_rate
    return Original(source, time_base, [*times, times[-1] + last_s]), spans
