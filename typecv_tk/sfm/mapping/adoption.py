"""Takes in a scene that was adjusted or built elsewhere, as a map among our views and features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from typecv_tk import segments
from typecv_tk.lenses import zoomed
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.lenses.cameras import Change
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.matching.keypoints import Keypoints, ViewFeatures

# A feature so near an observation shows the same point, to whatever is matched with it later.
SAME_PLACE_PX = 1.5
# SIFT gives a place one feature for each of its angles.
FEATURES_PER_PLACE = 3
MAX_VIEW_FEATURES = np.iinfo(np.uint16).max


def adopted(
    scene: Scene, views: np.ndarray, all_frames: Sequence[Frame], keypoints: Keypoints
) -> tuple[Solution, Keypoints]:
    """The scene of these `views`, not yet judged, and the keypoints with those that it adds.

    Each observation becomes the feature that lies there, or else a new one with a blank descriptor.
    A view sees a point once, and a point that two views do not see is left out.
    """
    with np.errstate(all="ignore"):
        residuals = scene.residuals()
    rows = np.flatnonzero((np.abs(residuals) < np.finfo(np.float32).max / 2).all(axis=1))
    keys = scene.observed_points[rows].astype(np.int64) * len(views) + scene.observed_views[rows]
    rows = rows[np.unique(keys, return_index=True)[1]]
    counts = np.bincount(scene.observed_points[rows], minlength=len(scene.points))
    rows = rows[counts[scene.observed_points[rows]] >= 2]

    sizes = np.array([all_frames[view].grey.shape[::-1] for view in views])
    given = np.array([(c.width, c.height) for c in scene.cameras])[scene.view_cameras]
    seen_by = scene.observed_views[rows]
    zooms = (sizes / given)[seen_by]
    pixels = zoomed(scene.pixels[rows], zooms).astype(np.float32)
    _, firsts, view_lenses = np.unique(scene.view_cameras, return_index=True, return_inverse=True)
    cameras = (scene.cameras[scene.view_cameras[v]].resized(*sizes[v].tolist()) for v in firsts)

    found = [keypoints[view] for view in range(len(all_frames))]
    features = np.empty(len(rows), np.uint16)
    offsets, order = segments.group_by(seen_by, len(views))
    for view, own in zip(views, np.split(order, offsets[1:-1]), strict=True):
        features[own], found[view] = _tied(pixels[own], found[view], all_frames[view])
    changes = np.zeros((len(views), len(Change)), bool)
    changes[:, Change.ROLLING_SHUTTER] = scene.view_motions.any(axis=1)
    solution = Solution(
        views, scene.poses.copy(), view_lenses, np.array([camera.lens for camera in cameras]),
        scene.view_motions.copy(), changes,
        scene.points[counts >= 2], segments.offsets_of(counts[counts >= 2]), seen_by, features,
        pixels, np.linalg.norm(residuals[rows] * zooms, axis=1).astype(np.float32),
    )  # fmt: skip
    return solution, Keypoints.of(found)


def readopted(
    scene: Scene, old: Solution, all_frames: Sequence[Frame], keypoints: Keypoints
) -> tuple[Solution, Keypoints]:
    """As `adopted`, for a scene of the views of `old`."""
    # Its observations have been refined, and lie a little off their features.
    places = keypoints.pixels.copy()
    numbers = keypoints.offsets[old.views][old.observed_views] + old.features
    places[numbers] = old.pixels
    new, more = adopted(scene, old.views, all_frames, replace(keypoints, pixels=places))
    new = replace(new, changes=old.changes | new.changes, findings=old.findings)
    if new.pixels.shape == old.pixels.shape and np.allclose(new.pixels, old.pixels, 0, 1e-3):
        return replace(new, features=old.features, pixels=old.pixels), keypoints
    own = more.offsets[:-1].repeat(keypoints.counts) + segments.ranks(keypoints.offsets)
    more.pixels[own] = keypoints.pixels
    return new, more


def _tied(pixels: np.ndarray, found: ViewFeatures, frame: Frame) -> tuple[np.ndarray, ViewFeatures]:
    """A feature of its own for each pixel, and the view's features with those that were missing."""
    features, count = np.full(len(pixels), -1), len(found.pixels)
    gaps_px, near = KDTree(found.pixels).query(
        pixels, FEATURES_PER_PLACE, distance_upper_bound=SAME_PLACE_PX
    )
    for rank in range(FEATURES_PER_PLACE):
        is_free = (near[:, rank] < count) & ~np.isin(near[:, rank], features)
        asking = np.flatnonzero((features < 0) & is_free)
        asking = asking[np.argsort(gaps_px[asking, rank], kind="stable")]
        taken, winners = np.unique(near[asking, rank], return_index=True)
        features[asking[winners]] = taken
    loose = np.flatnonzero(features < 0)
    if count + len(loose) > MAX_VIEW_FEATURES:
        raise ValueError(
            f"{frame.file.name} has {count + len(loose):,} observations and features, and the limit"
            f" is {MAX_VIEW_FEATURES:,}: leave out some of the points"
        )
    features[loose] = count + np.arange(len(loose))
    inside = pixels[loose].clip(0, np.array(frame.grey.shape[::-1], np.float32) - 1)
    descriptors = np.pad(found.descriptors, ((0, len(loose)), (0, 0)))
    return features, ViewFeatures(np.concatenate([found.pixels, inside]), descriptors)
