"""Small pictures and videos with known content."""

import functools
import struct
from fractions import Fraction

import av
import cv2
import numpy as np

_QUALITY = {
    "libx264": {"crf": "10", "preset": "veryfast"},
    "libx265": {"crf": "10", "preset": "ultrafast", "x265-params": "log-level=none:bframes=0"},
    "libsvtav1": {"crf": "10", "preset": "10"},
}


@functools.cache
def texture(width, height, seed=0):
    """RGB with detail at every scale, most of it in the brightness."""
    rng = np.random.default_rng(seed)

    def layer(cell, channels):
        noise = rng.normal(size=(height // cell + 2, width // cell + 2, channels))
        smooth = cv2.resize(noise, None, fx=cell, fy=cell, interpolation=cv2.INTER_CUBIC)
        return np.atleast_3d(smooth)[:height, :width]

    brightness = sum(layer(cell, 1) for cell in (3, 6, 12, 24))
    return (128 + 20 * brightness + 12 * layer(40, 3)).clip(0, 255).astype(np.uint8)


def pan(offsets, size=(160, 120), seed=0):
    """Views of one wall, each so many pixels along it."""
    wall = texture(max(offsets) + size[0], size[1], seed)
    return [wall[:, x : x + size[0]].copy() for x in offsets]


def zoomed(image, factor):
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, factor)
    return cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_CUBIC)


def difference(a, b):
    """The mean absolute difference of two pictures of one shape."""
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()


def add_track(container, shape, codec="libx264", layout="yuv420p", fps=30, options=None):
    stream = container.add_stream(codec, rate=fps)
    stream.height, stream.width = shape[:2]
    stream.pix_fmt = layout
    stream.codec_context.thread_count = 1
    stream.codec_context.options = _QUALITY.get(codec, {}) | (options or {})
    if codec not in _QUALITY:
        stream.bit_rate = 4_000_000
    return stream


def write_clip(path, images, *, ticks=None, prepare=None, muxer=None, convert=None, **track):
    """Encodes `images`, shown at `ticks` frame periods. `prepare` may change the stream first."""
    with av.open(str(path), "w", container_options=muxer or {}) as container:
        stream = add_track(container, images[0].shape, **track)
        if prepare:
            prepare(stream)
        for image, tick in zip(images, ticks or range(len(images)), strict=True):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image), "rgb48le" if image.dtype == np.uint16 else "rgb24"
            ).reformat(format=stream.pix_fmt, **(convert or {}))
            frame.pts, frame.time_base = tick, Fraction(1, track.get("fps", 30))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def atom(kind, *contents):
    return struct.pack(">I4s", 8 + sum(map(len, contents)), kind) + b"".join(contents)


def add_atom(path, parents, new):
    """Appends to the last of these nested atoms, in a file whose index comes at its end."""
    content = bytearray(path.read_bytes())
    at = content.rindex(b"moov")
    for kind in parents:
        at = content.index(kind, at)
        (size,) = struct.unpack_from(">I", content, at - 4)
        struct.pack_into(">I", content, at - 4, size + len(new))
    content[at - 4 + size : at - 4 + size] = new
    path.write_bytes(content)
    return path


def add_clean_aperture(path, width, height, right=0, down=0):
    ratios = struct.pack(">8i", width, 1, height, 1, int(2 * right), 2, int(2 * down), 2)
    parents = b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"
    return add_atom(path, parents, atom(b"clap", ratios))


def truncate(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    return path
