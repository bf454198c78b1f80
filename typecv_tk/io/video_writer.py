"""Writes frames as an H.264 video."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.images import rgb_bytes
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import PathLike, as_path

_CONTAINERS = (".mp4", ".mov", ".mkv")
# FFmpeg converts RGB by the BT.601 matrix; untagged, players would assume BT.709 for large frames.
_BT601 = 6


def write_video(
    path: PathLike,
    frames: Iterable[ArrayLike],
    *,
    fps: float,
    crf: int = 18,
    comment: str = "",
) -> Path:
    """Write grey, RGB or RGBA frames of one size to an .mp4, .mov or .mkv file, one at a time.

    `crf` runs from 0 (best) to 51 (smallest). The same frames give the same bytes, and the file
    appears whole or not at all. An odd width or height needs 4:4:4 colour, which not every
    player shows.
    """
    target = as_path("path", path)
    checks.choice("path's suffix", target.suffix.lower(), _CONTAINERS)
    rate = Fraction(checks.number("fps", fps, 0.001, 1000)).limit_denominator(1001)
    options = {"crf": str(checks.integer("crf", crf, 0, 51)), "preset": "veryfast"}
    options["x264-params"] = "cpu-independent=1"  # its AVX-512 code varies from run to run
    images = (rgb_bytes(f"frames[{index}]", frame) for index, frame in enumerate(frames))
    first = next(images, None)
    if first is None or first.size == 0:
        raise ValueError("frames is empty: give at least one image")

    target.parent.mkdir(parents=True, exist_ok=True)
    exact = {"fflags": "+bitexact"}
    with replacing(target) as draft, av.open(draft, "w", container_options=exact) as container:
        container.metadata["comment"] = comment
        stream = container.add_stream("libx264", rate, options)
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "yuv444p" if stream.height % 2 or stream.width % 2 else "yuv420p"
        stream.codec_context.colorspace = _BT601
        # The bytes depend on the number of threads, so it must not follow the machine's.
        stream.codec_context.thread_count = 4
        stream.codec_context.thread_type = "FRAME"
        for index, image in enumerate(itertools.chain([first], images)):
            if image.shape != first.shape:
                sizes = f"{image.shape[:2]} but frames[0] is {first.shape[:2]}"
                raise ValueError(f"frames[{index}] is {sizes}: give frames of one size")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return target
