import json
import subprocess
import sys

import pytest
from PIL import Image

from typecv_tk import cli


def test_the_demo_runs_from_a_shell(tmp_path):
    command = [sys.executable, "-m", "typecv_tk", "demo"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "tower.mp4    alone" in ran.stdout
    assert "matching" in ran.stderr
    assert sorted(p.name for p in (tmp_path / "typecv-demo/sparse").iterdir()) == ["0", "1"]


def test_an_unreadable_file_is_named_and_the_rest_written(videos, tmp_path, capsys):
    (tmp_path / "bad.mp4").write_text("text")
    inputs = [str(videos[1]), str(tmp_path / "bad.mp4")]
    settings = ["--max-features", "600", "--focal-ratio", "0.8", "--shared-camera", "-q"]
    assert cli.main(["reconstruct", *inputs, "-o", str(tmp_path / "out"), *settings]) == 1
    printed = capsys.readouterr()
    assert (printed.out, "bad.mp4 is unreadable" in printed.err) == ("", True)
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
    assert "no map could be built" in printed.err
    assert not (tmp_path / "out").exists()
