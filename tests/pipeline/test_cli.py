import errno
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import fields

import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference import places
from tests.reference.footage import CAMERA, arc
from typecv_tk import cli
from typecv_tk.progress import Reporter
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.results import export


def test_the_demo_runs_from_a_shell(tmp_path):
    command = [sys.executable, "-m", "typecv_tk", "demo"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "tower.mp4    alone" in ran.stdout
    assert ran.stderr == ""  # no progress bar goes into a pipe
    assert sorted(p.name for p in (tmp_path / "typecv-demo/sparse").iterdir()) == ["0", "1"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("redirection", ["", ">&- 2>&-", ">/dev/full 2>/dev/full"])
def test_output_that_cannot_be_printed_loses_no_work(takes, tmp_path, redirection):
    shutil.copy(takes["east"], tmp_path / "日本.mp4")
    words = "-m typecv_tk reconstruct 日本.mp4 -o out --save x.typecv --max-features 300"
    command = f"{shlex.quote(sys.executable)} {words} {redirection}"
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    ran = subprocess.run(command, shell=True, cwd=tmp_path, env=settings, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    assert redirection or rb"\u65e5\u672c.mp4  alone" in ran.stdout
    assert (tmp_path / "x.typecv").exists()
    assert (tmp_path / "out/sparse/0/points3D.bin").exists()


def test_the_help_explains_every_setting(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        cli.main(["reconstruct", "--help"])
    text = capsys.readouterr().out
    assert "the fewest inliers that link two keyframes (default: 25)" in text
    unexplained = [f.name for f in fields(Options) if f.metadata["meaning"] not in text]
    assert unexplained == ["camera"]  # which is no option


def test_an_unreadable_file_is_named_and_the_rest_written(videos, tmp_path, capsys):
    (tmp_path / "bad.mp4").write_text("text")
    inputs = [str(videos[1]), str(tmp_path / "bad.mp4")]
    settings = ["--max-features", "600", "--focal-ratio", "0.8", "--shared-camera", "-q"]
    assert cli.main(["reconstruct", *inputs, "-o", str(tmp_path / "out"), *settings]) == 1
    printed = capsys.readouterr()
    assert (printed.out, "unreadable: bad.mp4: not a video" in printed.err) == ("", True)
    record = json.loads((tmp_path / "out/record.json").read_text())
    assert (record["options"]["max_features"], record["options"]["focal_ratio"]) == (600, 0.8)
    assert len(record["maps"]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.mp4 -o out", "gone.mp4: no such file"),
        ("images -o out --ratio 3", "ratio=3.0"),
        ("images -o images/a.jpg/out", "cannot write to images/a.jpg/out"),
        ("images -o images/a.jpg", "cannot write to images/a.jpg"),
        ("images -o out --save images/a.jpg", "a.jpg is not a saved result"),
        ("images -o .", "a.jpg is in the way"),
    ],
)
def test_mistakes_are_refused_before_the_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "reconstruct_inputs", lambda *_: pytest.fail("work began"))
    (tmp_path / "images").mkdir()
    Image.new("RGB", (64, 48)).save("images/a.jpg")
    assert cli.main(["reconstruct", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert [p.name for p in tmp_path.iterdir()] == ["images"]


def test_no_map_is_no_export(tmp_path, capsys):
    Image.new("RGB", (64, 48)).save(tmp_path / "a.jpg")
    assert cli.main(["reconstruct", str(tmp_path / "a.jpg"), "-o", str(tmp_path / "out")]) == 1
    printed = capsys.readouterr()
    assert "too few features" in printed.out
    assert "there is no map" in printed.err
    assert not (tmp_path / "out").exists()


def test_a_full_disk_loses_no_result(takes, tmp_path, monkeypatch, capsys):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    out = str(tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(export, "write_points", full_disk)
        patch.setattr(tempfile, "tempdir", str(tmp_path))
        assert cli.main(["reconstruct", str(takes["east"].path), "-o", out, "-q"]) == 2
    cause, remedy = capsys.readouterr().err.split("; the maps are not lost: typecv ")
    assert "No space left" in cause
    assert not list((tmp_path / "out").iterdir())
    assert cli.main([out if word == "OUT" else word for word in shlex.split(remedy)]) == 0
    assert (tmp_path / "out/sparse/0/points3D.bin").exists()


@pytest.mark.parametrize("stage", ["keyframes", "mapping", "export"])
def test_ctrl_c_leaves_nothing_half_written(takes, tmp_path, monkeypatch, capsys, stage):
    def show(_, name, done, total):
        if name == stage and done:
            raise KeyboardInterrupt

    monkeypatch.setattr(Reporter, "_show", show)
    settings = ["--no-refine-tracks", "--growth", "incremental", "--max-features", "300"]
    assert cli.main(["reconstruct", str(takes["east"].path), "-o", str(tmp_path), *settings]) == 130
    assert "interrupted" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_one_bad_photo_among_good_ones_is_named(photos, tmp_path, capsys):
    folder = shutil.copytree(photos, tmp_path / "images")
    (folder / "torn.png").write_text("text")
    command = ["reconstruct", str(tmp_path), "-o", str(tmp_path), "--max-features", "400", "-q"]
    for _ in range(2):  # the second run finds the user's photos again, and not the exported ones
        assert cli.main(command) == 1
        assert "unreadable: images: torn.png" in capsys.readouterr().err
        assert json.loads((tmp_path / "record.json").read_text())["counts"]["keyframes"] == 8


@pytest.fixture(scope="module")
def written(takes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    words = f"-o {folder}/out --save {folder}/a.typecv --frames 5 --dense --dense-edge 96 -q"
    assert cli.main(["reconstruct", str(takes["east"].path), *words.split()]) == 0
    return folder


def test_frames_and_a_dense_map_come_in_one_command(written):
    assert len(list((written / "out/images").iterdir())) == 5
    files = {file.name for file in (written / "out/maps/0").iterdir()}
    assert {"dense.ply", "mesh.ply", "depth", "scene.glb"} <= files


def test_photos_are_located_and_a_stranger_is_named(written, takes, tmp_path, capsys):
    view = tk.load(written / "a.typecv").maps[0].views[2]
    Image.fromarray(next(tk.read_frames(takes["east"], [view.frame]))).save(tmp_path / "a.png")
    stranger = tk.samples.clip("tower", size=(384, 216)).frames()[0]
    Image.fromarray(stranger).save(tmp_path / "b.png")
    photos = [str(tmp_path / name) for name in ("a.png", "b.png")]
    assert cli.main(["locate", str(written / "a.typecv"), *photos]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["center"] == pytest.approx(view.pose.center, abs=0.02)
    assert printed.err.startswith("typecv: b.png: ")


def test_a_colmap_model_is_exported_without_a_photo(photos, tmp_path):
    tk.reconstruct(photos, max_features=400, progress=False).export(tmp_path / "a", progress=False)
    words = f"export {tmp_path}/a -o {tmp_path}/b --without 3.jpg -q"
    assert cli.main(words.split()) == 0
    assert sorted(file.stem for file in (tmp_path / "b/images").iterdir()) == list("0124567")


def test_a_saved_result_is_given_its_functions_again(takes, tmp_path, capsys):
    (tmp_path / "own.py").write_text(
        "import cv2\n"
        "def ground(frame):\n    return frame[..., 0] >= 0\n"
        "def sift(grey):\n    return cv2.SIFT_create(400).detectAndCompute(grey, None)\n"
    )
    masks, features = f"--masks {tmp_path}/own.py:ground", f"--features {tmp_path}/own.py:sift"
    saved, out = tmp_path / "a.typecv", tmp_path / "out"
    Image.fromarray(next(tk.read_frames(takes["east"], [2]))).save(tmp_path / "a.png")
    made = f"reconstruct {takes['east'].path} -o {out} --save {saved} {masks} {features} -q"
    assert cli.main(made.split()) == 0
    for words, again in (
        (f"export {saved} -o {out} --frames all -q", masks),
        (f"locate {saved} {tmp_path}/a.png", features),
    ):
        assert cli.main(words.split()) == 2
        assert cli.main(f"{words} {again}".split()) == 0


def test_functions_and_control_points_reach_the_job(photos, tmp_path, capsys):
    (tmp_path / "own.py").write_text("def chosen(keyframes):\n    return [(0, 1)]")
    words = ["reconstruct", str(photos), "-o", str(tmp_path / "out"), "--max-features", "100"]
    assert cli.main([*words, "--pairs", f"{tmp_path}/own.py:chosen"]) == 1
    assert "there is no map" in capsys.readouterr().err
    assert cli.main([*words, "--control-points", str(tmp_path / "gone.txt")]) == 2
    assert "gone.txt: no such file" in capsys.readouterr().err


def test_only_one_exported_file_tells_the_place(tmp_path):
    poses = arc(-195, -135, 8, 8, 2.5)
    (tmp_path / "photos").mkdir()
    for number, picture in enumerate(tk.samples.render("rock", CAMERA, poses)):
        exif = places.exif_at(10 * poses[number].center)
        Image.fromarray(picture).save(tmp_path / f"photos/{number}.jpg", exif=exif, quality=95)
    words = f"reconstruct {tmp_path}/photos -o {tmp_path}/out --max-features 600 -q"
    assert cli.main(words.split()) == 0
    place = tmp_path / "out/maps/0/georeference.json"
    origin = json.loads(place.read_text())["origin"]
    assert (origin["latitude"], origin["longitude"]) == pytest.approx((-33.91, 151.25), abs=0.01)
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert [file for file in files if b"-33.91" in file.read_bytes()] == [place]
    assert cli.main([*words.split(), "--no-gps"]) == 0
    assert not place.exists()
