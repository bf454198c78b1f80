"""Sharpens the observations of a map by Lucas–Kanade alignment of one patch for each point."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from typecv_tk import segments
from typecv_tk.kernels import patches as kernel
from typecv_tk.kernels.types import f32, i32, mat34d, u8, vec2, vec2i, vec3d, vec3i, vec6d
from typecv_tk.runtime import download, empty, on_device, upload
from typecv_tk.sfm.model import Model

MIN_CORRELATION = 0.8
# These two are in analysis pixels.
MAX_MOVE_PX = 2.0
MAX_EXPECTED_ERROR_PX = 0.3
# A view with fewer sharp observations, or a smaller share, is too blurred to do without the rest.
MIN_SHARP_COUNT, MIN_SHARP_SHARE = 50, 0.3
PIXELS_PER_BATCH = 1 << 28


@on_device
def refine_observations(model: Model, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Move the inliers of the free views; gives flags for those not worth adjusting on."""
    tracks, inliers = model.tracks, model.inliers
    chosen = tracks.seen_by(np.flatnonzero(model.free))
    chosen = chosen[model.has_point[chosen]]
    if not len(chosen):
        return np.zeros(len(inliers), bool)
    offsets, observations = segments.select(tracks.offsets, chosen)
    offsets = segments.offsets_of(inliers[observations])[offsets]
    observations = observations[inliers[observations]]
    views, points = tracks.views[observations], segments.owners(offsets)

    sizes = np.array([picture.shape[::-1] for picture in pictures])
    zooms = (sizes / model.cameras.sizes[model.cameras.of_view]).astype(np.float32)
    lenses = model.lenses[model.cameras.of_view]
    lenses[:, :2], lenses[:, 2:4] = lenses[:, :2] * zooms, (lenses[:, 2:4] + 0.5) * zooms - 0.5
    scales = zooms.take(views, axis=0)
    pixels = (tracks.pixels.take(observations, axis=0) + 0.5) * scales - 0.5
    cameras = upload(model.poses, mat34d), upload(lenses, vec6d)
    places = upload(model.points[chosen], vec3d)

    # A held view's observations cannot move, so the others must come to them.
    margin = kernel.SIDE // 2
    beyond = (pixels < margin) | (pixels > (sizes - 1 - margin).astype("f4").take(views, axis=0))
    at_border = beyond[:, 0] | beyond[:, 1]
    penalties = np.float32(1000) * at_border + np.float32(100) * ~model.held[views]
    references = empty(len(chosen), i32)
    grouped = upload(offsets, i32), upload(views, i32), upload(penalties, f32)
    kernel.choose_references(*cameras, places, *grouped, references)
    references = download(references)
    sharp = model.held[views]
    sharp[references] = True
    moving = ~sharp & ~at_border[references][points]

    patches, origins = _cut_patches(pictures, views[references], pixels[references])
    templates = upload(views[references], i32), upload(patches, u8), upload(origins, vec2)
    refined = tracks.pixels.copy()
    areas = sizes.prod(axis=1) * model.free
    batches = areas.cumsum() // PIXELS_PER_BATCH
    for batch in np.unique(batches[model.free]):
        own = model.free & (batches == batch)
        rows = np.flatnonzero(moving & own[views])
        if not len(rows):
            continue
        layouts = np.column_stack([sizes, segments.offsets_of(areas * own)[:-1]])
        packed = np.concatenate([pictures[view] for view in own.nonzero()[0].tolist()], axis=None)
        start, scale = pixels.take(rows, axis=0), scales.take(rows, axis=0)
        found, fits = upload(start.copy(), vec2), empty(len(rows), vec2)
        kernel.align_patches(
            *cameras, upload(packed, u8), upload(layouts, vec3i), places, *templates,
            upload(np.column_stack([points[rows], views[rows]]), vec2i), found, fits,
        )  # fmt: skip
        moves, (correlations, errors) = (download(found) - start) / scale, download(fits).T
        good = (correlations >= MIN_CORRELATION) & (errors <= MAX_EXPECTED_ERROR_PX * scale[:, 0])
        good &= np.hypot(*moves.T) <= MAX_MOVE_PX
        sharp[rows[good]] = True
        refined[observations[rows[good]]] += moves[good]
    model.tracks = replace(tracks, pixels=refined)

    sharp &= (segments.count_true(offsets, sharp) >= 2)[points]
    needed = np.maximum(MIN_SHARP_COUNT, MIN_SHARP_SHARE * model.view_counts(observations))
    well_served = model.view_counts(observations[sharp]) >= needed
    # A point that a blurred view needs keeps all its observations.
    spared = segments.count_true(offsets, ~well_served[views] & ~model.held[views]) > 0
    rough = np.zeros(len(inliers), bool)
    rough[observations[~sharp & ~spared[points]]] = True
    return rough


def _cut_patches(
    pictures: Sequence[np.ndarray], views: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The window round the whole pixel nearest to each point, and the point's offset from it."""
    nearest = np.rint(pixels).astype(int)
    patches = np.empty((len(views), kernel.SIDE, kernel.SIDE), np.uint8)
    offsets, order = segments.group_by(views, len(pictures))
    for picture, own in zip(pictures, np.split(order, offsets[1:-1]), strict=True):
        if len(own) and min(picture.shape) >= kernel.SIDE:
            windows = sliding_window_view(picture, patches.shape[1:])
            x, y = np.clip(
                nearest[own] - kernel.SIDE // 2, 0, np.subtract(windows.shape[1::-1], 1)
            ).T
            patches[own] = windows[y, x]
    return patches, pixels - nearest
