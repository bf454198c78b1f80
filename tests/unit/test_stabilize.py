from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile

import typecv_tk as tk
from tests.reference.clips import add_track, pan, write_clip
from tests.reference.flow import corner_error_px, moved
from tests.reference.flow_data import shake_px
from typecv_tk.io.video_writer import write_video


def shaky(path, **settings):
    sequence = tk.samples.sequence(**{"size": (240, 180), "turn_deg": 0, "zoom": 1, **settings})
    return write_video(path, sequence.frames, fps=30), sequence


def test_jitter_goes_and_the_pan_stays(tmp_path):
    video, sequence = shaky(tmp_path / "shaky.mp4", frame_count=60, step_px=(1.5, 0), jitter_px=3)
    found = tk.stabilize(video, tmp_path / "steady.mp4", progress=False)
    assert shake_px(found.path) < 0.05 * shake_px(video)
    path = np.array([moved(m, np.array([120, 90.0])) for m in found.matrices @ sequence.matrices])
    np.testing.assert_allclose(np.diff(path, axis=0) / found.zoom, [(1.5, 0)] * 59, atol=0.2)
    assert found.measured.all()
    corners = np.array([[0, 0], [239, 0], [0, 179], [239, 179.0]])
    sources = np.array([moved(np.linalg.inv(matrix), corners) for matrix in found.matrices])
    assert ((sources > -0.01) & (sources < (239.01, 179.01))).all()


def test_a_path_that_turns_back_is_followed_smoothly(tmp_path):
    wall = tk.samples.texture(size=(420, 160))
    shakes = np.random.default_rng(0).integers(-2, 3, 61)
    lefts = 3 + shakes + np.rint(200 * np.sin(np.linspace(0, np.pi, 61))).astype(int)
    video = write_video(tmp_path / "there.mp4", [wall[:, x : x + 200] for x in lefts], fps=30)
    found = tk.stabilize(video, tmp_path / "steady.mp4", progress=False)
    steadied = lefts - found.matrices[:, 0, 2] / found.zoom
    assert found.zoom == 1.25
    assert np.diff(steadied, 3).std() < 0.1 * np.diff(lefts, 3).std()


def test_frames_are_redrawn_through_their_matrices(backend, tmp_path):
    video, _ = shaky(tmp_path / "shaky.mp4", frame_count=4, size=(96, 64), jitter_px=2)
    stages = set()
    found = tk.stabilize(
        video, tmp_path / "steady.mp4", max_zoom=1, progress=lambda stage, *_: stages.add(stage)
    )
    assert (found.zoom, stages - {"compiling"}) == (1, {"measuring", "writing"})
    for frame, steadied, matrix in zip(
        tk.read_frames(video), tk.read_frames(found.path), found.matrices, strict=True
    ):
        expected = cv2.warpAffine(
            frame, matrix[:2], (96, 64), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
        )
        assert np.abs(steadied - expected.astype(float)).mean() < 4


def test_a_cut_is_left_alone(tmp_path):
    shots = [tk.samples.texture(size=(96, 64), seed=seed) for seed in (0, 0, 0, 1, 2, 2)]
    found = tk.stabilize(
        write_video(tmp_path / "cuts.mp4", shots, fps=30), tmp_path / "out.mp4", progress=False
    )
    assert found.measured.tolist() == [True, True, True, False, False, True]
    np.testing.assert_allclose(found.matrices[:, :2, :2] / found.zoom, [np.eye(2)] * 6, atol=1e-3)
    assert found.zoom < 1.01


def timing(path):
    """When each frame is shown, and when the video ends."""
    with av.open(path) as container:
        return [*(frame.time for frame in container.decode(video=0)), container.duration / 1e6]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_uneven_frames_keep_their_times_and_a_steady_pan(tmp_path, suffix):
    ticks = [0, 1, 2, 3, 7, 8, 12, 16, 17, 18, 19, 25, 26, 27]
    video = write_clip(tmp_path / f"a.{suffix}", pan([2 * tick for tick in ticks]), ticks=ticks)
    found = tk.stabilize(video, tmp_path / f"b.{suffix}", progress=False)
    np.testing.assert_allclose(timing(found.path), timing(video), atol=1e-3)
    np.testing.assert_allclose(found.matrices, [np.eye(3)] * len(ticks), atol=0.25)


def write_with_a_beep(path, codec, start_s):
    """A second of video, with a beep from its middle on."""
    with av.open(path, "w") as container:
        pictures = add_track(container, (48, 64), fps=10)
        sound = container.add_stream(codec, rate=48000, layout="stereo")
        beep = 0.5 * np.sin(np.arange(4800, dtype=np.float32) * (2 * np.pi / 48))
        for tick, image in enumerate(pan(range(10), (64, 48))):
            frame = av.VideoFrame.from_ndarray(image)
            part = av.AudioFrame.from_ndarray(np.stack([beep * (tick >= 5)] * 2), "fltp", "stereo")
            frame.pts, frame.time_base = 10 * start_s + tick, Fraction(1, 10)
            part.pts, part.time_base, part.sample_rate = 4800 * frame.pts, Fraction(1, 48000), 48000
            container.mux(pictures.encode(frame) + sound.encode(part))
        container.mux(pictures.encode() + sound.encode())
    return path


def beep_s(path):
    """When the beep starts and ends, counted from the first picture."""
    with av.open(path) as container:
        mono, loud = av.AudioResampler("flt", "mono"), []
        for frame in container.decode(audio=0):
            (part,) = mono.resample(frame)
            loud += list(frame.time + np.flatnonzero(abs(part.to_ndarray()) > 0.2) / frame.rate)
    return np.array([loud[0], loud[-1]]) - timing(path)[0]


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize(
    ("name", "codec", "start_s"),
    [
        ("a.mp4", "aac", 0),
        ("a.mov", "pcm_s16le", 0),
        ("a.mts", "ac3", 7),
        ("a.ts", "aac", 7),
        ("a.mkv", "libopus", 0),
        ("a.mkv", "mp3", 2),
    ],
)
def test_the_sound_stays_in_step(tmp_path, name, codec, start_s, suffix):
    video = write_with_a_beep(tmp_path / name, codec, start_s)
    found = tk.stabilize(video, tmp_path / f"b.{suffix}", progress=False)
    np.testing.assert_allclose(beep_s(found.path), beep_s(video), atol=0.01)
    np.testing.assert_allclose(beep_s(found.path), (0.5, 1), atol=0.02)


def test_a_deep_video_fades_without_flicker(tmp_path):
    still = pan([0])[0]
    fade = [still * np.uint16(gain) for gain in (16, 8, 3, 1)]
    video = write_clip(tmp_path / "a.mkv", fade, codec="ffv1", layout="gbrp16le")
    found = tk.stabilize(video, tmp_path / "b.mp4", progress=False)
    means = [frame.mean() for frame in tk.read_frames(found.path)]
    np.testing.assert_allclose(means, [frame.mean() / 16 for frame in fade], atol=3)


def test_bad_paths_are_refused_before_the_work(tmp_path):
    video, _ = shaky(tmp_path / "shaky.mp4", frame_count=2, size=(32, 32))
    with pytest.raises(tk.InputError, match="no such file"):
        tk.stabilize(tmp_path / "none.mp4", tmp_path / "out.mp4")
    with pytest.raises(ValueError, match="the video itself"):
        tk.stabilize(video, video)
    with pytest.raises(ValueError, match=r"\.gif"):
        tk.stabilize(video, tmp_path / "out.gif", progress=lambda *_: pytest.fail("it began"))
    with pytest.raises(OSError, match="shaky"):
        tk.stabilize(video, video / "out.mp4", progress=lambda *_: pytest.fail("it began"))


def drifting(count=25):
    """24 px of slow drift, with a slight turn."""
    step = 24 / (count - 1)
    return tk.samples.sequence(
        frame_count=count, size=(200, 150), step_px=(0.8 * step, -0.6 * step), turn_deg=0.05
    )


@pytest.mark.parametrize("reference", [0, 17])
def test_a_reference_frame_takes_out_slow_drift(tmp_path, reference):
    sequence = drifting()
    video = write_video(tmp_path / "a.mp4", sequence.frames, fps=30)
    for source, output in (sequence.frames, None), (video, tmp_path / "b.mp4"):
        found = tk.stabilize(source, output, reference=reference, progress=False)
        assert found.measured.all() and found.zoom == 1
        for path in found.matrices @ sequence.matrices:
            assert corner_error_px(path, sequence.matrices[reference], (150, 200)) < 0.1
    steadied = list(tk.read_frames(found.path))
    points = np.mgrid[50:160:20, 40:120:20].reshape(2, -1).T
    assert np.hypot(*tk.track(steadied[0], steadied[-1], points).flow.mean(axis=0)) < 0.1


def test_a_reference_is_held_past_a_frame_that_does_not_fit():
    frames = drifting(9).frames
    frames[4] = 0
    found = tk.stabilize(iter(frames), reference=0, max_zoom=1.1, progress=False)
    assert found.measured.tolist() == [i != 4 for i in range(9)]
    assert found.zoom == pytest.approx(1.1)
    assert np.abs(found.frames[-1] - found.frames[0].astype(float))[40:-40, 40:-40].mean() < 2
    with pytest.raises(ValueError, match="reference=9"):
        tk.stabilize(frames, reference=9)


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint16, 0), (np.float32, 4), (np.uint8, 3)])
def test_arrays_come_back_in_their_own_shape_and_type(backend, dtype, channels):
    wall = 250 * tk.samples.texture(size=(80, 48))
    wall = np.dstack([wall * (1 - k / 8) for k in range(channels)]) if channels else 200 * wall
    frames = np.array([wall[:, x : x + 64] for x in (5, 8, 3)]).astype(dtype)
    found = tk.stabilize(frames, reference=0, progress=False)
    assert (found.path, found.frames.dtype, found.frames.shape) == (None, dtype, frames.shape)
    np.testing.assert_allclose(found.frames[:, :, 4:-4], frames[[0] * 3, :, 4:-4], rtol=0.005)


def test_a_stack_keeps_its_depth_and_its_interval(tmp_path):
    frames, noted = drifting(4).frames * np.uint16(16), {"axes": "TYX", "finterval": 0.5}
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, metadata=noted)
    found = tk.stabilize(tmp_path / "a.tif", tmp_path / "b.tif", reference=0, progress=False)
    expected = tk.stabilize(frames, reference=0, progress=False).frames
    np.testing.assert_allclose(tifffile.imread(found.path), expected, atol=1)
    assert tk.track_points(found.path, [], progress=False).times.tolist() == [0, 0.5, 1, 1.5]
    as_video = tk.stabilize(frames, tmp_path / "c.mp4", fps=10, progress=False).path
    np.testing.assert_allclose(timing(as_video), np.arange(5) / 10, atol=1e-3)
