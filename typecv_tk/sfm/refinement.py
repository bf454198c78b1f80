"""Sharpens the observations of a map by Lucas–Kanade alignment of one patch for each point."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from typecv_tk import segments, threads
from typecv_tk.kernels import patches as kernel
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, i32, mat34d, u8, vec2, vec2i, vec3d, vec3i, vec6d
from typecv_tk.runtime import download, empty, on_device, upload, upload_joined
from typecv_tk.sfm.keypoints import as_complex
from typecv_tk.sfm.model import Model

MIN_CORRELATION = 0.8
MAX_MOVE_PX = 2.0
MAX_EXPECTED_ERROR_PX = 0.3
# A view with fewer sharp observations, or a smaller share, is too blurred to do without the rest.
MIN_SHARP_COUNT, MIN_SHARP_SHARE = 50, 0.3
# The pictures of one launch: a fraction of a second on a CPU, and a small share of a GPU's memory.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 1 << 21, 1 << 28


@on_device
def refine_observations(model: Model, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Move the inliers of the free views; gives flags for those not worth adjusting on."""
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
    sizes, points = (
        np.array([picture.shape[::-1] for picture in pictures]),
        segments.owners(offsets),
    )
    cameras = upload(model.poses, mat34d), upload(model.view_lenses, vec6d)
    device_places, margin = upload(places, vec3d), kernel.SIDE // 2
    beyond = (pixels < margin) | (pixels > (sizes - 1 - margin).astype("f4").take(views, axis=0))
    at_border, sharp = beyond[:, 0] | beyond[:, 1], model.held[views]
    # A held view's observations cannot move, so the others must come to them.
    penalties = np.float32(1000) * at_border + np.float32(100) * ~sharp
    grouped = upload(offsets, i32), upload(views, i32), upload(penalties, f32)
    references = empty(len(places), i32)
    kernel.choose_references(*cameras, device_places, *grouped, references)
    references = download(references)
    sharp[references] = True
    patches, origins = _cut_patches(pictures, views[references], pixels[references])
    templates = upload(views[references], i32), upload(patches, u8), upload(origins, vec2)

    moving = np.flatnonzero(~sharp & ~at_border[references][points])
    areas = sizes.prod(axis=1) * model.free
    batches = areas.cumsum() // (CPU_BATCH_PIXELS if on_cpu() else GPU_BATCH_PIXELS)
    bounds, order = segments.group_by(batches[views[moving]], batches[-1] + 1)
    for batch in np.flatnonzero(np.diff(bounds)):
        own, rows = (
            model.free & (batches == batch),
            moving[order[bounds[batch] : bounds[batch + 1]]],
        )
        layouts = np.column_stack([sizes, segments.offsets_of(areas * own)[:-1]])
        packed = upload_joined([pictures[view] for view in own.nonzero()[0].tolist()], u8)
        found, fits = upload(threads.take(pixels, rows), vec2), empty(len(rows), vec2)
        kernel.align_patches(
            *cameras, packed, upload(layouts, vec3i), device_places, *templates,
            upload(np.column_stack([points[rows], views[rows]]), vec2i), found, fits,
        )  # fmt: skip
        ends, (correlations, errors_px) = as_complex(download(found)), download(fits).T
        good = (correlations >= MIN_CORRELATION) & (errors_px <= MAX_EXPECTED_ERROR_PX)
        good &= np.abs(ends - as_complex(pixels)[rows]) <= MAX_MOVE_PX
        sharp[rows[good]], as_complex(pixels)[rows[good]] = True, ends[good]
        model.iterated(0)
    return sharp


def _cut_patches(
    pictures: Sequence[np.ndarray], views: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The window round the whole pixel nearest to each point, and the point's offset from it."""
    nearest = np.rint(pixels).astype(int)
    patches = np.empty((len(views), kernel.SIDE, kernel.SIDE), np.uint8)
    offsets, order = segments.group_by(views, len(pictures))

    def cut(view: int) -> None:
        picture, own = pictures[view], order[offsets[view] : offsets[view + 1]]
        if len(own) and min(picture.shape) >= kernel.SIDE:
            windows = sliding_window_view(picture, patches.shape[1:])
            last = np.subtract(windows.shape[1::-1], 1)
            x, y = np.clip(nearest[own] - kernel.SIDE // 2, 0, last).T
            patches[own] = windows[y, x]

    threads.each(cut, range(len(pictures)))
    return patches, pixels - nearest
