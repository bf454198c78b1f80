"""The mapping stages on exact synthetic tracks and graphs, where no image plays a part."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.footage import arc
from tests.reference.scenes import center_error, project
from typecv_tk import segments
from typecv_tk.camera import centers
from typecv_tk.sfm.graph.cycles import close_their_cycles
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.mapping import tracks as track_building
from typecv_tk.sfm.mapping import uncertainty
from typecv_tk.sfm.mapping.finishing import close_loops, polish, settle
from typecv_tk.sfm.mapping.incremental import Mapper
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches
from typecv_tk.sfm.options import Options


def join_one_by_one(feature_views, matches):
    groups = [{feature} for feature in range(len(feature_views))]
    for a, b in matches:
        if not {feature_views[f] for f in groups[a]} & {feature_views[f] for f in groups[b]}:
            joined = groups[a] | groups[b]
            for feature in joined:
                groups[feature] = joined
    return [min(group) for group in groups]


@given(seed=st.integers(0, 1000), view_count=st.integers(2, 30), match_count=st.integers(1, 300))
def test_tracks_are_those_of_joining_one_by_one(
    backend, monkeypatch, seed, view_count, match_count
):
    monkeypatch.setattr(track_building, "MATCHES_PER_WINDOW", 128)
    rng = np.random.default_rng(seed)
    feature_views = np.sort(rng.integers(0, view_count, 120))
    matches = rng.integers(0, 120, (match_count, 2))
    labels = track_building.join_matches(feature_views, matches, np.arange(120), np.full(120, -1))
    assert labels.tolist() == join_one_by_one(feature_views, matches)


def test_a_look_alike_pair_is_no_edge_and_a_loop_closure_is():
    """Twelve views turn full circle, a little too slowly; views 1 and 7 claim to face one way."""
    pairs = np.array([(i, i + 1) for i in range(11)] + [(0, 11), (1, 7), (2, 4)])
    turns = np.array([27] * 11 + [-30, 0, 54])
    poses = np.zeros((14, 3, 4))
    poses[:, :, :3] = Rotation.from_euler("y", turns[:, None], degrees=True).as_matrix()
    counts = np.array([40] * 11 + [60, 90, 24])
    inliers = Matches(pairs, segments.offsets_of(counts), np.zeros((counts.sum(), 2), int))
    never, neighbours = np.zeros(14, bool), np.arange(14) < 11
    verified = Verified(inliers, counts, ~never, neighbours, poses, np.ones(14), never, never)
    assert (
        close_their_cycles(verified, counts >= 25, counts, 12).tolist() == [True] * 12 + [False] * 2
    )


@pytest.mark.parametrize("look_alikes", [1, 3])
def test_many_true_pairs_beat_a_few_stronger_look_alikes(look_alikes):
    """Two videos of 20 views that face one way. The look-alikes say that they face each other."""
    chains = [(i, i + 1) for i in range(39) if i != 19]
    pairs = np.array(
        chains + [(i, 20 + i) for i in range(20)] + [(i, 39 - i) for i in range(look_alikes)]
    )
    neighbours, is_false = np.arange(len(pairs)) < 38, np.arange(len(pairs)) >= 58
    poses = np.zeros((len(pairs), 3, 4))
    poses[:, :, :3] = Rotation.from_euler("y", 180 * is_false[:, None], degrees=True).as_matrix()
    counts, never = 90 + is_false, np.zeros(len(pairs), bool)
    inliers = Matches(pairs, segments.offsets_of(counts), np.zeros((counts.sum(), 2), int))
    verified = Verified(inliers, counts, ~never, neighbours, poses, counts, never, never)
    assert np.array_equal(close_their_cycles(verified, ~never, counts, 40), ~is_false)


def courtyard(view_count, noise_px, seed):
    """A walk round a yard facing its wall, so that only the ends of the walk see one place."""
    rng = np.random.default_rng(seed)
    camera = tk.Camera.centered(640, 360, 0.8)
    radius = view_count / 10

    def on_circle(angles, radii, heights):
        return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])

    count = 20 * view_count
    angles = rng.uniform(0, 2 * np.pi, count)
    points = on_circle(angles, radius + rng.uniform(2, 4, count), rng.uniform(-1, 1, count))
    angles = np.linspace(0, 2 * np.pi, view_count, endpoint=False)
    places = on_circle(angles, radius, 0.2 * np.sin(9 * angles))
    poses = [tk.samples.look_at(p, p * (2, 2, 0) + rng.normal(0, radius / 20, 3)) for p in places]
    pixels, labels = [], []
    for pose in poses:
        ahead = np.flatnonzero(pose.apply(points)[:, 2] > 1)
        seen = project(camera, pose, points[ahead])
        inside = ((seen > 0) & (seen < (640, 360))).all(axis=1)
        pixels.append(seen[inside] + rng.normal(0, noise_px, (inside.sum(), 2)))
        labels.append(ahead[inside])
    keypoints = Keypoints(segments.offsets_of(list(map(len, pixels))), np.vstack(pixels), [])
    tracks = track_building.Tracks.from_labels(keypoints, np.concatenate(labels))
    start = tk.Camera.centered(640, 360, 0.9)
    cameras = Cameras.one(start, view_count, guessed=True)
    return tracks, cameras, poses


def test_a_long_loop_closes():
    """The two fronts meet some fifteen steps apart, far beyond any pixel threshold."""
    tracks, cameras, poses = courtyard(300, noise_px=0.7, seed=0)
    model = Model(tracks, cameras, (0, 1))
    mapper = Mapper(model, np.ones(300, bool), np.arange(300), Options())
    step = poses[1].apply([poses[0].center])[0]
    mapper.start(np.column_stack([poses[1].R @ poses[0].R.T, step]), parallax_deg=10)
    mapper.grow(lambda model, added: None)
    settle(model, np.arange(300), Options())
    model = close_loops(model, Options())
    model = polish(model, [], Options(refine_tracks=False))
    assert model.registered.all()
    kept = model.view_counts(model.inliers) / np.diff(tracks.view_offsets)
    assert kept.min() > 0.8
    assert center_error(centers(model.poses), np.array([p.center for p in poses])) < 0.01
    assert model.lenses[0, 0] == pytest.approx(0.8 * 640, rel=0.01)


def test_a_map_judged_in_runs_knows_its_drift(monkeypatch):
    """Half of the yard, so that no loop holds the path."""
    tracks, cameras, poses = courtyard(240, noise_px=0.5, seed=1)
    model = Model(tracks, cameras, (0, 1))
    model.registered[:120], model.lenses[:, :2] = True, 0.8 * 640
    model.poses[:] = [np.column_stack([pose.R, pose.t]) for pose in poses]
    model.triangulate(4, 1)
    exact = uncertainty.view_sigmas(model)[:120, 1]
    monkeypatch.setattr(uncertainty, "MAX_VIEWS", 30)
    assert uncertainty.view_sigmas(model)[:120, 1] == pytest.approx(exact, rel=0.3)


def test_a_view_is_not_loose_for_the_points_that_a_sample_leaves_out():
    """Views 10 and 11 share a thousand points, and only twelve with the others."""
    rng, poses = np.random.default_rng(0), arc(0, 110, 12)
    camera, points = tk.Camera.centered(640, 360, 0.8), rng.uniform(-1, 1, (2012, 3))
    labels = [np.arange(1012)] * 10 + [np.arange(1000, 2012)] * 2
    pixels = [project(camera, pose, points[own]) for pose, own in zip(poses, labels, strict=True)]
    pixels = np.vstack(pixels) + rng.normal(0, 0.1, (12 * 1012, 2))
    keypoints = Keypoints(1012 * np.arange(13), pixels, [])
    tracks = track_building.Tracks.from_labels(keypoints, np.concatenate(labels))
    model = Model(tracks, Cameras.one(camera, 12, guessed=True), (0, 5))
    model.registered[:], model.poses[:] = True, [pose.matrix for pose in poses]
    model.triangulate(4, 1)
    model.lots[1000:1012] = 0.99
    sampled = uncertainty.view_sigmas(model)[10:, 1]
    model.lots[:] = 0
    assert sampled == pytest.approx(uncertainty.view_sigmas(model)[10:, 1], rel=0.5)
