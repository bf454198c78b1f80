"""Opens a local video and decodes it from the start, numbering and timing its frames."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.stream import Disposition

from typecv_tk.io import colour_matrices, quicktime
from typecv_tk.io.faults import blamed_on
from typecv_tk.io.files import check_file, unreadable
from typecv_tk.io.pictures import Converter

MAX_PIXELS = 2**27

# Containers that hold their own pictures. FFmpeg also reads playlists, scripts and plain text.
_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg,mxf,dv,rm,nut,ivf,gif,apng,"
    "yuv4mpegpipe,h264,hevc,m4v,obu"
)
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_PLAUSIBLE_FOCALS_35MM = (7, 1400)
_UNDECODABLE = "its decoder failed"
_UNCONVERTIBLE = "its frames cannot be converted to RGB"


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded frame that is not converted yet. Sizes are upright (width, height)."""

    index: int
    time: float
    frame: av.VideoFrame
    converter: Converter
    path: Path
    _greys: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        return self.converter.size

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        with blamed_on(self.path, _UNCONVERTIBLE):
            return self.converter.rgb(self.frame, size or self.size)

    def grey(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Converted once for each size."""
        if (size := size or self.size) not in self._greys:
            with blamed_on(self.path, _UNCONVERTIBLE):
                self._greys[size] = self.converter.grey(self.frame, size)
        return self._greys[size]

    def at_own_depth(self) -> np.ndarray:
        """As `rgb`, but a 16-bit video keeps its samples."""
        if not self.converter.is_deep:
            return self.rgb()
        with blamed_on(self.path, _UNCONVERTIBLE):
            return self.converter.words(self.frame, self.size)


class Video:
    """The main picture track of a file, for one pass. Use it in a `with` block."""

    def __init__(self, path: Path):
        self.path = path
        self._container = open_container(path)
        try:
            with blamed_on(path, "its header is damaged"):
                self._stream = _main_stream(self._container, path)
                self._notes = quicktime.TrackNotes()
                if self._container.format.name.startswith("mov"):
                    self._notes = quicktime.track_notes(path, self._stream.id)
        except BaseException:
            self._container.close()
            raise
        self.pixels = self._stream.width * self._stream.height
        self.frame_rate = float(self._stream.guessed_rate or self._stream.average_rate or 25)
        self.frame_count, self.time_base = 0, self._stream.time_base
        self._time = -1 / self.frame_rate
        self._damage_time: float | None = None
        self._packets_end = 0.0

        # How damage is concealed depends on the thread count, so the video alone decides that.
        self._stream.codec_context.thread_count = min(3 + self.pixels // 600_000, 8)
        self._stream.codec_context.thread_type = "AUTO"
        self._stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    @property
    def focal_ratio(self) -> float | None:
        """The focal length over the long side, where the camera has noted it."""
        noted = {**self._container.metadata, **self._stream.metadata}.get(quicktime.FOCAL_KEY, "")
        focal_mm = self._notes.focal_35mm or (float(noted) if noted.isdecimal() else 0)
        shortest, longest = _PLAUSIBLE_FOCALS_35MM
        # Video spans the width of a 4:3 sensor, which is 34.6 mm on the scale of 35 mm film.
        return focal_mm / 34.6 if shortest <= focal_mm <= longest else None

    def pictures(self) -> Iterator[Picture]:
        """Every frame that can be decoded, in the order shown, with times that always rise."""
        converter = None
        with blamed_on(self.path, _UNDECODABLE):
            for frame in self._frames():
                if colour_matrices.matrix_of(frame) == colour_matrices.IPT:
                    raise unreadable(self.path, "its colours need Dolby Vision: export it as HDR10")
                pixel_aspect = self._stream.sample_aspect_ratio
                converter = converter or Converter(frame, pixel_aspect, self._notes.crop)
                self._time = self._time_of(frame)
                if frame.is_corrupt:
                    self._note_damage()
                self.frame_count += 1
                yield Picture(self.frame_count - 1, self._time, frame, converter, self.path)
        if converter is None:
            raise unreadable(self.path, "no frame can be decoded")

    def problems(self) -> tuple[str, ...]:
        """What was wrong with the file, once `pictures` has run out."""
        promised_end = self.promised_end_s
        if promised_end - self._packets_end > max(0.25, 2 / self.frame_rate):
            return (
                f"truncated: it ends after {self.frame_count} frames, "
                f"at {self._time:.1f} s of {promised_end:.1f} s",
            )
        if self._ends_within_a_packet():
            return (f"truncated: it ends after {self.frame_count} frames, within a packet",)
        return self.damage()

    def damage(self) -> tuple[str, ...]:
        """What was wrong with the part that has been decoded so far."""
        if self._damage_time is not None:
            return (f"damaged or truncated near {self._damage_time:.1f} s",)
        return ()

    def may_hold(self, index: int) -> bool:
        """False if the video surely has no such frame. Decodes nothing, but uses up the pass."""
        if index < self._stream.frames:
            return True
        with blamed_on(self.path, _UNDECODABLE):
            return any(count > index for count, _ in enumerate(self._packets(), start=1))

    def _frames(self) -> Iterator[av.VideoFrame]:
        packets = self._packets()
        if self._ends_within_a_packet():
            packets = (packet for packet, _ in itertools.pairwise(packets))  # the last is a stump
        for packet in itertools.chain(packets, [None]):
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError as error:
                if isinstance(error, MemoryError):
                    raise
                self._note_damage()

    def _packets(self) -> Iterator[av.Packet]:
        try:
            for packet in self._container.demux():
                is_ours = packet.stream.index == self._stream.index
                stamp = packet.dts if packet.pts is None else packet.pts
                # A file may state one duration for all its tracks, and the sound may run longest.
                if stamp is not None and (is_ours or self._stream.duration is None):
                    end = _seconds(stamp + (packet.duration or 0), packet.time_base)
                    self._packets_end = max(self._packets_end, end)
                if is_ours and packet.is_corrupt:
                    self._note_damage()
                    # Decoding the stump of a truncated file would lose the frames still queued.
                    if (packet.pos or 0) + packet.size >= (self._container.size or 0):
                        return
                if is_ours and packet.size:
                    yield packet
        except av.FFmpegError:
            self._note_damage()

    def _ends_within_a_packet(self) -> bool:
        """A transport stream (MTS) states no length, but it is made of packets of one size."""
        leftovers = ((self._container.size or 0) % size for size in _TRANSPORT_PACKET_BYTES)
        return self._container.format.name == "mpegts" and all(leftovers)

    def _note_damage(self) -> None:
        if self._damage_time is None:
            self._damage_time = max(self._time, 0.0)

    def _time_of(self, frame: av.VideoFrame) -> float:
        # AVI stamps frames in the order stored, which is not the order shown.
        stamp = frame.dts if self._container.format.name == "avi" else frame.pts
        if stamp is not None and self.time_base:
            time = _seconds(stamp, self.time_base)
            if time > self._time or self.frame_count == 0:
                return time
        return self._time + 1 / self.frame_rate

    @property
    def promised_end_s(self) -> float:
        """When the file says that it ends; 0 if it does not say."""
        stream = self._stream
        if stream.duration is None or stream.time_base is None:
            return (self._container.duration or 0) / av.time_base
        # FFmpeg shortens the duration of a truncated AVI, whose ticks are its frames.
        ticks = stream.frames if self._container.format.name == "avi" else stream.duration
        return float(((stream.start_time or 0) + ticks) * stream.time_base)


def _seconds(ticks: int, time_base: Fraction) -> float:
    return ticks * time_base.numerator / time_base.denominator


def open_container(path: Path) -> av.container.InputContainer:
    check_file(path)
    with blamed_on(path, "not a video, or one cut off before it was finished"):
        return av.open(
            f"file:{path.absolute()}",
            container_options={"protocol_whitelist": "file", "format_whitelist": _CONTAINERS},
            metadata_errors="replace",
        )


def _main_stream(container: av.container.InputContainer, path: Path) -> av.VideoStream:
    """The largest track of moving pictures: not the cover art, a preview or a depth map."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None and Disposition.attached_pic not in stream.disposition
    ]
    if not streams:
        raise unreadable(path, "it has no video track that can be decoded")

    def rank(stream: av.VideoStream) -> tuple[bool, int]:
        may_be_cover = stream.codec_context.name in ("mjpeg", "png") and stream.frames <= 1
        return not may_be_cover, stream.width * stream.height

    main = max(streams, key=rank)
    if main.width * main.height > MAX_PIXELS:
        raise unreadable(path, f"its frames have more than {MAX_PIXELS // 10**6} megapixels")
    return main
