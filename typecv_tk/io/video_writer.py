"""Writes frames as an H.264 video."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.images import rgb_bytes, type_span
from typecv_tk.io.colour_matrices import BT601
from typecv_tk.io.decoding import open_container
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.sound import Sound

SUFFIXES = (".mp4", ".mov", ".mkv")


class Original(NamedTuple):
    """The video whose timing and sound a copy keeps."""

    path: Path
    time_base: Fraction  # the seconds in a tick of its clock
    times: Sequence[float]  # when each frame is shown, and then when the last one ends


def write_video(
    path: PathLike,
    frames: Iterable[ArrayLike],
    *,
    fps: float,
    crf: int = 18,
    comment: str = "",
    original: Original | None = None,
) -> Path:
    """Write grey, RGB or RGBA frames of one size to an .mp4, .mov or .mkv file, one at a time.

    `crf` runs from 0 (best) to 51 (smallest). The same frames give the same bytes, and the file
    appears whole or not at all. An odd width or height needs 4:4:4 colour, which not every
    player shows. With an `original`, `fps` is only the nominal rate.
    """
    target = as_path("path", path)
    checks.choice("path's suffix", target.suffix.lower(), SUFFIXES)
    most_fps = math.inf if original else 1000  # MKV counts time in milliseconds
    rate = Fraction(checks.number("fps", fps, 0.001, most_fps)).limit_denominator(1001)
    options = {"crf": str(checks.integer("crf", crf, 0, 51)), "preset": "veryfast"}
    options["x264-params"] = "cpu-independent=1"  # its AVX-512 code varies from run to run
    images = _images(frames)
    first = next(images, None)
    if first is None or first.size == 0:
        raise ValueError("frames is empty: give at least one image")

    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft, contextlib.ExitStack() as files:
        exact = {"fflags": "+bitexact"}
        container = files.enter_context(av.open(draft, "w", container_options=exact))
        container.metadata["comment"] = comment
        stream = container.add_stream("libx264", rate, options)
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "yuv444p" if stream.height % 2 or stream.width % 2 else "yuv420p"
        # FFmpeg converts RGB by this matrix; untagged, large frames would be taken for BT.709.
        stream.codec_context.colorspace = BT601
        # The bytes depend on the number of threads, so it must not follow the machine's.
        stream.codec_context.thread_count = 4
        stream.codec_context.thread_type = "FRAME"
        ticks: list[int] = []
        tick_s, sound = 1 / rate, None
        if original:
            source = files.enter_context(open_container(original.path))
            start_s = min((source.start_time or 0) / av.time_base, original.times[0])
            tick_s, ticks = _ticks(original, start_s)
            sound = Sound(source, container, start_s)
        stream.codec_context.time_base = tick_s
        durations = {start: end - start for start, end in itertools.pairwise(ticks)}

        def write(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations.get(packet.pts or 0, packet.duration)
                if sound:
                    sound.write_until(float((packet.dts or 0) * tick_s))
                container.mux(packet)

        for index, image in enumerate(itertools.chain([first], images)):
            if image.shape != first.shape:
                sizes = f"{image.shape[:2]} but frames[0] is {first.shape[:2]}"
                raise ValueError(f"frames[{index}] is {sizes}: give frames of one size")
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = ticks[index] if ticks else index, tick_s
            write(frame)
        write(None)
        if sound:
            sound.write_until(math.inf)
    return target


def _images(frames: Iterable[ArrayLike]) -> Iterator[np.ndarray]:
    """Bytes by the frames' type alone, since scaling each to its own values would flicker."""
    for index, frame in enumerate(frames):
        image = checks.image(f"frames[{index}]", frame)
        yield rgb_bytes("frame", image, type_span(image.dtype))


def _ticks(original: Original, start_s: float) -> tuple[Fraction, list[int]]:
    """The longest tick that keeps the times exact, and the times in such ticks."""
    ticks = np.rint(np.subtract(original.times, start_s) / float(original.time_base)).astype(int)
    order = np.arange(len(ticks))
    ticks = np.maximum.accumulate(ticks - order) + order  # no two frames may share a tick
    step = int(np.gcd.reduce(ticks))
    return step * original.time_base, (ticks // step).tolist()
