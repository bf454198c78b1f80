"""OpenCV's two tracking calls, with its signatures, flags, shapes and units, on our kernels.

These keep OpenCV's behaviour, even where `tk.track` knows better: a status of 1 says only that the
window had texture and stayed near the image. A bad argument raises `ValueError`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments, pyramid
from typecv_tk.flow.corners import SOBEL, candidates, spread_out
from typecv_tk.flow.following import Method, follow
from typecv_tk.kernels.flow import sparse
from typecv_tk.runtime import on_device

TERM_CRITERIA_COUNT = TERM_CRITERIA_MAX_ITER = 1
TERM_CRITERIA_EPS = 2
OPTFLOW_USE_INITIAL_FLOW = 4
OPTFLOW_LK_GET_MIN_EIGENVALS = 8

_SCHARR = 3 / 16
_FAR_PX = 1e9  # outside on every level
_EIGENVALUE_UNIT = 255**2 / 1024  # OpenCV's figure for 1 (intensity per pixel)²
# For each gradientSize: a blur before the 3×3 derivative, and that one's smoothing across.
_GRADIENTS = {
    -1: ([1], _SCHARR),
    1: ([1], 0),
    3: ([1], SOBEL),
    5: ([1, 2, 1], SOBEL),
    7: ([1, 4, 6, 4, 1], SOBEL),
}


@on_device
def calcOpticalFlowPyrLK(
    prevImg: ArrayLike,
    nextImg: ArrayLike,
    prevPts: ArrayLike,
    nextPts: ArrayLike | None,
    status: np.ndarray | None = None,
    err: np.ndarray | None = None,
    winSize: Sequence[int] = (21, 21),
    maxLevel: int = 3,
    criteria: Sequence[float] = (TERM_CRITERIA_COUNT | TERM_CRITERIA_EPS, 30, 0.01),
    flags: int = 0,
    minEigThreshold: float = 1e-4,
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | tuple[None, None, None]:
    """(nextPts, status, err), as from `cv2.calcOpticalFlowPyrLK`.

    As there, output arrays of the right shape and type are filled in place, and no points give
    three Nones. A colour image is tracked in all its channels at once.
    """
    first, second = _channels("prevImg", prevImg), _channels("nextImg", nextImg)
    arguments.same_size(prevImg=first[0], nextImg=second[0])
    if len(first) != len(second):
        raise ValueError(f"prevImg has {len(first)} channels but nextImg has {len(second)}")
    # OpenCV's units are those of bytes, so a deeper picture counts as the bytes that it would be.
    scale, _ = images.scales_of(prevImg, nextImg, gain_bias=False)
    first, second = scale.levels(first), scale.levels(second)
    starts = _points("prevPts", prevPts)
    if len(starts) == 0:
        return None, None, None
    guess = np.zeros_like(starts)
    if checks.integer("flags", flags, 0) & OPTFLOW_USE_INITIAL_FLOW:
        guesses = _points("nextPts", nextPts)
        checks.same_length(prevPts=starts, nextPts=guesses)
        guess = guesses - starts

    if np.shape(winSize) != (2,) or np.shape(criteria) != (3,):
        raise ValueError(
            f"{winSize=}, {criteria=}: give (width, height) and (type, count, epsilon)"
        )
    width, height = (checks.integer("winSize", side, 3, arguments.MAX_WINDOW) for side in winSize)
    kind, count, epsilon = checks.real_array("criteria", criteria)
    unit = _EIGENVALUE_UNIT * len(first)
    method = Method(
        window=(width, height),
        iterations=int(np.clip(count, 0, 100)) if int(kind) & TERM_CRITERIA_COUNT else 30,
        epsilon_px=float(np.clip(epsilon, 0, 10)) if int(kind) & TERM_CRITERIA_EPS else 0.01,
        min_eigenvalue=max(checks.number("minEigThreshold", minEigThreshold), 0) / unit,
        cross_smoothing=_SCHARR,
    )
    most = min(checks.integer("maxLevel", maxLevel, 0) + 1, arguments.MAX_LEVELS)
    levels = min(
        pyramid.levels_that_fit([side], window + 1, most)
        for side, window in zip(first[0].shape, (height, width), strict=True)
    )
    before, after = pyramid.build([first, second], levels, for_following=True)
    tame = [np.fmin(np.fmax(values, -_FAR_PX), _FAR_PX) for values in (starts, guess)]  # NaN too
    flow, fits, _ = follow(before, after, tame[0], tame[1], method)

    # OpenCV averages over the whole window, and takes the gradients outside the image as zero.
    eigenvalue = fits[:, sparse.SMALLER] * np.float32(unit)
    for centre, side, size in zip(tame[0].T, method.window, before[0].size, strict=True):
        eigenvalue *= (0.5 + np.minimum(centre + 0.5, size - 0.5 - centre) / side).clip(0, 1)
    outcome = fits[:, sparse.OUTCOME]
    lost = (outcome == sparse.FLAT) | (outcome == sparse.OUTSIDE)
    found = ~lost & (eigenvalue >= minEigThreshold)
    wants_eigenvalues = flags & OPTFLOW_LK_GET_MIN_EIGENVALS
    error = eigenvalue if wants_eigenvalues else 255 * fits[:, sparse.MEAN_ABS_IT] * found
    return (
        _output(nextPts, (starts + flow).reshape(np.shape(prevPts))),
        _output(status, found.astype(np.uint8)[:, None]),
        _output(err, error[:, None]),
    )


@on_device
def goodFeaturesToTrack(
    image: ArrayLike,
    maxCorners: int,
    qualityLevel: float,
    minDistance: float,
    corners: np.ndarray | None = None,
    mask: ArrayLike | None = None,
    blockSize: int = 3,
    useHarrisDetector: bool = False,
    k: float = 0.04,
    *,
    gradientSize: int | None = None,
) -> np.ndarray | None:
    """Corners as float32 (N, 1, 2), or None for none, as from `cv2.goodFeaturesToTrack`."""
    grey = arguments.grey_holding("image", image, 1)
    limit = checks.integer("maxCorners", maxCorners, -(2**31))
    quality = checks.positive("qualityLevel", qualityLevel)
    distance = checks.number("minDistance", minDistance, 0)
    block = checks.integer("blockSize", blockSize, 1, arguments.MAX_WINDOW)
    if gradientSize is None:
        gradientSize = 3
    elif mask is None:  # OpenCV's overload with gradientSize has the mask in fifth place
        mask, corners = corners, None
    if gradientSize not in _GRADIENTS:
        raise ValueError(f"{gradientSize=}: choose from {', '.join(map(str, _GRADIENTS))}")
    blur, cross_smoothing = _GRADIENTS[gradientSize]
    harris_k = checks.number("k", k) if useHarrisDetector else None
    allowed = arguments.mask_of(mask, image=grey)

    [[level]] = pyramid.build([images.scale_of(image).levels(grey)], 1)
    if len(blur) > 1:
        pyramid.blur([level], np.divide(blur, sum(blur)))
    found = candidates(level, quality, allowed, block, cross_smoothing, harris_k)
    kept = spread_out(found, grey.shape, distance, limit if limit > 0 else None)
    return _output(corners, kept[:, None]) if len(kept) else None


def _channels(name: str, value: ArrayLike) -> np.ndarray:
    """An image as a stack (channels, H, W)."""
    planes = np.atleast_3d(checks.image(name, value)).transpose(2, 0, 1)
    greys = [arguments.grey_holding(name, plane, 1) for plane in planes]
    return np.stack(greys) if len(greys) > 1 else greys[0][None]


def _points(name: str, value: Any) -> np.ndarray:
    array = checks.real_array(name, value, finite=False)
    if array.size and array.shape[-1:] != (2,):
        raise ValueError(f"{name} has shape {array.shape}: give (N, 2) or (N, 1, 2)")
    return array.astype(np.float32).reshape(-1, 2)


def _output(given: object, values: np.ndarray) -> np.ndarray:
    """`values`, in the caller's array if that can take them."""
    if not isinstance(given, np.ndarray) or not given.flags.writeable:
        return values
    if (given.shape, given.dtype) != (values.shape, values.dtype):
        return values
    given[...] = values
    return given
