"""Checks each pair's rotation against the cycles that it closes.

Places that only look alike, such as two sides of a symmetric building, pass verification and would
fold the map. But the way from one view to the other along better pairs gives another rotation.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.transform import Rotation

from typecv_tk import segments
from typecv_tk.sfm.graph.verification import Verified

TOLERANCE_DEG, MAX_TOLERANCE_DEG = 20, 60
# A wrong focal length misjudges every turn by about this share.
DRIFT_SHARE = 0.15
# Many pairs that agree count as this much more than the best of them alone. The gain is bounded,
# since look-alikes also come in numbers.
AGREEMENT_GAIN = 0.8
# Of the pairs between two groups, so many of the best are each tried as the link.
HYPOTHESES = 12


def close_their_cycles(
    verified: Verified, enough: np.ndarray, areas: np.ndarray, view_count: int
) -> np.ndarray:
    """Which of the pairs flagged turn as a spanning forest of the best ones does."""
    agree, pairs = enough.copy(), np.flatnonzero(enough)
    if len(pairs):
        pairs = pairs[np.lexsort((-verified.inliers.counts[pairs], -areas[pairs]))]
        rotations, turned_deg = _best_forest(verified, pairs, areas, view_count)
        first, second = verified.pairs[pairs].T
        drift_deg = DRIFT_SHARE * np.linalg.norm(turned_deg[first] - turned_deg[second], axis=1)
        tolerance_deg = np.minimum(TOLERANCE_DEG + drift_deg, MAX_TOLERANCE_DEG)
        expected = rotations[second] @ rotations[first].swapaxes(1, 2)
        closes = _within(expected, verified.poses[pairs, :, :3], tolerance_deg)
        agree[pairs] = verified.neighbours[pairs] | closes
    return agree


def _best_forest(
    verified: Verified, pairs: np.ndarray, areas: np.ndarray, view_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Borůvka's algorithm, from the neighbours in time: each group takes its strongest link."""
    chosen = pairs[verified.neighbours[pairs]]
    while True:
        rotations, turned_deg = _along_forest(verified, chosen, view_count)
        groups = segments.connected(view_count, verified.pairs[chosen])
        links = pairs[np.not_equal(*groups[verified.pairs[pairs]].T)]
        if not len(links):
            return rotations, turned_deg
        support = areas[links] * _agreement(verified, links, groups, rotations)
        links = links[np.argsort(-support, kind="stable")]
        firsts = np.unique(groups[verified.pairs[links]].ravel(), return_index=True)[1]
        chosen = np.append(chosen, links[np.unique(firsts // 2)])


def _agreement(
    verified: Verified, links: np.ndarray, groups: np.ndarray, rotations: np.ndarray
) -> np.ndarray:
    """The factor on each link, given best first, for the others that join its groups alike."""
    first, second = verified.pairs[links].T
    turns = rotations[second].swapaxes(1, 2) @ verified.poses[links, :, :3] @ rotations[first]
    turns = np.where((groups[first] < groups[second])[:, None, None], turns, turns.swapaxes(1, 2))
    joints = np.unique(
        np.sort(groups[verified.pairs[links]]) @ (len(groups), 1), return_inverse=True
    )[1]
    offsets, order = segments.group_by(joints, joints.max() + 1)
    # The best few, and an even spread of the rest, in case look-alikes lead the list.
    spread = segments.select(offsets, np.arange(len(offsets) - 1), HYPOTHESES)[1]
    tried = order[np.union1d(np.flatnonzero(segments.ranks(offsets) < HYPOTHESES), spread)]
    rival_offsets, rivals = segments.select(offsets, joints[tried])
    alike = _within(
        turns[tried.repeat(np.diff(rival_offsets))], turns[order[rivals]], TOLERANCE_DEG
    )
    factors = np.ones(len(links))
    factors[tried] += AGREEMENT_GAIN * (1 - segments.count_true(rival_offsets, alike) ** -0.5)
    return factors


def _within(a: np.ndarray, b: np.ndarray, degrees: np.ndarray | float) -> np.ndarray:
    return np.einsum("nij,nij->n", a, b) >= 1 + 2 * np.cos(np.radians(degrees))


def _along_forest(
    verified: Verified, ranked: np.ndarray, view_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each view's rotation along a spanning forest of pairs, best first, and the turns' sum."""
    rotations, turned_deg = np.tile(np.eye(3), (view_count, 1, 1)), np.zeros((view_count, 3))
    # A pair's weight is its rank, which breaks ties and names the pair in the forest.
    ranks = np.arange(1.0, len(ranked) + 1)
    graph = scipy.sparse.coo_array((ranks, verified.pairs[ranked].T), (view_count, view_count))
    forest = minimum_spanning_tree(graph)
    forest = (forest + forest.T).tocsr()
    labels = segments.connected(view_count, verified.pairs[ranked])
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
