"""SIFT keypoints with RootSIFT descriptors, for one image or many."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import overload

import cv2
import numpy as np

from typecv_tk import checks, threads
from typecv_tk.features.scale_space import MIN_IMAGE_SIDE, ScaleSpace
from typecv_tk.images import grey, proportional_scale_of
from typecv_tk.kernels.descriptors import CELL_SIGMAS, CELLS, LENGTH
from typecv_tk.lenses import zoomed
from typecv_tk.results import result
from typecv_tk.runtime import on_device

# A larger image is shrunk to this, which keeps its scale space within 2 GiB.
MAX_PIXELS = 16_000_000

_MIN_RESPONSE = 0.02 / 3
# Contrast is an image's standard deviation over its white level. Below full contrast, the response
# threshold falls in proportion, down to the least contrast: any lower, and noise would pass.
_FULL_CONTRAST = 0.16
_LEAST_CONTRAST = 0.04
# The radius of the circle round a descriptor's cells.
SUPPORT_SIGMAS = CELLS * CELL_SIGMAS / math.sqrt(2)


@result
class Features:
    """An image's features, the strongest first. A point with two angles appears twice.

    Attributes:
        points: (N, 2) float32, x and y; the centre of the top-left pixel is (0, 0).
        scales: (N,) float32, the Gaussian's sigma in pixels.
        angles: (N,) float32, the main gradient's direction: radians from +x towards +y, 0 to 2π.
        responses: (N,) float32, the size of the difference of Gaussians, in intensity.
        descriptors: (N, 128) uint8, RootSIFT as round(512 v), at most 255.
    """

    points: np.ndarray
    scales: np.ndarray
    angles: np.ndarray
    responses: np.ndarray
    descriptors: np.ndarray

    def __len__(self) -> int:
        return len(self.points)


@overload
def sift(images: np.ndarray, *, max_features: int = ...) -> Features: ...
@overload
def sift(images: list | tuple, *, max_features: int = ...) -> list[Features]: ...
def sift(
    images: np.ndarray | list | tuple, *, max_features: int = 4096
) -> Features | list[Features]:
    """The SIFT features of an image, or a list of them for a list or tuple of images.

    Images are grey, RGB or RGBA, of any sizes. A list is faster than separate calls, and gives the
    same bits. Beyond `max_features` in an image, those with the highest response are kept.
    """
    max_features = checks.integer("max_features", max_features, 1)
    if isinstance(images, list | tuple):
        return extract(images, max_features)
    return extract([checks.image("images", images)], max_features)[0]


@on_device
def extract(
    images: Sequence[np.ndarray],
    max_features: int,
    advance: Callable[[int], None] = lambda count: None,
    masks: Sequence[np.ndarray | None] = (),
) -> list[Features]:
    """`sift` of each image, calling `advance(n)` whenever n more are finished.

    Where an image has a mask, only features whose support is all true in it compete for a place.
    """
    masks = masks or [None] * len(images)
    groups: dict[tuple, list[int]] = {}
    for index, image in enumerate(images):
        checked = checks.image(f"images[{index}]", image)
        groups.setdefault((checked.shape, checked.dtype), []).append(index)

    features: dict[int, Features] = {}
    for (shape, _), indices in groups.items():
        for batch in _extract_alike(images, masks, indices, shape[:2], max_features):
            features |= batch
            advance(len(batch))
    return [features[index] for index in range(len(images))]


def _extract_alike(
    images: Sequence[np.ndarray],
    masks: Sequence[np.ndarray | None],
    indices: list[int],
    shape: tuple[int, int],
    max_features: int,
) -> Iterator[dict[int, Features]]:
    """The features of those images that share a shape and a dtype, a batch at a time."""
    shrink = math.sqrt(max(1, math.prod(shape) / MAX_PIXELS))
    height, width = (int(side / shrink) for side in shape)
    if min(height, width) < MIN_IMAGE_SIDE:
        yield {index: _no_features() for index in indices}
        return
    space = ScaleSpace(height, width, len(indices))
    each = threads.each if np.ndim(images[indices[0]]) == 3 else map  # colour is slow to convert

    def levelled(index: int) -> tuple[np.ndarray, float]:
        intensities = grey(f"images[{index}]", images[index])
        scale = proportional_scale_of(images[index])
        return scale.levels(intensities), scale.unit

    for start in range(0, len(indices), space.batch_size):
        batch = indices[start : start + space.batch_size]
        greys, units = map(list, zip(*each(levelled, batch), strict=True))
        used = [masks[index] for index in batch]
        if shrink > 1:
            greys = [cv2.resize(g, (width, height), interpolation=cv2.INTER_AREA) for g in greys]
        zoom = np.array([shape[1] / width, shape[0] / height], np.float32)
        found = _extract_batch(space, greys, used, units, max_features, zoom)
        yield dict(zip(batch, found, strict=True))


def _extract_batch(
    space: ScaleSpace,
    greys: list[np.ndarray],
    masks: list[np.ndarray | None],
    units: list[float],
    max_features: int,
    zoom: np.ndarray,
) -> list[Features]:
    space.build(greys)
    found = space.find_keypoints(list(map(_min_response, greys, masks)))
    runs = _by_image(found["image"], len(greys))
    runs = [_clear_of(mask, found, run, zoom) for mask, run in zip(masks, runs, strict=True)]
    chosen, angles = space.orient(_ranked(found, runs, max_features))
    kept = [run[:max_features] for run in _by_image(found["image"][chosen], len(greys))]
    places = np.concatenate(kept)
    chosen, angles = chosen[places], angles[places]
    descriptors = space.describe(chosen, angles)

    found = found.take(chosen)
    responses = found["response"] * np.array(units, np.float32)[found["image"]]
    fields = (*_points_and_scales(found, zoom), angles, responses, descriptors)
    bounds = itertools.pairwise(itertools.accumulate(map(len, kept), initial=0))
    return [Features(*(field[start:end] for field in fields)) for start, end in bounds]


def _points_and_scales(found: np.ndarray, zoom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the pixels of the image that was given."""
    pixel = (1 << found["octave"]).astype(np.float32) / 2
    points = found["point"] * pixel[:, None]
    if (zoom != 1).any():
        points = zoomed(points, zoom)
    return points, found["sigma"] * pixel * zoom.mean()


def _clear_of(
    mask: np.ndarray | None, found: np.ndarray, run: np.ndarray, zoom: np.ndarray
) -> np.ndarray:
    """Those of the keypoints numbered `run` whose support has no masked pixel."""
    if mask is None:
        return run
    points, scales = _points_and_scales(found.take(run), zoom)
    clearance_px = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    x, y = np.rint(points).astype(int).T
    return run[clearance_px[y, x] > SUPPORT_SIGMAS * scales + math.sqrt(0.5)]  # for the rounding


def _min_response(image: np.ndarray, mask: np.ndarray | None) -> float:
    step = 1 + math.isqrt(image.size) // 64
    sample, used = image[::step, ::step], None
    if mask is not None:
        used = cv2.resize(mask.view(np.uint8), sample.shape[::-1], interpolation=cv2.INTER_NEAREST)
    contrast = cv2.meanStdDev(sample, mask=used)[1].item()
    contrast /= 255 if image.dtype == np.uint8 else 1
    return _MIN_RESPONSE * min(max(contrast, _LEAST_CONTRAST) / _FULL_CONTRAST, 1)


def _ranked(found: np.ndarray, runs: list[np.ndarray], limit: int) -> np.ndarray:
    """The best of each image's run of keypoints in turn, best first and without repeats.

    Noise moves a keypoint in inverse proportion to its response, whatever its scale, so the
    strongest are the best localised. Ties go to the lower scale-space sample. Extrema whose
    subpixel refinement ends on the same sample are duplicates.
    """
    # Positive floats sort like their bit patterns, so one integer key holds response and sample.
    keys = found["sample"] - (found["response"].view(np.int32).astype(np.int64) << 32)
    best = []
    for run in runs:
        order = run[np.argsort(keys[run])]
        best.append(order[np.diff(keys[order], prepend=1) != 0][:limit])
    return np.concatenate(best)


def _by_image(image_of: np.ndarray, image_count: int) -> list[np.ndarray]:
    """For each image, the ascending indices at which it occurs in `image_of`."""
    # NumPy uses its fast radix sort only for integers of up to 16 bits.
    order = np.argsort(image_of.astype(np.min_scalar_type(image_count)), kind="stable")
    return np.split(order, np.bincount(image_of, minlength=image_count).cumsum()[:-1])


def _no_features() -> Features:
    points, scales, angles, responses = (np.zeros(shape, np.float32) for shape in ((0, 2), 0, 0, 0))
    return Features(points, scales, angles, responses, np.zeros((0, LENGTH), np.uint8))
