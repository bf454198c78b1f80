"""Joins overlapping pictures. Matched features give a start, and `align` makes it exact."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.features.matching import match
from typecv_tk.features.sift import Features, sift
from typecv_tk.flow import arguments, warps
from typecv_tk.flow.alignment import MAX_RESIDUAL, align
from typecv_tk.flow.pyramid import unit_of
from typecv_tk.geometry.planar import homography
from typecv_tk.images import grey as as_grey
from typecv_tk.kernels.flow import painting
from typecv_tk.kernels.types import f32, vec4
from typecv_tk.progress import Advance, Progress, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import download, on_device, upload, zeros

_MIN_SIDE = 16
_MIN_INLIERS = 12
_KEY_OVERLAP = 0.7  # an image that shares less with the key image becomes the next key
_MAX_GROWTH = 8  # of the canvas's area over that of all the images
_MAX_PIXELS = 250_000_000


@result
class Mosaic:
    """N images drawn on the plane of the middle one, at its exposure."""

    image: np.ndarray  # grey or RGB; bytes if all the inputs are, else float32
    covered: np.ndarray  # (H, W), False where no image reaches, and `image` is 0
    matrices: np.ndarray  # (N, 3, 3), from an image's pixels to the mosaic's


@dataclass(frozen=True)
class _Placement:
    matrix: np.ndarray  # from the first image's pixels to this one's
    exposure: np.ndarray  # [[gain, bias], [0, 1]], from the first image's intensities to this one's


def mosaic(images: Iterable[ArrayLike], *, progress: Progress = True) -> Mosaic:
    """Join the pictures of a pan, or of a flat scene. Each must overlap the one before.

    Raises `GeometryEstimationError` if one does not, or if the pan is too wide for one plane
    (beyond about 140°).
    """
    if not isinstance(images, Iterable) or isinstance(images, str):
        raise ValueError(f"images={images!r}: give a list of images, as from tk.read_frames")
    pictures = [checks.image(f"images[{i}]", image) for i, image in enumerate(images)]
    if not pictures:
        raise ValueError("images is empty: give at least one")
    with Reporter(progress) as reporter:
        with reporter.stage("aligning", len(pictures)) as advance:
            placements = _place(pictures, advance)
        middle = placements[len(placements) // 2]
        matrices = np.array([middle.matrix @ np.linalg.inv(p.matrix) for p in placements])
        exposures = [middle.exposure @ np.linalg.inv(p.exposure) for p in placements]
        with reporter.stage("blending", len(pictures)) as advance:
            return _blend(pictures, matrices, exposures, advance)


def _place(pictures: list[np.ndarray], advance: Advance) -> list[_Placement]:
    """Each image is aligned with a key image, not its neighbour, so that less error piles up."""
    for index, picture in enumerate(pictures):
        arguments.grey_holding(f"images[{index}]", picture, _MIN_SIDE)
    features, placements = sift(pictures[0]), [_Placement(np.eye(3), np.eye(2))]
    key, key_placement = pictures[0], placements[0]
    for index, picture in enumerate(pictures[1:], start=1):
        features, earlier = sift(picture), features
        step = _matched(earlier, features, index)
        start = step @ placements[-1].matrix @ np.linalg.inv(key_placement.matrix)
        fit = align(key, picture, warp="homography", initial=start, levels=3)
        matrix, exposure = start, placements[-1].exposure @ np.linalg.inv(key_placement.exposure)
        if fit.residual <= MAX_RESIDUAL:
            matrix, exposure = fit.matrix, np.array([[fit.gain, fit.bias], [0, 1]])
        placements.append(
            _Placement(matrix @ key_placement.matrix, exposure @ key_placement.exposure)
        )
        if fit.overlap < _KEY_OVERLAP or fit.residual > MAX_RESIDUAL:
            key, key_placement = picture, placements[-1]
        advance(1)
    return placements


def _matched(earlier: Features, later: Features, index: int) -> np.ndarray:
    first, second = match(earlier, later).T
    try:
        return homography(
            earlier.points[first], later.points[second], min_inliers=_MIN_INLIERS
        ).matrix
    except GeometryEstimationError as error:
        raise GeometryEstimationError(
            f"images[{index}] shares too little with images[{index - 1}]: give the images in "
            "order, each overlapping the one before by a third or more"
        ) from error


@on_device
def _blend(
    pictures: list[np.ndarray], matrices: np.ndarray, exposures: list[np.ndarray], advance: Advance
) -> Mosaic:
    boxes = np.array([_box(p, m) for p, m in zip(pictures, matrices, strict=True)])
    origin = boxes[:, 0].min(axis=0)
    width, height = boxes[:, 1].max(axis=0) - origin
    if not width * height <= min(
        _MAX_GROWTH * sum(p.shape[0] * p.shape[1] for p in pictures), _MAX_PIXELS
    ):
        raise GeometryEstimationError("the images span too wide a view for one plane: join fewer")

    canvas = zeros((int(height), int(width)), vec4)
    for picture, matrix, exposure, (low, high) in zip(
        pictures, matrices, exposures, boxes, strict=True
    ):
        channels = [as_grey("images", c) for c in np.atleast_3d(picture).transpose(2, 0, 1)[:3]]
        gain, bias = exposure[0].astype(np.float32)
        values = np.dstack(channels) * (gain * unit_of(channels[0])) + bias
        from_box = np.linalg.inv(matrix) @ _shift(low)
        box = (low - origin).astype(int).tolist(), (high - low).astype(int).tolist()
        painting.blend_in(upload(values, f32), from_box, *box, canvas)
        advance(1)

    sums = download(canvas)
    covered = sums[..., 3] > 0
    image = sums[..., :3] / np.where(covered, sums[..., 3], 1)[..., None]
    if all(picture.ndim == 2 for picture in pictures):
        image = image[..., 0].copy()
    if all(picture.dtype == np.uint8 for picture in pictures):
        image = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
    matrices = _shift(-origin) @ matrices
    return Mosaic(image, covered, matrices / matrices[:, 2:, 2:])


def _box(picture: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The first pixel that a warped picture reaches and the one past its last; vast if torn."""
    corners = warps.corners_of(picture.shape[1::-1])
    depths = corners @ matrix[2, :2] + matrix[2, 2]
    if not (depths * depths[0] > 0).all():
        return np.array([[-1e9, -1e9], [1e9, 1e9]])
    reached = np.rint(warps.apply(matrix, corners))
    return np.array([reached.min(axis=0), reached.max(axis=0) + 1])


def _shift(offset: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]])
