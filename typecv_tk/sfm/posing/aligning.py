"""Finds the keyframes' patches in frames whose poses are roughly known, so that nothing drifts."""

from collections.abc import Sequence

import numpy as np

from typecv_tk import lenses, segments
from typecv_tk.flow.sparse import is_inside
from typecv_tk.kernels import patches as kernel
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.types import mat34d, u8, vec2, vec2i, vec3d, vec3i
from typecv_tk.runtime import download, empty, on_device, upload, upload_joined
from typecv_tk.sfm.mapping.patch_alignment import MIN_CORRELATION, RADIUS_PX, cut_patches
from typecv_tk.sfm.posing.anchors import Anchors
from typecv_tk.sfm.posing.shots import Shot, small_of
from typecv_tk.sfm.posing.viewpoints import Sightings, poses_of, project

MAX_MOVE_PX, MAX_EXPECTED_ERROR_PX = 4.0, 0.6
# A sighting counts for half if its expected error is this.
USUAL_ERROR_PX = 0.15
# The further keyframe always counts for something, in case the nearer one is blurred.
MIN_NEARNESS = 0.05


@on_device
def align(
    anchors: Anchors,
    table: Sightings,
    shots: Sequence[Shot],
    viewpoints: np.ndarray,
    *,
    small: bool = False,
    at_most: int | None = None,
) -> tuple[Sightings, np.ndarray]:
    """The points of `table` that each shot shows, and how many its two keyframes offered it.

    In the `small` pictures, blur matters less.
    """
    count, size = len(shots), anchors.size
    pictures = [shot.small if small else shot.finest for shot in shots]
    height, width = pictures[0].shape
    zooms = np.array([width, height]) / size
    radius = max(round(RADIUS_PX * zooms[0]), RADIUS_PX)

    rows, views, nearness = anchors.offered(table, np.array([s.time for s in shots]), at_most)
    numbers = table.numbers.take(rows)
    expected, is_seen = project(viewpoints, views, anchors.points.take(numbers, axis=0))
    middles = lenses.zoomed(table.pixels, zooms)
    is_seen &= is_inside(middles, (width, height), -radius - 2).take(rows)
    offered = Sightings(views, numbers, expected, np.maximum(nearness, MIN_NEARNESS))
    offered, rows = offered.where(is_seen), rows[is_seen]
    if not len(rows):
        return offered, np.zeros(count, int)

    lent, patch_of = np.unique(rows, return_inverse=True)
    keyframes, lenders = np.unique(table.views[lent], return_inverse=True)
    frames = [anchors.frames[keyframe] for keyframe in keyframes]
    sources = [small_of(frame.finest, frame) if small else frame.finest for frame in frames]
    patches, origins = cut_patches(sources, lenders, middles[lent], radius + 1)
    every = np.concatenate([viewpoints, anchors.viewpoints[keyframes]])
    starts = segments.offsets_of([width * height] * count)[:-1]
    found, fits = upload(offered.pixels.astype(np.float32), vec2), empty(len(rows), vec2)
    kernel.align_patches(
        upload(poses_of(every), mat34d),
        upload(lenses.resized(every["lens"], np.array([width, height])), Lens),
        upload(anchors.points[table.numbers[lent]], vec3d),
        upload_joined(pictures, u8),
        upload(np.column_stack([np.tile([width, height], (count, 1)), starts]), vec3i),
        upload(np.tile(zooms, (count, 1)), vec2),
        upload(np.column_stack([count + lenders, np.full(len(lent), radius)]), vec2i),
        upload(patches, u8),
        upload(origins, vec2),
        upload(np.column_stack([patch_of, offered.views]), vec2i),
        found,
        fits,
    )
    pixels, (correlations, errors_px) = download(found).astype(np.float64), download(fits).T
    good = (correlations >= MIN_CORRELATION) & (errors_px <= MAX_EXPECTED_ERROR_PX)
    good &= np.hypot(*(pixels - offered.pixels).T) <= MAX_MOVE_PX
    weights = offered.weights / (1 + (errors_px / USUAL_ERROR_PX) ** 2)
    seen = offered._replace(pixels=pixels, weights=weights).where(good)
    return seen.where(_are_used(shots, seen, size)), offered.counts(count)


def _are_used(shots: Sequence[Shot], seen: Sightings, size: np.ndarray) -> np.ndarray:
    flags, offsets = np.ones(len(seen.views), bool), seen.offsets(len(shots))
    for shot, begin, end in zip(shots, offsets, offsets[1:], strict=False):
        if shot.used is not None:
            x, y = ((seen.pixels[begin:end] + 0.5) / size * shot.used.shape[::-1]).astype(int).T
            flags[begin:end] = shot.used[y, x]
    return flags
