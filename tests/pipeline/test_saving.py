import io
import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import typecv_tk as tk
from tests.reference.footage import CAMERA, arc, assert_same_maps, center_errors, film, tags

RELEASED = Path(__file__).parents[1] / "reference" / "saved"


@pytest.fixture(scope="module")
def saved(two_sides, tmp_path_factory):
    return two_sides.save(tmp_path_factory.mktemp("saved") / "site.typecv")


def assert_same(a, b):
    if is_dataclass(a):
        for field in fields(a):
            if field.name not in ("_stages", "_inputs"):
                assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, tuple):
        for first, second in zip(a, b, strict=True):
            assert_same(first, second)
    elif isinstance(a, np.ndarray):
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    else:
        assert a == b


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def test_a_result_loads_bit_for_bit_and_reruns_alike(two_sides, saved):
    loaded = tk.load(saved)
    assert_same(two_sides, loaded)
    assert loaded.save(saved.with_name("again.typecv")).read_bytes() == saved.read_bytes()
    assert_same_maps(*(r.rerun(seed=3, progress=False) for r in (two_sides, loaded)))
    assert str(saved.parents[1]).encode() not in saved.read_bytes()


def test_the_larger_pictures_sharpen_a_map_and_are_saved(tmp_path, monkeypatch):
    take = film(tmp_path / "large.mp4", arc(-130, -60, 14), camera=CAMERA.resized(768, 432))
    built = tk.reconstruct(take, analysis_edge=384, progress=False)
    loaded = tk.load(built.save(tmp_path / "site.typecv"))
    assert_same_maps(built, loaded.rerun(min_component_views=4, progress=False))
    monkeypatch.setattr("typecv_tk.sfm.ingest.keyframes.DETAIL_EDGE", 0)
    plain = tk.reconstruct(take, analysis_edge=384, progress=False)
    assert center_errors(built, [take]).mean() < 0.8 * center_errors(plain, [take]).mean()


def test_a_picture_of_the_wrong_size_is_damage(tmp_path):
    tiny = cv2.imencode(".png", np.zeros((3, 3), np.uint8))[1].tobytes()
    path = RELEASED / "version-2.typecv"
    with pytest.raises(tk.InputError, match="damaged"):
        tk.load(rewritten(path, tmp_path / "bad.typecv", "detail/1.png", lambda _: tiny))


def test_odd_names_settings_and_no_map_survive(takes, tmp_path):
    video, bad = shutil.copy(takes["east"], tmp_path / 'é <b> & "c".MOV'), tmp_path / "bad.mp4"
    bad.write_text("text")
    built = tk.reconstruct(
        [bad, video, video], camera={video: CAMERA}, min_component_views=50, progress=False
    )
    loaded = tk.load(built.save(tmp_path / "a"))
    assert_same(built, loaded)
    assert loaded.rerun(min_component_views=5, progress=False).sources[1].camera == CAMERA


def test_moved_videos_are_found_by_content(takes, tmp_path):
    (tmp_path / "project").mkdir()
    video = shutil.copy(takes["east"], tmp_path / "project")
    tk.reconstruct(video, progress=False).save(tmp_path / "project/site.typecv")
    folder = (tmp_path / "project").rename(tmp_path / "moved")
    loaded = tk.load(folder / "site.typecv")
    first = loaded.export(tmp_path / "first", progress=False) / "images/east_000003.jpg"
    (folder / "east.mp4").rename(folder / "renamed.mp4")
    with pytest.raises(tk.InputError, match=r"east\.mp4 is no longer there.*sources="):
        loaded.export(tmp_path / "second", progress=False)
    second = loaded.export(tmp_path / "second", sources=folder, progress=False)
    assert (second / "images/east_000003.jpg").read_bytes() == first.read_bytes()


def test_a_process_killed_while_saving_leaves_the_old_file(saved, tmp_path):
    target = shutil.copy(RELEASED / "version-1.typecv", tmp_path / "site.typecv")
    code = (
        "import os, sys, typecv_tk as tk; from typecv_tk.io import archive\n"
        "result = tk.load(sys.argv[1]); archive._encoded = lambda _: os.kill(os.getpid(), 9)\n"
        "result.save(sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", code, saved, target]).returncode == -9
    assert target.read_bytes() == (RELEASED / "version-1.typecv").read_bytes()


def test_saving_replaces_no_other_kind_of_file(two_sides, tmp_path):
    (tmp_path / "orbit.mp4").write_text("precious")
    with pytest.raises(FileExistsError, match=r"orbit\.mp4 is not a saved result"):
        two_sides.save(tmp_path / "orbit.mp4")
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        two_sides.save(tmp_path / "nowhere" / "site.typecv")
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [("orbit.mp4", "precious")]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.typecv")), ids=lambda path: path.stem)
def test_every_released_version_opens(path):
    loaded = tk.load(path)
    (found,), facts = loaded.maps, loaded.record["maps"][0]
    assert tags(loaded) == ["alone"]
    assert (len(found.views), len(found.points)) == (facts["views"], facts["points"])
    residuals = np.linalg.norm(found.scene.residuals(), axis=1)
    zoom = found.views[0].camera.width / (loaded.record["options"]["analysis_edge"] or np.inf)
    assert residuals.mean() == pytest.approx(max(zoom, 1) * facts["mean_error_px"], rel=1e-3)
    assert len(loaded.rerun(seed=1, progress=False).maps[0].views) == facts["views"]


def test_a_newer_missing_or_foreign_file_is_named(saved, takes, tmp_path):
    def newer(text):
        return json.dumps(json.loads(text) | {"version": 99})

    for path, message in [
        (rewritten(saved, tmp_path / "new.typecv", "typecv.json", newer), "version 99.*upgrade"),
        (tmp_path / "gone.typecv", "no such file"),
        (takes["west"], "not a saved result"),
    ]:
        with pytest.raises(tk.InputError, match=message):
            tk.load(path)


@settings(max_examples=60)
@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans(), in_index=st.booleans())
def test_damage_is_refused_or_harmless(tmp_path, place, cut, in_index):
    path = RELEASED / "version-1.typecv"
    data = bytearray(path.read_bytes())
    at = len(data) - 1 - int(place * (4000 if in_index else len(data)))
    data[at:] = b"" if cut else bytes([data[at] ^ 0x55]) + data[at + 1 :]
    (tmp_path / "bad.typecv").write_bytes(data)
    try:
        loaded = tk.load(tmp_path / "bad.typecv")
    except tk.InputError as error:
        assert "bad.typecv" in str(error)
    else:
        assert_same_maps(loaded, tk.load(path))


@given(data=st.data())
def test_no_index_that_is_out_of_range_reaches_a_kernel(tmp_path, data):
    path = RELEASED / "version-1.typecv"
    endings = (
        "offsets.npy",
        "features.npy",
        "pairs.npy",
        "views.npy",
        "of_view.npy",
        "_lenses.npy",
    )
    names = [name for name in zipfile.ZipFile(path).namelist() if name.endswith(endings)]

    def spoil(content):
        array = np.load(io.BytesIO(content))
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.iinfo(array.dtype).max
        np.save(stream := io.BytesIO(), array)
        return stream.getvalue()

    bad = rewritten(path, tmp_path / "bad.typecv", data.draw(st.sampled_from(names)), spoil)
    with pytest.raises(tk.InputError, match="damaged"):
        tk.load(bad)
