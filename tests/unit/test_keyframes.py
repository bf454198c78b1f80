import shutil
import threading
import time
import weakref
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference.clips import difference, pan, texture, truncate, write_clip, zoomed
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage
from typecv_tk.sfm.ingest.motion import Motion
from typecv_tk.sfm.ingest.thinning import thinned
from typecv_tk.sfm.ingest.workers import Workers


def read(paths, **options):
    return read_footage(find_inputs(paths), KeyframeOptions(**options), lambda count: None)


def content(footage):
    return [(f.index, f.time, f.key, f.thumbnail.tobytes()) for f in footage.frames]


@pytest.fixture
def chosen(tmp_path):
    """The indices of the keyframes among images shown at 20 a second: five to a sample."""

    def indices(images, **options):
        (footage,) = read(write_clip(tmp_path / "clip.mp4", images, fps=20), **options)
        assert footage.frame_count == len(images) and footage.problems == ()
        return [frame.index for frame in footage.frames]

    return indices


def test_brisk_motion_gives_every_sample_and_both_ends(chosen):
    assert chosen(pan(range(0, 64, 2))) == [0, 5, 10, 15, 20, 25, 31]


def test_slow_motion_waits_for_the_longest_gap(chosen):
    assert chosen(pan([i // 3 for i in range(41)])) == [0, 10, 20, 30, 40]


def test_the_settings_set_the_spacing(chosen):
    images = pan(range(61))
    assert chosen(images, min_shift=0.09, max_gap_s=9) == [0, 15, 30, 45, 60]
    assert chosen(images, min_gap_s=1, max_gap_s=1) == [0, 20, 40, 60]
    assert chosen(images, sample_fps=20, min_shift=0, min_gap_s=0.1) == list(range(0, 61, 2))


def test_forward_motion_counts_though_nothing_shifts(chosen):
    images = [zoomed(texture(320, 240), 1.025**i) for i in range(21)]
    assert chosen(images, max_gap_s=9) == [0, 5, 10, 15, 20]


def test_a_still_picture_gives_only_its_ends(chosen):
    rng = np.random.default_rng(0)
    for still in (texture(320, 240), np.full((240, 320, 3), 9)):
        noisy = [(still + rng.normal(0, 3, still.shape)).clip(0, 255) for _ in range(30)]
        assert chosen([image.astype(np.uint8) for image in noisy]) == [0, 29]
    assert chosen([texture(160, 120)]) == [0]


def test_a_whip_pan_gets_extra_frames(chosen):
    offsets = np.cumsum([0] + [2] * 10 + [22] * 10 + [2] * 10)
    indices = chosen(pan(offsets.tolist()))
    assert np.diff(offsets[indices]).max() <= 160 / 4
    assert {1, 2, 3, 4, 26, 27, 28, 29}.isdisjoint(indices)


def test_unrelated_pictures_count_as_motion_but_get_no_extras(chosen):
    images = [texture(160, 120, seed) for seed in range(21)]
    assert chosen(images, min_shift=1, max_gap_s=9) == [0, 5, 10, 15, 20]


def test_a_sharp_neighbour_replaces_a_blurred_sample(chosen):
    images = pan(range(0, 62, 2))
    for index in (8, 9, 10, 12):
        images[index] = cv2.blur(images[index], (5, 1))
    assert chosen(images) == [0, 5, 11, 15, 20, 25, 30]


def test_the_cap_thins_evenly(chosen):
    images = pan([i // 2 for i in range(121)])
    assert chosen(images, max_keyframes_per_video=5) == [0, 30, 60, 90, 120]


def test_the_cap_gives_way_to_the_chain(chosen):
    indices = chosen(pan(range(0, 162, 2)), max_keyframes_per_video=2)
    assert (indices[0], indices[-1]) == (0, 80)
    assert 2 * np.diff(indices).max() <= 160 / 4
    assert len(indices) <= 9


def test_thinning_a_long_video_holds_few_frames():
    alive, most = weakref.WeakSet(), 0

    class Keyframe:
        def __init__(self, number):
            self.number = number

    def steps():
        nonlocal most
        for number in range(2400):
            alive.add(keyframe := Keyframe(number))
            most = max(most, len(alive))
            # A shaking hand goes nowhere; there is one cut.
            yield keyframe, Motion(0.05 * (-1) ** number, 0, 0.1 if number == 1000 else 0.99)

    numbers = [keyframe.number for keyframe in thinned(steps(), 60)]
    assert most < 5.2 * 60
    assert {0, 999, 1000, 2399} <= set(numbers) and 60 <= len(numbers) <= 63
    assert np.diff(numbers).max() < 1.25 * 2400 / 60


def test_frames_describe_their_source(tmp_path):
    def turn(stream):
        stream.set_display_rotation(-90)

    path = write_clip(tmp_path / "a.mp4", pan(range(0, 90, 6), (480, 270)), prepare=turn)
    (footage,) = read(path, analysis_edge=200)
    sources = tk.read_frames(path, [frame.index for frame in footage.frames])
    for frame, source in zip(footage.frames, sources, strict=True):
        assert (frame.file, frame.source_size, frame.lens) == (path, (270, 480), "")
        assert frame.time == pytest.approx(frame.index / 30) and frame.focal_ratio is None
        small = cv2.resize(source, (112, 200), interpolation=cv2.INTER_AREA)
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        assert difference(frame.grey, grey) < 1.5
        for corner in (np.s_[:64, :64], np.s_[-64:, -64:]):
            shift, _ = cv2.phaseCorrelate(frame.grey[corner] * 1.0, grey[corner] * 1.0)
            assert np.abs(shift).max() < 0.03
        half = cv2.resize(source, (56, 100), interpolation=cv2.INTER_AREA)
        assert difference(frame.thumbnail, half) < 3
    assert read(path)[0].frames[0].grey.shape == (480, 270)


def test_a_noted_focal_length_is_read(tmp_path):
    def note(stream):
        stream.container.metadata["com.apple.quicktime.camera.focal_length.35mm_equivalent"] = "26"

    muxer = {"movflags": "use_metadata_tags"}
    path = write_clip(tmp_path / "a.mov", pan([0]), prepare=note, muxer=muxer)
    assert read(path)[0].frames[0].focal_ratio == pytest.approx(0.75, abs=0.01)


def test_the_container_changes_no_keyframe(tmp_path):
    images = pan(range(0, 140, 2))
    paths = [
        write_clip(tmp_path / f"a.{suffix}", images) for suffix in ("mp4", "mkv", "mts", "avi")
    ]
    assert len({tuple((f.index, f.key) for f in clip.frames) for clip in read(paths)}) == 1


def test_names_order_and_threads_change_nothing(tmp_path, monkeypatch, backend):
    paths = [write_clip(tmp_path / f"{i}.mp4", pan(range(0, 99, 3), seed=i)) for i in range(4)]
    renamed = [shutil.copy(path, tmp_path / f"{9 - i}.txt") for i, path in enumerate(paths)]
    monkeypatch.setattr("typecv_tk.sfm.ingest.workers.core_count", lambda: 1)
    alone = read(paths)
    monkeypatch.setattr("typecv_tk.sfm.ingest.workers.core_count", lambda: 8)
    assert list(map(content, read(renamed[::-1])[::-1])) == list(map(content, alone))


def test_photos(tmp_path):
    sizes = {"a.png": (2000, 1000), "b.png": (90, 120), "c.png": (64, 48), "d.bmp": (64, 48)}
    for name, size in sizes.items():
        Image.fromarray(cv2.resize(texture(160, 120), size)).save(tmp_path / name)
    (tmp_path / "e.jpg").write_text("Not a picture.")
    (album,) = read(tmp_path)
    assert album.frame_count == 4
    assert album.problems == ("e.jpg: not a photo in a known format",)
    assert {(f.source_size, f.grey.shape, f.thumbnail.shape) for f in album.frames} == {
        ((2000, 1000), (800, 1600), (400, 800, 3)),
        ((90, 120), (120, 90), (60, 45, 3)),
        ((64, 48), (48, 64), (24, 32, 3)),
    }
    assert [(f.index, f.time) for f in album.frames] == [(None, None)] * 3
    (tmp_path / "a.png").rename(tmp_path / "z.png")
    assert content(read(tmp_path)[0]) == content(album)


def test_bad_videos_are_reported_and_the_rest_read(tmp_path):
    (tmp_path / "a.mp4").touch()
    (tmp_path / "b.mp4").write_text("Not a video.")
    truncate(write_clip(tmp_path / "c.mkv", pan(range(0, 120, 2))), 0.6)
    (tmp_path / "d.mp4").symlink_to(tmp_path / "gone.mp4")
    calls = []
    empty, words, cut, gone = read_footage(
        find_inputs(tmp_path),
        KeyframeOptions(),
        lambda count: calls.append((count, threading.current_thread())),
    )
    assert sum(count for count, _ in calls) == 4
    assert {thread for _, thread in calls} == {threading.current_thread()}
    assert (empty.frames, empty.problems) == ((), ("the file is empty",))
    assert (gone.frames, gone.problems) == ((), ("no such file",))
    assert words.frames == () and words.problems[0].startswith("not a video")
    assert cut.frames[-1].index == cut.frame_count - 1 and cut.problems[0].startswith("truncated")


def test_an_interrupt_ends_working_asking_and_waiting_jobs(monkeypatch):
    monkeypatch.setattr("typecv_tk.sfm.ingest.workers.core_count", lambda: 8)
    workers = Workers(lambda questions: questions)

    def endless(step):
        with workers.reserved(2**30):
            while True:
                step()

    def interrupt(job):
        raise KeyboardInterrupt

    jobs = [lambda: endless(workers.check), lambda: endless(lambda: workers.ask(1))] * 2
    with pytest.raises(KeyboardInterrupt):
        workers.run([*jobs, lambda: None], interrupt)
    assert not [thread for thread in threading.enumerate() if "typecv-reader" in thread.name]


def test_a_patient_batch_waits_for_every_running_job_and_no_longer(monkeypatch):
    monkeypatch.setattr("typecv_tk.sfm.ingest.workers.core_count", lambda: 4)
    workers = Workers(lambda questions: [len(questions)] * len(questions), patience_s=60)

    def job(delay_s):
        time.sleep(delay_s)
        return workers.ask(None)

    jobs = [partial(job, delay_s) for delay_s in (0, 0.02, 0.1)]
    assert workers.run(jobs, lambda job: None) == [3, 3, 3]


def test_a_fault_in_a_job_is_raised():
    with pytest.raises(ZeroDivisionError):
        Workers(list).run([lambda: 1 / 0], print)


@pytest.mark.parametrize(
    "setting",
    [
        {"sample_fps": 0},
        {"analysis_edge": 640.5},
        {"min_shift": 4},
        {"min_gap_s": 0.6},
        {"max_gap_s": float("nan")},
        {"max_keyframes_per_video": 1},
    ],
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        KeyframeOptions(**setting)


@pytest.mark.parametrize(("name", "least"), [("video-kitti07", 48), ("video-tsukuba", 34)])
def test_real_footage_gives_enough_keyframes(data, name, least):
    assert least <= sum(len(footage.frames) for footage in read(data / name)) <= 1.5 * least
