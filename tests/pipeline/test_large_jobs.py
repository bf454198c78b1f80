"""What only a large job needs, tried on a small one with the limits lowered."""

import numpy as np

import typecv_tk as tk
from tests.reference.footage import arc, assert_same_maps, center_errors, film, survey_flights
from typecv_tk.geometry.bundle import solvers, sparse
from typecv_tk.io import spool
from typecv_tk.io.video_writer import write_video
from typecv_tk.sfm.mapping import camera_selection, incremental


def test_pictures_in_files_give_the_same_map(tmp_path, monkeypatch):
    first, second = (film(tmp_path / f"{a}.mp4", arc(a, a + 40, 8)) for a in (-130, -100))
    expected = tk.reconstruct(first, progress=False).add(second, progress=False)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    saved = tk.reconstruct(first, progress=False).save(tmp_path / "a.typecv")
    found = tk.load(saved).add(second, progress=False)
    assert_same_maps(found, expected)
    assert np.array_equal(found.maps[0].colors, expected.maps[0].colors)
    stages = found._stages
    kept = [*stages.keypoints.descriptors, *(frame.coarse for frame in stages.views.frames)]
    assert not any(array.flags.writeable for array in kept)


def test_a_full_disk_leaves_arrays_in_memory(monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    monkeypatch.setattr(spool._File, "stored", full)
    assert spool.spooled(array := np.arange(5)) is array


def test_dropped_arrays_make_room_in_memory(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    spooled = spool._Spool()
    held, stored = spooled(np.ones(100)), spooled(np.arange(100.0).reshape(20, 5).T)
    assert held.flags.writeable and not stored.flags.writeable
    assert np.array_equal(stored, np.arange(100.0).reshape(20, 5).T)
    del held
    assert spooled(np.ones(100)).flags.writeable


def test_an_extended_map_grows_locally_and_ends_unbent(tmp_path, monkeypatch):
    factored, sizes = sparse.factored, []
    monkeypatch.setattr(sparse, "factored", lambda S: sizes.append(S.shape[0]) or factored(S))
    monkeypatch.setattr(solvers, "MAX_AUTO_BLOCKS", 20)
    monkeypatch.setattr(incremental, "SMALL_MAP", 20)
    takes = survey_flights(tmp_path, 3)
    result = tk.reconstruct(takes, max_features=512, progress=False)
    assert (len(result.maps[0].views), result.maps[0].verdict) == (150, "good")
    assert 6 * 153 in sizes
    assert center_errors(result, takes).max() < 0.004


def test_a_zoom_is_found_by_its_part_of_a_large_map(tmp_path, monkeypatch):
    monkeypatch.setattr(camera_selection, "SMALL_MAP", 20)
    takes = survey_flights(tmp_path, 4)
    ratios = 0.75 * (1 + 0.1 * np.sin(np.arange(50) / 5))
    cameras = [tk.Camera.centered(256, 144, ratio) for ratio in ratios]
    frames = [
        tk.samples.render("rock", c, [p])[0] for c, p in zip(cameras, takes[0].poses, strict=True)
    ]
    write_video(takes[0].path, frames, fps=2)
    result = tk.reconstruct(takes, max_features=512, progress=False)
    zoomed = [view for view in result.maps[0].views if view.source == 0]
    errors = [view.camera.fx / cameras[view.frame].fx - 1 for view in zoomed]
    assert len(zoomed) == 50 and np.abs(errors).max() < 0.02
