"""What is left of a map without some of its views."""

import numpy as np
from scipy.sparse import csr_array

from typecv_tk import segments
from typecv_tk.progress import Advance
from typecv_tk.sfm.mapping.assessment import assessed
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.finishing import polish
from typecv_tk.sfm.mapping.incremental import MIN_ANGLE_DEG
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.solution import Finding, Solution
from typecv_tk.sfm.mapping.travel import has_travel
from typecv_tk.sfm.options import Options


def pruned(
    component: Component, solution: Solution, gone: np.ndarray, options: Options, advance: Advance
) -> list[Solution]:
    """Each part that holds together without the views flagged, adjusted in the same world."""
    rest = solution.of_views(~gone[solution.views])
    labels = _parts(component, rest, options.min_pnp_inliers)
    maps = []
    for label in np.flatnonzero(np.bincount(labels) >= options.min_component_views):
        part = rest.of_views(labels == label)
        model = Model.of(part, component.keypoints, component.cameras, lambda _: advance(0))
        model.is_flattened = solution.findings is not None and bool(
            solution.findings[:, Finding.FLATTENED].any()
        )
        # Points that had their parallax from the views that are gone would drift.
        model.triangulate(options.max_error_px, MIN_ANGLE_DEG)
        if not model.has_point.any() or not has_travel(component, model, options):
            continue
        model = polish(model, component.pictures, options)
        if model.size >= options.min_component_views:
            maps.append(assessed(component, model))
    return maps


def shared_points(solution: Solution) -> csr_array:
    """How many points each two of its views both see."""
    ones = np.ones(len(solution.observed_views), np.int32)
    shape = len(solution.points), solution.size
    seen = csr_array((ones, solution.observed_views, solution.offsets), shape)
    return csr_array(seen.T @ seen)


def _parts(component: Component, solution: Solution, min_points: int) -> np.ndarray:
    """Two views hold together by points enough to place one, or by any if they are an edge too."""
    shared = shared_points(solution).tocoo()
    pairs, key = np.column_stack(shared.coords), (len(component), 1)
    is_edge = np.isin(solution.views[pairs] @ key, component.edges.pairs @ key)
    return segments.connected(solution.size, pairs[is_edge | (shared.data >= min_points)])
