"""Tells a camera that travels from one that only turns or zooms, and so shows no depth."""

import numpy as np

from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.incremental import MIN_ANGLE_DEG
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.options import Options

# Shares of a source's pairs. Where a plane explains nearly all, it cannot be told from a turn that
# fits only some.
MOST, NEARLY_ALL, SOME = 0.5, 0.9, 0.25
STILL_PX = 3
PAIRS_JUDGED, MATCHES_JUDGED = 16, 64


def has_travel(component: Component, model: Model, options: Options) -> bool:
    """Whether some source moves enough to show depth by itself.

    Hand-held pans grow a map too, and so do tripods in two places. But as many fixed cameras as a
    map needs views are as good as one that travels.
    """
    verified, flat = component.edges, []
    sources = np.unique(component.sources[model.registered])
    if len(sources) >= options.min_component_views:
        flat.append(model.registered)
    for source in sources:
        own = component.sources == source
        edges = component.edges_among(own)
        if len(edges) > 1 and verified.planar[edges].mean() >= MOST:
            # Calibration fits a fisheye only roughly, and what it leaves over would pass for depth.
            camera = component.cameras.cameras[component.cameras.of_view[own.argmax()]]
            if camera.model == "fisheye":
                pans = only_turns(verified, component.keypoints, edges)
            else:
                pans = _may_be_pan(verified, _long_steps(verified, edges))
            if not pans:
                flat.append(own)
        elif len(edges) > 1 or not component.in_video[own].any():
            return True
    return any(_shows_depth(model, own, options.max_error_px) for own in flat)


def only_turns(verified: Verified, keypoints: Keypoints, edges: np.ndarray) -> bool:
    """Whether a rotation explains these pairs. Noise moves a still picture's features a little."""
    if len(edges) < 2:
        return False
    turns = verified.pure_rotation[edges].mean() >= MOST or _may_be_pan(verified, edges)
    moves = [np.median(np.abs(b - a)) for a, b in _some_matches(verified, keypoints, edges)]
    return bool(turns and np.mean(np.greater(moves, STILL_PX)) > SOME)


def _may_be_pan(verified: Verified, edges: np.ndarray) -> bool:
    planar, turns = verified.planar[edges].mean(), verified.pure_rotation[edges].mean()
    return bool(planar >= NEARLY_ALL and turns >= SOME)


def _long_steps(verified: Verified, edges: np.ndarray) -> np.ndarray:
    """Those that skip a keyframe, if any do. A short step over flat ground fits a turn too."""
    is_short = verified.neighbours[edges] & (np.diff(verified.pairs[edges])[:, 0] == 1)
    return edges if is_short.all() else edges[~is_short]


def _some_matches(verified: Verified, keypoints: Keypoints, edges: np.ndarray) -> list[np.ndarray]:
    """For a few of the pairs, both ends (2, M) of some inliers, each as x + iy."""
    some = verified.inliers.of_pairs(edges[:: 1 + len(edges) // PAIRS_JUDGED], MATCHES_JUDGED)
    ends = some.ends(keypoints).astype(complex)
    return np.split(ends.T, some.offsets[1:-1], axis=1)


def _shows_depth(model: Model, views: np.ndarray, max_error_px: float) -> bool:
    """Whether most of the points of these views have parallax among them alone."""
    alone = model.copy()
    alone.registered &= views
    alone.triangulate(max_error_px, min_angle_deg=0)
    at_any_depth = alone.has_point.sum()
    alone.triangulate(max_error_px, MIN_ANGLE_DEG)
    return bool(alone.has_point.sum() > MOST * at_any_depth)
