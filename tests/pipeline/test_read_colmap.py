import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import typecv_tk as tk
from tests.pipeline.test_saving import assert_same
from tests.reference.footage import assert_same_map, tags
from typecv_tk.io.colmap_reading import read_model

pycolmap = pytest.importorskip("pycolmap")

OURS = [
    *("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"),
    *("SIMPLE_FISHEYE", "FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE"),
    "EQUIRECTANGULAR",
]


def synthetic(name):
    """Two cameras on a rig, so that COLMAP writes its poses in three files."""
    model = getattr(pycolmap.CameraModelId, name)
    camera = pycolmap.Camera.create_from_model_id(1, model, 500, 1024, 512)
    values = camera.params.copy()
    if name != "EQUIRECTANGULAR":
        values += np.where(values > 1, 7, 0.01) * np.cos(np.arange(len(values)))
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=1, num_cameras_per_rig=2, num_frames_per_rig=3, num_points3D=40,
        camera_width=1024, camera_height=512, camera_model_id=model, camera_params=values,
    )  # fmt: skip
    return pycolmap.synthesize_dataset(options)


def places(found):
    return {view.name: view.pose.center for view in found.views}


@pytest.fixture(scope="module")
def project(photos, tmp_path_factory):
    """What COLMAP itself makes of the photos."""
    folder = tmp_path_factory.mktemp("colmap")
    images, database = shutil.copytree(photos, folder / "images"), folder / "database.db"
    pycolmap.extract_features(database, images, camera_mode=pycolmap.CameraMode.SINGLE)
    pycolmap.match_exhaustive(database)
    pycolmap.incremental_mapping(database, images, folder / "sparse")
    return folder


@pytest.fixture(scope="module")
def imported(project):
    return tk.read_colmap(project / "sparse/0", images=project / "images", progress=False)


@pytest.mark.parametrize("write", ["write_binary", "write_text"])
@pytest.mark.parametrize("name", OURS)
def test_each_lens_projects_as_colmaps_does(tmp_path, name, write):
    model = synthetic(name)
    getattr(model, write)(tmp_path)
    assert len(list(tmp_path.glob("frames.*"))) == 1
    scene, names = read_model(tmp_path)
    assert names == [model.images[number].name for number in sorted(model.images)]
    assert len(scene.pixels) == model.compute_num_observations() > 100
    assert np.abs(scene.residuals()).max() < 1e-6


@pytest.mark.parametrize("write", ["write_binary", "write_text"])
def test_a_lens_that_we_lack_is_named(tmp_path, write):
    getattr(synthetic("THIN_PRISM_FISHEYE"), write)(tmp_path)
    with pytest.raises(tk.InputError, match="lens model THIN_PRISM_FISHEYE, which is not one of"):
        tk.read_colmap(tmp_path, images=tmp_path)


def test_a_model_keeps_its_coordinates_through_a_save_and_an_export(imported, project, tmp_path):
    theirs, (found,) = pycolmap.Reconstruction(project / "sparse/0"), imported.maps
    assert np.array_equal(found.points, [theirs.points3D[n].xyz for n in sorted(theirs.points3D)])
    for image in theirs.images.values():
        assert places(found)[image.name] == pytest.approx(image.projection_center(), abs=1e-9)
    assert found.errors_px.mean() == pytest.approx(theirs.compute_mean_reprojection_error(), 0.02)
    assert tags(imported) == ["alone"]
    assert 0 < found.views[0].focal_sigma < 0.05
    loaded = tk.load(imported.save(tmp_path / "model.typecv"))
    assert_same(loaded, imported)
    again = pycolmap.Reconstruction(loaded.export(tmp_path / "out", progress=False) / "sparse/0")
    assert again.num_points3D() == theirs.num_points3D()
    assert "7.png" in loaded.report(tmp_path / "report.html").read_text()


def test_a_model_is_added_to_dropped_from_and_mapped_again(imported, takes):
    more = imported.add(takes["west"], keep=True, progress=False)
    (old,), (new,) = imported.maps, more.maps
    assert tags(more) == ["component 1"] * 2
    assert len(new.views) == len(old.views) + 9
    assert np.array_equal(new.points[: len(old.points)], old.points)
    less = places(imported.without("3.png", progress=False).maps[0])
    radius = np.linalg.norm(np.std(list(less.values()), axis=0))
    assert max(np.linalg.norm(less[name] - places(old)[name]) for name in less) < 0.03 * radius
    assert len(imported.rerun(seed=1, progress=False).maps[0].views) == 8


@pytest.mark.parametrize("undistort", [True, False])
def test_our_own_export_opens_with_all_its_maps(two_sides, tmp_path, undistort):
    read = tk.read_colmap(two_sides.export(tmp_path, undistort=undistort, progress=False))
    for ours, back in zip(two_sides.maps, read.maps, strict=True):
        assert len(back.views) == len(ours.views)
        assert np.array_equal(back.points, ours.points)
        assert back.mean_error_px == pytest.approx(ours.mean_error_px, rel=0.05)
        assert back.verdict == ours.verdict


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_photos_that_exif_turns_or_that_were_shrunk_still_fit(
    imported, project, tmp_path, orientation
):
    model = pycolmap.Reconstruction(project / "sparse/0")
    camera = model.cameras[1]
    f, cx, cy, k = camera.params
    camera.model, camera.params = "OPENCV", [f, f + 1, cx + 1, cy - 1, k, 0, 0.004, -0.002]
    model.write(tmp_path)
    exif = Image.Exif()
    exif[274] = orientation
    for photo in (project / "images").iterdir():
        Image.open(photo).resize((192, 108)).save(tmp_path / photo.name, exif=exif)
    (turned,) = tk.read_colmap(tmp_path, images=tmp_path, progress=False).maps
    stored = np.linalg.norm(read_model(tmp_path).scene.residuals(), axis=1)
    assert turned.mean_error_px == pytest.approx(stored.mean() / 2, rel=0.01)
    assert np.abs(turned.colors.astype(int) - imported.maps[0].colors).mean() < 10


def test_what_is_missing_or_damaged_is_named(project, tmp_path):
    model = shutil.copytree(project / "sparse/0", tmp_path / "a/b/model")
    wide = shutil.copytree(project / "images", tmp_path / "wide")
    Image.open(wide / "4.png").resize((400, 100)).save(wide / "4.png")
    for arguments, message in [
        ((tmp_path,), "no COLMAP model"),
        ((model,), "give images="),
        ((model, tmp_path), "8 of the model's 8 images are missing"),
        ((model, wide), r"4\.png: it is 400×100, but its camera in the model is 384×216"),
    ]:
        with pytest.raises(tk.InputError, match=message):
            tk.read_colmap(*arguments, progress=False)
    for part in ("points3D", "images", "cameras"):
        (model / f"{part}.bin").write_bytes((model / f"{part}.bin").read_bytes()[:50])
        with pytest.raises(tk.InputError, match="a damaged COLMAP model"):
            tk.read_colmap(model, project / "images")


def test_a_scene_goes_back_with_its_lenses_and_is_judged(two_sides, tmp_path):
    scene = two_sides.maps[0].scene
    cameras = [replace(camera, fx=1.2 * camera.fx, fy=1.2 * camera.fy) for camera in scene.cameras]
    wrong = two_sides.with_map(0, replace(scene, cameras=cameras))
    assert wrong.maps[0].doubts[0].kind == wrong.record["maps"][0]["doubts"][0] == "poor fit"
    adjusted = tk.bundle_adjust(wrong.maps[0].scene, refine=("focal", "k1", "p1")).scene
    mended = tk.load(wrong.with_map(0, adjusted).save(tmp_path / "mended.typecv"))
    assert mended.maps[0].scene.cameras == adjusted.cameras
    assert np.array_equal(mended.maps[0].scene.poses, adjusted.poses)
    assert np.array_equal(mended.maps[0].points, adjusted.points)
    assert mended.maps[0].mean_error_px < 1.1 * two_sides.maps[0].mean_error_px
    assert mended.maps[0].verdict == "good"
    assert_same_map(mended.maps[1], two_sides.maps[1])
    with pytest.raises(ValueError, match="the scene has 15 views, and map 1 has 7"):
        two_sides.with_map(1, adjusted)


def test_a_scene_may_have_other_observations(two_sides, takes, tmp_path):
    scene = two_sides.maps[0].scene
    kept = np.flatnonzero(scene.observed_points % 2)[::-1]
    names = "observed_views", "observed_points", "pixels"
    thinned = replace(scene, **{name: getattr(scene, name)[kept] for name in names})
    less = tk.load(two_sides.with_map(0, thinned).save(tmp_path / "less.typecv"))
    assert np.array_equal(less.maps[0].points, scene.points[1::2])
    assert less.record["counts"] == two_sides.record["counts"]
