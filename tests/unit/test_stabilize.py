import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.flow import moved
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
