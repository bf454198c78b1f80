"""Starts a map from nothing: which pairs to try, and which of their growths to keep."""

import itertools
from collections.abc import Iterator

import numpy as np

from typecv_tk.progress import Advance
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.incremental import Grown, Mapper
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.tracks import build_tracks
from typecv_tk.sfm.options import Options

SEED_PARALLAX_CAP_DEG = 10
MIN_SEED_PARALLAX_DEG = 1.0
MAX_SEEDS = 8
# A seed that reaches this share of its group ends the search.
GOOD_SHARE = 0.7
# Two photos cannot calibrate their own lenses and may start a warped map, so such seeds compete.
UNCALIBRATED_SEEDS = 5


def best_growth(
    component: Component, group: np.ndarray, options: Options, grown: Grown, iterated: Advance
) -> Model | None:
    """The largest model that a seed grows among the views flagged, if it is large enough."""
    tries = itertools.islice(_growths(component, group, options, grown, iterated), MAX_SEEDS)
    best = max(tries, key=lambda model: (model.size, model.inliers.sum()), default=None)
    return best if best and best.size >= options.min_component_views else None


def _growths(
    component: Component, group: np.ndarray, options: Options, grown: Grown, iterated: Advance
) -> Iterator[Model]:
    """From one seed after another, skipping those that an earlier growth has reached."""
    edges, own = component.edges, component.edges_among(group)
    candidates = _seed_pairs(edges, own)
    if len(candidates):
        tracks = build_tracks(component.keypoints, edges.inliers.of_pairs(own))
    uncalibrated, retries = component.cameras.lone_guesses, UNCALIBRATED_SEEDS - 1
    while len(candidates):
        pair = candidates[0]
        model = Model(tracks, component.cameras, tuple(edges.pairs[pair].tolist()), iterated)
        mapper = Mapper(model, group, component.seeds, options, edges)
        mapper.start(edges.poses[pair], edges.parallax_deg[pair])
        mapper.grow(grown)
        yield model
        if retries and uncalibrated[edges.pairs[pair]].any():
            candidates, retries = candidates[1:], retries - 1
            continue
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
