"""Decides which verified pairs are the edges of the view graph.

Places that only look alike, such as two sides of a symmetric building, pass verification and would
fold the map. But going from one view to the other along the strongest pairs gives another rotation
than such a pair claims.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.transform import Rotation

from typecv_tk import segments
from typecv_tk.results import result
from typecv_tk.sfm.graph.posters import poster_links
from typecv_tk.sfm.graph.verification import Verified, has_enough_inliers
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints

# A pair of neighbours in time counts as this much stronger than its inliers.
NEIGHBOUR_TRUST = 3
TOLERANCE_DEG = 20
MAX_TOLERANCE_DEG = 60
# A wrong focal length misjudges every turn by about this share.
DRIFT_SHARE = 0.15


@result
class Edges:
    """Three tests of every candidate pair, each of which implies the one before.

    It has `enough` inliers, is `consistent` with stronger pairs, and is `accepted`: not a poster.
    """

    enough: np.ndarray
    consistent: np.ndarray
    accepted: np.ndarray


def choose_edges(
    views: Views, keypoints: Keypoints, verified: Verified, min_edge_inliers: int
) -> Edges:
    enough = has_enough_inliers(verified, min_edge_inliers)
    consistent = agree_with_strongest(verified, enough, len(views))
    posters = poster_links(views, keypoints, verified, consistent)
    return Edges(enough, consistent, consistent & ~posters)


def agree_with_strongest(verified: Verified, enough: np.ndarray, view_count: int) -> np.ndarray:
    """Which of the pairs flagged turn as the strongest ones around them do."""
    agree = enough.copy()
    if enough.any():
        pairs = np.flatnonzero(enough)
        rotations, turned_deg = _rotations_along_forest(verified, pairs, view_count)
        first, second = verified.pairs[pairs].T
        drift_deg = DRIFT_SHARE * np.linalg.norm(turned_deg[first] - turned_deg[second], axis=1)
        tolerance = np.radians(np.minimum(TOLERANCE_DEG + drift_deg, MAX_TOLERANCE_DEG))
        expected = rotations[second] @ rotations[first].swapaxes(1, 2)
        traces = np.einsum("nij,nij->n", expected, verified.poses[pairs, :, :3])
        agree[pairs] = verified.neighbours[pairs] | (traces >= 1 + 2 * np.cos(tolerance))
    return agree


def _rotations_along_forest(
    verified: Verified, pairs: np.ndarray, view_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each view's rotation along the strongest spanning forest, and the sum of the turns to it."""
    trust = np.where(verified.neighbours[pairs], NEIGHBOUR_TRUST, 1)
    ranked = pairs[np.argsort(-trust * verified.inliers.counts[pairs], kind="stable")]
    # A pair's weight is its rank, which breaks ties and names the pair in the forest.
    ranks = np.arange(1.0, len(pairs) + 1)
    graph = scipy.sparse.coo_array((ranks, verified.pairs[ranked].T), (view_count, view_count))
    forest = minimum_spanning_tree(graph)
    forest = (forest + forest.T).tocsr()

    rotations, turned_deg = np.tile(np.eye(3), (view_count, 1, 1)), np.zeros((view_count, 3))
    labels = segments.connected(view_count, verified.pairs[pairs])
    _, roots, sizes = np.unique(labels, return_index=True, return_counts=True)
    for root in roots[sizes > 1]:
        order, parents = breadth_first_order(forest, root)
        children, parents = order[1:], parents[order[1:]]
        steps = verified.poses[ranked[forest[children, parents].astype(int) - 1], :, :3]
        steps = np.where((parents < children)[:, None, None], steps, steps.swapaxes(1, 2))
        turns = Rotation.from_matrix(steps).as_rotvec(degrees=True)
        for child, parent, step, turn in zip(children, parents, steps, turns, strict=True):
            rotations[child] = step @ rotations[parent]
            turned_deg[child] = turned_deg[parent] + turn @ rotations[parent]
    return rotations, turned_deg
