"""Masks in every form, on footage through which a richly textured board drifts."""

import json
import shutil
import threading
import zipfile
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import typecv_tk as tk
from tests.reference.footage import CAMERA, Take, arc, assert_same_maps, center_errors, tags
from typecv_tk import cli
from typecv_tk.features.sift import SUPPORT_SIGMAS, extract
from typecv_tk.progress import silent
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.mapping.patch_alignment import RADIUS_PX

COUNT, SHAPE = 8, (CAMERA.height, CAMERA.width)
POSES = arc(-195, -155, COUNT, 8, 2.5)
LEFT_HIDDEN = np.broadcast_to(np.arange(CAMERA.width) >= 100, SHAPE)


def mask_at(step):
    used = np.ones(SHAPE, bool)
    used[60:170, 20 + 24 * step : 140 + 24 * step] = False
    return used


def with_board(frames, seed=0):
    """The board is magenta, which nothing in the scene is."""
    board = np.zeros((110, 120, 3), np.uint8)
    grain = np.random.default_rng(seed).integers(100, 256, (22, 24, 1), np.uint8)
    board[..., ::2] = grain.repeat(5, axis=0).repeat(5, axis=1)
    frames = np.array(frames)
    for step, frame in enumerate(frames):
        frame[~mask_at(step)] = board.reshape(-1, 3)
    return frames


def not_the_board(rgb):
    return (rgb[..., 1] > 0) | (rgb[..., 0] < 100)


def lossless(path, frames, fps=2):
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", fps, width=SHAPE[1], height=SHAPE[0], pix_fmt="bgr0")
        for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
            container.mux(stream.encode(frame))
    return path


def saved(folder, pictures):
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name, compress_level=1)
    return folder


def frames_of(inputs, masks=None):
    found = with_masks(find_inputs(inputs), masks)
    return [f for own in read_footage(found, KeyframeOptions(), silent) for f in own.frames]


def masks_of(inputs, masks=None):
    """How many pixels are hidden in each picture."""
    frames = frames_of(inputs, masks)
    return {f.file.name: int((~f.mask.pixels()).sum()) if f.mask else 0 for f in frames}


def keys_of(inputs, masks=None):
    return [frame.key for frame in frames_of(inputs, masks)]


@pytest.fixture(scope="module")
def clean():
    return tk.samples.render("rock", CAMERA, POSES)


@pytest.fixture(scope="module")
def clip(clean, tmp_path_factory):
    return lossless(tmp_path_factory.mktemp("clip") / "my clip.mkv", with_board(clean))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    masks = {f"my_clip_{step:06d}.jpg.png": mask_at(step) for step in range(COUNT)}
    return saved(tmp_path_factory.mktemp("segmented"), masks)


@pytest.fixture(scope="module")
def masked(clip, folder):
    return tk.reconstruct(clip, masks=folder, progress=False)


@pytest.fixture
def dataset(clean, tmp_path):
    """Three photos, of which two have a mask."""
    saved(tmp_path / "set/masks", {"0.png.png": mask_at(0), "1.png": mask_at(1)})
    saved(tmp_path / "set/images", {f"{n}.png": rgb for n, rgb in enumerate(with_board(clean)[:3])})
    return tmp_path / "set"


def test_the_map_is_of_what_the_masks_leave(masked, clip):
    (found,) = masked.maps
    assert len(found.views) == masked.record["sources"][0]["masked"] == COUNT
    assert center_errors(masked, [Take(clip, POSES)]).max() < 0.01
    assert "8 of 8 masked" in masked.sources[0].detail
    assert not_the_board(found.colors).all()
    for number, view in enumerate(found.views):
        x, y = np.rint(found.scene.pixels[found.scene.observed_views == number]).astype(int).T
        assert ndimage.distance_transform_edt(mask_at(view.frame))[y, x].min() > RADIUS_PX


def test_a_function_gives_the_same_map_whatever_it_hides(masked, clean, tmp_path):
    threads = set()

    def function(rgb):
        threads.add(threading.current_thread())
        return not_the_board(rgb)

    other = lossless(tmp_path / "other.mkv", with_board(clean, seed=1))
    again = tk.reconstruct(other, masks={"other.mkv": function}, progress=False)
    assert_same_maps(masked, again)
    assert np.array_equal(masked.maps[0].colors, again.maps[0].colors)
    assert threads == {threading.current_thread()}

    loaded = tk.load(again.save(tmp_path / "site.typecv"))
    with pytest.raises(ValueError, match="function, which is not saved"):
        loaded.rerun(sample_fps=5, progress=False)


def test_nothing_hidden_reaches_a_picture_of_any_size(clean, tmp_path):
    saved(tmp_path, {f"{seed}/a.png": with_board(clean, seed)[3] for seed in (0, 1)})
    inputs = with_masks(find_inputs(tmp_path), mask_at(3))
    first, second = (f.frames[0] for f in read_footage(inputs, KeyframeOptions(4, 250), silent))
    assert np.array_equal(first.coarse, second.coarse)
    assert np.array_equal(first.thumbnail, second.thumbnail)


def test_the_picture_that_patches_are_cut_from_is_painted_too(clip, folder):
    inputs = with_masks(find_inputs(clip), folder)
    frame = read_footage(inputs, KeyframeOptions(analysis_edge=192), silent)[0].frames[0]
    assert frame.detail.shape == SHAPE
    assert np.abs(cv2.Laplacian(frame.detail, cv2.CV_16S)[65:165, 25:135]).mean() < 2


def test_masked_features_take_none_of_the_budget(backend, clean):
    grey, used = cv2.cvtColor(with_board(clean)[3], cv2.COLOR_RGB2GRAY), mask_at(3)
    plain, found = extract([grey, grey], 150, masks=[None, used])
    assert np.array_equal(plain.points, tk.sift(grey, max_features=150).points)
    hidden = np.argwhere(~used)[:, ::-1]

    def is_clear(features):
        distances = np.linalg.norm(features.points[:, None] - hidden, axis=2).min(axis=1)
        return distances > SUPPORT_SIGMAS * features.scales

    assert is_clear(plain).sum() < 120
    assert is_clear(found).sum() == 150


def test_motion_inside_the_mask_makes_no_keyframe(clean, tmp_path):
    still = lossless(tmp_path / "still.mkv", with_board([clean[0]] * COUNT))
    assert len(frames_of(still)) == COUNT
    assert len(frames_of(still, not_the_board)) == 1
    assert len(frames_of(still, mask_at(0) & mask_at(4) & mask_at(7))) == 1


def test_a_mask_that_hides_nothing_changes_nothing(clip):
    assert keys_of(clip, np.ones(SHAPE)) == keys_of(clip)


def test_masks_for_a_sample_of_the_frames_keep_the_others_out(clip, tmp_path):
    def chosen(name, steps):
        masks = saved(tmp_path / name, {f"my clip_{s:06d}.png": mask_at(s) for s in steps})
        return {frame.index: bool(frame.mask) for frame in frames_of(clip, masks)}

    assert chosen("sample", [0, 2, 5, 7]) == dict.fromkeys([0, 2, 5, 7], True)
    assert chosen("passer-by", [3, 4]) == {step: step in (3, 4) for step in range(COUNT)}


def test_one_picture_counts_however_it_was_saved(dataset, tmp_path):
    photo, white = dataset / "images/2.png", LEFT_HIDDEN * np.uint8(255)
    forms = {
        "bits.png": LEFT_HIDDEN,
        "labels.png": LEFT_HIDDEN.astype(np.uint8),
        "deep.png": LEFT_HIDDEN * np.uint16(65535),
        "green.bmp": np.dstack([0 * white, white, 0 * white]),
        "cut.png": np.dstack([np.full((*SHAPE, 3), 255, np.uint8), white]),
        "lossy.jpg": white,
    }
    saved(tmp_path, forms)
    (expected,) = keys_of(photo, LEFT_HIDDEN)
    assert [expected] != keys_of(photo)
    for mask in [*(tmp_path / name for name in forms), white, Image.fromarray(white)]:
        assert keys_of(photo, {photo: mask}) == [expected], mask


def test_alpha_is_a_mask_unasked(clean, tmp_path):
    rgba = np.dstack([clean[0], mask_at(0) * np.uint8(255)])
    expected = keys_of(saved(tmp_path / "plain", {"a.png": clean[0]}), mask_at(0))
    turned = Image.Exif()
    turned[0x112] = 6
    Image.fromarray(np.rot90(rgba)).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(rgba).save(tmp_path / "a.webp", lossless=True)
    tifffile.imwrite(tmp_path / "a.tif", rgba * np.uint16(257), extrasamples=["unassalpha"])
    for name in ("turned.png", "a.webp", "a.tif"):
        assert keys_of(tmp_path / name) == expected, name
    assert keys_of(tmp_path / "a.tif", False) == keys_of(tmp_path / "plain")
    assert masks_of(tmp_path / "a.tif", mask_at(7)) == {"a.tif": 2 * 110 * 120}
    unused = saved(tmp_path / "unused", {"a.png": np.dstack([clean[0], 0 * rgba[..., 3]])})
    assert keys_of(unused) == keys_of(tmp_path / "plain")


def test_masks_beside_images_are_used_unasked_and_never_mapped(dataset):
    expected = {"0.png": 13200, "1.png": 13200, "2.png": 0}
    for inputs in (dataset, dataset / "images", sorted(dataset.iterdir())):
        assert masks_of(inputs) == expected
    assert masks_of(dataset / "images/1.png") == {"1.png": 13200}
    assert masks_of(dataset, False) == dict.fromkeys(expected, 0)
    with pytest.raises(tk.InputError, match="a folder named masks is not mapped"):
        find_inputs(dataset / "masks")
    renamed = (dataset / "masks").rename(dataset / "segments")
    assert masks_of(dataset, renamed) == expected


def test_a_key_may_name_one_photo(dataset):
    masks = {dataset / "images/2.png": LEFT_HIDDEN, dataset / "images/0.png": False}
    assert masks_of(dataset, masks) == {"0.png": 0, "1.png": 13200, "2.png": 21600}


def test_subfolders_tell_photos_of_one_name_apart(clean, tmp_path):
    saved(tmp_path / "rig", {"left/a.png": clean[0], "right/a.png": clean[1]})
    nested = saved(tmp_path / "nested", {"right/a.png.png": mask_at(0)})
    assert [bool(frame.mask) for frame in frames_of(tmp_path / "rig", nested)] == [False, True]
    with pytest.raises(tk.InputError, match="matches both"):
        frames_of(tmp_path / "rig", saved(tmp_path / "flat", {"a.png.png": mask_at(0)}))


def test_faulty_masks_are_refused_before_any_feature_is_found(clip, dataset, tmp_path):
    def refused(inputs, masks, message):
        def progress(stage, done, total):
            assert stage in ("keyframes", "compiling")

        with pytest.raises((ValueError, tk.InputError), match=message):
            tk.reconstruct(inputs, masks=masks, progress=progress)

    small, wrong_size = np.ones((20, 30), bool), "is 30×20, but .* is 384×216"
    refused(clip, small, wrong_size)
    refused(clip, lambda rgb: small, wrong_size)
    refused(clip, saved(tmp_path / "a", {"my_clip_000003.png": small}), "003.png " + wrong_size)
    refused(clip, saved(tmp_path / "b", {"my_clip_000008.png": mask_at(0)}), "from 0 to 7")
    refused(clip, saved(tmp_path / "c", {"3.png": mask_at(0)}), "like my_clip_000000.jpg.png")
    refused(clip, {"other.mp4": mask_at(0)}, "which is no input")
    refused(clip, tmp_path / "gone", "gone: no such file")
    refused(clip, np.zeros(SHAPE), "hides everything")
    refused(clip, lambda rgb: rgb[..., 0] / 255, "holds fractions")
    refused(clip, True, "masks is a bool")
    (tmp_path / "empty").mkdir()
    refused(clip, tmp_path / "empty", "holds no mask for my clip.mkv")
    (dataset / "masks/2.png").write_text("text")
    refused(dataset, None, "the mask .*2.png: not a photo")
    saved(dataset / "masks", {"2.png": small})
    refused(dataset, None, wrong_size)
    saved(dataset / "masks", {"9.png": mask_at(0)})
    refused(dataset, None, "9.png matches no picture")


def test_a_video_under_another_mask_is_other_work(masked, clip, folder, tmp_path):
    copy = shutil.copy(clip, tmp_path / "copy.mkv")
    same = masked.add(copy, masks=not_the_board, progress=False)
    assert tags(same) == ["alone", "duplicate"]

    masks = {clip: folder, copy: lambda rgb: not_the_board(rgb) & LEFT_HIDDEN}
    settings = {"masks": masks, "focal_ratio": {clip: 0.75}, "max_features": 300, "progress": False}
    both, reverse = (tk.reconstruct(order, **settings) for order in ([clip, copy], [copy, clip]))
    assert tags(both) == ["component 1"] * 2
    assert both.sources[0].id == masked.sources[0].id != both.sources[1].id
    assert_same_maps(both, reverse)
    assert both.record | {"seconds": 0} == reverse.record | {"seconds": 0}
    assert not any(word in json.dumps(both.record) for word in ("segmented", "lambda", "clip"))
    out = both.export(tmp_path / "out", sources=copy, progress=False)
    assert len(list(out.glob("images/*"))) == len(both.maps[0].views)


def test_captions_tell_videos_of_one_name_apart(clean, tmp_path):
    from typecv_tk.widgets.keyframe_pictures import caption

    twins = [lossless(tmp_path / card / "a.mkv", clean[n : n + 1]) for n, card in enumerate("xy")]
    built = tk.reconstruct(twins, max_features=16, progress=False)
    assert sorted(map(caption, built.keyframes)) == [f"{d}/a.mkv, frame 0, 0.0 s" for d in "xy"]


def test_the_gates_take_masks(clip, dataset):
    settings = {"masks": {clip: not_the_board}, "max_features": 100, "progress": False}
    assert tk.gates.shuffle([clip, dataset], **settings).passed
    with pytest.raises(tk.InputError, match="is 3×3"):
        tk.gates.distractor(clip, dataset, masks={dataset: np.ones((3, 3))}, progress=False)


def test_added_photos_are_known_by_their_masks_too(dataset):
    first = tk.reconstruct(dataset, max_features=100, progress=False)
    assert tags(first.add(dataset, progress=False))[1] == "duplicate"
    saved(dataset / "masks", {"1.png": LEFT_HIDDEN})
    assert [k.name for k in first.add(dataset, progress=False).sources[1].keyframes] == ["1.png"]


def test_masks_are_saved_and_rerun(masked, clip, tmp_path):
    path = masked.save(tmp_path / "site.typecv")
    loaded = tk.load(path)
    assert loaded.save(tmp_path / "again.typecv").read_bytes() == path.read_bytes()
    assert_same_maps(masked, loaded.rerun(max_keyframes_per_video=50, progress=False))

    fixed = loaded.rerun(masks=LEFT_HIDDEN, max_features=16, progress=False)
    again = tk.load(fixed.save(path)).rerun(max_keyframes_per_video=50, progress=False)
    bare = again.rerun(masks=False, progress=False)
    assert masked.sources[0].id != fixed.sources[0].id == again.sources[0].id
    assert bare.sources[0].id == find_inputs(clip)[0].id

    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "bad.typecv", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read("thumbnail/0.png" if name == "mask/0.png" else name))
    with pytest.raises(tk.InputError, match="a mask has the wrong size"):
        tk.load(tmp_path / "bad.typecv")


@pytest.mark.parametrize("undistort", [True, False])
def test_exported_masks_lie_on_their_pictures(tmp_path, undistort):
    """The lens that is given bends the board's outline by some pixels. One photo has no board."""
    lens = replace(CAMERA, k1=0.2)
    pictures = with_board(taken := tk.samples.render("rock", lens, POSES[:6]))
    pictures[5] = taken[5]
    photos = saved(tmp_path / "photos", {f"{n}.png": rgb for n, rgb in enumerate(pictures)})
    built = tk.reconstruct(photos, masks=not_the_board, camera=lens, progress=False)
    out = built.export(tmp_path / "out", undistort=undistort, progress=False)
    frames = json.loads((out / "maps/0/transforms.json").read_text())["frames"]
    assert len(frames) == 6
    for frame in frames:
        image, mask = (
            (out / "maps/0" / frame[key]).resolve() for key in ("file_path", "mask_path")
        )
        assert mask == out / "masks" / f"{image.name}.png"
        grey, rgb = np.asarray(Image.open(mask)), tk.read_image(image).astype(int)
        board = np.minimum(rgb[..., 0], rgb[..., 2]) - rgb[..., 1] > 60
        assert set(np.unique(grey)) == ({255} if image.stem == "5" else {0, 255})
        assert not ndimage.binary_erosion(board != (grey == 0), np.ones((3, 3))).any()
        if image.stem == "0":
            assert np.array_equal(grey > 0, mask_at(0)) != undistort
    assert [item.label for item in find_inputs(tmp_path)] == ["photos"]
    assert masks_of(out / "images")["0.jpg"] > 10_000


def test_the_command_takes_every_form(masked, clip, folder, tmp_path, monkeypatch, capsys):
    def command(*words):
        return cli.main(["reconstruct", str(clip), "-o", "out", "-q", *map(str, words)])

    monkeypatch.chdir(tmp_path)
    assert command("--masks", folder) == 0
    assert json.loads((tmp_path / "out/record.json").read_text())["maps"] == masked.record["maps"]
    assert (tmp_path / "out/masks/my_clip_000007.jpg.png").exists()

    def began(inputs, *_, **keywords):
        seen.append(inputs[0].masks[0])
        raise KeyboardInterrupt

    seen = []
    monkeypatch.setattr(cli, "reconstruct_inputs", began)
    saved(tmp_path, {"a=b.png": LEFT_HIDDEN, "car.png": LEFT_HIDDEN})
    (tmp_path / "people.py").write_text("def keep(rgb):\n    return rgb + 1")
    for words in ("a=b.png", f"{clip.name}=car.png", "people.py:keep"):
        command("--masks", words)
    command("--no-masks")
    assert seen[:2] == [tmp_path / "a=b.png", tmp_path / "car.png"]
    assert (seen[2](1), seen[3]) == (2, False)
    assert command("--masks", "car.png", "--masks", folder) == 2
    assert "once for all inputs" in capsys.readouterr().err

    mine = shutil.copytree(folder, tmp_path / "mine/masks")
    assert command("--masks", mine, "-o", "mine") == 2
    assert "000000.jpg.png is in the way" in capsys.readouterr().err


def test_export_refuses_a_picture_that_is_not_of_its_cameras_size(masked, tmp_path, monkeypatch):
    """As one is that an earlier release mapped without applying its crop."""
    monkeypatch.setattr("typecv_tk.io.decoding.Picture.size", (380, 216))
    with pytest.raises(tk.InputError, match="mapped without its crop"):
        masked.export(tmp_path, progress=False)
    assert not list(tmp_path.glob("**/*.jpg"))
