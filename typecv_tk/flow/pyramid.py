"""Image pyramids on the device, and the one coarse-to-fine loop that every method runs."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.flow.arguments import grey_holding, level_count
from typecv_tk.kernels.flow import filters
from typecv_tk.kernels.flow.images import CUBIC, LINEAR, MARGIN
from typecv_tk.kernels.flow.lanes import LONGEST_RUN, MAX_INDEX
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, u8, vec4i
from typecv_tk.runtime import (
    DeviceArray,
    constant,
    download,
    on_device,
    reused,
    upload,
    upload_staged,
    zeros,
)

Estimate = TypeVar("Estimate")
Layout = tuple[int, int, int, int]  # width, height, start, pitch

INTERPOLATIONS = {"linear": LINEAR, "cubic": CUBIC}
# The inverse of the cubic B-spline's [1, 4, 1] / 6, cut off where f32 no longer tells.
SPLINE_TAPS = np.sqrt(3) * (np.sqrt(3) - 2) ** np.abs(np.arange(-12, 13))


@dataclass(frozen=True)
class Level:
    """An image in a device array; its pixel (x, y) is the full-size image's (x, y) · 2**index."""

    pixels: DeviceArray
    layout: Layout
    index: int
    channels: int  # images of this layout that follow one another
    unit: float = 1  # the intensity of a value of 1; only a level of bytes has another

    @property
    def size(self) -> tuple[int, int]:
        return self.layout[:2]

    def part(self, first: int, channels: int) -> "Level":
        width, height, start, pitch = self.layout
        layout = width, height, start + first * height * pitch, pitch
        return Level(self.pixels, layout, self.index, channels, self.unit)

    def to_host(self) -> np.ndarray:
        width, height, start, pitch = self.layout
        rows = download(self.pixels)[start : start + height * pitch].reshape(height, pitch)
        return rows[:, :width].copy()


Pyramid = list[Level]  # the finest first


def coarse_to_fine(
    first: Pyramid,
    second: Pyramid,
    refine: Callable[[Level, Level, Estimate], Estimate],
    estimate: Estimate,
) -> Estimate:
    """Hand an estimate from the coarsest pair of levels down to the finest."""
    for level0, level1 in reversed(list(zip(first, second, strict=True))):
        estimate = refine(level0, level1, estimate)
    return estimate


def side_by_side(pairs: Sequence[tuple[Level, Level]]) -> tuple[DeviceArray, ...]:
    """Neighbouring levels of two pyramids, for one launch: arrays, layouts and finest level."""
    (first, second), *_ = pairs
    layouts = constant(tuple((level0.layout, level1.layout) for level0, level1 in pairs), vec4i)
    return first.pixels, second.pixels, layouts, first.index


def build(
    greys: Sequence[np.ndarray],
    levels: int,
    presmooth: float = 0,
    spline: bool = False,
    lasting: bool = False,
    gains: Sequence[float] = (),
    for_following: bool = False,
) -> list[Pyramid]:
    """The pyramids of `images.grey`s of one shape, or of stacks (channels, H, W) of them.

    With `spline` they hold cubic B-spline coefficients. Unless they are `lasting`, the next call
    may take their memory. `gains` multiply the images. If the finest level is only `for_following`,
    it may stay bytes: on the CPU, converting it takes as long as following a thousand points.
    """
    height, width = greys[0].shape[-2:]
    channels = greys[0].size // (height * width)
    sizes = [(-(-width >> i), -(-height >> i)) for i in range(levels)]
    is_plain = not (presmooth or spline or gains) and all(g.dtype == np.uint8 for g in greys)
    skipped = int(for_following and is_plain and width >= LONGEST_RUN and on_cpu())
    stacked = allocate(sizes[skipped:], channels * len(greys), lasting, finest=skipped)
    pyramids = [
        [level.part(i * channels, channels) for level in stacked] for i in range(len(greys))
    ]
    for grey, own, gain in zip(greys, pyramids, gains or [1] * len(greys), strict=True):
        values = upload_staged(grey.ravel(), u8 if grey.dtype == np.uint8 else f32)
        if skipped:
            values = values.copy() if lasting else values
            own.insert(0, Level(values, (width, height, 0, width), 0, channels, unit_of(grey)))
            _halve(own[:2])
        else:
            filters.take_in(values, gain * unit_of(grey), own[0].pixels, own[0].layout, channels)
    if presmooth:
        blur(stacked[:1], gaussian_taps(presmooth))
    _halve(stacked)
    if spline:
        blur(stacked, SPLINE_TAPS)
    return pyramids


def _halve(levels: list[Level]) -> None:
    """Fill each level from the one before."""
    for fine, coarse in itertools.pairwise(levels):
        count = filters.BANDS * (fine.layout[3] + filters.SPARE)
        target = coarse.pixels, coarse.layout, fine.channels
        scratch = reused("rows", count, f32, at_least=True)
        filters.halve(fine.pixels, fine.layout, fine.unit, *target, scratch)


def allocate(
    sizes: list[tuple[int, int]], channels: int, lasting: bool, finest: int = 0
) -> list[Level]:
    """Images of these widths and heights, the widest first, in one array."""
    if not sizes:
        return []
    layouts, end = [], MARGIN
    for width, height in sizes:
        pitch = round_up(width, LONGEST_RUN)
        layouts.append((width, height, end, pitch))
        end += channels * height * pitch
    count = end + MARGIN + layouts[0][3]
    if count > MAX_INDEX:
        raise ValueError(f"{channels} image planes of {sizes[0]} pixels are too many: shrink them")
    # Sums run through the padding of rows with a weight of zero, which would not cancel a NaN.
    pixels = zeros(count, f32) if lasting else reused("pyramids", count, f32)
    return [Level(pixels, layout, index, channels) for index, layout in enumerate(layouts, finest)]


def blur(levels: list[Level], taps: np.ndarray) -> None:
    """Filter images in place along both axes, mirrored at their borders. The first is largest."""
    _, height, _, pitch = levels[0].layout
    scratch = reused("blur", levels[0].channels * height * pitch + MARGIN, f32)
    on_device_taps = upload(taps, f32)
    for level in levels:
        filters.blur(level.pixels, level.layout, level.channels, on_device_taps, scratch)


def gaussian_taps(sigma: float, radius: int | None = None) -> np.ndarray:
    radius = int(np.ceil(3 * sigma)) if radius is None else radius
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def levels_that_fit(shape: Sequence[int], min_side: int, most: int) -> int:
    """How many levels keep both sides at `min_side` pixels or more; at least one."""
    return max(1, sum(-(-min(shape) >> level) >= min_side for level in range(most)))


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def unit_of(grey: np.ndarray) -> float:
    """The intensity that a value of 1 stands for in an `images.grey`."""
    return 1 / 255 if grey.dtype == np.uint8 else 1.0


def gradient_energy(grey: np.ndarray) -> float:
    """The mean of Ix² and Iy², in (intensity per pixel)², from about 4,000 pixels."""
    step = int(np.sqrt(grey.size / 4096)) | 1  # odd, to miss a codec's block grid
    return _gradient_energy(grey, step) or _gradient_energy(grey, 1)


def _gradient_energy(grey: np.ndarray, step: int) -> float:
    ends = [
        (grey[1:-1:step, 2::step], grey[1:-1:step, :-2:step]),
        (grey[2::step, 1:-1:step], grey[:-2:step, 1:-1:step]),
    ]
    slopes = np.subtract(*zip(*ends, strict=True), dtype=np.float64) * (unit_of(grey) / 2)
    return float(np.mean(slopes**2))


@on_device
def pyramid_levels(image: ArrayLike, *, levels: int = 4, presmooth: float = 0) -> list[np.ndarray]:
    """The grey levels that `track` works on, finest first, as float32 (H, W)."""
    grey = grey_holding("image", image, 1)
    levels = level_count(levels)
    presmooth = checks.number("presmooth", presmooth, 0, 100)
    return [level.to_host() for level in build([grey], levels, presmooth)[0]]
