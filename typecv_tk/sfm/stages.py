"""The stages in order, with the settings that each reads. A rerun keeps those before a change."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from typecv_tk.errors import InputError
from typecv_tk.progress import Advance, Reporter
from typecv_tk.sfm.cameras import Cameras, group_cameras, self_calibrate
from typecv_tk.sfm.candidates import choose_pairs, similarity_by
from typecv_tk.sfm.edges import Edges, choose_edges
from typecv_tk.sfm.inputs import Input
from typecv_tk.sfm.keyframes import KeyframeOptions, read_footage
from typecv_tk.sfm.mapping import build_models
from typecv_tk.sfm.matches import Matches, match_candidates
from typecv_tk.sfm.model import Model
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.verification import Verified, verify
from typecv_tk.sfm.views import Keypoints, Views, find_keypoints


class Stages:
    """What each stage made under `options`. Nothing here depends on the inputs' names or order."""

    views: Views
    keypoints: Keypoints
    pairs: np.ndarray
    matches: Matches
    cameras: Cameras
    verified: Verified
    edges: Edges
    models: list[Model]

    def __init__(
        self,
        inputs: Sequence[Input],
        options: Options,
        reporter: Reporter,
        on_growth: Callable[[Model, Views], object],
        earlier: "Stages | None" = None,
    ):
        """Run every stage, or those that `options` change from an earlier run on these inputs."""
        self.options, self.on_growth = options, on_growth
        # Of equal inputs, the first is read.
        self.distinct_inputs = list({item.id: item for item in reversed(inputs)}.values())
        for stage in _STAGES:
            if earlier and all(
                getattr(earlier.options, n) == getattr(options, n) for n in stage.reads
            ):
                setattr(self, stage.result, getattr(earlier, stage.result))
                continue
            earlier = None
            self._run(stage, reporter)
        del self.on_growth  # a result should not keep its watcher alive

    def with_pairs(self, pairs: np.ndarray, reporter: Reporter) -> "Stages":
        """A copy in which other pairs are matched and judged. Its cameras and models are these."""
        other = copy.copy(self)
        other.pairs = pairs
        for stage in _STAGES:
            if stage.counts == "pairs":
                other._run(stage, reporter)
        return other

    def _run(self, stage: "_Stage", reporter: Reporter) -> None:
        with reporter.stage(stage.name, len(getattr(self, stage.counts))) as advance:
            setattr(self, stage.result, stage.run(self, advance))


class _Stage(NamedTuple):
    """Progress is in units of the attribute that it `counts`. No earlier stage `reads` these."""

    name: str
    result: str
    counts: str
    run: Callable[[Stages, Advance], object]
    reads: Sequence[str]


def _keyframes(s: Stages, advance: Advance) -> Views:
    footage = dict(
        zip(s.distinct_inputs, read_footage(s.distinct_inputs, s.options, advance), strict=True)
    )
    if not any(found.frames for found in footage.values()):
        reasons = (f"{item.label}: {'; '.join(found.problems)}" for item, found in footage.items())
        raise InputError(f"no input can be read. {'. '.join(reasons)}")
    views = Views.of({item.id: found for item, found in footage.items()})
    group_cameras(views, s.options)  # refuses a camera of the wrong shape before the heavy work
    return views


def _features(s: Stages, advance: Advance) -> Keypoints:
    return find_keypoints(s.views, s.options.max_features, advance)


def _retrieval(s: Stages, advance: Advance) -> np.ndarray:
    similarity = similarity_by(s.options.retrieval, s.views, s.keypoints)
    return choose_pairs(s.views, similarity, s.options.temporal, s.options.k, s.options.reserve)


def _matching(s: Stages, advance: Advance) -> Matches:
    return match_candidates(s.keypoints, s.pairs, s.options.ratio, advance)


def _calibration(s: Stages, advance: Advance) -> Cameras:
    groups = group_cameras(s.views, s.options)
    return self_calibrate(groups, s.views, s.keypoints, s.matches, s.options)


def _verification(s: Stages, advance: Advance) -> Verified:
    return verify(s.views, s.keypoints, s.cameras, s.matches, s.options, advance)


def _edges(s: Stages, advance: Advance) -> Edges:
    return choose_edges(s.verified, len(s.views), s.options.min_edge_inliers)


def _mapping(s: Stages, advance: Advance) -> list[Model]:
    graph = s.views, s.keypoints, s.cameras, s.verified, s.edges
    return build_models(*graph, s.options, advance, lambda model: s.on_growth(model, s.views))


_CAMERA_SETTINGS = ("focal_ratio", "camera", "shared_camera", "min_matches", "max_error_px", "seed")
_STAGES = (
    _Stage(
        "keyframes",
        "views",
        "distinct_inputs",
        _keyframes,
        [f.name for f in fields(KeyframeOptions)],
    ),
    _Stage("features", "keypoints", "views", _features, ["max_features"]),
    _Stage("retrieval", "pairs", "views", _retrieval, ["retrieval", "temporal", "k", "reserve"]),
    _Stage("matching", "matches", "pairs", _matching, ["ratio"]),
    _Stage("calibration", "cameras", "views", _calibration, _CAMERA_SETTINGS),
    _Stage("verification", "verified", "pairs", _verification, []),
    _Stage("edges", "edges", "pairs", _edges, ["min_edge_inliers"]),
    _Stage("mapping", "models", "views", _mapping, ["min_component_views", "min_pnp_inliers"]),
)
