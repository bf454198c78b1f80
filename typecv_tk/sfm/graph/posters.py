"""Tells two places that share one flat picture from two films of one place.

If they were one place, what lies around the picture would match as well.
"""

import numpy as np

from typecv_tk import segments
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints

# A link is flat if pairs that a plane explains hold this share of its inliers.
FLAT_SHARE = 0.7
# It is a poster if the inliers cover under this share of the textured area that both views face.
COVERED_SHARE = 0.85
CELLS = 16  # along the long side; an area is counted in those that hold a feature
# In standard deviations of the inliers; a filled square ends at 1.7 to 2.4.
COVER_RADIUS = 2.2
PAIRS_JUDGED = 9
# Fewer keyframes than this are a glimpse, not a place.
MIN_PLACE_VIEWS = 3


def poster_links(
    views: Views, keypoints: Keypoints, verified: Verified, accepted: np.ndarray
) -> np.ndarray:
    """Flags the accepted pairs that are all that joins two places, and show only a poster."""
    pairs = verified.pairs
    in_album = ~views.in_video[pairs[:, 0]] & (np.diff(views.sources[pairs])[:, 0] == 0)
    shots = segments.connected(len(views), pairs[accepted & (verified.neighbours | in_album)])
    crossing = np.flatnonzero(accepted & (shots[pairs[:, 0]] != shots[pairs[:, 1]]))
    links = np.unique(np.sort(shots[pairs[crossing]]), axis=0, return_inverse=True)[1].ravel()
    inliers = verified.inliers.counts[crossing]
    on_plane = np.bincount(links, inliers * verified.planar[crossing])
    is_flat = on_plane >= FLAT_SHARE * np.bincount(links, inliers)

    doubtful = np.zeros(len(pairs), bool)
    doubtful[crossing[is_flat[links]]] = True
    places = segments.connected(len(views), pairs[accepted & ~doubtful])
    sizes, posters = np.bincount(places), np.zeros(len(pairs), bool)
    for link in np.flatnonzero(is_flat):
        own = crossing[links == link]
        a, b = places[pairs[own[0]]]
        if a != b and min(sizes[a], sizes[b]) >= MIN_PLACE_VIEWS:
            judged = own[:: 1 + len(own) // PAIRS_JUDGED]
            covered = [_covered_share(keypoints, verified, pair) for pair in judged]
            posters[own] = np.median(covered) < COVERED_SHARE
    return posters


def _covered_share(keypoints: Keypoints, verified: Verified, pair: int) -> float:
    """Of the area that the plane takes into the other view, the part that the inliers cover."""
    everything = [keypoints.pixels_of(view) for view in verified.pairs[pair]]
    features = verified.inliers.of_pairs(np.array([pair])).features
    matched = [pixels[own] for pixels, own in zip(everything, features.T, strict=True)]
    shares = []
    for ours, theirs in ((0, 1), (1, 0)):
        core = np.ones(len(features), bool)
        for _ in range(3):  # strays among the inliers would stretch the cover
            center, spread = matched[ours][core].mean(axis=0), np.cov(matched[ours][core].T)
            precision = np.linalg.inv(spread + np.eye(2))
            core = _distances(matched[ours] - center, precision) < 1.3 * COVER_RADIUS
        target = matched[theirs][core]
        linear = np.linalg.lstsq(matched[ours][core] - center, target - target.mean(axis=0))[0]
        side = everything[ours].max() / CELLS
        offsets = (np.unique(everything[ours] // side, axis=0) + 0.5) * side - center
        landed = offsets @ linear + target.mean(axis=0)
        faced = ((landed >= 0) & (landed <= everything[theirs].max(axis=0))).all(axis=1)
        shares.append(
            (_distances(offsets[faced], precision) < COVER_RADIUS).sum() / max(faced.sum(), 1)
        )
    return max(shares)


def _distances(offsets: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return np.sqrt(((offsets @ precision) * offsets).sum(axis=1))
