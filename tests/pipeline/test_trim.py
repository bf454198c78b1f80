"""`trim` uses some seconds of a video, which keep their own frame numbers and times."""

import pytest

import typecv_tk as tk
from tests.reference.footage import assert_same_maps
from typecv_tk import cli

QUICK = {"max_features": 500, "progress": False}


def frames(source):
    return [keyframe.frame for keyframe in source.keyframes]


@pytest.fixture(scope="module")
def trimmed(takes):
    return tk.reconstruct(takes["bridge"], trim={"bridge.mp4": (1.0, 4.0)}, **QUICK)


def test_only_those_seconds_are_mapped_and_exported(trimmed, tmp_path):
    [source] = trimmed.sources
    assert [(view.frame, view.time) for view in trimmed.maps[0].views] == [
        (frame, frame / 2) for frame in range(2, 9)
    ]
    assert source.problems == ()
    images = trimmed.export(tmp_path, progress=False) / "images"
    assert min(images.iterdir()).name == "bridge_000002.jpg"


def test_a_trim_is_saved_and_outlasts_a_new_reading(trimmed, tmp_path):
    loaded = tk.load(trimmed.save(tmp_path / "trimmed.typecv"))
    again = loaded.rerun(min_shift=0.03, progress=False)
    assert "keyframes" in again.record["seconds"]
    assert again.sources[0].id == trimmed.sources[0].id
    assert_same_maps(again, trimmed)
    assert frames(loaded.rerun(trim=(5, None), progress=False).sources[0]) == list(range(10, 16))


def test_a_trim_counts_in_identity(trimmed, takes):
    same = trimmed.add(takes["bridge"], trim=(0.9, 4.1), progress=False)
    assert same.sources[1].tag == "duplicate"
    later = trimmed.add(takes["bridge"], trim=(4.5, None), progress=False)
    assert [source.tag for source in later.sources] == ["component 1"] * 2
    assert frames(later.sources[1]) == list(range(9, 16))
    assert [frames(s) for s in later.rerun(masks=None, progress=False).sources] == [
        frames(s) for s in later.sources
    ]


def test_the_command_trims(trimmed, takes, tmp_path):
    saved = tmp_path / "x.typecv"
    words = ["reconstruct", str(takes["bridge"].path), "-o", str(tmp_path), "--save", str(saved)]
    assert cli.main([*words, "-q", "--max-features", "500", "--trim", "bridge.mp4=1:4"]) == 0
    assert_same_maps(tk.load(saved), trimmed)
    assert cli.main([*words, "--trim", "1-4"]) == cli.REFUSED


@pytest.mark.parametrize(
    ("trim", "message"),
    [
        ((4, 1), "an end that is after the start"),
        (3, r"give \(start, end\)"),
        ((-1, 3), "trim=-1"),
        ((60, 70), "no frame of bridge.mp4 from 60 s to 70 s"),
        ({"other.mp4": (1, 2)}, "no input"),
    ],
)
def test_a_bad_trim_is_named(takes, trim, message):
    with pytest.raises(ValueError, match=message):
        tk.reconstruct(takes["bridge"], trim=trim, **QUICK)


def test_photos_cannot_be_trimmed(photos):
    with pytest.raises(ValueError, match="photos cannot be trimmed"):
        tk.reconstruct(photos, trim=(1, 2), **QUICK)
