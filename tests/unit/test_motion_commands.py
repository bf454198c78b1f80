import csv

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference import flow_data
from typecv_tk.cli import main
from typecv_tk.io.tables import as_text
from typecv_tk.io.video_writer import write_video

NAMES, POINTS = ("Zoë’s knee", "hip"), [(40.5, 36), (1055.25, 44.125)]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "p.csv").write_bytes(text.encode(encoding))
    return tk.read_points(tmp_path / "p.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\nZoë’s knee,40.5,36\nhip,1055.25,44.125",
        "sep=;\r\nName;X (px);Y (px);\r\nZoë’s knee;40,5;36;;\r\n;;;;\r\nhip;1.055,25;44,125;;\r\n",
        "Trial 3, left\n\n \tY\tX\tLabel\n1\t36\t40.5\tZoë’s knee\n2\t44.125\t1,055.25\thip\n",
        'x_px, y_px, id\r"40,5", 36, Zoë’s knee \r"1 055,25", "44,125", "hip"\r',
    ],
)
def test_points_read_the_same_as_spreadsheets_save_them(tmp_path, text, encoding):
    points, names = read(tmp_path, text, encoding)
    assert names == NAMES
    np.testing.assert_array_equal(points, POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10,20\n30,40", "no line names the columns x and y"),
        ("x,y\n", "no points follow line 1"),
        ("x;y\n5;6\n1.234;7", "line 3: x is '1.234', which may hold thousands or decimals"),
        ('x,y\n"1,234",7', "line 2: x is '1,234', which may hold"),
        ("x,y\n1,5,2,5", "line 2 has more cells"),
        ("name,x,y\na,1,\n", "line 2: y is ''"),
        ("name,x,y\na,1,nan\n", "line 2: y is 'nan'"),
        ("name,x,y\na,1,2\na,3,4", "lines 2 and 3 are both named 'a'"),
        ("name,x,y\na,1,2\nb,3,4\nTotal,4,6", "line 4 looks like a total"),
        ("x,y,x,y\n1,2,3,4", "two columns named x"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(tk.InputError, match=message):
        read(tmp_path, text)


def test_names_stay_text_and_read_back(tmp_path):
    risky, plain = ["=A1", "+1", "-x", "@f", "007", "3-4", "1e5", "1.50"], ["12", "0", "a=b", "2b"]
    assert [as_text(name) for name in risky + plain] == [f"'{name}" for name in risky] + plain
    rows = "".join(f"{as_text(name)},1,2\n" for name in risky + plain)
    assert read(tmp_path, "name,x,y\n" + rows).names == (*risky, *plain)


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sequence = tk.samples.sequence(frame_count=6, size=(128, 96), step_px=(1.5, 0))
    write_video(tmp_path / "a.mp4", sequence.frames, fps=25)
    (tmp_path / "p.csv").write_text("name;x;y\n=cmd;40,5;36\nb;70;50\n")
    return sequence


def test_track_writes_the_table(clip, tmp_path, capsys):
    assert main(["track", "a.mp4", "--points", "p.csv", "-o", "out/t.csv"]) == 0
    assert "2 of 2 points found in all 6 frames" in capsys.readouterr().out
    with (tmp_path / "out/t.csv").open(encoding="utf-8-sig") as file:
        last = list(csv.DictReader(file))[-2]
    assert (last["name"], last["time"], last["status"]) == ("'=cmd", "0.2", "ok")
    truth = flow_data.true_paths(clip, np.array([(40.5, 36)]))[0][-1, 0]
    assert (float(last["x"]), float(last["y"])) == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize("output", ["p.csv", "a.mp4"])
def test_track_never_writes_over_an_input(clip, tmp_path, capsys, output):
    before = (tmp_path / output).read_bytes()
    assert main(["track", "a.mp4", "--points", "p.csv", "-o", output]) == 2
    assert "is one of the inputs" in capsys.readouterr().err
    assert (tmp_path / output).read_bytes() == before


def test_stabilize_holds_a_frame(clip, tmp_path):
    assert main(["stabilize", "a.mp4", "-o", "b.mp4", "--reference", "0", "-q"]) == 0
    found = tk.track_points(tmp_path / "b.mp4", [(40, 36), (70, 50)], progress=False)
    assert np.abs(found.displacement).max() < 0.15
