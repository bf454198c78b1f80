"""Decides which verified pairs are the edges of the view graph.

Places that only look alike, such as two sides of a symmetric building, pass verification and would
fold the map. But going from one view to the other along the strongest pairs gives another rotation
than such a pair claims.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.spatial.transform import Rotation

from typecv_tk.results import result
from typecv_tk.sfm.verification import Verified, minimum_for

# A pair of neighbours in time counts as this much stronger than its inliers.
NEIGHBOUR_TRUST = 3
TOLERANCE_DEG = 20
MAX_TOLERANCE_DEG = 60
# A wrong focal length misjudges every turn by about this share.
DRIFT_SHARE = 0.15
ROTATION_SHARE = 0.5


@result
class Edges:
    """For every candidate pair: whether it has `enough` inliers, and whether it is `accepted`."""

    enough: np.ndarray
    accepted: np.ndarray


def choose_edges(verified: Verified, view_count: int, min_edge_inliers: int) -> Edges:
    """Accept the pairs that have enough inliers and agree with the strongest ones around them."""
    enough = verified.inliers.counts >= minimum_for(min_edge_inliers, verified.neighbours)
    accepted = enough.copy()
    if enough.any():
        pairs = np.flatnonzero(enough)
        rotations, turned_deg = _rotations_along_forest(verified, pairs, view_count)
        first, second = verified.pairs[pairs].T
        drift_deg = DRIFT_SHARE * np.linalg.norm(turned_deg[first] - turned_deg[second], axis=1)
        tolerance = np.radians(np.minimum(TOLERANCE_DEG + drift_deg, MAX_TOLERANCE_DEG))
        expected = rotations[second] @ rotations[first].swapaxes(1, 2)
        traces = np.einsum("nij,nij->n", expected, verified.poses[pairs, :, :3])
        accepted[pairs] = verified.neighbours[pairs] | (traces >= 1 + 2 * np.cos(tolerance))
    return Edges(enough, accepted)


def only_turns(verified: Verified, edges: Edges, views: np.ndarray) -> bool:
    """Whether a rotation explains most of the edges among these views."""
    turns = verified.pure_rotation[edges.accepted & np.isin(verified.pairs, views).all(axis=1)]
    return len(turns) > 1 and turns.mean() >= ROTATION_SHARE


def components(view_count: int, edges: np.ndarray) -> list[np.ndarray]:
    """The views of each connected component of edges (E, 2), in order of their lowest view."""
    graph = scipy.sparse.coo_array((np.ones(len(edges), bool), edges.T), (view_count, view_count))
    count, labels = connected_components(graph, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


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
    for group in components(view_count, verified.pairs[pairs]):
        if len(group) == 1:
            continue
        order, parents = breadth_first_order(forest, group[0])
        children, parents = order[1:], parents[order[1:]]
        steps = verified.poses[ranked[forest[children, parents].astype(int) - 1], :, :3]
        steps = np.where((parents < children)[:, None, None], steps, steps.swapaxes(1, 2))
        turns = Rotation.from_matrix(steps).as_rotvec(degrees=True)
        for child, parent, step, turn in zip(children, parents, steps, turns, strict=True):
            rotations[child] = step @ rotations[parent]
            turned_deg[child] = turned_deg[parent] + turn @ rotations[parent]
    return rotations, turned_deg
