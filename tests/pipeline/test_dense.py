"""Dense maps against the rendered truth, and as files."""

import json
import shutil
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import typecv_tk as tk
from tests.reference import clouds
from tests.reference.footage import arc
from tests.reference.true_maps import joined, true_map
from typecv_tk.sfm.dense import batches

CAMERA = replace(tk.Camera.centered(256, 144, 0.75), k1=-0.08)
POSES = arc(-130, -100, 6, height=2.5)


def judged(truth, dense, number=3):
    """Of a view's pixels that show something near: the share with a depth, and its errors."""
    true, found = truth.depth(number), dense.depth(number)
    errors = np.abs(found / true - 1)[true < 12]
    return np.isfinite(errors).mean(), errors[np.isfinite(errors)]


def files_in(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return true_map(tmp_path_factory.mktemp("true"), CAMERA, POSES)


@pytest.fixture(scope="module")
def dense(truth):
    return truth.dense()


@pytest.fixture(scope="module")
def small(two_sides):
    return two_sides.dense(1, 128, progress=False)


def test_depths_are_true_and_the_sky_is_empty(truth, dense):
    share, errors = judged(truth, dense)
    assert share > 0.75 and np.median(errors) < 0.0045 and np.quantile(errors, 0.9) < 0.03
    assert dense.edge == 256 and dense.depth(dense.views[3]).dtype == np.float32
    for number in range(len(POSES)):
        sky = np.isnan(truth.depth(number))
        assert sky.mean() > 0.1
        assert np.isnan(dense.depth(number)[ndimage.binary_erosion(sky, iterations=2)]).all()


def test_the_cloud_and_the_mesh_lie_on_the_surface(truth, dense):
    trimesh = pytest.importorskip("trimesh")
    depths = (np.where(truth.depth(n) < 12, truth.depth(n), np.nan) for n in (2, 3))
    truths = [(CAMERA, POSES[n], depth) for n, depth in zip((2, 3), depths, strict=True)]
    mesh = dense.mesh(progress=False)
    (cloud,), (surface,) = (clouds.score(p, truths, [0.02]) for p in (dense.points, mesh.vertices))
    assert cloud[0] > 0.8 and cloud[1] > 0.85 and surface[2] > cloud[2] - 0.05
    # Each piece of surface is taken from few views.
    assert len(dense.points) < 0.7 * sum(np.isfinite(dense.depth(v)).sum() for v in dense.views)

    ground = (np.abs(dense.points[:, 2]) < 0.02) & (np.linalg.norm(dense.points, axis=1) < 8)
    assert np.median(dense.normals[ground, 2]) > 0.99
    assert np.linalg.norm(dense.normals, axis=1) == pytest.approx(1, abs=1e-5)
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert solid.is_winding_consistent and not solid.is_watertight
    assert np.median(solid.face_normals[np.abs(solid.triangles_center[:, 2]) < 0.02, 2]) > 0.99

    shown = truth.depth(3) < 12
    for points, colors in ((dense.points, dense.colors), (mesh.vertices, mesh.colors)):
        nearest = KDTree(points).query(truth.surfaces[3][shown])[1]
        assert np.median(np.abs(colors[nearest] - truth.frames[3].thumbnail[shown].astype(int))) < 8


def test_a_mesh_keeps_to_its_budget(dense):
    assert 4000 < len(dense.mesh(max_faces=8000, progress=False).faces) <= 8000


@pytest.mark.parametrize(
    ("camera", "turns"),
    [
        (tk.Camera.centered(256, 192, 0.45, "fisheye"), None),
        (tk.Camera.equirectangular(512, 256), None),
        (tk.Camera.centered(256, 144, 0.75), np.outer([1, -1, 0.5, 1, -1, 0], [0.01, 0.03, 0])),
    ],
    ids=["fisheye", "panorama", "rolling shutter"],
)
def test_other_cameras_are_honoured(tmp_path, camera, turns):
    truth = true_map(tmp_path, camera, arc(-130, -100, 6, 6.5, 2.5), turns=turns)
    dense = truth.dense()
    share, errors = judged(truth, dense)
    assert share > 0.7 and np.median(errors) < 0.006 and np.quantile(errors, 0.9) < 0.04
    if camera.model == "equirectangular":
        assert np.isfinite(dense.depth(3)[170:220, :40]).mean() > 0.5  # behind the camera


def test_what_is_masked_has_no_depth_and_no_effect(tmp_path):
    used = np.ones((144, 256), bool)
    used[70:110, 60:120] = False

    def scribble(pictures):
        pictures[:, ~used] = np.random.default_rng(0).integers(0, 255, ((~used).sum(), 3))

    plain = true_map(tmp_path / "a", CAMERA, POSES, used=used).dense()
    scribbled = true_map(tmp_path / "b", CAMERA, POSES, scribble, used).dense()
    assert np.isnan(plain.depth(3)[~used]).all() and np.isfinite(plain.depth(3)).mean() > 0.3
    assert np.array_equal(plain.points, scribbled.points)
    assert np.array_equal(plain.colors, scribbled.colors)


def test_a_thing_that_moves_stays_empty(tmp_path):
    board = ndimage.zoom(np.random.default_rng(0).integers(0, 255, (12, 12)), 3, order=1)
    places = [np.s_[y : y + 36, 30 + 30 * n : 66 + 30 * n] for n, y in enumerate([70, 100, 80] * 2)]

    def add_board(pictures):
        for picture, place in zip(pictures, places, strict=True):
            picture[place] = board[..., None] * (0, 0, 1) + (0, 60, 0)

    dense = true_map(tmp_path, CAMERA, POSES, add_board).dense()
    assert np.mean([np.isfinite(dense.depth(n)[own]) for n, own in enumerate(places)]) < 0.02
    assert np.isfinite(dense.depth(3)).mean() > 0.3


def test_blurred_and_noisy_pictures_still_give_depth(tmp_path):
    def spoil(pictures):
        blurred = ndimage.gaussian_filter(pictures.astype(float), (0, 2, 2, 0))
        pictures[:] = np.random.default_rng(0).normal(blurred, 6).clip(0, 255)

    truth = true_map(tmp_path, CAMERA.resized(384, 216), POSES, spoil)
    share, errors = judged(truth, truth.dense())
    assert share > 0.6 and np.median(errors) < 0.01


def test_the_bits_depend_on_no_batch(truth, dense, monkeypatch):
    monkeypatch.setattr(batches, "HELD_PIXELS", 1)
    again = truth.dense()
    for name in ("points", "colors", "normals"):
        assert np.array_equal(getattr(again, name), getattr(dense, name))
    first, second = (own.mesh(max_faces=20_000, progress=False) for own in (dense, again))
    assert np.array_equal(first.vertices, second.vertices)
    assert np.array_equal(first.faces, second.faces)


def test_a_cluster_gives_the_same_bits(truth, dense):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with (
        distributed.Client(protocol="inproc://", **options) as client,
        distributed.get_task_stream(client) as stream,
    ):
        spread = truth.dense(client=client)
    assert len(stream.data) == len(POSES) and np.array_equal(spread.points, dense.points)


def test_units_and_origin_change_nothing(truth, dense):
    move = tk.Similarity(1000.0, np.eye(3), np.array([4e8, 5e9, 0]))
    moved = replace(truth, map=truth.map.transformed(move)).dense()
    assert np.nanmedian(np.abs(moved.depth(3) / dense.depth(3) / 1000 - 1)) < 1e-4
    assert len(moved.points) == pytest.approx(len(dense.points), rel=0.01)


def test_each_view_may_have_its_own_lens_and_size(tmp_path):
    cameras = CAMERA, tk.Camera.centered(161, 241, 0.9)
    a, b = (true_map(tmp_path / str(n), cameras[n], POSES[n::2]) for n in (0, 1))
    both = joined(a, b)
    dense = both.dense()
    for number in (1, 4):
        share, errors = judged(both, dense, number)
        assert share > 0.5 and np.median(errors) < 0.006


def test_blank_pictures_give_an_empty_cloud_and_mesh(tmp_path):
    dense = true_map(tmp_path / "in", CAMERA, POSES[:3], lambda pictures: pictures.fill(90)).dense()
    assert dense.points.shape == dense.mesh(progress=False).faces.shape == (0, 3)
    assert b"vertex 0" in (dense.export(tmp_path, progress=False) / "maps/0/mesh.ply").read_bytes()


def test_too_little_parallax_is_refused_first(tmp_path):
    poses = [tk.samples.look_at((0.01 * n, -9, 3), (n, 0, 1)) for n in range(3)]
    with pytest.raises(tk.GeometryEstimationError, match="too little parallax"):
        true_map(tmp_path, CAMERA, poses).dense(progress=lambda *_: pytest.fail("work began"))


def test_missing_files_are_named_first_and_found_by_sources(tmp_path):
    truth = true_map(tmp_path / "here", CAMERA, POSES[:3])
    before = truth.dense(edge=128)
    shutil.move(tmp_path / "here", tmp_path / "there")
    with pytest.raises(tk.InputError, match=r"0\.png is no longer there"):
        truth.dense(progress=lambda *_: pytest.fail("work began"))
    assert np.array_equal(truth.dense(edge=128, sources=tmp_path / "there").points, before.points)


def test_bad_arguments_are_named(two_sides, small):
    for name, value in (("map", 2), ("edge", 8), ("edge", 10**5), ("client", 1), ("progress", 1)):
        with pytest.raises(ValueError, match=f"{name}={value}"):
            two_sides.dense(**{name: value})
    with pytest.raises(ValueError, match="not in map 1"):
        small.depth(two_sides.maps[0].views[0])
    with pytest.raises(ValueError, match="max_faces=3"):
        small.mesh(max_faces=3)


@pytest.mark.parametrize("stage", ["pictures", "depth", "fusion", "mesh", "export"])
def test_an_interrupt_leaves_nothing(truth, tmp_path, monkeypatch, stage):
    def interrupt(name, done, total):
        if name == stage and done:
            raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        truth.dense(interrupt, edge=96).export(tmp_path / "out", progress=interrupt)
    assert not files_in(tmp_path)


def test_export_adds_to_an_export_and_leaves_with_it(two_sides, small, tmp_path):
    trimesh = pytest.importorskip("trimesh")
    two_sides.export(tmp_path, progress=False)
    (tmp_path / "maps/1/notes.txt").write_text("mine")
    before = files_in(tmp_path)
    for _ in range(2):
        small.export(tmp_path, progress=False)
    after = files_in(tmp_path)
    assert all(after[name] == data for name, data in before.items() if name[0] != ".")

    cloud, mesh = (
        trimesh.load(tmp_path / f"maps/1/{n}.ply", process=False) for n in ("dense", "mesh")
    )
    assert np.allclose(cloud.vertices, small.points, atol=1e-4)
    assert np.array_equal(cloud.colors[:, :3], small.colors)
    ours = small.mesh(progress=False)
    assert len(ours.faces) > 1000 and np.array_equal(mesh.faces, ours.faces)
    assert np.array_equal(mesh.visual.vertex_colors[:, :3], ours.colors)

    cameras, tree = json.loads(after["maps/1/depth/cameras.json"]), KDTree(small.points)
    assert len(cameras) == len(small.views)
    for name, camera in cameras.items():
        depth = np.load(tmp_path / "maps/1/depth" / name)
        assert Image.open((tmp_path / "images" / name).with_suffix(".jpg")).size == (384, 216)
        assert depth.shape == (72, 128)
        y, x = np.nonzero(depth)
        rays = np.column_stack([x, y, np.ones(len(x))]) @ np.linalg.inv(camera["K"]).T
        points = (rays * depth[y, x, None] - camera["t"]) @ np.array(camera["R"])
        assert np.median(tree.query(points)[0] / depth[y, x]) < 0.006

    two_sides.export(tmp_path, progress=False)
    assert files_in(tmp_path).keys() == before.keys()


def test_a_saved_result_and_a_colmap_model_can_be_made_dense(two_sides, small, tmp_path):
    two_sides.export(tmp_path / "out", progress=False)
    loaded = tk.load(two_sides.save(tmp_path / "saved.typecv")).dense(1, 128, progress=False)
    assert np.array_equal(loaded.points, small.points)
    assert (loaded.export(tmp_path / "out", progress=False) / "maps/1/dense.ply").exists()

    imported = tk.read_colmap(tmp_path / "out/sparse/1", images=tmp_path / "out/images")
    theirs = imported.dense(edge=128, progress=False)
    assert len(theirs.points) == pytest.approx(len(small.points), rel=0.1)


def test_export_spares_other_maps_and_the_users_files(two_sides, small, tmp_path):
    moved = two_sides.with_map(1, two_sides.maps[1].scaled(0, 1, 7.0))
    moved.export(tmp_path / "moved", progress=False)
    small.export(tmp_path / "new", progress=False)
    (tmp_path / "new/maps/1/mesh.ply").write_text("edited")
    before = files_in(tmp_path)
    with pytest.raises(FileExistsError, match="map 1 is another"):
        small.export(tmp_path / "moved")
    with pytest.raises(FileExistsError, match=r"mesh\.ply is in the way"):
        small.export(tmp_path / "new")
    assert files_in(tmp_path) == before
    two_sides.export(tmp_path / "new", progress=False)
    assert (tmp_path / "new/maps/1/mesh.ply").read_text() == "edited"
    assert not (tmp_path / "new/maps/1/dense.ply").exists()


def test_a_clip_of_the_spire(gpu, data):
    dense = tk.reconstruct(data / "video-butte/orbit_00.mp4", progress=False).dense(progress=False)
    cloud = clouds.butte_score(data, dense.views, dense.points)
    mesh = clouds.butte_score(data, dense.views, dense.mesh(progress=False).vertices)
    assert cloud[1, 0] > 0.92 and (cloud[:, 2] > (0.84, 0.94)).all()
    assert (mesh[:, 2] > cloud[:, 2] - 0.05).all()


def test_two_halves_of_the_fountain_agree(gpu, data):
    assert clouds.halves_agreement(tk.reconstruct(data / "fountain-P11", progress=False)) > 0.9
