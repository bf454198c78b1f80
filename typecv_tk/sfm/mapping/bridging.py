"""Places a view by a pair's pose, where it sees too few of the map's points for a resection."""

import numpy as np

from typecv_tk import lenses, segments
from typecv_tk.camera import residuals_px
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.registration import required_inliers

# The pair gives all but the length of its baseline, and so many points must agree on that,
# within this share: the depths at the edge of a map are rough.
MIN_POINTS, LENGTH_TOLERANCE = 2, 0.2
# So is the pose of a weak pair: a point may miss by this multiple of the usual threshold.
ERROR_SLACK = 5
MAX_POINTS, MAX_PAIRS = 200, 8
# Two parts of a map are one if this share of their links agree, and so many links can tell.
MIN_LINKS, MIN_AGREEMENT = 12, 0.5


def bridge(model: Model, edges: Verified, allowed: np.ndarray, max_error_px: float) -> int | None:
    """Registers one of the views flagged, by the strongest pair that can; gives that pair."""
    placed = model.registered[edges.pairs]
    ready = (placed.sum(axis=1) == 1) & (placed | allowed[edges.pairs]).all(axis=1)
    pairs = np.flatnonzero(ready & ~edges.pure_rotation)
    for pair in pairs[np.argsort(-edges.inliers.counts[pairs], kind="stable")][:MAX_PAIRS]:
        (old, new), rotation, t = (
            edges.pairs[pair],
            edges.poses[pair, :, :3],
            edges.poses[pair, :, 3],
        )
        if placed[pair, 1]:
            old, new, rotation, t = new, old, rotation.T, -rotation.T @ t
        pose = rotation @ model.poses[old]
        if (length := _baseline(model, new, pose, t, max_error_px)) is not None:
            pose[:, 3] += length * t
            model.poses[new], model.registered[new] = pose, True
            # These few points alone hold the scale beyond the bridge.
            seen = model.tracks.seen_by(np.array([new]))
            model.lots[seen[model.has_point[seen]]] = 0
            return int(pair)
    return None


def links_agree(before: Model, after: Model, max_error_px: float) -> bool:
    """Whether most of the points that both sides of a bridge can place fit both, or are too few
    to tell. If not, the sides only look alike."""
    tracks, beyond = after.tracks, (after.registered & ~before.registered)[after.tracks.views]
    links = before.has_point & (segments.count_true(tracks.offsets, beyond) >= 2)
    fits = after.errors_px < max_error_px
    sides = (segments.count_true(tracks.offsets, fits & side)[links] for side in (beyond, ~beyond))
    return bool(links.sum() < MIN_LINKS or (np.minimum(*sides) >= 2).mean() >= MIN_AGREEMENT)


def _baseline(
    model: Model, view: int, pose: np.ndarray, direction: np.ndarray, max_error_px: float
) -> float | None:
    """How far to shift the pose so that most of the view's points agree, if enough do."""
    tracks = model.tracks
    seen = tracks.in_views(np.array([view]))
    seen = seen[model.has_point[tracks.owners[seen]]]
    seen = seen[:: 1 + len(seen) // MAX_POINTS]
    points, pixels = model.points[tracks.owners[seen]], tracks.pixels[seen]
    rays = lenses.rays(model.lenses, np.full(len(seen), view), pixels)
    offsets, slopes = np.cross(rays, points @ pose[:, :3].T + pose[:, 3]), np.cross(rays, direction)
    lengths = -(offsets * slopes).sum(axis=1) / ((slopes**2).sum(axis=1) + 1e-30)
    poses = np.tile(pose, (len(seen), 1, 1))
    poses[:, :, 3] += lengths[:, None] * direction
    errors_px = np.linalg.norm(
        residuals_px(poses, model.lenses[view], None, points, pixels), axis=1
    )
    logs = np.log(lengths[(lengths > 0) & (errors_px < ERROR_SLACK * max_error_px)])
    agree = np.abs(logs[:, None] - logs) < LENGTH_TOLERANCE
    counts = agree.sum(axis=1)
    if counts.max(initial=0) < required_inliers(MIN_POINTS, np.array(len(seen))):
        return None
    return float(np.exp(np.median(logs[agree[counts.argmax()]])))
