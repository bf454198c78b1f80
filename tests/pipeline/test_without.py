import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import (
    arc,
    assert_same_map,
    assert_same_maps,
    center_errors,
    film,
    tags,
)

DROPPED = "dropped on request"


def dropped(result):
    return {(k.name, k.frame) for k in result.keyframes if k.reason == DROPPED}


def places(found):
    return {(view.name, view.frame): view.pose.center for view in found.views}


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Its two ends see opposite sides of the rock."""
    return film(tmp_path_factory.mktemp("walk") / "walk.mp4", arc(-200, 10, 21))


@pytest.fixture(scope="module")
def bridge(walk):
    return tk.reconstruct(walk, temporal=2, k=0, progress=False)


def test_a_dropped_view_leaves_the_rest_in_their_world(two_sides, takes):
    view = two_sides.maps[0].views[4]
    less = two_sides.without(view, progress=False)
    before, after = places(two_sides.maps[0]), places(less.maps[0])
    assert set(before) - set(after) == dropped(less) == {(view.name, view.frame)}
    assert max(np.linalg.norm(after[key] - before[key]) for key in after) < 0.01
    assert center_errors(less, [takes["west"], takes["above"]]).max() < 0.01
    assert (less.maps[0].verdict, tags(less)) == (two_sides.maps[0].verdict, tags(two_sides))
    assert f"1: {DROPPED}" in less.sources[view.source].detail
    assert not any(view.id in (pair.first.id, pair.second.id) for pair in less.graph)
    assert_same_map(less.maps[1], two_sides.maps[1])
    assert not dropped(two_sides)
    assert_same_maps(less.without([view], progress=False), less)


def test_what_is_dropped_stays_dropped(two_sides, takes, tmp_path):
    view = next(view for view in two_sides.maps[0].views if (view.source, view.frame) == (0, 3))
    less = two_sides.without([view, "east.mp4"], progress=False)
    gone = {("west.mp4", 3), *(("east.mp4", frame) for frame in range(7))}
    loaded = tk.load(less.save(tmp_path / "less.typecv"))
    assert_same_maps(loaded, less)
    for later in (
        loaded,
        loaded.add([takes["tower"], takes["east"]], progress=False),
        loaded.rerun(seed=2, expansion=True, progress=False),
        loaded.rerun(trim={"west.mp4": (0.5, None)}, progress=False),
    ):
        assert dropped(later) == gone
        assert tags(later)[:3] == ["component 1", "component 1", "dropped"]
        assert gone.isdisjoint(key for found in later.maps for key in places(found))
    assert tk.gates.connection(loaded).share == 1


def test_a_map_that_falls_apart_is_split(bridge, walk):
    (whole,) = bridge.maps
    halves = bridge.without(whole.views[5:15], progress=False)
    frames = [[view.frame for view in found.views] for found in halves.maps]
    assert frames == [list(range(15, 21)), list(range(5))]
    assert "split over maps 0, 1" in halves.sources[0].detail
    assert max(center_errors(halves, [walk], n).max() for n in (0, 1)) < 0.02
    stump = bridge.without(whole.views[3:15], progress=False)
    assert [len(found.views) for found in stump.maps] == [6]
    assert stump.keyframes[0].reason == "in a group of under 5 keyframes"


def test_photos_go_by_name_and_a_duplicate_takes_nothing_with_it(photos):
    album = tk.reconstruct([photos, photos], progress=False)
    less = album.without(["2.png", photos / "5.png", album.sources[1]], progress=False)
    assert dropped(less) == {("2.png", None), ("5.png", None)}
    assert len(less.maps[0].views) == 6
    assert f"2.png, 5.png: {DROPPED}" in less.sources[0].detail


def test_what_names_nothing_here_is_refused(two_sides, bridge):
    for given, message in [
        (3, "has a int: give sources, views or keyframes"),
        ("north.mp4", "'north.mp4', which is no input"),
        (bridge.maps[0].views[0], "walk.mp4, frame 0, which is no keyframe of this result"),
        (bridge.sources, "walk.mp4, which is no source of this result"),
        (two_sides.sources, "leaves no keyframe"),
    ]:
        with pytest.raises(ValueError, match=message):
            two_sides.without(given)
