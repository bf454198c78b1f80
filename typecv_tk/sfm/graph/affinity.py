"""Pools votes over the features that move together, and so lie on one thing."""

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from typecv_tk import segments
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches

NEIGHBOURS = 6
# Two matches move together if their flows differ by under so much, and a share of their distance.
FLOW_NOISE_PX, FLOW_GRADIENT = 1.0, 0.2
POOLING_STEPS = 60


class Affinity:
    """A graph of tracks, linked where they lie side by side in a picture and move together.

    A match `is_coherent` if two of its neighbours move with it. The others are probably false.
    """

    def __init__(self, matches: Matches, keypoints: Keypoints):
        links = _moving_together(matches, keypoints)
        self.is_coherent = np.bincount(links[:, 0], minlength=len(matches.features)) >= 2
        features = matches.throughout(keypoints)
        tracks = segments.connected(len(keypoints.pixels), features[self.is_coherent])
        used, self._nodes = np.unique(tracks[features[:, 0]], return_inverse=True)
        weights = np.ones(len(links), np.float32)
        graph = scipy.sparse.csr_array((weights, self._nodes[links].T), (len(used),) * 2)
        self._graph = graph + graph.T + scipy.sparse.eye_array(len(used), dtype=np.float32)
        self._degrees = self._graph.sum(axis=1)

    def pooled(self, votes: np.ndarray, voters: np.ndarray) -> np.ndarray:
        """For each match, the share of the `voters` on its thing whose vote is yes, or NaN."""
        voters = voters & self.is_coherent
        yes, total = (self._diffused(flags) for flags in (votes & voters, voters))
        shares = np.divide(yes, total, out=np.full_like(yes, np.nan), where=total > 0)
        return np.where(self.is_coherent, shares[self._nodes], np.nan)

    def _diffused(self, flags: np.ndarray) -> np.ndarray:
        amounts = np.bincount(self._nodes, flags, len(self._degrees)).astype(np.float32)
        for _ in range(POOLING_STEPS):
            amounts = self._graph @ (amounts / self._degrees)
        return amounts


def _moving_together(matches: Matches, keypoints: Keypoints) -> np.ndarray:
    """Rows of a match, and one of its nearest neighbours in the same pair that moves with it."""
    starts, ends = matches.ends(keypoints).T
    flows, reach_px = ends - starts, 2 * float(np.abs(starts).max())
    # The pairs lie one above another, out of each other's reach.
    places = np.column_stack(
        [starts.real, starts.imag, segments.owners(matches.offsets) * reach_px]
    )
    distances, others = KDTree(places, balanced_tree=False).query(
        places, range(2, NEIGHBOURS + 2), distance_upper_bound=reach_px, workers=-1
    )
    gaps = np.abs(flows[:, None] - np.append(flows, np.nan)[others])
    own, ranks = np.nonzero(gaps < FLOW_NOISE_PX + FLOW_GRADIENT * distances)
    return np.column_stack([own, others[own, ranks]])
