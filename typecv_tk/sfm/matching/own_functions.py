"""The user's own detector, matcher and choice of pairs, and the checks on what they return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from typecv_tk import checks
from typecv_tk.progress import Advance
from typecv_tk.results import result
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.matching.keypoints import MAX_FEATURES, Pictures, ViewFeatures, cleaned

# How far a descriptor reaches is unknown, so features keep this far from what a mask hides.
MASK_MARGIN_PX = 16


@dataclass(frozen=True, eq=False)
class OwnFunction:
    """A function given as the setting `name`, or None in a loaded result, since none is saved.

    No two are equal: the same function may do something else by the time that it is given again.
    """

    name: str
    function: Callable[..., Any] | None

    def require(self) -> Callable[..., Any]:
        if self.function is None:
            raise ValueError(
                f"{self.name} was a function of your own, which is not saved: give {self.name}="
                " again"
            )
        return self.function

    def __call__(self, subject: str, clean: Callable[[Any], Any], *arguments: object) -> Any:
        """What the function returns for its `subject`, once `clean` has checked it."""
        function = self.require()
        try:
            returned = function(*arguments)
        except Exception as error:
            error.add_note(f"raised by the function given as {self.name}=, for {subject}")
            raise
        try:
            return clean(returned)
        except ValueError as error:
            raise ValueError(f"what {self.name} returned for {subject}: {error}") from None


@result
class Described:
    """What a matcher gets of a view: `points` (N, 2) in a picture of `size`, and `descriptors`."""

    points: np.ndarray
    descriptors: np.ndarray
    size: tuple[int, int]
    name: str


@result
class Pairable:
    """What `pairs` gets of a keyframe. `source` is its input's label, and `image` is in grey."""

    index: int
    source: str
    name: str
    frame: int | None
    time: float | None
    image: np.ndarray = field(repr=False)


def find_own_features(
    sources: Sequence[Pictures], detector: OwnFunction, max_features: int | None, advance: Advance
) -> list[list[ViewFeatures]]:
    """As `find_features`, by the user's function."""

    def detect(grey: np.ndarray, used: np.ndarray | None, name: str) -> ViewFeatures:
        found = detector(name, lambda returned: _features(returned, grey.shape), grey.copy())
        if used is not None:
            clearance_px = cv2.distanceTransform(used.view(np.uint8), cv2.DIST_L2, 3)
            x, y = np.rint(found.pixels).astype(int).T
            found = ViewFeatures(*(part[clearance_px[y, x] > MASK_MARGIN_PX] for part in found))
        if max_features is None and len(found.pixels) > MAX_FEATURES:
            raise ValueError(
                f"features returned {len(found.pixels):,} points for {name}, and the limit is"
                f" {MAX_FEATURES:,}: return fewer, or give max_features to keep the first"
            )
        advance(1)
        return ViewFeatures(*(part[:max_features] for part in found))

    def of_source(source: Pictures) -> list[ViewFeatures]:
        return cleaned(alike(list(map(detect, source.greys, source.masks, source.names))), source)

    return list(map(of_source, sources))


def alike(views: Sequence[ViewFeatures]) -> list[ViewFeatures]:
    """With one kind of descriptor throughout, which the views without any take on too."""
    kinds = {(v.descriptors.shape[1], v.descriptors.dtype.name) for v in views if len(v.pixels)}
    if len(kinds) > 1:
        named = " and ".join(f"{length} × {dtype}" for length, dtype in sorted(kinds))
        raise ValueError(
            f"features gave descriptors of {named}: all the views of a result need one kind"
        )
    if not kinds:
        return [ViewFeatures(v.pixels, views[0].descriptors) for v in views]
    ((length, dtype),) = kinds
    none = np.zeros((0, length), dtype)
    return [v if len(v.pixels) else ViewFeatures(v.pixels, none) for v in views]


def match_by(
    matcher: OwnFunction, views: Mapping[int, Described], pairs: np.ndarray, advance: Advance
) -> list[np.ndarray]:
    """The matches of each pair. A view with under two features has none, and is not asked about."""

    def match(a: Described, b: Described) -> np.ndarray:
        counts = len(a.points), len(b.points)
        if min(counts) < 2:
            return np.zeros((0, 2), int)
        copies = (Described(v.points.copy(), v.descriptors.copy(), v.size, v.name) for v in (a, b))
        return matcher(f"{a.name} and {b.name}", lambda rows: _matches(rows, counts), *copies)

    matches = []
    for a, b in pairs.tolist():
        matches.append(match(views[a], views[b]))
        advance(1)
    return matches


def pairs_by(chooser: OwnFunction, frames: Sequence[Frame], labels: Sequence[str]) -> np.ndarray:
    """Pairs (P, 2) of indices into `frames`, whose sources have these `labels`."""
    offered = [
        Pairable(n, label, f.file.name, f.index, f.time, np.broadcast_to(f.grey, f.grey.shape))
        for n, (f, label) in enumerate(zip(frames, labels, strict=True))
    ]

    def clean(returned: Any) -> np.ndarray:
        try:
            rows = [[v.index if isinstance(v, Pairable) else v for v in pair] for pair in returned]
        except TypeError:
            raise ValueError(
                f"it is a {type(returned).__name__} that holds no pairs: give pairs of the"
                " keyframes, or of their indices"
            ) from None
        return _index_pairs(rows, (len(frames),) * 2, "keyframes")

    return chooser(f"{len(frames)} keyframes", clean, offered)


def _features(returned: Any, shape: tuple[int, ...]) -> ViewFeatures:
    if hasattr(returned, "descriptors"):
        returned = returned.points, returned.descriptors
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise ValueError(f"it is a {type(returned).__name__}: give (points, descriptors)")
    points, descriptors = returned
    if isinstance(points, tuple | list):  # OpenCV's keypoints
        points = [getattr(point, "pt", point) for point in points]
    pixels, size = checks.points("points", points), np.array(shape[::-1])
    if not len(pixels):
        return ViewFeatures(np.zeros((0, 2), np.float32), np.zeros((0, 1), np.float32))
    if (outside := ((pixels < -1) | (pixels > size)).any(axis=1)).any():
        x, y = pixels[outside.argmax()]
        raise ValueError(
            f"the point ({x:g}, {y:g}) lies outside the picture of {size[0]}×{size[1]}: give (x, y)"
            " in the pixels of the picture that the function gets"
        )
    values = np.asarray(descriptors)
    if values.ndim != 2 or len(values) != len(pixels) or not values.size:
        found = "None" if descriptors is None else f"of shape {values.shape}"
        raise ValueError(f"descriptors is {found}: give a row for each of {len(pixels)} points")
    if values.dtype not in (np.uint8, bool):
        values = checks.real_array("descriptors", values).astype(np.float32)
    pixels = np.ascontiguousarray(pixels.clip(0, size - 1), np.float32)
    return ViewFeatures(pixels, np.array(values, order="C"))


def _matches(returned: Any, counts: tuple[int, int]) -> np.ndarray:
    if isinstance(returned, tuple | list):  # OpenCV's matches
        returned = [(m.queryIdx, m.trainIdx) if hasattr(m, "queryIdx") else m for m in returned]
    return np.unique(_index_pairs(returned, counts, "features"), axis=0)


def _index_pairs(value: Any, counts: tuple[int, int], what: str) -> np.ndarray:
    try:
        rows = np.asarray(value)
    except ValueError:
        raise ValueError(f"its rows differ in length: give (M, 2) indices of {what}") from None
    if rows.ndim and not rows.size:
        return np.zeros((0, 2), int)
    if rows.shape[1:] != (2,) or rows.dtype.kind not in "iu":
        found = "None" if value is None else f"{rows.dtype} of shape {rows.shape}"
        raise ValueError(f"it is {found}: give (M, 2) integers, the indices of {what}")
    if (wrong := (rows < 0) | (rows >= counts)).any():
        row, side = np.argwhere(wrong)[0]
        raise ValueError(
            f"row {row} is {rows[row].tolist()}, but the {('first', 'second')[side]} index must"
            f" name one of {counts[side]} {what}: leave out what has no partner"
        )
    return rows.astype(int)
