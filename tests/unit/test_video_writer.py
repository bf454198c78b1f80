import av
import numpy as np
import pytest

from typecv_tk.io.video_writer import write_video


def ramps(width, height, count=4):
    y, x = np.indices((height, width))
    frames = [np.dstack([40 + x, 200 - y, np.full_like(x, 60 + 3 * i)]) for i in range(count)]
    return np.array(frames, np.uint8)


def decoded(path):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    return np.array([f.to_ndarray(format="rgb24") for f in frames]), [f.time for f in frames]


@pytest.mark.parametrize("size", [(64, 48), (65, 47), (2, 2), (1, 1)])
def test_frames_and_times_come_back(tmp_path, size):
    frames = ramps(*size)
    path = write_video(tmp_path / "new" / "a: b.mp4", iter(frames), fps=30000 / 1001, crf=10)
    found, times = decoded(path)
    assert found.shape == frames.shape
    assert np.abs(found - frames.astype(float)).mean() < 2
    np.testing.assert_allclose(times, np.arange(4) * 1001 / 30000)


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv"])
def test_the_same_frames_give_the_same_bytes(tmp_path, suffix):
    frames = ramps(200, 120, 30) ^ np.random.default_rng(0).integers(
        16, size=(120, 200, 3), dtype="u1"
    )
    paths = [write_video(tmp_path / f"{i}{suffix}", frames, fps=8) for i in range(4)]
    assert len({path.read_bytes() for path in paths}) == 1


def test_every_kind_of_image_gives_the_same_video(tmp_path):
    grey = ramps(32, 24)[..., 0]
    kinds = [grey, grey / 255, grey * np.uint16(257), np.stack([grey] * 4, axis=-1)]
    assert len({write_video(tmp_path / "a.mp4", kind, fps=8).read_bytes() for kind in kinds}) == 1


def test_a_failure_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_text("old")
    with pytest.raises(ValueError, match=r"frames\[4\]"):
        write_video(path, [*ramps(32, 24), *ramps(16, 24)], fps=8)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "count", "settings", "message"),
    [
        ("a.gif", 1, {"fps": 8}, "suffix"),
        ("a.mp4", 0, {"fps": 8}, "empty"),
        ("a.mp4", 1, {"fps": 0}, "fps=0"),
        ("a.mp4", 1, {"fps": 8, "crf": 60}, "crf=60"),
    ],
)
def test_bad_arguments_are_named(tmp_path, name, count, settings, message):
    with pytest.raises(ValueError, match=message):
        write_video(tmp_path / name, ramps(8, 8, count), **settings)
