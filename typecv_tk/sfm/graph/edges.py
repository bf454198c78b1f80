"""Decides which verified pairs are the edges of the view graph."""

import numpy as np

from typecv_tk.results import result
from typecv_tk.sfm.graph.cycles import close_their_cycles
from typecv_tk.sfm.graph.posters import poster_links
from typecv_tk.sfm.graph.trust import areas_of
from typecv_tk.sfm.graph.verification import Verified, has_enough_inliers
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints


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
    areas = areas_of(verified.inliers, views, keypoints)
    consistent = close_their_cycles(verified, enough, areas, len(views))
    posters = poster_links(views, keypoints, verified, consistent)
    return Edges(enough, consistent, consistent & ~posters)
