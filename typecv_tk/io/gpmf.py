"""The GPS fixes in a GoPro's metadata track, whose format is called GPMF."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from av.stream import Discard

from typecv_tk.io.decoding import open_container
from typecv_tk.io.faults import blamed_on
from typecv_tk.io.fixes import Fix

SIGMA_M_PER_DILUTION = 1.5
_HEADER = struct.Struct(">4scBH")
# GPMF's letters for types, as `struct` spells them.
_TYPES = bytes.maketrans(b"sSlLjJ", b"hHiIqQ")
_NESTED, _MIXED = b"\0", b"?"
_FLAT_LOCK, _FULL_LOCK = 2, 3

_Stream = dict[bytes, tuple[bytes, bytes]]


def read_track(video: Path) -> list[Fix] | None:
    """Timed as the video's frames are, or None without such a track."""
    with open_container(video) as container, blamed_on(video, "it is damaged"):
        tracks = [s for s in container.streams.data if "GoPro MET" in str(s.metadata)]
        if not tracks:
            return None
        for stream in container.streams:
            stream.discard = Discard.default if stream is tracks[0] else Discard.all
        tick_s = float(tracks[0].time_base or 0)
        return [
            fix
            for packet in container.demux(tracks[0])
            if packet.pts is not None
            for fix in fixes_in(bytes(packet), packet.pts * tick_s, (packet.duration or 0) * tick_s)
        ]


def fixes_in(payload: bytes, start_s: float, duration_s: float) -> list[Fix]:
    """Those with a lock, of the best GPS stream in one packet. They are spread over its time."""
    streams = [
        {key: (kind, value) for key, kind, value in _entries(stream)}
        for device in _nested(payload, b"DEVC")
        for stream in _nested(device, b"STRM")
    ]
    keys = b"GPS9", b"GPS5", b"GPRI"
    rows = next((_rows(own, key) for key in keys for own in streams if key in own), [])
    fixes = (
        Fix(
            latitude,
            longitude,
            height_m if lock >= _FULL_LOCK else None,
            SIGMA_M_PER_DILUTION * max(dilution, 1),
            start_s + duration_s * number / len(rows),
        )
        for number, (latitude, longitude, height_m, dilution, lock) in enumerate(rows)
        if lock >= _FLAT_LOCK
    )
    return [fix for fix in fixes if fix.is_on_earth]


def _rows(stream: _Stream, key: bytes) -> list[list[float]]:
    """Latitude, longitude, height, dilution of precision and lock."""
    scales = _numbers(stream, b"SCAL")
    values = _numbers(stream, key).reshape(-1, len(scales)) / scales
    if key == b"GPS9":
        return values[:, [0, 1, 2, 7, 8]].tolist()
    if key == b"GPRI":  # from the Karma drone
        return values[:, [1, 2, 3, 4, 8]].tolist()
    quality = [_numbers(stream, b"GPSP")[0] / 100, _numbers(stream, b"GPSF")[0]]
    return [[*place, *map(float, quality)] for place in values[:, :3].tolist()]


def _numbers(stream: _Stream, key: bytes) -> np.ndarray:
    kind, value = stream[key]
    layout = stream[b"TYPE"][1].rstrip(b"\0") if kind == _MIXED else kind
    return np.array(list(struct.iter_unpack(b">" + layout.translate(_TYPES), value)), float).ravel()


def _nested(data: bytes, wanted: bytes) -> Iterator[bytes]:
    return (value for key, kind, value in _entries(data) if (key, kind) == (wanted, _NESTED))


def _entries(data: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each has a key, a type, a size and a count, and then its value, padded to four bytes."""
    start = 0
    while start + _HEADER.size <= len(data):
        key, kind, size, count = _HEADER.unpack_from(data, start)
        start += _HEADER.size
        yield key, kind, data[start : start + size * count]
        start += -(-size * count // 4) * 4
