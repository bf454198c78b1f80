"""Reads the views' files again, and redraws them as their pinholes."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress, islice
from pathlib import Path

import cv2
import numpy as np

from typecv_tk.io.photos import read_photo
from typecv_tk.io.shelf import Shelf
from typecv_tk.io.video import read_pictures
from typecv_tk.progress import Advance
from typecv_tk.sfm.dense.pinholes import Pinholes
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.masks import painted
from typecv_tk.threads import core_count

MAX_THREADS = 8
# A redrawn pixel under this grey in its mask has some of what is hidden in it.
MASK_WHITE = 250


def shelve_pictures(
    pinholes: Pinholes,
    frames: Sequence[Frame],
    files: Mapping[str, Path],
    colors: Shelf,
    greys: Shelf,
    advance: Advance,
) -> None:
    """Each pinhole gets a picture in RGB, and one in grey in which 0 means masked."""

    def shelve(view: int, rgb: np.ndarray | None) -> None:
        frame, file = frames[view], files[frames[view].content]
        picture = read_photo(file).rgb if rgb is None else rgb
        frame.check_size(picture.shape[1::-1], file)
        if frame.mask:  # as a fourth channel, which is redrawn with the rest
            used = frame.mask.pixels()
            picture = np.dstack([painted(picture, used), used * np.uint8(255)])
        parts = pinholes.undistortion.redrawn(view, picture)
        for number, part in zip(pinholes.of_view(view), parts, strict=True):
            small = cv2.resize(part, pinholes.sizes[number].tolist(), interpolation=cv2.INTER_AREA)
            grey = np.maximum(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), 1)
            if frame.mask:
                grey[small[..., 3] < MASK_WHITE] = 0
            colors[number], greys[number] = small[..., :3], grey

    threads = min(MAX_THREADS, core_count())
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[None]] = deque()
        for view, rgb in _decoded(frames, files, pool, threads):
            pending.append(pool.submit(shelve, view, rgb))
            if len(pending) > threads:
                pending.popleft().result()
                advance(1)
        for task in pending:
            task.result()
            advance(1)


def _decoded(
    frames: Sequence[Frame], files: Mapping[str, Path], pool: ThreadPoolExecutor, at_once: int
) -> Iterator[tuple[int, np.ndarray | None]]:
    """Each view with its frame, from several videos side by side. A photo is left to be read."""
    videos: dict[Path, list[int]] = defaultdict(list)
    for view, frame in sorted(enumerate(frames), key=lambda own: own[1].index or 0):
        if frame.index is None:
            yield view, None
        else:
            videos[files[frame.content]].append(view)

    def read(file: Path) -> Iterator[tuple[int, np.ndarray]]:
        pictures = read_pictures(file, [frames[view].index or 0 for view in videos[file]])
        yield from zip(videos[file], (picture.rgb() for picture in pictures), strict=True)

    waiting = map(read, videos)
    readers = list(islice(waiting, at_once))
    while readers:
        found = list(pool.map(lambda reader: next(reader, None), readers))
        yield from filter(None, found)
        readers = list(compress(readers, found))
        readers += islice(waiting, at_once - len(readers))
