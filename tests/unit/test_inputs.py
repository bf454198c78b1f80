import hashlib

import pytest

import typecv_tk as tk
from typecv_tk.io.output_folder import OutputFolder
from typecv_tk.sfm.ingest.inputs import find_inputs


def make(root, *names):
    """Files that hold their own stems."""
    paths = [root / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.stem)
    return paths


def export(folder, *names):
    with OutputFolder(folder).replacing(names) as draft:
        make(draft, *names)


def summary(inputs):
    return [(source.label, source.kind, [file.name for file in source.files]) for source in inputs]


def test_a_folder_gives_its_videos_its_photos_and_its_subfolders(tmp_path):
    roll = tmp_path / "roll"
    make(roll, "b.MOV", "a é.mp4", "2.HEIC", "1.jpg", "set/images/3.png")
    make(roll, ".DS_Store", "._b.MOV", "._1.jpg", "1.xmp", "b.srt", "cameras.json", ".trash/4.jpg")
    export(roll / "out", "record.json", "images/5.jpg")
    (roll / "set" / "loop").symlink_to(roll)
    inputs = find_inputs(str(roll))
    assert summary(inputs) == [
        ("a é.mp4", "video", ["a é.mp4"]),
        ("b.MOV", "video", ["b.MOV"]),
        ("roll", "photos", ["1.jpg", "2.HEIC"]),
        ("images", "photos", ["3.png"]),
    ]
    assert {source.given for source in inputs} == {roll}


def test_files_keep_their_order_and_single_photos_join_by_folder(tmp_path):
    paths = make(tmp_path, "z.mp4", "x/2.jpg", "notes.txt", "y/3.jpg", "x/1.jpg", "z.mp4")
    assert summary(find_inputs(iter(paths))) == [
        ("z.mp4", "video", ["z.mp4"]),
        ("x", "photos", ["2.jpg", "1.jpg"]),
        ("notes.txt", "video", ["notes.txt"]),
        ("3.jpg", "photos", ["3.jpg"]),
        ("z.mp4 (2)", "video", ["z.mp4"]),
    ]


def test_inputs_of_one_name_add_the_folders_that_tell_them_apart(tmp_path):
    make(tmp_path, "a/DCIM/1.mp4", "a/DCIM/2.mp4", "b/DCIM/1.mp4", "c/set/3.jpg", "d/set/4.jpg")
    labels = ["a/DCIM/1.mp4", "2.mp4", "b/DCIM/1.mp4", "c/set", "d/set"]
    assert [source.label for source in find_inputs(tmp_path)] == labels


def test_an_export_written_among_the_videos_is_not_read_back(tmp_path):
    make(tmp_path, "day/a.mp4", "day/images/mine.png")
    export(tmp_path / "day", "record.json", "images/a_000000.jpg")
    assert summary(find_inputs(tmp_path)) == [
        ("a.mp4", "video", ["a.mp4"]),
        ("images", "photos", ["mine.png"]),
    ]


def test_ids_follow_content_alone(tmp_path):
    make(tmp_path, "a.mp4", "x/1.jpg", "x/2.jpg", "y/1.jpg", "y/2.jpg", "z/1.jpg", "z/3.jpg")
    (tmp_path / "y/1.jpg").rename(tmp_path / "y/9.png")
    video, x, y, z = find_inputs(tmp_path)
    assert video.id == hashlib.sha256(b"a").hexdigest()
    assert x.id == y.id != z.id


def test_errors(tmp_path):
    (video, _) = make(tmp_path, "a.mp4", "papers/notes.txt")
    with pytest.raises(tk.InputError, match=r"gone\.mp4: no such"):
        find_inputs([video, tmp_path / "gone.mp4"])
    with pytest.raises(tk.InputError, match="papers: the folder holds no"):
        find_inputs([video, tmp_path / "papers"])
    for bad in ([], None, "", 3, [video, None], b"a.mp4"):
        with pytest.raises(ValueError, match="inputs"):
            find_inputs(bad)
