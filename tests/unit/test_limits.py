"""Large files, many calls and several threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference.clips import write_clip
from tests.reference.scenes import CAMERA, ring_scene
from typecv_tk.runtime import arrays
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage

WALL = tk.samples.texture(size=(200, 200))


def pair(rng):
    height, width = rng.integers(48, 112, 2)
    return WALL[:height, :width], WALL[1 : height + 1, 2 : width + 2]


def tracks(rng):
    first, second = pair(rng)
    return tk.track(first, second, tk.good_features(first, max_count=rng.integers(1, 9))).flow


def dense(rng):
    return tk.dense_flow(*pair(rng), method="lk", levels=2).flow


def alignment(rng):
    return tk.align(*pair(rng), warp="translation", levels=1, iterations=2).matrix


def matches(rng):
    return tk.match(*tk.sift(list(pair(rng))))


def pose(rng):
    points = rng.uniform((-2, -2, 4), (2, 2, 8), (rng.integers(10, 300), 3))
    return tk.absolute_pose(points, CAMERA.project(points), CAMERA).pose.matrix


def adjustment(rng):
    scene = ring_scene(rng, rng.integers(3, 7), rng.integers(20, 80), noise_px=0.5)
    return tk.bundle_adjust(scene, max_iterations=1).scene.points


CALLS = (tracks, dense, alignment, matches, pose, adjustment)


def call(number):
    return CALLS[number % len(CALLS)](np.random.default_rng(number))


def resident_mib():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def test_a_thousand_calls_at_changing_sizes_leave_memory_flat():
    for number in range(120):
        call(number)
    before = resident_mib()
    for number in range(120, 1120):
        call(number)
    # Keeping one of its images from each call would take 16 MiB.
    assert resident_mib() - before < 8


def test_threads_get_the_bits_that_one_thread_gets(backend):
    numbers = range(len(CALLS) * (8 if backend == "cpu" else 1))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(call, numbers))
    for number, found in zip(numbers, together, strict=True):
        assert found.size
        np.testing.assert_array_equal(found, call(number))


def test_no_result_depends_on_what_fresh_memory_holds(monkeypatch):
    def poisoned(shape, element, cleared):
        array = allocate(shape, element, cleared=cleared)
        if not cleared and isinstance(array, np.ndarray) and array.dtype.kind == "f":
            array.fill(np.nan)
        return array

    allocate, usual = arrays._allocate, [call(number) for number in range(10 * len(CALLS))]
    monkeypatch.setattr(arrays, "_allocate", poisoned)
    for number, found in enumerate(usual):
        np.testing.assert_array_equal(call(number), found)


@pytest.mark.filterwarnings("ignore:Image size")  # pytest undoes the library's own filter
def test_8k_video_and_a_100_megapixel_photo_are_read(tmp_path):
    frame = np.zeros((4320, 8192, 3), np.uint8)
    write_clip(tmp_path / "a.mp4", [frame], options={"preset": "ultrafast"})
    Image.new("L", (11648, 8736)).save(tmp_path / "b.jpg")
    footage = read_footage(find_inputs(tmp_path), KeyframeOptions(), lambda count: None)
    assert [part.frames[0].source_size for part in footage] == [(8192, 4320), (11648, 8736)]


def test_an_enormous_array_is_refused_before_it_is_read():
    vast = np.broadcast_to(np.float32(0), (10**6, 10**6))
    for name, refused in [
        ("image", lambda: tk.good_features(vast)),
        ("image1", lambda: tk.track(WALL, vast, [])),
        ("image0", lambda: tk.dense_flow(vast, vast)),
        ("image", lambda: tk.align(WALL, vast)),
    ]:
        with pytest.raises(ValueError, match=f"{name} has shape .* 180 megapixels"):
            refused()
