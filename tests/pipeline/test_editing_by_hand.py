"""The viewer's and the lab's edits, driven from Python."""

import json
import re
from dataclasses import astuple

import numpy as np
import pytest
import trimesh

import typecv_tk as tk
from tests.reference.footage import assert_same_maps
from tests.reference.places import control_list, logged
from typecv_tk.widgets.map_picking import Ray, point_under, surface_under

TARGETS_M = np.array([[-20, 15, 0], [-25, -18, 2], [12, 22, 5], [8, -25, 0], [0, 0, 25]])
AHEAD = Ray(np.zeros(3), np.array([0, 0, 1.0]), 100)


def span(result):
    """Between two views of west.mp4."""
    centers = {v.frame: v.pose.center for v in result.maps[0].views if v.name == "west.mp4"}
    return np.linalg.norm(centers[8] - centers[0])


def run(lab, **keywords):
    lab.run(**keywords)
    return lab.wait()


def words(viewer):
    parts = viewer._verdict, viewer._residuals, viewer._stage.figures, viewer._status
    return " | ".join(tag.text for part in parts for tag in part.tags)


def test_a_click_takes_the_foremost_point_under_it_or_the_nearest_beside_it():
    points = np.array([(0, 0, -1), (0, 0, 9), (0.04, 0, 4), (0.1, 0, 1), (0.2, 0, 1)])
    assert point_under(AHEAD, points, 3) == 2
    assert point_under(AHEAD, points[3:], 3) == 0
    assert point_under(AHEAD, points[[0, 4]], 3) is None


def test_a_click_meets_the_foremost_triangle():
    slanted = np.array([(-1, -1, -0.5), (1, -1, 0.5), (0, 1, 0)])
    vertices = np.vstack(
        [slanted + np.array(at) for at in ((0, 0, 5), (0.2, 0, 3), (0, 0, -1), (3, 0, 1))]
    )
    faces = np.arange(12).reshape(4, 3)
    for wound in (faces, faces[:, ::-1]):
        assert surface_under(AHEAD, vertices, wound) == pytest.approx((0, 0, 2.9))
    assert surface_under(AHEAD, vertices, faces[2:]) is None


def test_the_viewer_scales_drops_and_undoes_and_its_code_does_the_same(two_sides):
    viewer, points = tk.widgets.ComponentViewer(two_sides), two_sides.maps[0].points
    for refused, message in ((lambda: viewer.scale(2), "no two points"), (viewer.drop, "no view")):
        with pytest.raises(ValueError, match=message):
            refused()
    assert viewer.measure(3, points[400]) == pytest.approx(np.linalg.norm(points[3] - points[400]))
    assert "grid of" not in words(viewer)
    viewer.scale(2.5)
    sized = viewer.result
    assert np.linalg.norm(np.subtract(*sized.maps[0].points[[3, 400]])) == pytest.approx(2.5)
    assert viewer.distance == pytest.approx(2.5) and re.search(r"grid of \S+ m", words(viewer))
    viewer.pick(2)
    viewer.drop()
    assert len(viewer.result.maps[0].views) == 14
    exec(viewer.code, names := {"result": two_sides})
    assert_same_maps(names["result"], viewer.result)
    viewer.set(map=1)
    assert "grid of" not in words(viewer)
    viewer.undo()
    assert viewer.result is sized
    viewer.undo()
    assert viewer.result is two_sides and not viewer.code


def test_the_lab_keeps_edits_through_a_restart_and_later_runs(takes, tmp_path):
    lab = tk.widgets.Lab(takes["west"], folder=tmp_path / "lab", max_features=600)
    first = run(lab)
    lab.viewer.measure(*(first.maps[0].views[frame].pose.center for frame in (0, 8)))
    lab.viewer.scale(7)
    lab.viewer.pick(4)
    lab.viewer.drop()
    lab.export(tmp_path / "out")
    lab.wait()
    (exported,) = tk.read_colmap(tmp_path / "out", progress=False).maps
    assert np.array_equal(exported.points, lab.result.maps[0].points)

    lab = tk.widgets.Lab(folder=tmp_path / "lab")
    for change in (lambda: None, lambda: lab.set(min_pnp_inliers=13), lab.run):
        change()
        assert span(lab.wait()) == pytest.approx(7, rel=0.005)
        assert [k.frame for k in lab.result.keyframes if not k.registered] == [4]
        assert "grid of" in words(lab.viewer)
    assert_same_maps(run(lab, forget_edits=True), first.rerun(min_pnp_inliers=13, progress=False))
    assert len(list((tmp_path / "lab").glob("*.typecv"))) == 1


def test_the_lab_takes_gps_and_control_points_and_shows_no_place(takes, tmp_path):
    flight = logged(takes["west"], tmp_path / "flight")
    lines = control_list(TARGETS_M, [flight], step=2)
    (survey := tmp_path / "gcp_list.txt").write_text("\n".join(lines))
    lab = tk.widgets.Lab(flight, folder=tmp_path / "lab", max_features=600)
    assert run(lab).maps[0].georeference.by == "gps"
    assert "in metres, east, north and up, by 9 GPS fixes" in words(lab.viewer)
    true_m = span(lab.result)
    lab.viewer.scale(2 * lab.viewer.measure(0, 1))
    assert "no georeference any more" in words(lab.viewer)
    lab.viewer.pick(4)
    lab.viewer.drop()
    for later in (lab.result, run(lab)):
        assert span(later) == pytest.approx(2 * true_m, rel=0.005)
    lab.set(gps=False)
    assert lab.wait().maps[0].georeference is None and "metres" not in words(lab.viewer)
    lab.set(control_points=tmp_path / "none.txt")
    with pytest.raises(tk.InputError, match=r"none\.txt"):
        lab.wait()
    lab._add_files([survey, flight.path.with_suffix(".SRT")])
    known = lab.wait().maps[0].georeference

    lab = tk.widgets.Lab(folder=tmp_path / "lab")
    assert (lab.settings["gps"], lab.settings["control_points"]) == (False, str(survey))
    assert not lab._warnings.tags
    assert [mark["text"] for mark in lab.viewer._stage.scene._pointer.marks] == [
        point.name for point in known.control_points
    ]
    assert re.search(rf"{known.worst.name}: 0\.\d+ m \(0\.\d+ m\)", words(lab.viewer))
    shown = [
        lab.viewer.save_html(tmp_path / "map.html").read_text(),
        lab.result.report(tmp_path / "report.html").read_text(),
        words(lab.viewer) + json.dumps(lab.viewer._stage.scene._pointer.marks),
        *(file.read_text() for file in (tmp_path / "lab").glob("*.json")),
    ]
    assert all(known.worst.name in text for text in shown[:3])
    assert not any(re.search(r"-33\.91|151\.25", text) for text in shown)


def test_the_lab_makes_a_map_dense_and_exports_it_at_the_size_given(takes, tmp_path, two_sides):
    lab = tk.widgets.Lab(takes["east"], folder=tmp_path / "lab", max_features=600)
    run(lab)
    lab.make_dense(edge=128)
    with pytest.raises(ValueError, match="wait for the work to end"):
        lab.viewer.undo()
    lab.cancel()
    with pytest.raises(ValueError, match="nothing to export yet"):
        lab.export(tmp_path / "out")
    lab.wait()
    assert lab.dense is None
    lab.make_dense(edge=128)
    lab.wait()
    assert np.array_equal(lab.viewer.shown_points, lab.dense.points)
    with pytest.raises(ValueError, match="dense is not of this result's map 0"):
        tk.widgets.ComponentViewer(two_sides, lab.dense)
    lab.export(tmp_path / "out", frames=4)
    lab.wait()
    assert len(list((tmp_path / "out/images").iterdir())) == 4
    assert (tmp_path / "out/maps/0/mesh.ply").exists()

    before, gain = lab.dense, 3 / lab.viewer.measure(0, 1)
    lab.viewer.scale(3)
    assert lab.dense.depth(2) == pytest.approx(gain * before.depth(2), rel=1e-5, nan_ok=True)
    lab.export(tmp_path / "out")
    lab.wait()
    cloud, mesh = (trimesh.load(tmp_path / f"out/maps/0/{n}.ply") for n in ("dense", "mesh"))
    cameras = json.loads((tmp_path / "out/maps/0/depth/cameras.json").read_text())
    assert np.allclose(
        [own["t"] for own in cameras.values()], lab.result.maps[0].scene.poses[..., 3]
    )
    assert np.allclose(cloud.vertices, gain * before.points, atol=1e-5 * gain)
    assert mesh.area == pytest.approx(
        gain**2 * trimesh.Trimesh(*astuple(before.mesh(progress=False))[:2]).area, rel=0.1
    )

    lab.viewer.pick(0)
    lab.viewer.drop()
    assert lab.dense is None and "the dense map is out of date" in words(lab.viewer)
    lab.export(tmp_path / "out")
    lab.wait()
    assert not (tmp_path / "out/maps/0/dense.ply").exists()
    lab.viewer.undo()
    assert lab.dense is not None
