"""Poses for the frames between keyframes, their export, and new pictures."""

import json
import shutil

import cv2
import numpy as np
import pycolmap
import pytest
from evo.tools.file_interface import read_tum_trajectory_file
from PIL import Image
from pygltflib import GLTF2

import typecv_tk as tk
from tests.benchmarks.posing import frame_errors, held_out
from tests.reference import blender
from tests.reference.footage import CAMERA, arc, film
from tests.reference.scenes import fit_similarity
from tests.reference.truth import true_centers

PORTRAIT = tk.Camera(216, 384, 290, 292, 116, 180, -0.05)
FPS, BLACK, BLURRED, STILL = 24, [31, 32], [*range(7, 30, 3), *range(62, 86, 3)], range(40, 60)


def path_of(angles_deg):
    places = [(9 * np.cos(a), 9 * np.sin(a), 3 + np.sin(4 * a)) for a in np.radians(angles_deg)]
    return [tk.samples.look_at(p, (0.2 * np.sin(9 * p[1]), 0, 1.2)) for p in places]


def spoilt(frames):
    frames = [cv2.blur(f, (15, 1)) if i in BLURRED else f for i, f in enumerate(frames)]
    return [frame * (i not in BLACK) for i, frame in enumerate(frames)]


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """It moves, stands, and moves at twice the speed."""
    angles = np.cumsum([0.5] * 41 + [0] * 19 + [1] * 28) - 200
    path = tmp_path_factory.mktemp("walk") / "walk.mp4"
    return film(path, path_of(angles), camera=PORTRAIT, edit=spoilt, fps=FPS)


@pytest.fixture(scope="module")
def walk(take):
    return tk.reconstruct(take, camera=PORTRAIT, max_features=1000, progress=False)


@pytest.fixture(scope="module")
def path(walk):
    (found,) = walk.trajectories(progress=False)
    return found


@pytest.fixture(scope="module")
def everything(walk, tmp_path_factory):
    return walk.export(tmp_path_factory.mktemp("all"), frames="all", progress=False)


def errors_of(path, poses):
    """Of the frames that are ok, over the radius of the true path."""
    ours, true = path.centers[path.ok], np.array([poses[i].center for i in path.frames[path.ok]])
    scale, rotation, t = fit_similarity(ours, true)
    distances = np.linalg.norm(scale * ours @ rotation.T + t - true, axis=1)
    return distances / np.sqrt(true.var(axis=0).sum())


def frames_in(folder):
    return sorted(int(file.stem[-6:]) for file in folder.glob("images/*.jpg"))


def model_in(folder, number=0):
    model = pycolmap.Reconstruction(folder / f"sparse/{number}")
    model.update_point_3d_errors()
    return model


def test_every_frame_that_shows_the_scene_is_placed(take, walk, path):
    assert path.frames.tolist() == list(range(88))
    assert path.times == pytest.approx(path.frames / FPS, abs=1e-3)
    assert path.frames[~path.ok].tolist() == BLACK
    assert (path.poses[BLACK[0]], path.cameras[BLACK[0]]) == (None, None)
    errors, frames = errors_of(path, take.poses), path.frames[path.ok]
    keyframes = errors[np.isin(frames, [view.frame for view in walk.maps[0].views])]
    assert np.median(errors) < 1.5 * np.median(keyframes)
    assert errors[~np.isin(frames, BLURRED)].max() < 0.008 and errors.max() < 0.03
    assert np.ptp(path.centers[STILL], axis=0).max() < 0.003 * np.nanstd(path.centers, axis=0).max()
    for view in walk.maps[0].views:
        assert np.array_equal(path.poses[view.frame].matrix, view.pose.matrix)
    assert set(path.cameras) == {walk.sources[0].camera, None}


def test_a_moved_map_and_a_moved_video_give_the_same_path(take, walk, path, tmp_path):
    move = tk.Similarity(40, np.eye(3)[[1, 2, 0]], np.array([533000, 5152000, 400]))
    moved = walk.with_map(0, walk.maps[0].transformed(move))
    renamed = take.path.rename(tmp_path / "other.mp4")
    try:
        with pytest.raises(tk.InputError, match="no longer there"):
            moved.trajectories(progress=False)
        (far,) = moved.trajectories(sources=tmp_path, progress=False)
    finally:
        shutil.move(renamed, take.path)
    assert np.array_equal(far.ok, path.ok)
    assert far.centers[far.ok] == pytest.approx(move.apply(path.centers[path.ok]), abs=0.01)


def test_progress_counts_frames_and_can_cancel(walk, path):
    calls = []

    def cancel(stage, done, total):
        calls.append((stage, done, total))
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        walk.trajectories(progress=cancel)
    assert calls[0] == ("frames", 0, 88)
    (again,) = walk.trajectories(progress=False)
    assert np.array_equal(again.centers, path.centers, equal_nan=True)


def test_a_trim_and_masks_hold_for_every_frame(take, tmp_path):
    def mask(frame):
        return np.indices(frame.shape[:2])[0] > 40

    built = tk.reconstruct(
        take, camera=PORTRAIT, masks=mask, trim=(2, 3.25), max_features=1000, progress=False
    )
    loaded = tk.load(built.save(tmp_path / "saved.typecv"))
    with pytest.raises(ValueError, match="give masks= again"):
        loaded.trajectories(progress=False)
    (path,) = loaded.trajectories(masks=mask, progress=False)
    assert path.frames.tolist() == list(range(48, 79)) and path.ok.all()
    (hidden,) = loaded.trajectories(masks=lambda f: mask(f) & False, progress=False)
    assert hidden.frames[hidden.ok].tolist() == [view.frame for view in built.maps[0].views]

    folder = built.export(tmp_path / "out", frames="all", progress=False)
    assert frames_in(folder) == path.frames.tolist()
    for image in model_in(folder).images.values():
        used = np.array(Image.open(folder / "masks" / f"{image.name}.png")) > 0
        assert not used[:20].any() and used[60:].all()
        assert min(point.xy[1] for point in image.points2D) > 20


def test_frames_between_sampled_masks_are_posed_but_not_written(walk, path, tmp_path):
    sampled = range(0, 88, 3)
    for frame in sampled:
        mask = Image.fromarray(np.indices((384, 216))[0] > frame)
        mask.save(tmp_path / f"walk_{frame:06d}.jpg.png")
    folder = walk.export(tmp_path / "out", frames="all", masks=tmp_path, progress=False)
    assert frames_in(folder) == list(sampled)
    assert len(np.loadtxt(folder / "maps/0/walk.tum")) == path.ok.sum()


def test_a_video_of_two_places_has_a_path_in_each_map(tmp_path):
    poses = path_of(np.linspace(-200, -160, 25))
    tower = list(tk.samples.render("tower", CAMERA, poses))
    cut = film(tmp_path / "cut.mp4", poses, edit=lambda rock: [*rock, *tower], fps=12)
    built = tk.reconstruct(cut, camera=CAMERA, max_features=800, progress=False)
    paths = built.trajectories(progress=False)
    assert [(path.source, path.map) for path in paths] == [(0, 0), (0, 1)]
    placed = sorted(path.frames[path.ok].tolist() for path in paths)
    assert placed == [list(range(25)), list(range(25, 50))]
    assert max(errors_of(path, poses * 2).max() for path in paths) < 0.01
    folder = built.export(tmp_path / "out", frames=10, progress=False)
    assert [len(model_in(folder, number).images) for number in (0, 1)] == [5, 5]


@pytest.mark.parametrize("count", [1, 12, 40])
def test_chosen_frames_are_sharp_and_evenly_spread(walk, path, tmp_path, count):
    chosen = frames_in(walk.export(tmp_path, frames=count, progress=False))
    assert len(chosen) == pytest.approx(max(count, 2), rel=0.1)
    assert not set(chosen) & {*BLURRED, *BLACK} and len(set(chosen) & set(STILL)) <= 2
    model = model_in(tmp_path)
    assert len(model.images) == len(chosen) and model.compute_mean_reprojection_error() < 0.25
    assert len(np.loadtxt(tmp_path / "maps/0/walk.tum")) == path.ok.sum()
    if count == 12:
        steps = np.linalg.norm(np.diff(path.centers[chosen], axis=0), axis=1)
        assert steps.min() > 0.5 * steps.mean() and steps.max() < 1.5 * steps.mean()
        assert len(model.points3D) > 0.5 * len(walk.maps[0].points)


def test_all_frames_make_a_model_that_colmap_and_evo_read(path, everything):
    assert frames_in(everything) == path.frames[path.ok].tolist()
    model = model_in(everything)
    assert model.compute_mean_reprojection_error() < 0.3
    for image in model.images.values():
        pose, numbers = path.poses[int(image.name[-10:-4])], [p.point3D_id for p in image.points2D]
        assert image.cam_from_world().matrix() == pytest.approx(pose.matrix)
        assert len(set(numbers)) == len(numbers) >= 15
    transforms = json.loads((everything / "maps/0/transforms.json").read_text())
    assert len(transforms["frames"]) == path.ok.sum()
    read = read_tum_trajectory_file(everything / "maps/0/walk.tum")
    assert read.check()[0]
    assert read.positions_xyz == pytest.approx(path.centers[path.ok])
    assert read.timestamps == pytest.approx(path.times[path.ok], abs=1e-6)


def test_blender_sees_what_the_exported_pictures_show(walk, path, everything):
    fx, fy, cx, cy = model_in(everything).cameras[1].params
    camera = tk.Camera(216, 384, fx, fy, cx - 0.5, cy - 0.5)
    script = blender.BY_HAND.format(fps=FPS, width=216, height=384)
    found = blender.pixels_in_blender(
        script, everything / "maps/0/scene.glb", "walk", [0, 44, 87, BLACK[1]]
    )
    poses = [path.poses[frame] for frame in (0, 44, 87, BLACK[0] - 1)]  # it waits over a gap
    blender.assert_same_pixels(found, walk.maps[0].points, [camera] * 4, poses)


def test_a_plain_export_has_a_camera_for_each_video_and_photo(takes, photos, tmp_path):
    built = tk.reconstruct([takes["west"], photos], max_features=600, progress=False)
    file = built.export(tmp_path, undistort=False, progress=False) / "maps/0/scene.glb"
    scene = GLTF2.load(file)
    assert [camera.name for camera in scene.cameras] == [*"01234567", "west"]
    assert {scene.nodes[c.target.node].name for c in scene.animations[0].channels} == {"west"}
    (view,) = (view for view in built.maps[0].views if view.name == "3.png")
    found = blender.pixels_in_blender(blender.manual_script(), file, "3", [5])
    ideal = tk.Camera.from_opencv(view.camera.K, None, (384, 216))
    blender.assert_same_pixels(found, built.maps[0].points, [ideal], [view.pose])


@pytest.mark.parametrize("frames", [0, -3, 2.5, "every", True, [1, 2]])
def test_a_bad_number_of_frames_is_refused(walk, tmp_path, frames):
    with pytest.raises(ValueError, match="frames"):
        walk.export(tmp_path / "out", frames=frames)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("camera", "is_given"),
    [
        (CAMERA, False),
        (tk.Camera.centered(300, 400, 1.1), False),
        (tk.Camera(480, 270, 170, 170, 239.5, 134.5, 0.02, model="fisheye"), False),
        (PORTRAIT, True),
    ],
)
def test_a_new_picture_is_located_in_its_map(two_sides, takes, camera, is_given):
    (pose,), views = arc(-12, -12, 1, 5 if camera.k1 > 0 else 8), two_sides.maps[1].views
    picture = tk.samples.render("rock", camera, [pose])[0]
    found = two_sides.locate(picture, camera if is_given else None)
    assert (found.map, found.camera.model) == (1, camera.model)
    assert found.camera == camera if is_given else found.camera.fx == pytest.approx(camera.fx, 0.03)
    centers = [(view.pose.center, takes["east"].poses[view.frame].center) for view in views]
    scale, rotation, t = fit_similarity(*np.swapaxes(centers, 0, 1))
    assert np.linalg.norm(scale * rotation @ found.pose.center + t - pose.center) < 0.2
    pixels = found.camera.project(found.pose.apply(two_sides.maps[1].points[found.points]))
    assert found.inliers == len(pixels) and np.median(np.abs(pixels - found.pixels)) < 0.5


def test_a_picture_is_located_by_the_features_of_its_map(takes, tmp_path):
    def orb(grey):
        points, descriptors = cv2.ORB_create(1500).detectAndCompute(grey, None)
        return np.array([point.pt for point in points]), descriptors

    built = tk.reconstruct(takes["west"], features=orb, camera=CAMERA, progress=False)
    loaded, view = tk.load(built.save(tmp_path / "orb.typecv")), built.maps[0].views[3]
    picture = next(tk.read_frames(takes["west"], [view.frame]))
    with pytest.raises(ValueError, match="give features= again"):
        loaded.locate(picture)
    found = loaded.locate(picture, features=orb)
    assert found.pose.center == pytest.approx(view.pose.center, abs=0.02)


def test_frames_beyond_the_keyframes_are_placed_and_dropped_ones_not_written(take, walk, tmp_path):
    ends = [view for view in walk.maps[0].views if not 10 < view.frame < 80]
    fewer = walk.without(ends, progress=False)
    written = frames_in(fewer.export(tmp_path, frames="all", progress=False))
    assert set(range(88)) - set(written) == {*(view.frame for view in ends), *BLACK}
    (path,) = fewer.trajectories(progress=False)
    assert path.frames[~path.ok].tolist() == BLACK and errors_of(path, take.poses).max() < 0.03


def test_strangers_and_bad_arguments_are_refused(two_sides, tmp_path):
    tower = tk.samples.render("tower", CAMERA, arc(-100, -100, 1))[0]
    for stranger in (tower, np.zeros((90, 90)), np.zeros((1, 1, 3))):
        with pytest.raises(tk.GeometryEstimationError, match="fits no map"):
            two_sides.locate(stranger)
    with pytest.raises(tk.InputError, match="no such file"):
        two_sides.locate(tmp_path / "none.jpg")
    with pytest.raises(ValueError, match="camera is 216×384"):
        two_sides.locate(tower, PORTRAIT)


@pytest.mark.parametrize(
    ("name", "worst"),
    [
        *(("video-butte", 0.001), ("video-butte-fisheye", 0.001), ("video-butte-pano", 0.001)),
        *(("video-butte-rolling", 0.003), ("hard/stabilised-crop", 0.001)),
        *(("video-kitti07", 0.01), ("video-redkitchen", 0.25)),
    ],
)
def test_real_sets_are_posed_as_well_as_their_keyframes(data, gpu, name, worst):
    built = tk.reconstruct(data / name, progress=False)
    paths = built.trajectories(progress=False)
    assert np.concatenate([path.ok for path in paths]).all()
    keyframes, others = frame_errors(built, paths, true_centers(data / name))
    assert np.median(others) < 2 * np.median(keyframes) and others.max() < worst


def test_a_held_out_photo_of_the_fountain(data, gpu):
    built, photo, error_of = held_out(data / "fountain-P11", 5)
    image = tk.read_image(photo)
    assert max(error_of(built.locate(own)) for own in (photo, image[40:-40, 60:-60])) < 0.01
    with pytest.raises(tk.GeometryEstimationError, match="fits no map"):
        built.locate(image[:, ::-1])
    with pytest.raises(tk.GeometryEstimationError, match="focal length"):
        built.locate(image[100:500, 50:500])
