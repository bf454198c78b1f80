"""A photo counts once however it is given, and inputs of one name can be told apart."""

import shutil

import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference.footage import assert_same_maps, tags

QUICK = {"max_features": 400, "progress": False}


@pytest.fixture(scope="module")
def once(photos):
    return tk.reconstruct(photos, **QUICK)


def copied(photos, folder, numbers, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.open(photos / f"{number}.png").save(folder / f"copy{number}{suffix}")
    return folder


def test_a_copy_in_the_same_folder_is_named(photos, once, tmp_path):
    folder = copied(photos, shutil.copytree(photos, tmp_path / "all"), [3])
    result = tk.reconstruct(folder, **QUICK)
    assert_same_maps(once, result)
    assert "8 of 8 photos placed; 1 left out as the same as another" in result.sources[0].detail


def test_photos_given_by_folder_and_by_name_count_once(photos, once, tmp_path):
    result = tk.reconstruct([photos / "2.png", photos / "5.png", photos], **QUICK)
    assert_same_maps(once, result)
    for built in (result, tk.load(result.save(tmp_path / "site.typecv"))):
        assert tags(built) == ["duplicate", "alone"]
        assert built.sources[0].detail == "2 left out as the same as another photo (2.png, 5.png)"


def test_folders_that_overlap_give_one_map_in_any_order(photos, tmp_path):
    first = copied(photos, tmp_path / "a", range(5))
    second = copied(photos, tmp_path / "b", range(3, 8), ".bmp")  # the same pixels in other bytes
    forward = tk.reconstruct([first, second], **QUICK)
    assert (len(forward.keyframes), len(forward.maps[0].views)) == (8, 8)
    assert_same_maps(forward, tk.reconstruct([second, first.rename(tmp_path / "z")], **QUICK))


def test_an_addition_takes_no_photo_from_an_earlier_input(photos, tmp_path):
    earlier = tk.reconstruct(copied(photos, tmp_path / "a", range(5), ".bmp"), **QUICK)
    more = earlier.add(photos, progress=False)
    assert [len(source.keyframes) for source in more.sources] == [5, 3]
    assert len(more.maps[0].views) == 8


def test_a_photo_that_is_not_placed_is_named(photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "all")
    Image.new("RGB", (384, 216)).save(folder / "lens cap.png")
    (source,) = tk.reconstruct(folder, **QUICK).sources
    assert source.detail.startswith("8 of 9 photos placed (lens cap.png: too few features)")


def test_inputs_of_one_name_get_labels_that_select_them(takes, tmp_path):
    files = [tmp_path / card / "IMG_0001.MOV" for card in ("one", "two")]
    for take, file in zip(("west", "above"), files, strict=True):
        file.parent.mkdir()
        shutil.copy(takes[take], file)
    labels = ["one/IMG_0001.MOV", "two/IMG_0001.MOV"]
    result = tk.reconstruct(files[0], **QUICK).add(files[1], progress=False)
    assert [source.label for source in result.sources] == labels
    assert f"most strongly to {labels[1]}" in result.sources[0].detail
    for key, named in ((labels[1], result.sources[1:]), ("IMG_0001.MOV", result.sources)):
        again = result.rerun(focal_ratio={key: 0.75}, progress=False)
        assert set(again.record["options"]["focal_ratio"]) == {source.id for source in named}

    lab = tk.widgets.Lab(files[0], folder=tmp_path / "lab")
    lab.add(files[1])
    assert [row.input.label for row in lab._inputs.rows] == labels
    lab.close()
