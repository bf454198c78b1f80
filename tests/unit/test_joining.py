"""Two videos whose link is too thin for any one view, on exact synthetic matches."""

import itertools

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.scenes import center_error, project
from typecv_tk.camera import centers
from typecv_tk.progress import silent
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.mapping import finishing
from typecv_tk.sfm.mapping.assembly import map_component
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.matching.keypoints import Keypoints, ViewFeatures
from typecv_tk.sfm.matching.matches import Matches
from typecv_tk.sfm.options import Options

CAMERA = tk.Camera.centered(640, 360, 0.8)
POSES = [
    tk.samples.look_at((x, -8, height + 0.2 * np.sin(x)), (0.3 * x, 0, 0))
    for height in (1, 3)
    for x in np.linspace(-4, 4, 8)
]


def thin_link(slip):
    """Each view sees at most 10 points that the other video can place; 12 would register it.

    The second video sees each few of those points displaced by about `slip`, as in a false link.
    """
    rng, seen = np.random.default_rng(0), [{} for _ in POSES]
    groups = [(range(8), 150), (range(8, 16), 150)]
    groups += [((i, i + 1, i + 8, i + 9), 5) for i in range(7)] + [
        ((i, i + 8), 20) for i in range(8)
    ]
    for number, (views, count) in enumerate(groups):
        points, moved = rng.uniform(-2, 2, (count, 3)), slip * rng.normal(size=3) * (count == 5)
        for view in views:
            pixels = project(CAMERA, POSES[view], points + moved * (view >= 8))
            noisy = pixels + rng.normal(0, 0.2, pixels.shape)
            seen[view] |= {(number, i): pixel for i, pixel in enumerate(noisy)}

    pairs = [
        (a, b)
        for a, b in itertools.combinations(range(16), 2)
        if len(seen[a].keys() & seen[b]) >= 25
    ]
    numbers = [{point: i for i, point in enumerate(own)} for own in seen]
    rows = [
        np.array([(numbers[a][p], numbers[b][p]) for p in seen[a] if p in seen[b]])
        for a, b in pairs
    ]
    inliers, never = Matches.of(np.array(pairs), rows), np.zeros(len(pairs), bool)
    poses = [
        np.column_stack([POSES[b].R @ POSES[a].R.T, POSES[b].apply([POSES[a].center])[0]])
        for a, b in pairs
    ]
    parallax_deg = np.full(len(pairs), 10.0)
    return Component(
        sources=np.arange(16) // 8,
        in_video=np.ones(16, bool),
        seeds=np.arange(16),
        pictures=[],
        keypoints=Keypoints.of([ViewFeatures(np.float32([*own.values()]), ()) for own in seen]),
        cameras=Cameras.one(CAMERA, 16, guessed=True).regrouped((CAMERA,) * 2, np.arange(16) // 8),
        trusted=never,
        before_backdrop=np.zeros(16, bool),
        edges=Verified(
            inliers, inliers.counts, ~never, never, np.array(poses), parallax_deg, never, never
        ),
    )


def maps_of(component, growth):
    options = Options(growth=growth, refine_tracks=False)
    return map_component(component, [], False, options, None, silent)


@pytest.mark.parametrize("growth", ["auto", "submaps"])
def test_a_join_rescues_a_link_on_which_growth_stalls(growth):
    component = thin_link(slip=0)
    assert [found.size for found in maps_of(component, "incremental")] == [8, 8]
    (found,) = maps_of(component, growth)
    assert found.size == 16
    assert center_error(centers(found.poses), np.array([pose.center for pose in POSES])) < 0.003


@pytest.mark.parametrize("slip", [0.15, 1.0])
def test_a_join_whose_links_disagree_is_refused(slip):
    assert [found.size for found in maps_of(thin_link(slip), "auto")] == [8, 8]


def test_a_map_that_its_finish_takes_apart_is_not_tried_for_ever(monkeypatch):
    monkeypatch.setattr(finishing, "MIN_ANGLE_DEG", 170)
    assert maps_of(thin_link(slip=0), "auto") == []


def test_an_old_map_keeps_its_world_when_a_larger_one_joins_it():
    component = thin_link(slip=0)
    old = maps_of(component, "incremental")[0]
    old = old.of_views(np.arange(8) < 6).moved(tk.Similarity(50.0, np.eye(3), np.array([9, 9, 9])))
    options = Options(refine_tracks=False)
    (found,) = map_component(component, [old], False, options, None, silent)
    kept = centers(found.poses[np.isin(found.views, old.views)])
    assert found.size == 16
    assert kept == pytest.approx(centers(old.poses), abs=0.5)
