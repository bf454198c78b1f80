"""Starts a map from nothing: which pairs to try, and which of their growths to keep."""

import itertools
from collections.abc import Iterator

import numpy as np

from typecv_tk.progress import Advance
from typecv_tk.sfm.component import Component
from typecv_tk.sfm.edges import may_be_pan
from typecv_tk.sfm.mapper import MIN_ANGLE_DEG, Grown, Mapper
from typecv_tk.sfm.model import Model
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.tracks import build_tracks
from typecv_tk.sfm.verification import Verified

SEED_PARALLAX_CAP_DEG = 10
MIN_SEED_PARALLAX_DEG = 1.0
MAX_SEEDS = 8
# A seed that reaches this share of its group ends the search.
GOOD_SHARE = 0.7


def best_growth(
    component: Component, group: np.ndarray, options: Options, grown: Grown, iterated: Advance
) -> Model | None:
    """The largest model that a seed grows among the views flagged, if it is large enough."""
    tries = itertools.islice(_growths(component, group, options, grown, iterated), MAX_SEEDS)
    best = max(tries, key=lambda model: model.size, default=None)
    return best if best and best.size >= options.min_component_views else None


def _growths(
    component: Component, group: np.ndarray, options: Options, grown: Grown, iterated: Advance
) -> Iterator[Model]:
    """From one seed after another, skipping those that an earlier growth has reached."""
    edges, own = component.edges, component.edges_among(group)
    candidates = _seed_pairs(edges, own)
    if len(candidates):
        tracks = build_tracks(component.keypoints, edges.inliers.of_pairs(own))
    while len(candidates):
        pair = candidates[0]
        model = Model(tracks, component.cameras, tuple(edges.pairs[pair].tolist()), iterated)
        mapper = Mapper(model, group, component.seeds, options)
        mapper.start(edges.poses[pair], edges.parallax_deg[pair])
        mapper.grow(grown)
        yield model
        if model.size >= GOOD_SHARE * group.sum():
            return
        reached = model.registered[edges.pairs[candidates]].sum(axis=1)
        # A seed that led nowhere says little against other pairs with one of its views.
        candidates = candidates[reached < (2 if model.size < options.min_component_views else 1)]


def _seed_pairs(verified: Verified, edges: np.ndarray) -> np.ndarray:
    """The pairs that travel, by points times parallax; those that a plane explains come last."""
    parallax_deg = verified.parallax_deg[edges]
    scores = verified.inliers.counts[edges] * np.minimum(parallax_deg, SEED_PARALLAX_CAP_DEG)
    order = np.lexsort((-scores, verified.planar[edges]))
    travels = ~verified.pure_rotation[edges] & (parallax_deg >= MIN_SEED_PARALLAX_DEG)
    return edges[order[travels[order]]]


def has_travel(component: Component, model: Model, max_error_px: float) -> bool:
    """Whether some source moves enough to show depth by itself.

    Hand-held pans grow a map too, and so do tripods in two places.
    """
    sources = {s: component.sources == s for s in np.unique(component.sources[model.registered])}
    flat = []  # a pan, or a slide over a plane
    for own in sources.values():
        edges = component.edges_among(own)
        if len(edges) > 1 and component.edges.planar[edges].mean() >= 0.5:
            flat += [] if may_be_pan(component.edges, edges) else [own]
        elif len(edges) > 1 or not component.in_video[own].any():
            return True
    for own in flat:
        alone = model.copy()
        alone.registered &= own
        alone.triangulate(max_error_px, min_angle_deg=0)
        at_any_depth = alone.has_point.sum()
        alone.triangulate(max_error_px, MIN_ANGLE_DEG)
        if 2 * alone.has_point.sum() > at_any_depth:
            return True
    return False
