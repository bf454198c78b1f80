"""Masks, which are true where a picture is to be used, and how they take the rest out of it.

What a mask hides is painted over as the picture is read, so no later stage can see it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import cv2
import numpy as np

from typecv_tk import checks
from typecv_tk.errors import InputError
from typecv_tk.io.decoding import Picture
from typecv_tk.io.photos import read_photo
from typecv_tk.sfm.ingest.motion import SIDE, has_changed

# Frames that lack a mask are passed over in a gap of up to so many times the masks' usual spacing.
MAX_GAP_SPACINGS = 8
# These formats leave no black at exactly zero.
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".heic", ".heif", ".hif", ".avif")


class MaskError(InputError):
    """Ends the run: unlike an unreadable input, a faulty mask cannot be left out."""


@dataclass(frozen=True)
class Mask:
    """A mask at its source's size, in the little memory of a PNG."""

    png: bytes = field(repr=False)

    @classmethod
    def of(cls, used: np.ndarray) -> "Mask":
        return cls(
            cv2.imencode(".png", used.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
        )

    def pixels(self) -> np.ndarray:
        grey: Any = cv2.imdecode(np.frombuffer(self.png, np.uint8), cv2.IMREAD_GRAYSCALE)
        return grey > 0


# How one file is masked: by a picture, a picture for each frame number, or a function of a frame.
# With None a photo has only its alpha, and with False not even that.
Masking: TypeAlias = (
    Path | Mask | Mapping[int, Path] | Callable[[np.ndarray], Any] | Literal[False] | None
)
# Runs a call on the thread that started the reconstruction.
OnMain: TypeAlias = Callable[[Callable[[], Any]], Any]


def as_mask(name: str, value: Any) -> np.ndarray:
    """An array as flags (H, W): zero is ignored, and so is what is transparent."""
    picture = np.atleast_3d(checks.image(name, value))
    if picture.dtype.kind == "f" and ((picture > 0) & (picture < 1)).any():
        raise ValueError(f"{name} holds fractions: give booleans, such as scores > 0.5")
    return np.ascontiguousarray(picture[..., :3].any(axis=2) & picture[..., 3:].all(axis=2))


def read_mask(path: Path) -> np.ndarray:
    try:
        photo = read_photo(path)
    except InputError as error:
        raise MaskError(f"the mask {error}") from error
    black = 127 if path.suffix.lower() in _LOSSY_SUFFIXES else 0
    red, green, blue = np.moveaxis(photo.pixels > black, 2, 0)
    used = red | green | blue
    return used if photo.opaque is None else used & photo.opaque


def photo_mask(
    masking: Masking, file: Path, rgb: np.ndarray, opaque: np.ndarray | None, on_main: OnMain
) -> np.ndarray | None:
    """What both its mask and its alpha leave of a photo, or None if that is everything."""
    if masking is False:
        return None
    used = _mask_of(masking, file, (rgb.shape[1], rgb.shape[0]), rgb.copy, on_main)
    if opaque is None or not opaque.any():  # some programs leave an unused alpha at zero
        return used
    return opaque if used is None else used & opaque


@dataclass(frozen=True, eq=False)
class MaskedPicture(Picture):
    used: np.ndarray = field(kw_only=True)
    _painted: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        return painted(super().rgb(size), self.used)

    def grey(self, size: tuple[int, int] | None = None) -> np.ndarray:
        if (size := size or self.size) not in self._painted:
            self._painted[size] = painted(super().grey(size), self.used)
        return self._painted[size]


def masked_pictures(
    pictures: Iterable[Picture], masking: Masking, on_main: OnMain
) -> Iterator[Picture]:
    """A video's frames under their masks, less those in which only the mask has moved."""
    last: tuple[Picture, np.ndarray | None] | None = None
    for picture, used in _with_masks(pictures, masking, on_main):
        if last and _only_the_mask_moved(*last, picture, used):
            continue
        last = picture, used
        facts = picture.index, picture.time, picture.frame, picture.converter, picture.path
        yield picture if used is None else MaskedPicture(*facts, used=used)


def check_frame_numbers(masking: Masking, video: Path, frame_count: int) -> None:
    if isinstance(masking, Mapping) and max(masking) >= frame_count:
        raise MaskError(
            f"the mask {masking[max(masking)]} matches no picture:"
            f" the frames of {video.name} are numbered from 0 to {frame_count - 1}"
        )


def shrunk(used: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask of a smaller copy (H, W, ...), where a pixel that is partly hidden is hidden."""
    if used.shape == shape[:2]:
        return used
    hidden = ~used * np.uint16(65535)
    return cv2.resize(hidden, (shape[1], shape[0]), interpolation=cv2.INTER_AREA) == 0


def painted(picture: np.ndarray, used: np.ndarray | None) -> np.ndarray:
    """With what is hidden filled in smoothly from around it, since a mask's outline would be an
    edge to follow. The mask may be larger than the picture."""
    if used is None:
        return picture
    weights = shrunk(used, picture.shape).astype(np.float32)
    if picture.ndim == 3:
        weights = np.dstack([weights] * 3)
    return cv2.convertScaleAbs(_spread(picture * weights, weights))


def _spread(weighted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each pixel makes up its missing weight from the next coarser level of a pyramid."""
    height, width = weights.shape[:2]
    if height == width == 1:
        return weighted / np.maximum(weights, 1e-9)
    half = partial(
        cv2.resize, dsize=((width + 1) // 2, (height + 1) // 2), interpolation=cv2.INTER_AREA
    )
    shares = half(weights)
    gain = 1 / np.maximum(shares, 0.25)  # one known pixel of the four is enough
    coarse = _spread(half(weighted) * gain, shares * gain)
    return weighted + (1 - weights) * cv2.resize(coarse, (width, height))


def _with_masks(
    pictures: Iterable[Picture], masking: Masking, on_main: OnMain
) -> Iterator[tuple[Picture, np.ndarray | None]]:
    numbered = masking if isinstance(masking, Mapping) else {}
    unexamined, used = _gaps(sorted(numbered)), None
    for count, picture in enumerate(pictures):
        if any(picture.index in gap for gap in unexamined):
            continue
        if count == 0 or numbered or callable(masking):
            own = numbered.get(picture.index) if numbered else masking
            used = _mask_of(own, picture.path, picture.size, picture.rgb, on_main)
        yield picture, used


def _gaps(numbers: list[int]) -> list[range]:
    """The frames between masks that were made for a sample of them, such as the keyframes."""
    steps = np.diff(numbers).tolist()
    longest = MAX_GAP_SPACINGS * np.median(steps or 0)
    return [range(n + 1, n + s) for n, s in zip(numbers, steps, strict=False) if 1 < s <= longest]


def _mask_of(
    masking: Masking,
    file: Path,
    size: tuple[int, int],
    rgb: Callable[[], np.ndarray],
    on_main: OnMain,
) -> np.ndarray | None:
    """The mask of one picture, or None if it hides nothing."""
    if isinstance(masking, Path):
        name, used = f"the mask {masking}", read_mask(masking)
    elif isinstance(masking, Mask):
        name, used = "the mask", masking.pixels()
    elif callable(masking):
        name, function, frame = "the mask that the function returned", masking, rgb()
        used = on_main(lambda: as_mask(name, function(frame)))
    else:
        return None
    if used.shape[::-1] != size:
        raise MaskError(
            f"{name} is {used.shape[1]}×{used.shape[0]}, but {file.name} is {size[0]}×{size[1]}"
            " when upright: give a mask of that size"
        )
    return None if used.all() else used


def _only_the_mask_moved(
    before: Picture, used_before: np.ndarray | None, after: Picture, used_after: np.ndarray | None
) -> bool:
    masks: list[Any] = [used_before, used_after]
    if used_before is used_after or np.array_equal(*masks):
        return False
    both = np.logical_and.reduce([used for used in masks if used is not None])
    both = shrunk(both, (SIDE, SIDE))
    # Frames that have nothing in common cannot show that the camera stood still.
    return bool(both.any()) and not has_changed(
        *(painted(picture.grey((SIDE, SIDE)), both) for picture in (before, after))
    )
