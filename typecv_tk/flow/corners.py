"""Where an image can be tracked: the structure tensor, and Shi and Tomasi's corners."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments, pyramid
from typecv_tk.flow.pyramid import Level
from typecv_tk.kernels.flow import tensor
from typecv_tk.kernels.types import f32, u8, vec4
from typecv_tk.results import result
from typecv_tk.runtime import download, empty, on_device

SOBEL = 1 / 4  # its smoothing across the direction of the derivative


@result
class StructureTensor:
    """The weighted mean of ∇I ∇Iᵀ around each pixel, in (intensity per pixel)²."""

    matrix: np.ndarray  # (H, W, 2, 2)
    min_eigenvalue: np.ndarray  # (H, W)
    max_eigenvalue: np.ndarray  # (H, W)


@on_device
def structure_tensor(
    image: ArrayLike,
    *,
    window: int = 21,
    weights: str = "gaussian",
    sigma: float | None = None,
    presmooth: float = 0,
) -> StructureTensor:
    """The matrix that `track`, with the same settings, would form at each pixel.

    Both eigenvalues are small where the image is flat, one is on an edge, and neither at a corner.
    """
    window = arguments.odd_window(window)
    taps = pyramid.gaussian_taps(arguments.window_sigma(window, weights, sigma), window // 2)
    grey = arguments.grey_holding("image", image, window)
    [[level]] = pyramid.build([grey], 1, checks.number("presmooth", presmooth, 0, 100))
    rim = window // 2
    planes = _gradient_products(level, 0, rim)
    pyramid.blur([planes], taps)
    matrices, smaller, larger = (empty(grey.shape, element) for element in (vec4, f32, f32))
    tensor.weighted_means(planes.pixels, planes.layout, rim, matrices, smaller, larger)
    matrix = download(matrices).reshape(*grey.shape, 2, 2)
    return StructureTensor(matrix, download(smaller), download(larger))


@on_device
def good_features(
    image: ArrayLike,
    *,
    max_count: int | None = 1000,
    quality: float = 0.01,
    min_distance_px: float = 7,
    mask: ArrayLike | None = None,
) -> np.ndarray:
    """Corners as float32 (N, 2), on whole pixels, the strongest first (Shi and Tomasi 1994).

    A corner is a local maximum of the smaller eigenvalue over 3×3 pixels. It is kept if it is
    above `quality` times the strongest, lies where `mask` is not zero, and is `min_distance_px` or
    more from every stronger corner kept. `max_count=None` sets no limit.
    """
    grey = arguments.grey_holding("image", image, 0)
    max_count = None if max_count is None else checks.integer("max_count", max_count, 0)
    quality = checks.number("quality", quality, 0, 1)
    min_distance_px = checks.number("min_distance_px", min_distance_px, 0)
    allowed = arguments.mask_of(mask, image=grey)
    if grey.size == 0:
        return np.zeros((0, 2), np.float32)
    [[level]] = pyramid.build([images.scale_of(image).levels(grey)], 1)
    found = candidates(level, quality, allowed)
    return spread_out(found, grey.shape, min_distance_px, max_count)


def candidates(
    level: Level,
    quality: float,
    allowed: np.ndarray | None = None,
    block: int = 3,
    cross_smoothing: float = SOBEL,
    harris_k: float | None = None,
) -> np.ndarray:
    """The strong local maxima of the corner measure, as integer (N, 2), the strongest first."""
    planes = _gradient_products(level, cross_smoothing, 0)
    pyramid.blur([planes.part(0, 3)], np.full(block, 1 / block))
    shape = level.size[::-1]
    on_device_scores, peaks = empty(shape, f32), empty(shape, u8)
    measure = int(harris_k is not None), harris_k or 0.0
    tensor.score_corners(planes.pixels, planes.layout, *measure, on_device_scores, peaks)
    scores = download(on_device_scores)
    if allowed is not None:
        scores = np.where(allowed, scores, 0)
    # Reversed, so that of two equal corners the later comes first, as in OpenCV.
    at = np.flatnonzero(download(peaks) & (scores > quality * max(scores.max(), 0)))[::-1]
    at = at[np.argsort(-scores.ravel()[at], kind="stable")]
    return np.column_stack(np.unravel_index(at, shape)[::-1])


def spread_out(
    corners: np.ndarray,
    shape: tuple[int, ...],
    min_distance_px: float,
    max_count: int | None,
    taken: ArrayLike = (),
) -> np.ndarray:
    """Take corners in turn, but none near an earlier one or near one of the points `taken`."""
    distance = min(min_distance_px, sum(shape))
    reach = int(min(distance, max(shape)))
    offsets = np.arange(-reach, reach + 1) ** 2
    disc = offsets[:, None] + offsets < distance**2
    crowded = np.zeros(np.add(shape, 2 * reach), bool)

    def claim(x: int, y: int) -> tuple[int, int]:
        crowded[y : y + len(disc), x : x + len(disc)] |= disc
        return x, y

    for x, y in np.rint(np.reshape(taken, (-1, 2))).clip(0, np.flip(shape) - 1).astype(int):
        claim(x, y)
    free = (claim(x, y) for x, y in corners.tolist() if not crowded[y + reach, x + reach])
    return np.array(list(itertools.islice(free, max_count)), np.float32).reshape(-1, 2)


def _gradient_products(level: Level, cross_smoothing: float, rim: int) -> Level:
    width, height = level.size
    (planes,) = pyramid.allocate([(width + 2 * rim, height + 2 * rim)], 4, lasting=True)
    target = planes.pixels, planes.layout
    tensor.gradient_products(level.pixels, level.layout, cross_smoothing, rim, *target)
    return planes
