"""A reader's photos or video, in the form that the lessons compute with."""

import itertools
from collections.abc import Sequence

import numpy as np

from typecv_tk import checks, images, read_frames, read_image
from typecv_tk.io.files import PathLike
from typecv_tk.io.recordings import is_path
from typecv_tk.widgets.motion import pictures


def own_frames(
    files: Sequence[PathLike], *, count: int = 2, longest_side: int | None = 640
) -> list[np.ndarray]:
    """The first `count` photos, or frames of one video, as grey floats of about 0..1.

    They are shrunk to `longest_side`, unless that is None. No files give no frames.
    """
    if is_path(files):
        raise ValueError(f"files={files!r}: put it in a list, as [{str(files)!r}]")
    count = checks.integer("count", count, 2)
    source = read_frames(files[0]) if len(files) == 1 else map(read_image, files)
    frames: list[np.ndarray] = []
    for image in itertools.islice(source, count):
        if not frames:
            scale, shape = images.scale_of(image), image.shape[:2]
        if image.shape[:2] != shape:
            sizes = " and ".join(f"{width}×{height}" for height, width in (shape, image.shape[:2]))
            raise ValueError(f"files hold pictures of {sizes}: give pictures of one size")
        grey = pictures.intensities(scale.levels(images.grey("files", image)))
        if longest_side is not None:
            grey = pictures.shrunk(grey, checks.integer("longest_side", longest_side, 64))
        frames.append(grey)
    if len(frames) == 1:
        raise ValueError(f"{files[0]} holds one picture: give two photos, or a video")
    return frames
