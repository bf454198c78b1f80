"""Checks a map against the order of its videos' frames.

Repeats that face the same way, such as a row of like shop fronts, close every cycle of rotations.
A map that believes them must tear somewhere between two frames that follow each other.
"""

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import centers, residuals_px
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.model import Model

MATCHES_JUDGED, MIN_MATCHES_KNOWN = 32, 8
# A point is elsewhere if it misses its match by this share of the long side.
MISS_SHARE = 0.02
# A true loop's two ends may have drifted this share of the path between them apart.
MAX_DRIFT_SHARE = 0.3


def torn_pairs(component: Component, model: Model, pairs: np.ndarray) -> np.ndarray:
    """The pairs whose views the map places so that most of their matches cannot be true."""
    pairs = pairs[model.registered[component.edges.pairs[pairs]].all(axis=1)]
    offsets, features, views, points = _matched_points(component, model, pairs)
    known, misses = np.zeros((2, len(pairs)))
    for own, other in ((0, 1), (1, 0)):
        bounds, rows = segments.filtered(offsets, ~np.isnan(points[:, own, 0]))
        seen_by, pixels = views[rows, other], component.keypoints.pixels[features[rows, other]]
        poses, lenses, motions = (part[seen_by] for part in model.viewpoints)
        errors_px = np.linalg.norm(
            residuals_px(poses, lenses, motions, points[rows, own], pixels), axis=1
        )
        limits_px = MISS_SHARE * model.cameras.long_sides[model.cameras.of_view[seen_by]]
        known, misses = (
            known + np.diff(bounds),
            misses + segments.count_true(bounds, errors_px > limits_px),
        )
    return pairs[(known >= MIN_MATCHES_KNOWN) & (2 * misses > known)]


def false_loops(component: Component, odometry: Model) -> np.ndarray:
    """The pairs that show one place where the odometry has two, far apart."""
    edges = component.edges
    pairs = np.flatnonzero(odometry.registered[edges.pairs].all(axis=1) & ~edges.neighbours)
    offsets, _, _, points = _matched_points(component, odometry, pairs)
    views = np.flatnonzero(odometry.registered)
    travelled = np.zeros(len(component))
    travelled[views[1:]] = np.linalg.norm(
        np.diff(centers(odometry.poses[views]), axis=0), axis=1
    ).cumsum()
    limits = MAX_DRIFT_SHARE * np.diff(travelled[edges.pairs[pairs]])[:, 0].repeat(np.diff(offsets))
    gaps = np.linalg.norm(points[:, 0] - points[:, 1], axis=1)
    far, near = (segments.count_true(offsets, flags) for flags in (gaps > limits, gaps <= limits))
    return pairs[far >= near]


def _matched_points(
    component: Component, model: Model, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A few matches of each pair: offsets, and both ends' features, views and points (or NaN)."""
    matches, tracks = component.edges.inliers.of_pairs(pairs, MATCHES_JUDGED), model.tracks
    features, inliers = matches.throughout(component.keypoints), np.flatnonzero(model.inliers)
    feature_tracks = np.full(len(component.keypoints.pixels), -1, np.int32)
    feature_tracks[tracks.features[inliers]] = tracks.owners[inliers]
    points = np.vstack([model.points, [np.nan] * 3])[feature_tracks[features]]
    return matches.offsets, features, matches.pairs.repeat(matches.counts, axis=0), points
