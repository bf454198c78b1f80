"""Turns each component of the view graph into maps: which seeds to try, and which to keep."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from typecv_tk.progress import Advance, silent
from typecv_tk.sfm.cameras import Cameras
from typecv_tk.sfm.edges import Edges, components, only_turns
from typecv_tk.sfm.finishing import finish
from typecv_tk.sfm.mapper import Mapper
from typecv_tk.sfm.model import Model
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.tracks import build_tracks
from typecv_tk.sfm.verification import Verified
from typecv_tk.sfm.views import Keypoints, Views

SEED_PARALLAX_CAP_DEG = 10
MIN_SEED_PARALLAX_DEG = 1.0
MAX_SEEDS = 8
# A seed that reaches this share of its component ends the search.
GOOD_SHARE = 0.7


def build_models(
    views: Views,
    keypoints: Keypoints,
    cameras: Cameras,
    verified: Verified,
    edges: Edges,
    options: Options,
    advance: Advance,
    on_growth: Callable[[Model], object],
) -> list[Model]:
    """Finished models, the largest first. What one leaves of a component may make another."""
    seeds = views.seeds(options.seed)

    def grown(model: Model, added: int) -> None:
        advance(added)
        if added:
            on_growth(model)

    def edges_among(allowed: np.ndarray) -> np.ndarray:
        return np.flatnonzero(edges.accepted & allowed[verified.pairs].all(axis=1))

    def groups_among(allowed: np.ndarray) -> Iterator[np.ndarray]:
        for group in components(len(views), verified.pairs[edges_among(allowed)]):
            if len(group) >= options.min_component_views:
                yield np.isin(np.arange(len(views)), group)

    def growths(group: np.ndarray) -> Iterator[Model]:
        """From one seed after another, skipping those that an earlier growth has reached."""
        candidates = _seed_pairs(verified, edges_among(group))
        if len(candidates):
            tracks = build_tracks(keypoints, verified.inliers.of_pairs(edges_among(group)))
        while len(candidates):
            pair = candidates[0]
            model = Model(
                tracks, cameras, tuple(verified.pairs[pair].tolist()), lambda _: advance(0)
            )
            mapper = Mapper(model, group, seeds, options)
            mapper.start(verified.poses[pair], verified.parallax_deg[pair])
            mapper.grow(grown)
            yield model
            if model.size >= GOOD_SHARE * group.sum():
                return
            reached = model.registered[verified.pairs[candidates]].sum(axis=1)
            # A seed that led nowhere says little against other pairs with one of its views.
            candidates = candidates[
                reached < (2 if model.size < options.min_component_views else 1)
            ]

    def is_pan(model: Model) -> bool:
        """Hand-held pans grow a map too, but most of their tracks have no depth."""
        sources = np.unique(views.sources[model.registered])
        if not all(
            only_turns(verified, edges, np.flatnonzero(views.sources == s)) for s in sources
        ):
            return False
        at_any_depth = model.copy()
        at_any_depth.triangulate(options.max_error_px, min_angle_deg=0)
        return bool(2 * model.has_point.sum() < at_any_depth.has_point.sum())

    models, pending = [], list(groups_among(np.ones(len(views), bool)))
    while pending:
        group = pending.pop(0)
        tries = itertools.islice(growths(group), MAX_SEEDS)
        best = max(tries, key=lambda model: model.size, default=None)
        if best is not None and best.size >= options.min_component_views:
            pending += groups_among(group & ~best.registered)
            best = finish(best, options)
            if best.size >= options.min_component_views and not is_pan(best):
                best.iterated = silent  # a result should not keep its progress bar alive
                models.append(best)
    return sorted(models, key=lambda model: (-model.size, model.registered.argmax()))


def _seed_pairs(verified: Verified, edges: np.ndarray) -> np.ndarray:
    """The pairs that travel, by points times parallax; those that a plane explains come last."""
    parallax_deg = verified.parallax_deg[edges]
    scores = verified.inliers.counts[edges] * np.minimum(parallax_deg, SEED_PARALLAX_CAP_DEG)
    order = np.lexsort((-scores, verified.planar[edges]))
    travels = ~verified.pure_rotation[edges] & (parallax_deg >= MIN_SEED_PARALLAX_DEG)
    return edges[order[travels[order]]]
