"""Maps in metres: from GPS and from control points, through every call that changes a map."""

import copy
import json
import re
import shutil
import zipfile
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference import places
from tests.reference.footage import CAMERA, arc, assert_same_map, center_errors, film
from tests.reference.places import METRES, control_list, in_scene, logged, path_m
from tests.reference.scenes import fit_similarity
from tests.reference.truth import map_centers, true_centers
from typecv_tk.io.earth import Origin
from typecv_tk.io.fixes import Fix
from typecv_tk.sfm.reconstruction import Reconstruction, _published

QUICK = {"max_features": 600, "progress": False}
TARGETS_M = np.array(
    [[-20, 15, 0], [-25, -18, 2], [12, 22, 5], [8, -25, 0], [0, 0, 25], [-9, 3, 9]]
)


@pytest.fixture(scope="module")
def flights(takes, tmp_path_factory):
    """West and above, with fixes that wander by half a metre."""
    folder, random = tmp_path_factory.mktemp("flights"), np.random.default_rng(0)
    return [
        logged(take, folder, path_m(take) + random.normal(0, 0.3, (len(take.poses), 3)))
        for take in (takes["west"], takes["above"], takes["bridge"])
    ]


@pytest.fixture(scope="module")
def placed(flights):
    return tk.reconstruct(flights[:2], **QUICK)


@pytest.fixture(scope="module")
def free(flights):
    return tk.reconstruct(flights[:2], gps=False, **QUICK)


@pytest.fixture(scope="module")
def surveyed(free, flights, tmp_path_factory):
    path = tmp_path_factory.mktemp("survey") / "gcp_list.txt"
    path.write_text("\n".join(control_list(TARGETS_M, flights)))
    return free.rerun(control_points=path, progress=False)


def true_m(result, takes):
    return np.array([path_m(takes[view.source])[view.frame] for view in result.maps[0].views])


def centers(found):
    return np.array([view.pose.center for view in found.views])


def errors_m(result, takes):
    found = result.maps[0]
    return np.linalg.norm(in_scene(found, centers(found)) - true_m(result, takes), axis=1)


def with_fixes(free, points_m, sigma_m=1.0, clocks=(1, 1)):
    """The result that these fixes would have given, without mapping again."""
    stages, frames = copy.copy(free._stages), list(free._stages.views.frames)
    for view, (latitude, longitude, height) in zip(
        free.maps[0].views, places.on_earth(points_m).tolist(), strict=True
    ):
        time_s = clocks[view.source] * view.time
        fix = Fix(latitude, longitude, None if np.isnan(height) else height, sigma_m, time_s)
        frames[view.id] = replace(frames[view.id], fix=fix)
    stages.views = replace(stages.views, frames=tuple(frames))
    stages.solutions = [stages.placer.placed(stages.solutions[0])]
    return Reconstruction(*_published(free._inputs, stages), free.record, free._inputs, stages)


def test_gps_puts_a_map_in_metres_east_north_and_up(placed, free, flights):
    found, truth = placed.maps[0], true_m(placed, flights)
    scale, rotation, _ = fit_similarity(centers(found), truth)
    assert abs(scale - 1) < 0.01 and Rotation.from_matrix(rotation).magnitude() < np.radians(1)
    assert errors_m(placed, flights).max() < 0.5
    assert np.abs(np.median(found.points, axis=0)).max() < 0.01
    assert found.georeference.residuals_m.shape == (15,)
    assert 0.2 < np.median(found.georeference.residuals_m) < 0.7
    assert all("in metres, east, north and up, by 15 GPS" in s.detail for s in placed.sources)
    assert found.mean_error_px == pytest.approx(free.maps[0].mean_error_px, rel=0.01)
    assert np.linalg.norm(found.scene.residuals(), axis=1).mean() == pytest.approx(
        found.mean_error_px, rel=1e-3
    )
    size = fit_similarity(centers(free.maps[0]), centers(found))[0]
    for view, before in zip(found.views, free.maps[0].views, strict=True):
        assert view.center_sigma == pytest.approx(size * before.center_sigma, rel=0.01)


def test_gps_can_be_turned_off_and_on(placed, free):
    assert (free.maps[0].georeference, free.maps[0].detail) == (None, "")
    assert_same_map(placed.rerun(gps=False, progress=False).maps[0], free.maps[0])
    assert_same_map(free.rerun(gps=True, progress=False).maps[0], placed.maps[0])


def test_order_names_and_a_copy_without_its_log_change_nothing(placed, flights, tmp_path):
    bare, renamed = shutil.copy(flights[0], tmp_path), shutil.copy(flights[1], tmp_path / "z.mp4")
    shutil.copy(flights[1].path.with_suffix(".SRT"), tmp_path / "z.srt")
    other = tk.reconstruct([renamed, bare, flights[0]], **QUICK)
    assert_same_map(other.maps[0], placed.maps[0])
    assert other.maps[0].georeference.origin == placed.maps[0].georeference.origin


def test_a_log_that_cannot_be_read_is_named_and_changes_no_bit(free, flights, tmp_path):
    videos = [shutil.copy(take, tmp_path) for take in flights[:2]]
    (tmp_path / "west.SRT").write_bytes(np.random.default_rng(0).bytes(500))
    (tmp_path / "above.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nA rock!\n")
    result = tk.reconstruct(videos, **QUICK)
    west, above = result.sources
    assert "west.SRT cannot be read" in west.detail and "west.SRT" in west.problems[0]
    assert "above.srt has no fix" in above.detail and not above.problems
    assert_same_map(result.maps[0], free.maps[0])


def test_logs_that_are_too_long_or_short_are_named_and_can_be_mended(placed, flights, tmp_path):
    west, above = path_m(flights[0]), path_m(flights[1])
    # The first video was cut from a longer flight, which had come round the rock.
    uncut = np.concatenate([Rotation.from_rotvec([0, 0, -1]).apply(west), west])
    videos = [logged(flights[0], tmp_path, uncut), logged(flights[1], tmp_path, above[:3])]
    result = tk.reconstruct(videos, **QUICK)
    assert result.maps[0].georeference is None
    assert "west.SRT was set aside, as it runs for 8 s" in result.sources[0].detail
    assert "above.SRT has fixes for only 3 of its" in result.sources[1].detail

    for take in flights[:2]:
        shutil.copy(take.path.with_suffix(".SRT"), tmp_path)
    mended = result.rerun(gps=True, progress=False)
    assert list(mended.record["seconds"]) == ["georeferencing", "results"]
    assert_same_map(mended.maps[0], placed.maps[0])
    assert not any("SRT" in source.detail for source in mended.sources)
    videos[0].path.unlink()
    assert_same_map(mended.rerun(gps=True, progress=False).maps[0], placed.maps[0])


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda p: np.random.default_rng(1).normal(0, 20, p.shape), "disagree with the map"),
        (lambda p: p / 20, "span too little"),
        (lambda p: p * 0, "it takes 5 different places, and they give 1"),
        (lambda p: p[:, [1, 0, 2]] * (1, 1, -1), "mirror image"),
    ],
)
def test_poor_fixes_are_set_aside_and_change_no_bit(free, flights, spoil, reason):
    result = with_fixes(free, spoil(true_m(free, flights)))
    assert result.maps[0].georeference is None
    assert re.search(f"GPS fixes were set aside, as .*{reason}", result.sources[0].detail)
    assert_same_map(result.maps[0], free.maps[0])


def test_wild_fixes_and_a_barometer_that_was_reset_do_no_harm(free, flights):
    fixes = true_m(free, flights)
    fixes[[view.source == 1 for view in free.maps[0].views], 2] -= 1200
    fixes[[0, 7, 12]] += [[30, 0, 0], [-4e5, 2e5, 0], [0, 200, 90]]
    result = with_fixes(free, fixes)
    assert errors_m(result, flights).max() < 0.15
    assert result.maps[0].georeference.residuals_m.max() == 1000
    assert "3 of the GPS fixes lay too far off" in result.maps[0].detail
    assert center_errors(result, flights).max() < 1.05 * center_errors(free, flights).max()


@pytest.fixture
def lagging(free, flights):
    """Fixes 15 m back along the paths, had the second been flown the other way."""

    def late(path, way):
        ahead = np.gradient(path, axis=0)
        return path - way * 15 * ahead / np.linalg.norm(ahead, axis=1, keepdims=True)

    paths = late(path_m(flights[0]), 1), late(path_m(flights[1]), -1)
    return np.array([paths[view.source][view.frame] for view in free.maps[0].views])


def test_a_lag_is_found_and_bends_nothing(free, flights, lagging):
    result = with_fixes(free, lagging, clocks=(1, -1))
    assert re.search("the fixes lag behind the camera by 1[3-7] m", result.maps[0].detail)
    assert center_errors(result, flights).max() < 1.05 * center_errors(free, flights).max()
    assert errors_m(result, flights).max() < 3


def test_fixes_that_are_worse_than_they_claim_only_place_the_map(free, flights):
    noise = np.random.default_rng(3).normal(0, 0.5, (15, 3))
    result = with_fixes(free, true_m(free, flights) + noise, sigma_m=0.01)
    assert result.maps[0].georeference
    np.testing.assert_allclose(center_errors(result, flights), center_errors(free, flights), 1e-6)


def test_exact_fixes_mend_a_map(free, flights):
    result = with_fixes(free, true_m(free, flights), sigma_m=0.005)
    assert center_errors(result, flights).mean() < 0.5 * center_errors(free, flights).mean()


def test_fixes_without_heights_leave_the_tilt_to_the_map(free, flights):
    result = with_fixes(free, true_m(free, flights) * (1, 1, np.nan))
    scale, rotation, _ = fit_similarity(centers(result.maps[0]), true_m(free, flights))
    assert abs(scale - 1) < 0.005 and Rotation.from_matrix(rotation).magnitude() < np.radians(0.5)
    assert "no heights" in result.maps[0].detail


def test_a_straight_flight_leaves_the_roll_to_the_map(tmp_path):
    poses = [tk.samples.look_at((x, -9, 3), (0, 0, 1.2)) for x in np.linspace(-4, 4, 9)]
    take = film(tmp_path / "line.mp4", poses)
    noise = np.random.default_rng(2).normal(0, 0.3, (9, 3))
    found = tk.reconstruct(logged(take, tmp_path / "log", path_m(take) + noise), **QUICK).maps[0]
    assert found.georeference
    for view in found.views:
        assert Rotation.from_matrix(view.pose.R.T @ poses[view.frame].R).magnitude() < 0.02


def test_control_points_place_a_map(surveyed, flights):
    known = surveyed.maps[0].georeference
    assert list(surveyed.record["seconds"]) == ["georeferencing", "results"]
    assert known.by == "control points" and errors_m(surveyed, flights).max() < 0.18
    assert [point.name for point in known.control_points if point.used] == [
        f"p{n}" for n in range(6)
    ]
    assert known.residuals_m.tolist() == [point.residual_m for point in known.control_points]
    assert known.residuals_m.max() < 0.03
    positions = [point.position for point in known.control_points]
    np.testing.assert_allclose(in_scene(surveyed.maps[0], positions), TARGETS_M, atol=0.003)


def test_a_wrong_point_a_wrong_mark_and_a_lone_mark_are_pointed_out(free, flights, tmp_path):
    lines = control_list(TARGETS_M, flights[:2])
    lines = [line.replace(" 1239.0000 ", " 1242.0000 ") for line in lines]
    lines[1] = re.sub(r"\S+ \S+ (\S+ p0)", r"5 5 \1", lines[1])
    lines.append(control_list([[5, 5, 5]], flights)[1].replace("p0", "lone"))
    (tmp_path / "list.txt").write_text("\n".join(lines))
    result = free.rerun(control_points=tmp_path / "list.txt", progress=False)
    found = result.maps[0]
    worst, lone = found.georeference.worst, found.georeference.control_points[0]
    assert (worst.name, worst.used, lone.name, lone.used) == ("p2", False, "lone", False)
    assert worst.left_out_m == worst.residual_m == pytest.approx(3, abs=0.05)
    assert lone.residual_m < 0.05 and errors_m(result, flights).max() < 0.2
    assert "worst control point is p2, 3 m off" in found.detail and "(line 2)" in found.detail


def resurveyed(result, flights, folder, moved):
    """With true marks, and each point's longitude, latitude and height `moved`."""
    header, *rows = (line.split() for line in control_list(TARGETS_M, flights[:2]))
    rows = [[*moved(np.array(row[:3], float), row[-1]), *row[3:]] for row in rows]
    (folder / "list.txt").write_text("\n".join(" ".join(map(str, row)) for row in [header, *rows]))
    return result.rerun(control_points=folder / "list.txt", progress=False)


def east_for_north(place, name):
    point_m = (place[[1, 0, 2]] - places.PLACE) * places.PER_DEGREE
    return places.on_earth(point_m)[[1, 0, 2]]


@pytest.mark.parametrize(
    ("moved", "is_placed", "words"),
    [
        (east_for_north, False, "east and north may be swapped"),
        (lambda p, _: (p - (120, 0, 0))[[1, 0, 2]], False, "east and north may be swapped"),
        (lambda p, _: p / (1, 1, 0.3048), True, "heights of the control points stray"),
    ],
)
def test_a_list_in_other_axes_or_units_is_named(free, flights, tmp_path, moved, is_placed, words):
    found = resurveyed(free, flights, tmp_path, moved).maps[0]
    assert bool(found.georeference) == is_placed and words in found.detail


def test_a_list_in_the_wrong_zone_is_told_by_the_fixes(placed, flights, tmp_path):
    right, wrong = (
        resurveyed(placed, flights, tmp_path, lambda p, _, east=east: p + np.array([east, 0, 0]))
        for east in (0, 6)
    )
    assert "GPS fixes lie over 1 km from" in wrong.maps[0].detail
    assert "GPS" not in right.maps[0].detail and "stray" not in right.maps[0].detail


def test_the_way_to_a_point_at_zero_does_not_tell_the_place(free, flights, tmp_path):
    result = resurveyed(free, flights, tmp_path, lambda p, name: p * (name != "p1"))
    worst = result.maps[0].georeference.worst
    assert (worst.name, worst.residual_m, worst.left_out_m) == ("p1", 1000, 1000)
    assert np.isnan(worst.position).all()
    assert "p1: over 1 km" in result.report(tmp_path / "report.html").read_text()
    loaded = tk.load(result.save(tmp_path / "site.typecv"))
    assert loaded.maps[0].georeference.document() == result.maps[0].georeference.document()


def test_the_name_of_a_point_stays_text_in_the_report(free, flights, tmp_path):
    lines = (
        line + "<script/src=x>" * (n > 0) for n, line in enumerate(control_list(TARGETS_M, flights))
    )
    (tmp_path / "list.txt").write_text("\n".join(lines))
    result = free.rerun(control_points=tmp_path / "list.txt", progress=False)
    assert "<script/src=x>" in result.sources[0].detail
    assert "<script/src=x>" not in result.report(tmp_path / "report.html").read_text()


def test_points_that_a_bent_map_misses_straighten_it(tmp_path):
    take = film(tmp_path / "short.mp4", arc(-130, -50, 6))
    (tmp_path / "list.txt").write_text("\n".join(control_list(TARGETS_M[:5], [take], 1)))
    bent = tk.reconstruct(take, analysis_edge=224, max_features=150, progress=False)
    result = bent.rerun(control_points=tmp_path / "list.txt", progress=False)
    assert all(point.used for point in result.maps[0].georeference.control_points)
    before, after = (abs(own.sources[0].camera.fx / CAMERA.fx - 1) for own in (bent, result))
    assert before > 0.01 and after < max(before / 3, 0.01)


def test_a_map_that_shows_no_control_point_is_left_alone(two_sides, takes, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(control_list(TARGETS_M, [takes["east"]])))
    west, east = two_sides.rerun(control_points=tmp_path / "list.txt", progress=False).maps
    assert east.georeference and west.georeference is None and "they give 0" in west.detail
    assert_same_map(west, two_sides.maps[0])


def test_too_few_control_points_only_check_what_gps_placed(flights, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(control_list(TARGETS_M[:2], flights)))
    found = tk.reconstruct(flights[:2], control_points=tmp_path / "list.txt", **QUICK).maps[0]
    assert found.georeference.by == "gps" and "it takes 3 different places" in found.detail
    assert [(p.used, p.residual_m < 1) for p in found.georeference.control_points] == [(0, 1)] * 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 2 other_000003.jpg", "none of its pictures is among the inputs"),
        ("900 2 west_000003.jpg", "line 2 of the control points lies outside west_000003.jpg"),
    ],
)
def test_marks_that_fit_no_input_are_refused_at_once(flights, tmp_path, row, message):
    def progress(stage, done, total):
        assert stage == "keyframes"

    (tmp_path / "list.txt").write_text(f"EPSG:4326\n8 46 0 {row}")
    with pytest.raises(tk.InputError, match=message):
        tk.reconstruct(flights[0], control_points=tmp_path / "list.txt", progress=progress)


def test_a_saved_map_keeps_its_place_and_finds_later_marks(surveyed, flights, tmp_path):
    saved = surveyed.save(tmp_path / "site.typecv")
    loaded = tk.load(saved)
    assert loaded.maps[0].georeference.document() == surveyed.maps[0].georeference.document()
    assert loaded.save(tmp_path / "again.typecv").read_bytes() == saved.read_bytes()
    assert "no views of it" in loaded.maps[0].detail
    larger = loaded.add(flights[2], progress=False)
    assert "no views of it" not in larger.maps[0].detail
    assert errors_m(larger, flights).max() < 0.3


@pytest.mark.parametrize("keep", [False, True])
def test_a_growing_map_keeps_its_origin(placed, flights, tmp_path, keep):
    larger = tk.load(placed.save(tmp_path / "a")).add(flights[2], keep=keep, progress=False)
    known, before = larger.maps[0].georeference, placed.maps[0]
    assert known.origin == before.georeference.origin and np.isfinite(known.residuals_m).sum() == 31
    assert errors_m(larger, flights).max() < (2 if keep else 0.5)
    assert np.array_equal(larger.maps[0].points[: len(before.points)], before.points) == keep


def test_an_added_video_with_another_flights_log_is_named(placed, flights, tmp_path):
    stranger = logged(flights[2], tmp_path, path_m(flights[2]) + np.array([400, 0, 0]))
    larger = placed.add(stranger, keep=True, progress=False)
    assert ["of another flight" in source.detail for source in larger.sources] == [0, 0, 1]


def test_a_map_moved_by_hand_has_no_georeference_and_stays_so(placed, flights):
    halved = placed.maps[0].scaled((0, 0, 0), (2, 0, 0), 1)
    result = placed.with_map(0, halved)
    assert halved.georeference is None and "by hand" in result.sources[0].detail
    assert "in metres" not in repr(result) + result.sources[0].detail
    smaller = result.without(result.maps[0].views[0], progress=False)
    assert smaller.maps[0].georeference is None
    assert fit_similarity(centers(smaller.maps[0]), true_m(smaller, flights))[0] > 1.9
    assert result.with_map(0, placed.maps[0])._stages.solutions[0].georeference


def test_dropping_views_and_adjusting_keep_the_georeference_true(placed, flights):
    smaller = placed.without(placed.maps[0].views[:2], progress=False)
    assert smaller.maps[0].georeference.residuals_m.shape == (13,)
    assert smaller.maps[0].georeference.origin == placed.maps[0].georeference.origin
    assert errors_m(smaller, flights).max() < 0.6
    adjusted = placed.with_map(0, tk.bundle_adjust(placed.maps[0].scene).scene)
    assert errors_m(adjusted, flights).max() < 0.6
    shifted = placed.maps[0].transformed(tk.Similarity(1.0, np.eye(3), np.array([3.0, 0, 0])))
    assert placed.with_map(0, shifted.scene).maps[0].georeference is None


def test_picked_pixels_give_a_point_to_scale_by(free, flights):
    found = free.maps[0]
    views = [view for view in found.views if view.frame in (0, 5)]

    def picks(point):
        poses = (flights[view.source].poses[view.frame] for view in views)
        return {v: CAMERA.project(p.apply([point]))[0] for v, p in zip(views, poses, strict=True)}

    a, b = (found.point_at(picks(point)) for point in ([0, -2, 1], [0, 2, 1]))
    sized = found.scaled(a, b, 4 * METRES)
    assert fit_similarity(centers(sized), true_m(free, flights))[0] == pytest.approx(1, abs=0.01)
    exact = {v: v.camera.project(v.pose.apply([a + 0.01]))[0] for v in views}
    np.testing.assert_allclose(found.point_at(exact), a + 0.01, atol=1e-6)
    by_index = {found.views.index(view): pixel for view, pixel in picks([0, -2, 1]).items()}
    assert np.array_equal(found.point_at(by_index), a)
    with pytest.raises(tk.GeometryEstimationError, match=r"pick it again in view 0$"):
        found.point_at(by_index | {0: (3, 3)})
    for bad in ({0: (1, 1)}, {0: (1, 1), 99: (1, 1)}, {0: (1, 1), 1: (999, 1)}, [(1, 1)]):
        with pytest.raises(ValueError, match="pixels"):
            found.point_at(bad)


def everything_printed(value, seen):
    """The repr of a result and of all that it holds, private parts too."""
    if id(value) not in seen and not isinstance(value, Fix | Origin | np.ndarray):
        seen[id(value)] = value
        if is_dataclass(value) or isinstance(value, tuple | list | dict):
            own = (getattr(value, f.name) for f in fields(value)) if is_dataclass(value) else value
            for part in value.values() if isinstance(value, dict) else own:
                yield from everything_printed(part, seen)
    if not isinstance(value, np.ndarray):
        yield repr(value)


def test_no_place_is_in_anything_but_the_saved_result(tmp_path):
    from IPython.core.formatters import DisplayFormatter
    from ipywidgets.embed import embed_data

    (tmp_path / "photos").mkdir()
    poses = arc(-195, -135, 8, 8, 2.5)
    for number, picture in enumerate(tk.samples.render("rock", CAMERA, poses)):
        exif = places.exif_at(METRES * poses[number].center)
        Image.fromarray(picture).save(tmp_path / f"photos/{number}.jpg", exif=exif, quality=95)
    result = tk.reconstruct(tmp_path / "photos", **QUICK)
    found, known = result.maps[0], result.maps[0].georeference
    truth = [METRES * poses[int(view.name[0])].center for view in found.views]
    assert np.abs(in_scene(found, centers(found)) - truth).max() < 0.3

    shown = [*everything_printed(result, {}), str(known.origin), json.dumps(result.record)]
    shown += [str(DisplayFormatter().format(own)[0]) for own in (found, known, known.origin)]
    viewer = tk.widgets.ComponentViewer(result)
    shown.append(json.dumps(embed_data([viewer])))
    viewer.close()
    shown.append(result.report(tmp_path / "report.html").read_text())
    for undistort in (True, False):
        out = result.export(tmp_path / f"{undistort}", undistort=undistort, progress=False)
        shown += [(out / "record.json").read_text(), (out / "maps/0/transforms.json").read_text()]
        for image in (out / "images").iterdir():
            with Image.open(image) as picture:
                assert not picture.getexif() and "xmp" not in picture.info
    place = re.compile(r"-33\.91[12]|151\.25[34]")
    assert not any(map(place.search, shown))

    def saved_text(own):
        return zipfile.ZipFile(own.save(tmp_path / "site.typecv")).read("typecv.json").decode()

    assert place.search(saved_text(result))
    assert not place.search(saved_text(result.rerun(gps=False, progress=False)))


def test_three_shaken_flights_come_out_in_metres(data, gpu):
    result = tk.reconstruct(data / "video-butte-rolling", progress=False)
    ours, truth = map_centers(result), true_centers(data / "video-butte-rolling")
    scale, rotation, _ = fit_similarity(
        np.array([*ours.values()]), np.array([truth[k] for k in ours])
    )
    assert abs(scale - 1) < 0.005 and Rotation.from_matrix(rotation).magnitude() < np.radians(0.5)


def test_real_fixes_out_of_doors_and_indoors(data, gpu):
    desert = tk.reconstruct(data / "drone-desert", progress=False).maps[0]
    assert np.sqrt(np.mean(desert.georeference.residuals_m**2)) < 0.45
    indoors = tk.reconstruct(data / "phone-headphones", progress=False)
    assert "GPS fixes were set aside" in indoors.sources[0].detail
    assert_same_map(indoors.maps[0], indoors.rerun(gps=False, progress=False).maps[0])


def test_ten_real_targets(data, gpu):
    folder = data / "drone-dunes"
    result = tk.reconstruct(folder, control_points=folder / "gcp_list.txt", progress=False)
    known = result.maps[0].georeference
    assert len(known.residuals_m) == 10 and np.median(known.residuals_m) < 1.5
    assert known.worst.name == "gcp06" and "gcp06" in result.sources[0].detail


def test_the_released_file_keeps_its_place():
    loaded = tk.load(Path(__file__).parents[1] / "reference/saved/version-4.typecv")
    found = loaded.maps[0]
    truth = [METRES * arc(-130, -50, 6)[view.frame].center for view in found.views]
    assert found.georeference.by == "control points" and len(found.views) == 5
    assert np.abs(in_scene(found, centers(found)) - truth).max() < 3
    by_gps = loaded.rerun(control_points=None, progress=False).maps[0]
    assert by_gps.georeference.by == "gps" and len(by_gps.views) == 5
