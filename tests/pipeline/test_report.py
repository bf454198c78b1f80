"""What `result.report` writes. tests/browser has how it looks."""

import html
import re
import shutil

import pytest

import typecv_tk as tk
from tests.reference.footage import film, pan
from typecv_tk import cli
from typecv_tk.widgets import map_notes

NAME = "<img src=x> & {a}.mp4"


@pytest.fixture(scope="module")
def mixed(takes, tmp_path_factory):
    """A map, a pan that gives none, and a file that is no video; and the maps on the way."""
    folder, growing = tmp_path_factory.mktemp("reported"), []
    shutil.copy(takes["west"], folder / NAME)
    film(folder / "pan.mp4", pan((0, -9, 2)), "tower")
    (folder / "broken.mp4").write_text("text")
    result = tk.reconstruct(folder, max_features=500, progress=False, on_growth=growing.append)
    return result, growing


def test_it_says_what_was_left_out_and_names_no_folder(mixed, tmp_path):
    result, _ = mixed
    page = result.report(tmp_path / "report.html").read_text()
    left_out = html.unescape(page.partition("<h2>Left out")[2].partition("</section>")[0])
    assert "broken.mp4</td><td>unreadable: not a video" in left_out
    unplaced = [keyframe for keyframe in result.keyframes if not keyframe.registered]
    assert len(unplaced) == 8
    for keyframe in unplaced:
        assert re.search(f"frame {keyframe.frame}, [^<]*</td><td>{keyframe.reason}", left_out)
    assert html.escape(NAME) in page and "<img src=x>" not in page
    assert result.sources[0].files[0].parent.name not in page
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_a_result_without_a_map_has_a_report(mixed, tmp_path):
    empty = mixed[0].rerun(min_component_views=50, progress=False)
    assert "No map could be built" in empty.report(tmp_path / "report.html").read_text()


def test_a_growing_map_alarms_nobody(mixed):
    growing = mixed[1][0]
    [tag] = map_notes.verdict(growing)
    assert tag.text.startswith("Still growing")
    by_input, by_sigma = (map_notes.view_colors(growing, c) for c in map_notes.COLORINGS)
    assert (by_input == by_sigma).all()


def test_it_never_replaces_another_kind_of_file(mixed, tmp_path):
    (video := tmp_path / "walk.mp4").write_text("footage")
    with pytest.raises(FileExistsError, match="not a page"):
        mixed[0].report(video)
    assert video.read_text() == "footage"


def test_the_command_writes_it_or_refuses_at_once(mixed, takes, tmp_path, capsys):
    saved, out = mixed[0].save(tmp_path / "x.typecv"), tmp_path / "out"
    assert cli.main(["export", str(saved), "-o", str(out), "--report", str(out / "r.html")]) == 0
    assert "Reconstruction report" in (out / "r.html").read_text()
    words = ["reconstruct", str(takes["east"].path), "-o", str(tmp_path / "new")]
    assert cli.main([*words, "--report", str(tmp_path / "absent/r.html")]) == cli.REFUSED
    assert "there is no folder" in capsys.readouterr().err and not (tmp_path / "new").exists()
