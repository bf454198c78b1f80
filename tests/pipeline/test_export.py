import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.footage import arc, film
from typecv_tk.sfm.results import export


def listing(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def read_ply(path):
    header, body = path.read_bytes().split(b"end_header\n")
    types = {"float": "<f4", "double": "<f8", "uchar": "u1"}
    lines = [line.split() for line in header.decode().splitlines()]
    vertices = np.frombuffer(body, [(w[2], types[w[1]]) for w in lines if w[0] == "property"])
    assert ["element", "vertex", str(len(vertices))] in lines
    return vertices


def positions(path):
    return np.array(read_ply(path)[["x", "y", "z"]].tolist())


@pytest.fixture(scope="module")
def exported(result, tmp_path_factory):
    return result.export(tmp_path_factory.mktemp("export") / "new" / "out", progress=False)


@pytest.fixture(scope="module")
def twins(videos, tmp_path_factory):
    """Two different videos of one name."""
    copies = [tmp_path_factory.mktemp("card") / "IMG_0001.MOV" for _ in range(2)]
    for video, copy in zip(videos[1:3], copies, strict=True):
        shutil.copy(video, copy)
    return tk.reconstruct(copies, max_features=600, progress=False)


def test_colmap_reads_each_model_and_finds_our_residuals(result, exported):
    pycolmap = pytest.importorskip("pycolmap")
    for number, found in enumerate(result.maps):
        model = pycolmap.Reconstruction(exported / "sparse" / str(number))
        stated = model.compute_mean_reprojection_error()
        model.update_point_3d_errors()
        assert model.compute_mean_reprojection_error() == pytest.approx(stated, rel=1e-6)
        assert stated == pytest.approx(found.errors_px.mean(), rel=0.04)
        assert model.compute_num_observations() == len(found.scene.pixels)
        assert {camera.model.name for camera in model.cameras.values()} == {"PINHOLE"}
        assert model.points3D[7].color.tolist() == found.colors[6].tolist()
        for view in found.views:
            stem = result.sources[view.source].label.removesuffix(".mp4")
            image = model.find_image_with_name(f"{stem}_{view.frame:06d}.jpg")
            assert image.cam_from_world().matrix() == pytest.approx(view.pose.matrix)


@pytest.mark.parametrize("name", ["ascent", "lateral"])
def test_images_are_what_the_exported_pinhole_sees(result, exported, name):
    """One lens bulges and the other pinches; a half-pixel slip would show in both."""
    pycolmap = pytest.importorskip("pycolmap")
    model = pycolmap.Reconstruction(exported / "sparse" / "0")
    fx, fy, cx, cy = model.find_image_with_name(f"{name}_000000.jpg").camera.params
    camera = tk.Camera(640, 360, fx, fy, cx - 0.5, cy - 0.5)
    ideal = tk.samples.render("rock", camera, tk.samples.clip(name).poses[:1])[0]
    a, b = tk.sift([ideal, tk.read_image(exported / "images" / f"{name}_000000.jpg")])
    i, j = tk.match(a, b).T
    offsets = a.points[i] - b.points[j]
    assert np.median(np.linalg.norm(offsets - np.median(offsets, axis=0), axis=1)) < 0.25
    true, ours = (
        tk.samples.clip(name).camera,
        result.sources[["orbit", "ascent", "lateral"].index(name)].camera,
    )
    assert np.median(offsets, axis=0) == pytest.approx(
        (ours.cx - true.cx, ours.cy - true.cy), abs=0.15
    )


def test_a_trainer_that_ignores_the_principal_point_is_right(tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    camera = tk.Camera(384, 216, 290, 290, 203, 101)
    take = film(tmp_path / "shifted.mp4", arc(-200, -160, 7), camera=camera)
    built = tk.reconstruct(take, camera=camera, max_features=500, progress=False)
    model = pycolmap.Reconstruction(built.export(tmp_path / "out", progress=False) / "sparse/0")
    assert model.cameras[1].params[2:].tolist() == [192, 108]
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() < 1.15 * built.maps[0].errors_px.mean()
    ideal = tk.Camera.centered(384, 216, model.cameras[1].params[0] / 384)
    picture = tk.read_image(tmp_path / "out/images/shifted_000000.jpg")
    a, b = tk.sift([tk.samples.render("rock", ideal, take.poses[:1])[0], picture])
    i, j = tk.match(a, b).T
    assert np.median(np.linalg.norm(a.points[i] - b.points[j], axis=1)) < 0.25


def test_transforms_and_trajectories_reproject_to_the_pixels_of_colmap(result, exported):
    pycolmap = pytest.importorskip("pycolmap")
    model, folder = pycolmap.Reconstruction(exported / "sparse" / "0"), exported / "maps" / "0"
    transforms = json.loads((folder / "transforms.json").read_text())
    assert (folder / transforms["ply_file_path"]).is_file()
    assert len(transforms["frames"]) == len(result.maps[0].views)
    for frame in transforms["frames"][::3]:
        picture = folder / frame["file_path"]
        assert tk.read_image(picture).shape == (frame["h"], frame["w"], 3)
        seen = model.find_image_with_name(picture.name).points2D
        points = np.array([model.points3D[p.point3D_id].xyz for p in seen])
        focal, middle = (frame["fl_x"], frame["fl_y"]), (frame["cx"], frame["cy"])

        camera_from_world = np.linalg.inv(frame["transform_matrix"])
        x, up, back = (points @ camera_from_world[:3, :3].T + camera_from_world[:3, 3]).T
        pixels = np.column_stack([x / -back, -up / -back]) * focal + middle
        assert np.median(np.linalg.norm(pixels - [p.xy for p in seen], axis=1)) < 0.15

        stem, index = picture.stem.rsplit("_", 1)
        table = np.loadtxt(folder / f"{stem}.tum")
        (row,) = table[np.isclose(table[:, 0], int(index) / 8)]
        in_camera = Rotation.from_quat(row[4:]).inv().apply(points - row[1:4])
        assert in_camera[:, :2] / in_camera[:, 2:] * focal + middle == pytest.approx(pixels)


def test_the_ply_and_the_record(result, exported):
    header, body = (exported / "maps/1/points.ply").read_bytes().split(b"end_header\n")
    vertices = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    assert f"element vertex {len(vertices)}\n".encode() in header
    assert vertices["xyz"] == pytest.approx(result.maps[1].points, abs=1e-5)
    assert np.array_equal(vertices["rgb"], result.maps[1].colors)
    assert json.loads((exported / "record.json").read_text()) == result.record
    assert len(list((exported / "images").iterdir())) == sum(len(m.views) for m in result.maps)


def test_each_trainer_starts_from_the_points_of_its_cameras(result, exported):
    assert positions(exported / "init.ply") == pytest.approx(result.maps[0].points, abs=1e-5)
    for number, found in enumerate(result.maps):
        copy = exported / f"sparse/{number}/points3D.ply"
        assert positions(copy) == pytest.approx(found.points, abs=1e-5)
        assert read_ply(copy).dtype.names[3:] == ("nx", "ny", "nz", "red", "green", "blue")


def test_a_map_far_from_the_origin_keeps_its_millimetres(twins, tmp_path):
    far = twins.maps[0].transformed(tk.Similarity(5, np.eye(3), np.array([533000, 5152000, 400])))
    twins.with_map(0, far).export(tmp_path, progress=False)
    assert [np.array_equal(positions(f), far.points) for f in tmp_path.rglob("*.ply")] == [True] * 3


@pytest.mark.parametrize(
    "name",
    [
        *("sparse/0/rigs.bin", "sparse/0/frames.bin", "sparse/0/points3D.ply", "init.ply"),
        *("sparse/0/cameras.txt", "sparse/images.bin", "sparse/7/images.bin", "images_4/a.jpg"),
    ],
)
def test_another_tools_file_neither_overrides_nor_is_lost(twins, exported, tmp_path, name):
    folder = shutil.copytree(exported, tmp_path / "out")
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("theirs")
    before = listing(folder)
    with pytest.raises(FileExistsError, match=name.removesuffix("/a.jpg")):
        twins.export(folder, progress=False)
    assert listing(folder) == before


def test_two_exports_at_once_leave_one_of_them(twins, two_sides, tmp_path):
    def export_to(folder, built):
        return built.export(tmp_path / folder, progress=False)

    alone = [listing(export_to(*job)) for job in (("first", twins), ("second", two_sides))]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(export_to, ["both"] * 2, (twins, two_sides)))
    assert listing(tmp_path / "both") in alone


def test_a_used_folder_keeps_what_is_the_users_and_nothing_stale(twins, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "out")
    own = {"notes.txt": b"a", "images/mine.jpg": b"b", "images/tower_000000.jpg": b"edited"}
    for name, content in own.items():
        (folder / name).write_bytes(content)
    twins.export(folder, progress=False)
    fresh = listing(twins.export(tmp_path / "fresh", progress=False))
    assert listing(folder) == fresh | own
    assert not (folder / "sparse" / "1").exists()
    assert {f"images/IMG_0001-{s.id[:8]}_000000.jpg" for s in twins.sources} < set(fresh)
    assert {f"maps/0/IMG_0001-{s.id[:8]}.tum" for s in twins.sources} < set(fresh)


def test_a_file_in_the_way_is_never_overwritten(twins, tmp_path):
    (tmp_path / "record.json").write_text("mine")
    with pytest.raises(FileExistsError, match=r"record\.json is in the way"):
        twins.export(tmp_path, progress=False)
    assert listing(tmp_path) == {"record.json": b"mine"}


def test_a_failed_export_leaves_the_old_one_whole(twins, exported, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    before = listing(exported)
    monkeypatch.setattr(export, "write_points", full_disk)
    with pytest.raises(OSError, match="No space"):
        twins.export(exported, progress=False)
    assert listing(exported) == before


def test_an_interrupt_while_files_change_places_is_undone(twins, exported, monkeypatch):
    before, moves, replace = listing(exported), itertools.count(), Path.replace

    def interrupted(source, target):
        if target.name == "points.ply" and next(moves) == 0:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        twins.export(exported, progress=False)
    assert listing(exported) == before


def test_a_video_that_has_changed_is_not_exported(twins, videos, tmp_path):
    file = twins.sources[0].files[0]
    shutil.copy(videos[3], file)
    try:
        with pytest.raises(tk.InputError, match="has changed"):
            twins.export(tmp_path, progress=False)
    finally:
        shutil.copy(videos[1], file)
