"""Maps that grow: by more inputs, and by joining submaps."""

import shutil

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import CAMERA, assert_same_map, assert_same_maps, center_errors, tags
from typecv_tk.sfm import running

NAMES = ["west", "above", "east"]


@pytest.fixture(scope="module")
def bridged(two_sides, takes):
    return two_sides.add(takes["bridge"], progress=False)


def errors(result, takes, *added):
    return center_errors(result, [takes[name] for name in [*NAMES, *added]])


def test_a_bridging_video_joins_two_maps(two_sides, bridged, takes):
    assert tags(two_sides) == ["component 1", "component 1", "alone"]
    assert tags(bridged) == ["component 1"] * 4
    assert [len(found.views) for found in bridged.maps] == [38]
    assert errors(bridged, takes, "bridge").max() < 0.002


def test_submaps_are_as_accurate_as_one_growth(bridged, takes):
    sizes = []
    joined = bridged.rerun(growth="submaps", progress=False, on_growth=sizes.append)
    grown = bridged.rerun(growth="incremental", progress=False)
    assert [len(found.views) for found in joined.maps] == [38]
    assert sum(len({view.source for view in found.views}) > 1 for found in sizes) == 3
    error, usual = (np.median(errors(built, takes, "bridge")) for built in (joined, grown))
    assert error < 1.5 * usual < 0.001


def test_an_unrelated_video_changes_no_map(two_sides, takes):
    more = two_sides.add([takes["tower"], takes["west"]], progress=False)
    assert tags(more) == [*tags(two_sides), "alone", "duplicate"]
    for before, after in zip(two_sides.maps, more.maps[:2], strict=True):
        assert_same_map(before, after)
    assert_same_maps(more, more.add(takes["tower"], progress=False))


def test_keep_leaves_the_largest_map_bit_for_bit(two_sides, takes):
    more = two_sides.add(takes["bridge"], keep=True, progress=False)
    old, (new,) = two_sides.maps[0], more.maps
    views = {(view.source, view.frame): view for view in new.views}
    assert len(views) == 38
    assert np.array_equal(new.points[: len(old.points)], old.points)
    for view in old.views:
        assert views[view.source, view.frame].camera == view.camera
        assert np.array_equal(views[view.source, view.frame].pose.matrix, view.pose.matrix)
    assert errors(more, takes, "bridge").max() < 0.005
    residuals = np.linalg.norm(new.scene.residuals(), axis=1)
    assert residuals.mean() == pytest.approx(new.mean_error_px, rel=1e-3)


def test_a_small_addition_redoes_no_work_and_needs_no_old_video(takes, tmp_path, monkeypatch):
    names = ["west", "bridge", "east", "above"]
    copies = [shutil.copy(takes[name], tmp_path) for name in names[:3]]
    tk.reconstruct(copies, progress=False).save(tmp_path / "site.typecv")
    for copy in copies:
        (tmp_path / copy).unlink()
    before, matched, match = tk.load(tmp_path / "site.typecv"), [], running.match_candidates

    def counting(keypoints, pairs, *rest):
        matched.extend(pairs)
        return match(keypoints, pairs, *rest)

    monkeypatch.setattr(running, "match_candidates", counting)
    after = before.add(takes["above"], focal_ratio=0.8, progress=False)
    assert 0 < len(matched) == len(after.graph) - len(before.graph)
    assert after.record["options"]["focal_ratio"] == {after.sources[3].id: 0.8}
    assert (tags(after), len(after.maps[0].views)) == (["component 1"] * 4, 38)
    assert center_errors(after, [takes[name] for name in names]).max() < 0.002
    assert after.sources[0].camera == before.sources[0].camera
    with pytest.raises(tk.InputError, match=r"\.mp4 is no longer there"):
        after.rerun(sample_fps=2, progress=False)


def test_expansion_tries_more_pairs_and_can_be_undone(two_sides):
    sparse = two_sides.rerun(k=1, reserve=1, progress=False)
    expanded = sparse.rerun(expansion=True, progress=False)
    assert expanded.record["counts"]["edges"] > sparse.record["counts"]["edges"] + 10
    assert_same_maps(expanded.rerun(expansion=False, progress=False), sparse)


def test_a_map_takes_a_real_size_and_another_world(two_sides, takes):
    found = two_sides.maps[0]
    ends = [takes[NAMES[v.source]].poses[v.frame].center for v in found.views]
    sized = found.scaled(
        found.views[0].pose.center, found.views[-1].pose.center, np.linalg.norm(ends[0] - ends[-1])
    )
    step = sized.views[2].pose.center - sized.views[4].pose.center
    assert np.linalg.norm(step) == pytest.approx(np.linalg.norm(ends[2] - ends[4]), rel=0.005)
    assert np.linalg.norm(np.subtract(*found.scaled(3, 9, 2.5).points[[3, 9]])) == pytest.approx(
        2.5
    )

    move = tk.align_similarity([view.pose.center for view in found.views], ends)
    moved = found.transformed(move)
    assert np.array([view.pose.center for view in moved.views]) == pytest.approx(
        np.array(ends), abs=0.02
    )
    assert moved.scene.residuals() == pytest.approx(found.scene.residuals(), abs=1e-6)
    larger = two_sides.with_map(0, moved).add(takes["tower"], progress=False)
    assert_same_map(larger.maps[0], moved)
    for call, message in [
        (lambda: found.scaled(3, 3, 1), "one place"),
        (lambda: found.scaled(0, 10**9, 1), "point_b=1000000000"),
        (lambda: found.transformed(tk.Similarity(-1, np.eye(3), np.zeros(3))), "scale=-1"),
        (lambda: two_sides.with_map(1, moved), "no copy of map 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_of_a_folder_that_has_grown_only_the_new_photos_are_added(photos, tmp_path):
    first = tk.reconstruct(sorted(photos.iterdir())[:5], max_features=400, progress=False)
    grown = first.add(photos, progress=False).add(photos, progress=False)
    assert [len(source.keyframes) for source in grown.sources] == [5, 3, 0]
    assert (tags(grown)[2], len(grown.maps[0].views)) == ("duplicate", 8)


def test_a_new_input_does_not_inherit_a_calibration(takes):
    first = tk.reconstruct(takes["west"], camera=CAMERA, max_features=400, progress=False)
    more = first.add(takes["above"], progress=False)
    assert more.sources[0].camera == CAMERA != more.sources[1].camera
    assert list(more.record["options"]["camera"]) == [first.sources[0].id]
