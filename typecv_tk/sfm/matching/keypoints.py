"""Finds the features of the keyframes, less those that would mislead."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from typecv_tk import segments
from typecv_tk.features.descriptors import as_bytes
from typecv_tk.features.sift import extract
from typecv_tk.io.spool import spooled
from typecv_tk.progress import Advance
from typecv_tk.results import result
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.selection import sharpness_of

VIDEO_FEATURES = 4096
PHOTO_FEATURES = 8192
MAX_FEATURES = 32_768
VIEWS_AT_ONCE = 1024
# A keyframe is blurred if it has under these shares of what a good one of its video has.
BLURRED_FEATURE_SHARE, BLURRED_SHARPNESS_SHARE = 0.2, 0.04
# A logo or a timestamp is found again, in the same place, so many keyframes away.
BURNT_IN_STEPS = 4
# A video is searched throughout only if one of a few probes finds so many such features.
BURNT_IN_PROBES, MIN_BURNT_IN = 3, 10
# The distance within which two descriptors, of length 512, are of one thing.
SAME_DESCRIPTOR = 220
# A surround, such as a circular fisheye's, stays under this grey in every frame. It is sought at
# every so many pixels, and features keep so many of those cells away from it.
SURROUND_GREY, SURROUND_STEP_PX, SURROUND_MARGIN = 16, 4, 2


class Pictures(NamedTuple):
    """One source's views in grey, each with flags for the pixels to use, or None for all.

    `names` are for messages.
    """

    greys: Sequence[np.ndarray]
    masks: Sequence[np.ndarray | None]
    is_video: bool
    names: Sequence[str] = ()

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> "Pictures":
        greys, masks = [frame.grey for frame in frames], [frame.used() for frame in frames]
        return cls(greys, masks, frames[0].index is not None, list(map(name_of, frames)))


class ViewFeatures(NamedTuple):
    """One view's features, in analysis pixels."""

    pixels: np.ndarray
    descriptors: np.ndarray

    def without(self, gone: np.ndarray) -> "ViewFeatures":
        """Less the features flagged."""
        if not gone.any():
            return self
        return ViewFeatures(self.pixels[~gone], spooled(self.descriptors[~gone]))


@result
class Keypoints:
    """The features of all views, numbered throughout; view v's begin at `offsets[v]`."""

    offsets: np.ndarray
    pixels: np.ndarray
    descriptors: Sequence[np.ndarray]

    @classmethod
    def of(cls, features: Sequence[ViewFeatures]) -> "Keypoints":
        pixels, descriptors = zip(*features, strict=True)
        return cls(segments.offsets_of(list(map(len, pixels))), np.concatenate(pixels), descriptors)

    def __getitem__(self, view: int) -> ViewFeatures:
        return ViewFeatures(self.pixels_of(view), self.descriptors[view])

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    def pixels_of(self, view: int) -> np.ndarray:
        return self.pixels[self.offsets[view] : self.offsets[view + 1]]

    def without_views(self, gone: np.ndarray) -> "Keypoints":
        """With no features in the views flagged."""
        if not gone.any():
            return self
        ends = enumerate(np.where(gone, 0, self.counts))
        return Keypoints.of([ViewFeatures(*(part[:end] for part in self[v])) for v, end in ends])

    def places_in(self, views: np.ndarray) -> "Keypoints":
        """Those of some views, without their descriptors."""
        offsets, rows = segments.select(self.offsets, views)
        return Keypoints(offsets, self.pixels.take(rows, axis=0), ())


def name_of(frame: Frame) -> str:
    return frame.file.name + ("" if frame.index is None else f", frame {frame.index}")


def as_complex(pixels: np.ndarray) -> np.ndarray:
    """Float32 (x, y) as x + iy, in the same memory, which NumPy indexes far faster."""
    return pixels.view(np.complex64).ravel()


def find_features(
    sources: Sequence[Pictures], max_features: int | None, advance: Advance
) -> list[list[ViewFeatures]]:
    """For each view of each source."""
    found = {}
    for videos, default in ((True, VIDEO_FEATURES), (False, PHOTO_FEATURES)):
        chosen = [number for number, source in enumerate(sources) if source.is_video == videos]
        every_grey = [grey for number in chosen for grey in sources[number].greys]
        every_mask = [mask for number in chosen for mask in sources[number].masks]
        features = _extracted(every_grey, every_mask, max_features or default, advance)
        for number in chosen:
            views = [next(features) for _ in sources[number].greys]
            found[number] = cleaned(views, sources[number])
    return [found[number] for number in range(len(sources))]


def _extracted(
    greys: Sequence[np.ndarray], masks: Sequence[np.ndarray | None], most: int, advance: Advance
) -> Iterator[ViewFeatures]:
    """A batch at a time, so that one's descriptors can go to disk before the next is found."""
    for first in range(0, len(greys), VIEWS_AT_ONCE):
        batch = slice(first, first + VIEWS_AT_ONCE)
        for found in extract(greys[batch], most, advance, masks[batch]):
            yield ViewFeatures(found.points, spooled(found.descriptors))


def cleaned(views: list[ViewFeatures], source: Pictures) -> list[ViewFeatures]:
    """A source's features, less those that would mislead."""
    # The paint over a masked corner must not disguise a black surround.
    pictures = zip(source.greys, source.masks, strict=True)
    seen = [grey if used is None else grey * used for grey, used in pictures]
    return (without_misleading if source.is_video else _without_surround)(views, seen)


def without_misleading(
    video: list[ViewFeatures], greys: Sequence[np.ndarray]
) -> list[ViewFeatures]:
    """A video's features without those of a black surround, a blurred frame or a logo."""
    return _without_burnt_in(_without_blurred(_without_surround(video, greys), greys))


def _without_surround(views: list[ViewFeatures], greys: Sequence[np.ndarray]) -> list[ViewFeatures]:
    """Drops those on the rim of a black surround, which stays put and looks the same all round."""
    kept = list(views)
    for shape in {grey.shape for grey in greys}:
        own = [view for view, grey in enumerate(greys) if grey.shape == shape]
        corners = np.s_[:: max(shape[0] - 1, 1), :: max(shape[1] - 1, 1)]
        if any(greys[view][corners].max() >= SURROUND_GREY for view in own):
            continue
        cells = np.s_[::SURROUND_STEP_PX, ::SURROUND_STEP_PX]
        dark = np.max([greys[view][cells] for view in own], axis=0) < SURROUND_GREY
        labels = cv2.connectedComponents(dark.view(np.uint8))[1]
        surround = dark & np.isin(labels, labels[[0, 0, -1, -1], [0, -1, 0, -1]])
        near = cv2.dilate(
            surround.view(np.uint8), np.ones((2 * SURROUND_MARGIN + 1,) * 2, np.uint8)
        )
        for view in own:
            x, y = (views[view].pixels / SURROUND_STEP_PX).astype(int).T
            kept[view] = views[view].without(near[y, x] > 0)
    return kept


def _without_blurred(video: list[ViewFeatures], greys: Sequence[np.ndarray]) -> list[ViewFeatures]:
    """A heavy blur moves every feature, and the pose with them, so such a keyframe keeps none."""
    counts = np.array([len(view.pixels) for view in video])
    good = np.argsort(counts, kind="stable")[3 * len(video) // 4]
    kept = list(video)
    for view in np.flatnonzero(counts < BLURRED_FEATURE_SHARE * counts[good]).tolist():
        if sharpness_of(greys[view]) < BLURRED_SHARPNESS_SHARE * sharpness_of(greys[good]):
            kept[view] = ViewFeatures(video[view].pixels[:0], video[view].descriptors[:0])
    return kept


def _without_burnt_in(video: list[ViewFeatures]) -> list[ViewFeatures]:
    """Drops what stays put while most of the picture moves on."""
    burnt = [np.zeros(len(view.pixels), bool) for view in video]
    steps = min(BURNT_IN_STEPS, len(video) // 2)
    starts = range(len(video) - steps if steps else 0)
    probes = starts[:: 1 + len(starts) // BURNT_IN_PROBES]
    if all(len(_in_place(video[a], video[a + steps])[0]) < MIN_BURNT_IN for a in probes):
        return video
    for a in starts:
        for view, same in zip((a, a + steps), _in_place(video[a], video[a + steps]), strict=True):
            if len(same) and 2 * len(same) < len(video[view].pixels):
                # A point with two angles is two features.
                places = as_complex(video[view].pixels)
                burnt[view] |= np.isin(places, places[same])
    return list(map(ViewFeatures.without, video, burnt))


def _in_place(a: ViewFeatures, b: ViewFeatures) -> tuple[np.ndarray, np.ndarray]:
    """The features of two views that lie within about half a pixel, and look the same."""
    corners, nearest = a.pixels.astype(np.int32), (b.pixels + 0.5).astype(np.int32)
    width, height = np.vstack([corners, nearest, (0, 0)]).max(axis=0) + 2
    grid = np.full(width * height, -1, np.int16)
    for step in (0, 1, width, width + 1):
        grid[corners[:, 1] * width + corners[:, 0] + step] = np.arange(len(corners))
    found = grid[nearest[:, 1] * width + nearest[:, 0]]
    in_b = np.flatnonzero(found >= 0)
    ours, theirs = as_bytes(a.descriptors[found[in_b]]), as_bytes(b.descriptors[in_b])
    differences = ours.astype(np.float32) - theirs
    in_b = in_b[np.einsum("ij,ij->i", differences, differences) < SAME_DESCRIPTOR**2]
    return found[in_b], in_b
