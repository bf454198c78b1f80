"""Reads every input into the frames that the reconstruction works on."""

import contextlib
import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from typecv_tk import checks
from typecv_tk.errors import InputError
from typecv_tk.io.decoding import Picture, Video
from typecv_tk.io.files import reason_of, unreadable
from typecv_tk.io.fixes import Fix, table_of
from typecv_tk.io.photos import read_photo
from typecv_tk.io.spool import spooled
from typecv_tk.results import result
from typecv_tk.runtime import backend
from typecv_tk.sfm.ingest import masks
from typecv_tk.sfm.ingest.inputs import NO_ACCESS, NO_FILE, Input, Trim
from typecv_tk.sfm.ingest.masks import Mask, MaskedPicture, MaskError, Masking
from typecv_tk.sfm.ingest.motion import measure_motion
from typecv_tk.sfm.ingest.selection import KeyframeSelector, fitted
from typecv_tk.sfm.ingest.thinning import HELD_PER_KEPT, thinned
from typecv_tk.sfm.ingest.trims import trimmed
from typecv_tk.sfm.ingest.workers import Workers

VIDEO_EDGE = 640
PHOTO_EDGE = 1600
# Tracks are refined in a larger picture, whose memory and time these bound.
DETAIL_EDGE, MIN_DETAIL_ZOOM, MAX_DETAIL_ZOOM = 1280, 1.2, 2
# What may be a panorama, with five times the field of view, keeps a picture larger by this much.
PANORAMA_DETAIL_ZOOM, PANORAMA_DETAIL_EDGE = 3, 3200

# Memory while a file is read: a video's decoder and selector hold some thirty frames between them.
_VIDEO_BYTES_PER_PIXEL = 80
_PHOTO_BYTES_PER_PIXEL = 16
_MASK_BYTES_PER_PIXEL = 30
# On Vulkan a measurement of any size stops every reader for some milliseconds.
_VULKAN_PATIENCE_S = 0.01


@dataclass(frozen=True)
class KeyframeOptions:
    """How frames are chosen and sized; docs/inputs.md explains each setting."""

    sample_fps: float = 4
    analysis_edge: int | None = None
    min_shift: float = 0.04
    min_gap_s: float = 0.2
    max_gap_s: float = 0.5
    max_keyframes_per_video: int = 60

    def __post_init__(self) -> None:
        edge, cap = self.analysis_edge, self.max_keyframes_per_video
        clean = {
            "sample_fps": checks.positive("sample_fps", self.sample_fps),
            "analysis_edge": None if edge is None else checks.integer("analysis_edge", edge, 32),
            "min_shift": checks.number("min_shift", self.min_shift, 0, 1),
            "min_gap_s": checks.number("min_gap_s", self.min_gap_s, 0),
            "max_gap_s": checks.positive("max_gap_s", self.max_gap_s),
            "max_keyframes_per_video": checks.integer("max_keyframes_per_video", cap, 2),
        }
        if self.min_gap_s > self.max_gap_s:
            raise ValueError(
                f"min_gap_s={self.min_gap_s!r} is above max_gap_s={self.max_gap_s!r}: "
                "lower the first or raise the second"
            )
        for name, value in clean.items():
            object.__setattr__(self, name, value)


@result
class Frame:
    """A keyframe or a photo; `index` and `time` are None for a photo.

    `coarse` is the whole upright picture in grey, area-averaged from `source_size` (width, height),
    and `thumbnail` is the same in RGB at half of that. `key` is the hash of `coarse`. `detail` is a
    larger one, if the source has it to give; a frame that `is_wide` is analysed at that size.
    `content` is the hash of the file. Metadata gives `focal_ratio`, the focal length over the long
    side; `lens`, which names a photo's camera and zoom; and `is_panorama`. What its `mask`
    hides is painted over in all its pictures, and the mask counts in its `key`. `fix` is where
    GPS says that it was taken.
    """

    file: Path
    index: int | None
    time: float | None
    key: str
    coarse: np.ndarray
    thumbnail: np.ndarray
    source_size: tuple[int, int]
    focal_ratio: float | None
    lens: str
    content: str = ""
    detail: np.ndarray | None = None
    is_panorama: bool = False
    is_wide: bool = False
    mask: Mask | None = None
    fix: Fix | None = None

    @property
    def grey(self) -> np.ndarray:
        """The picture at the analysis size."""
        return self.finest if self.is_wide else self.coarse

    @property
    def finest(self) -> np.ndarray:
        return self.coarse if self.detail is None else self.detail

    def spooled(self) -> "Frame":
        """With its pictures in a file, if memory is full."""
        detail = None if self.detail is None else spooled(self.detail)
        return replace(
            self, coarse=spooled(self.coarse), thumbnail=spooled(self.thumbnail), detail=detail
        )

    def check_size(self, size: tuple[int, ...], file: Path) -> None:
        """Of its picture as read again from `file`. Early releases ignored a MOV's crop."""
        if size != self.source_size:
            raise unreadable(file, "it was mapped without its crop: reconstruct it anew")

    def used(self) -> np.ndarray | None:
        """Flags for the pixels of `grey` that its mask leaves, if it has one."""
        return masks.shrunk(self.mask.pixels(), self.grey.shape) if self.mask else None


@result
class Footage:
    """What one input gave: `frames` out of the `frame_count` read, and what went wrong.

    A problem with a photo names its file. No other problem holds a name. A video's GPS log
    has a `log_problem` if it cannot be read, and a `log_note` if it leaves keyframes without a fix.
    """

    frames: tuple[Frame, ...]
    problems: tuple[str, ...]
    frame_count: int
    log_problem: str = ""
    log_note: str = ""

    def id_for(self, source: Input) -> str:
        """The id of the input that gave it, with what its masks and its trim left."""
        if not source.trim and not any(frame.mask for frame in self.frames):
            return source.content_id
        keys = "".join(frame.key for frame in self.frames)
        return f"{source.content_id}+{hashlib.sha256(keys.encode()).hexdigest()[:16]}"


def read_footage(
    inputs: Sequence[Input], options: KeyframeOptions, advance: Callable[[int], None]
) -> list[Footage]:
    """The footage of each input. `advance(1)` is called on this thread as each one is finished."""

    def answer(questions: list[Any]) -> list[Any]:
        """Each is a pair of thumbnails, or a call of the user's, which may not be thread-safe."""
        advance(0)  # a chance to cancel within a long video
        pairs = [question for question in questions if not callable(question)]
        motions = iter(measure_motion(pairs) if pairs else ())
        return [question() if callable(question) else next(motions) for question in questions]

    workers = Workers(answer, _VULKAN_PATIENCE_S if backend() == "vulkan" else 0)

    def reader(source: Input) -> Callable[..., Footage]:
        return partial(_read_video, trim=source.trim) if source.kind == "video" else _read_photo

    owners = [source for source in inputs for _ in source.files]
    jobs = [
        partial(reader(source), file, content, masking, options, workers)
        for source in inputs
        for file, content, masking in zip(source.files, source.hashes, source.maskings, strict=True)
    ]
    unread = Counter(owners)

    def finished(job: int) -> None:
        unread[owners[job]] -= 1
        advance(0 if unread[owners[job]] else 1)

    parts = iter(workers.run(jobs, finished))
    return [
        next(parts) if source.kind == "video" else _album([next(parts) for _ in source.files])
        for source in inputs
    ]


def read_footage_on_worker(
    inputs: Sequence[Input], options: KeyframeOptions, advance: Callable[[int], None]
) -> list[Footage]:
    """A file that another machine lacks is a fault of the cluster, not an unreadable input."""
    for source in inputs:
        for file, content in zip(source.files, source.hashes, strict=True):
            if content not in (NO_FILE, NO_ACCESS) and not os.access(file, os.R_OK):
                raise InputError(
                    f"{file} is not on the worker: every worker must read it at that path"
                )
    return read_footage(inputs, options, advance)


def _read_video(
    file: Path,
    content: str,
    masking: Masking,
    options: KeyframeOptions,
    workers: Workers,
    trim: Trim | None,
) -> Footage:
    is_read_whole = False
    selector = KeyframeSelector(
        analysis_edge=options.analysis_edge or VIDEO_EDGE,
        measure=workers.ask,
        sample_fps=options.sample_fps,
        min_shift=options.min_shift,
        min_gap_s=options.min_gap_s,
        max_gap_s=options.max_gap_s,
    )

    def decoded(video: Video) -> Iterator[Picture]:
        nonlocal is_read_whole
        for picture in video.pictures():
            workers.check()
            yield picture
        is_read_whole = True

    try:
        with Video(file) as video, workers.reserved(_reading_bytes(video, masking, options)):
            sound = (own for own in trimmed(decoded(video), trim) if not own.frame.is_corrupt)
            steps = selector.keyframes(masks.masked_pictures(sound, masking, workers.ask))
            keyframes = (
                (_keyframe(chosen, selector.analysed(chosen), video, content), motion)
                for chosen, motion in steps
            )
            frames = thinned(keyframes, options.max_keyframes_per_video)
            problems = video.problems() if is_read_whole else video.damage()
            if trim and not frames and not problems:
                raise ValueError(
                    f"trim leaves no frame of {file.name} from {trim}: give seconds that it has"
                )
            if is_read_whole and not problems:
                masks.check_frame_numbers(masking, file, video.frame_count)
            return Footage(tuple(map(Frame.spooled, frames)), problems, video.frame_count)
    except MaskError:
        raise
    except InputError as error:
        return Footage((), (reason_of(error, file),), 0)


def _reading_bytes(video: Video, masking: Masking, options: KeyframeOptions) -> int:
    """For the decoder and the selector, and for the keyframes that thinning will drop again."""
    cap, samples = options.max_keyframes_per_video, video.promised_end_s * options.sample_fps
    surplus = np.clip(samples or np.inf, cap, HELD_PER_KEPT * cap) - cap
    edge = max(options.analysis_edge or VIDEO_EDGE, DETAIL_EDGE)
    per_pixel = _VIDEO_BYTES_PER_PIXEL + _MASK_BYTES_PER_PIXEL * bool(masking)
    return per_pixel * video.pixels + int(surplus * min(video.pixels, edge**2))


def _keyframe(chosen: Picture, grey: np.ndarray, video: Video, content: str) -> Frame:
    detail_size = _detail_size(chosen.size, max(grey.shape), DETAIL_EDGE)
    grey = grey.copy()  # out of FFmpeg's memory
    used = chosen.used if isinstance(chosen, MaskedPicture) else None
    return Frame(
        file=video.path,
        index=chosen.index,
        time=chosen.time,
        key=_key(grey, used),
        coarse=grey,
        thumbnail=chosen.rgb(_halved((grey.shape[1], grey.shape[0]))),
        source_size=chosen.size,
        focal_ratio=video.focal_ratio,
        lens="",
        content=content,
        detail=detail_size and chosen.grey(detail_size).copy(),
        is_panorama=chosen.converter.is_panorama and has_panorama_shape(chosen.size),
        mask=None if used is None else Mask.of(used),
    )


def _detail_size(source_size: tuple[int, int], edge: int, limit: int) -> tuple[int, int] | None:
    if has_panorama_shape(source_size):
        size = fitted(source_size, min(PANORAMA_DETAIL_ZOOM * edge, PANORAMA_DETAIL_EDGE))
    else:
        size = fitted(source_size, min(MAX_DETAIL_ZOOM * edge, limit))
    return size if max(size) >= MIN_DETAIL_ZOOM * edge else None


def has_panorama_shape(size: tuple[int, int]) -> bool:
    return abs(size[0] - 2 * size[1]) <= 2


def _read_photo(
    file: Path, content: str, masking: Masking, options: KeyframeOptions, workers: Workers
) -> Footage:
    with contextlib.ExitStack() as held:

        def reserve(pixels: int) -> None:
            held.enter_context(workers.reserved(_PHOTO_BYTES_PER_PIXEL * pixels))

        try:
            photo = read_photo(file, reserve)
        except InputError as error:
            return Footage((), (f"{file.name}: {reason_of(error, file)}",), 0)
        facts: dict[str, Any] = {"focal_ratio": photo.focal_ratio, "lens": photo.lens}
        facts |= {"content": content, "fix": photo.fix}
        facts["is_panorama"] = photo.is_panorama and has_panorama_shape(photo.pixels.shape[1::-1])
        rgb = photo.rgb
        used = masks.photo_mask(masking, file, rgb, photo.opaque, workers.ask)
        frame = frame_of(rgb, options.analysis_edge or PHOTO_EDGE, used, file=file, **facts)
        return Footage((frame.spooled(),), (), 1)


def frame_of(rgb: np.ndarray, edge: int, used: np.ndarray | None = None, **facts: Any) -> Frame:
    """An upright picture, shrunk to `edge`, with the other fields of a `Frame` that are known."""
    source_size = rgb.shape[1], rgb.shape[0]
    size = fitted(source_size, edge)

    def shrunk(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return masks.painted(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), used)

    whole = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    grey, detail_size = shrunk(whole, size), _detail_size(source_size, max(size), limit=0)
    unknown: dict[str, Any] = {"index": None, "time": None, "focal_ratio": None, "lens": ""}
    return Frame(
        key=_key(grey, used),
        coarse=grey,
        thumbnail=shrunk(rgb, _halved(size)),
        source_size=source_size,
        detail=detail_size and shrunk(whole, detail_size),
        mask=None if used is None else Mask.of(used),
        **unknown | facts,
    )


def _album(parts: list[Footage]) -> Footage:
    """The photos in the order of their keys. Of equal ones, that with the most EXIF is kept."""

    def rank(frame: Frame) -> tuple[object, ...]:
        metadata = frame.focal_ratio or 0, frame.lens, frame.source_size
        fix = table_of(filter(None, [frame.fix])).tobytes()
        return frame.key, metadata, _key(frame.thumbnail), fix

    photos = sorted((frame for part in parts for frame in part.frames), key=rank)
    problems = sorted(problem for part in parts for problem in part.problems)
    distinct = {frame.key: frame for frame in photos}
    return Footage(tuple(distinct.values()), tuple(problems), len(photos))


def _halved(size: tuple[int, int]) -> tuple[int, int]:
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def _key(image: np.ndarray, used: np.ndarray | None = None) -> str:
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(image.data)
    if used is not None:
        digest.update(np.packbits(used).data)
    return digest.hexdigest()
