"""What an MP4 or MOV file says of a video track and FFmpeg does not pass on."""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FOCAL_KEY = "com.apple.quicktime.camera.focal_length.35mm_equivalent"
_TEXT, _INTEGERS, _FLOATS = 1, (21, 22), {23: ">f", 24: ">d"}
# What a malformed or missing atom raises. The pictures are none the worse for it.
_MALFORMED = (struct.error, StopIteration, ValueError, ArithmeticError)


class Crop(NamedTuple):
    """The part of a stored frame that is meant to be seen, in its pixels."""

    left: int
    top: int
    width: int
    height: int


class TrackNotes(NamedTuple):
    crop: Crop | None = None
    focal_35mm: float | None = None


class _Atom(NamedTuple):
    """The contents of an atom, as a stretch of the file."""

    file: mmap.mmap
    start: int
    end: int

    def after(self, count: int) -> "_Atom":
        return self._replace(start=self.start + count)

    def head(self, count: int) -> bytes:
        return self.file[self.start : min(self.start + count, self.end)]

    def unpack(self, layout: str) -> tuple:
        return struct.unpack(layout, self.head(struct.calcsize(layout)))

    def children(self) -> Iterator[tuple[bytes, "_Atom"]]:
        rest = self
        while rest.end - rest.start >= 8:
            (size, kind), header = rest.unpack(">I4s"), 8
            if size == 1:
                (size,), header = rest.after(8).unpack(">Q"), 16
            size = size or rest.end - rest.start
            if size < header:
                return
            yield kind, _Atom(self.file, rest.start + header, min(rest.start + size, self.end))
            rest = rest.after(size)

    def find(self, *path: bytes) -> "_Atom":
        atom = self
        for wanted in path:
            atom = next(child for kind, child in atom.children() if kind == wanted)
        return atom


def track_notes(path: Path, track_id: int) -> TrackNotes:
    """The clean aperture and the 35 mm focal length of one track, where it has them."""
    crop = focal_35mm = None
    with (
        path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as file,
        contextlib.suppress(*_MALFORMED),
    ):
        movie = _Atom(file, 0, len(file)).find(b"moov")
        tracks = (atom for kind, atom in movie.children() if kind == b"trak")
        track = next(track for track in tracks if _id(track) == track_id)
        with contextlib.suppress(*_MALFORMED):
            crop = _clean_aperture(track)
        focal_35mm = _noted_number(track.find(b"meta"), FOCAL_KEY.encode())
    return TrackNotes(crop, focal_35mm)


def _id(track: _Atom) -> int:
    header = track.find(b"tkhd")
    has_long_dates = header.head(1) == b"\1"
    return header.after(20 if has_long_dates else 12).unpack(">I")[0]


def _clean_aperture(track: _Atom) -> Crop:
    _, description = next(track.find(b"mdia", b"minf", b"stbl", b"stsd").after(8).children())
    full_width, full_height = description.after(24).unpack(">HH")
    ratios = description.after(78).find(b"clap").unpack(">IIIIiIiI")
    # The offsets are those of the aperture's centre from the frame's.
    width, height, right, down = (ratios[i] / ratios[i + 1] for i in range(0, 8, 2))
    left, top = (full_width - width) / 2 + right, (full_height - height) / 2 + down
    return Crop(int(left), int(top), round(width), round(height))


def _noted_number(meta: _Atom, key: bytes) -> float | None:
    if meta.head(4) == bytes(4):  # MP4 puts a version first, and MOV does not
        meta = meta.after(4)
    keys = [name.head(256) for _, name in meta.find(b"keys").after(8).children()]
    data = meta.find(b"ilst", struct.pack(">I", keys.index(key) + 1), b"data")
    (kind,), value = data.unpack(">I"), data.after(8)
    if kind in _INTEGERS:
        return int.from_bytes(value.head(8), signed=True)
    if kind in _FLOATS:
        return value.unpack(_FLOATS[kind])[0]
    return float(value.head(32)) if kind == _TEXT else None
