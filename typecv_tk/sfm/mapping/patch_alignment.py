"""Sharpens the observations of a map by Lucas–Kanade alignment of one patch for each point."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from typecv_tk import segments, threads
from typecv_tk.kernels import patches as kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, i32, mat34d, u8, vec2, vec2i, vec3d, vec3i
from typecv_tk.lenses import SIZE, resized, zoomed
from typecv_tk.runtime import DeviceArray, download, empty, on_device, upload, upload_joined
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.matching.keypoints import as_complex

# In analysis pixels: in a larger picture, a patch of fewer would do harm on soft or noisy footage.
RADIUS_PX = 5
MIN_CORRELATION = 0.8
MAX_MOVE_PX = 2.0
MAX_EXPECTED_ERROR_PX = 0.3
# A view with fewer sharp observations, or a smaller share, is too blurred to do without the rest.
MIN_SHARP_COUNT, MIN_SHARP_SHARE = 50, 0.3
# The pictures of one launch: a fraction of a second on a CPU, and a small share of a GPU's memory.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 1 << 21, 1 << 28


@on_device
def refine_observations(model: Model, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Move the inliers of the free views; gives flags for those not worth adjusting on.

    A picture may be larger than its view's camera.
    """
    tracks, inliers = model.tracks, model.inliers
    chosen = tracks.seen_by(np.flatnonzero(model.free))
    chosen = chosen[model.has_point[chosen]]
    rough = np.zeros(len(inliers), bool)
    if not len(chosen):
        return rough
    offsets, observations = tracks.flagged_in(chosen, inliers)
    views, points = threads.take(tracks.views, observations), segments.owners(offsets)
    pixels = threads.take(tracks.pixels, observations)
    sharp = _align(model, pictures, model.points[chosen], offsets, views, pixels)
    refined = tracks.pixels.copy()
    as_complex(refined)[observations] = as_complex(pixels)
    model.tracks = replace(tracks, pixels=refined)

    sharp &= (segments.count_true(offsets, sharp) >= 2)[points]
    needed = np.maximum(MIN_SHARP_COUNT, MIN_SHARP_SHARE * model.view_counts(observations))
    blurred = model.free & (model.view_counts(observations[sharp]) < needed)
    # A point that a blurred view needs keeps all its observations.
    spared = segments.count_true(offsets, blurred[views]) > 0
    rough[observations[~sharp & ~spared[points]]] = True
    return rough


def _align(
    model: Model,
    pictures: Sequence[np.ndarray],
    places: np.ndarray,
    offsets: np.ndarray,
    views: np.ndarray,
    pixels: np.ndarray,
) -> np.ndarray:
    """Moves those of the `pixels`, grouped by point, that align; flags them and the references."""
    sizes = np.array([picture.shape[::-1] for picture in pictures], np.int32)
    zooms = (sizes / model.lenses[:, SIZE]).astype(np.float32)
    radii, lenses = np.rint(RADIUS_PX * zooms[:, 0]).astype(int), resized(model.lenses, sizes)
    scene = upload(model.poses, mat34d), upload(lenses, Lens), upload(places, vec3d)

    margin = int(radii.max()) + 1
    low, high = (zoomed(bound, 1 / zooms) for bound in (margin, sizes.astype("f4") - 1 - margin))
    beyond = (pixels < threads.take(low, views)) | (pixels > threads.take(high, views))
    at_border, sharp = beyond[:, 0] | beyond[:, 1], model.held[views]
    references = _references(scene, offsets, views, at_border, sharp)
    sharp[references], seen_by = True, views[references]
    middles = zoomed(pixels[references], zooms[seen_by])
    patches, origins = cut_patches(pictures, seen_by, middles, margin)
    sources = np.column_stack([seen_by, radii[seen_by]])
    templates = upload(sources, vec2i), upload(patches, u8), upload(origins, vec2)

    points = segments.owners(offsets)
    moving = np.flatnonzero(~sharp & ~at_border[references][points])
    areas = sizes.prod(axis=1) * model.free
    batches = areas.cumsum() // (CPU_BATCH_PIXELS if on_cpu() else GPU_BATCH_PIXELS)
    bounds, order = segments.group_by(batches[views[moving]], batches[-1] + 1)
    for batch in np.flatnonzero(np.diff(bounds)):
        own = model.free & (batches == batch)
        rows = moving[order[bounds[batch] : bounds[batch + 1]]]
        layouts = np.column_stack([sizes, segments.offsets_of(areas * own)[:-1]])
        packed = upload_joined([pictures[view] for view in own.nonzero()[0].tolist()], u8)
        found, fits = upload(threads.take(pixels, rows), vec2), empty(len(rows), vec2)
        kernel.align_patches(
            *scene, packed, upload(layouts, vec3i), upload(zooms, vec2), *templates,
            upload(np.column_stack([points[rows], views[rows]]), vec2i), found, fits,
        )  # fmt: skip
        ends, (correlations, errors_px) = as_complex(download(found)), download(fits).T
        good = (correlations >= MIN_CORRELATION) & (errors_px <= MAX_EXPECTED_ERROR_PX)
        good &= np.abs(ends - as_complex(pixels)[rows]) <= MAX_MOVE_PX
        sharp[rows[good]], as_complex(pixels)[rows[good]] = True, ends[good]
        model.iterated(0)
    return sharp


def _references(
    scene: tuple[DeviceArray, ...],
    offsets: np.ndarray,
    views: np.ndarray,
    at_border: np.ndarray,
    is_held: np.ndarray,
) -> np.ndarray:
    """The observation that gives each point its patch."""
    # A held view's observations cannot move, so the others must come to them.
    penalties = np.float32(1000) * at_border + np.float32(100) * ~is_held
    grouped = upload(offsets, i32), upload(views, i32), upload(penalties, f32)
    references = empty(len(offsets) - 1, i32)
    kernel.choose_references(*scene, *grouped, references)
    return download(references)


def cut_patches(
    pictures: Sequence[np.ndarray], views: np.ndarray, pixels: np.ndarray, margin: int
) -> tuple[np.ndarray, np.ndarray]:
    """The window round the whole pixel nearest to each point, and the point's offset from it."""
    nearest, side = np.rint(pixels).astype(int), 2 * margin + 1
    patches = np.empty((len(views), side, side), np.uint8)
    offsets, order = segments.group_by(views, len(pictures))

    def cut(view: int) -> None:
        picture, own = pictures[view], order[offsets[view] : offsets[view + 1]]
        if len(own) and min(picture.shape) >= side:
            windows = sliding_window_view(picture, patches.shape[1:])
            last = np.subtract(windows.shape[1::-1], 1)
            x, y = np.clip(nearest[own] - margin, 0, last).T
            patches[own] = windows[y, x]

    threads.each(cut, range(len(pictures)))
    return patches, pixels - nearest
