"""Carries the sound of one video over into another."""

import itertools
import warnings
from collections.abc import Iterator
from fractions import Fraction

import av
from av.container import InputContainer, OutputContainer

# Every container that we write takes these as they are. Other sound is encoded anew, as AAC.
_COPIED = ("aac", "mp3", "ac3", "eac3", "alac")
_RATE_HZ, _BITS_PER_CHANNEL_S = 48_000, 128_000
_LAYOUTS = {1: "mono", 6: "5.1", 8: "7.1"}


class Sound:
    """Adds the source's sound tracks to a target that has no packet yet, `start_s` earlier."""

    def __init__(self, source: InputContainer, target: OutputContainer, start_s: float):
        self._target, self._tracks = target, {}
        for stream in source.streams.audio:
            if stream.codec_context is None or not stream.codec_context.sample_rate:
                text = f"sound track {stream.index} is of an unknown kind, and is left out"
                warnings.warn(text, stacklevel=4)
            else:
                self._tracks[stream.index] = _Track(stream, target, start_s)
        self._packets = self._demuxed(source) if self._tracks else iter(())

    def write_until(self, time_s: float) -> None:
        """Sound and pictures must reach the file in step, or players have to jump about in it."""
        for packet in self._packets:
            packet_s = (packet.pts or 0) * packet.time_base
            self._target.mux(packet)
            if packet_s >= time_s:
                return

    def _demuxed(self, source: InputContainer) -> Iterator[av.Packet]:
        try:
            for packet in source.demux(*(track.source for track in self._tracks.values())):
                if packet.size:
                    yield from self._tracks[packet.stream.index].carried(packet)
        except av.FFmpegError:
            warnings.warn("the sound is damaged, and ends early", stacklevel=5)
        for track in self._tracks.values():
            yield from track.rest()


class _Track:
    def __init__(self, source: av.AudioStream, target: OutputContainer, start_s: float):
        self.source = source
        self._is_copied = source.codec_context.codec.canonical_name in _COPIED
        if self._is_copied:
            self._stream = target.add_stream_from_template(source, opaque=True)
        else:
            layout = _LAYOUTS.get(source.codec_context.channels, "stereo")
            self._stream = target.add_stream("aac", _RATE_HZ, layout=layout)
            self._stream.bit_rate = _BITS_PER_CHANNEL_S * self._stream.codec_context.channels
        self._stream.disposition = source.disposition
        if source.language:
            self._stream.metadata["language"] = source.language
        self._tick_s = source.time_base or Fraction(1, _RATE_HZ)
        self._start = round(start_s / self._tick_s)
        self._last: tuple[int, int] | None = None  # the last packet's time and duration, in ticks

    def carried(self, packet: av.Packet) -> list[av.Packet]:
        stamp = None if packet.pts is None else packet.pts - self._start
        # As with the pictures, time goes on where the file's clock is missing or jumps back.
        if self._last and (stamp is None or stamp <= self._last[0]):
            stamp = sum(self._last)
        packet.pts = packet.dts = stamp = stamp or 0
        self._last = stamp, packet.duration or 1
        if self._is_copied:
            packet.stream = self._stream
            return [packet]
        try:
            frames = self.source.decode(packet)
        except av.FFmpegError:
            return []  # a damaged packet leaves a gap
        return list(itertools.chain.from_iterable(map(self._stream.encode, frames)))

    def rest(self) -> list[av.Packet]:
        return [] if self._is_copied else self._stream.encode()
