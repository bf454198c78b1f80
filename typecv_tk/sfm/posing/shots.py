"""Decodes videos side by side, and hands their frames in batches to the calling thread."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from typecv_tk import threads
from typecv_tk.io.decoding import Picture, Video
from typecv_tk.progress import Advance
from typecv_tk.runtime import backend
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.masks import MaskedPicture, masked_pictures
from typecv_tk.sfm.ingest.trims import trimmed
from typecv_tk.sfm.ingest.workers import Workers

# A batch takes a fraction of a second on a CPU, and fills a GPU.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS, MAX_BATCH = 1 << 23, 1 << 27, 256
# Frames that could not be placed wait for a later one that is, in so much memory.
WAITING_PIXELS = 1 << 26
# One is being read, and one tracked in a copy.
_BATCHES_HELD = 3
_DECODER_BYTES_PER_PIXEL = 30


class Shot(NamedTuple):
    """A frame in grey, as large as its keyframes' `finest` and at half their analysis size.

    `used` is its mask. It `lacks_mask` if its video has masks for only a sample of frames.
    """

    frame: int
    time: float
    finest: np.ndarray
    small: np.ndarray
    used: np.ndarray | None = None
    lacks_mask: bool = False
    is_corrupt: bool = False


class Reading(NamedTuple):
    """`take` is given the `wanted` frames of a video, or else all that its trim leaves.
    `finish` is called after the last."""

    video: Input
    file: Path
    keyframe: Frame
    take: Callable[[list[Shot]], object]
    wanted: Collection[int] | None = None
    finish: Callable[[], None] = lambda: None


def small_of(finest: np.ndarray, keyframe: Frame) -> np.ndarray:
    height, width = (max(side // 2, 1) for side in keyframe.grey.shape)
    return cv2.resize(finest, (width, height), interpolation=cv2.INTER_AREA)


def waiting_count(keyframe: Frame) -> int:
    return max(WAITING_PIXELS // keyframe.finest.size, 1)


def read_shots(readings: Sequence[Reading], advance: Advance) -> None:
    """Memory stays within a few batches for each thread, and `advance` counts frames taken."""
    budget = CPU_BATCH_PIXELS if backend() == "cpu" else GPU_BATCH_PIXELS

    def answer(calls: list[Any]) -> list[Any]:
        advance(0)
        return [call() for call in calls]

    workers = Workers(answer)

    def hand_over(reading: Reading, batch: list[Shot]) -> None:
        def take() -> None:
            reading.take([s._replace(small=small) for s, small in zip(batch, smalls, strict=True)])
            advance(len(batch))

        smalls = threads.each(lambda shot: small_of(shot.finest, reading.keyframe), batch)
        workers.ask(take)

    def read(reading: Reading) -> None:
        pixels = reading.keyframe.finest.size
        count = int(np.clip(budget // pixels, 1, MAX_BATCH))
        with Video(reading.file) as video, ThreadPoolExecutor(1, "typecv-relay") as relay:
            per_shot = pixels + video.pixels * bool(reading.video.maskings[0])
            held = (_BATCHES_HELD * count + waiting_count(reading.keyframe)) * per_shot
            held += _DECODER_BYTES_PER_PIXEL * video.pixels
            with workers.reserved(held):
                shots, taken = _shots(video, reading, workers), list[Future]()
                # The next batch is decoded while the last is tracked.
                while batch := list(islice(shots, count)):
                    if taken:
                        taken.pop().result()
                    taken.append(relay.submit(hand_over, reading, batch))
                if taken:
                    taken.pop().result()

    workers.run([partial(read, reading) for reading in readings], lambda n: readings[n].finish())


def _shots(video: Video, reading: Reading, workers: Workers) -> Iterator[Shot]:
    wanted = reading.wanted
    last = None if wanted is None else max(wanted)

    def decoded() -> Iterator[Picture]:
        for picture in video.pictures():
            workers.check()
            reading.keyframe.check_size(picture.size, video.path)
            yield picture
            if picture.index == last:
                return

    for picture in trimmed(decoded(), reading.video.trim):
        if wanted is None or picture.index in wanted:
            yield _shot(picture, reading, workers)


def _shot(picture: Picture, reading: Reading, workers: Workers) -> Shot:
    masked = next(masked_pictures([picture], reading.video.maskings[0], workers.ask), None)
    height, width = reading.keyframe.finest.shape
    finest = (masked or picture).grey((width, height))
    used = masked.used if isinstance(masked, MaskedPicture) else None
    facts = used, masked is None, picture.frame.is_corrupt
    return Shot(picture.index, picture.time, finest, finest, *facts)
