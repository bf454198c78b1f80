import os
import shutil
import socket
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile

import typecv_tk as tk
from tests.reference.clips import (
    add_atom,
    add_clean_aperture,
    add_track,
    atom,
    difference,
    pan,
    truncate,
    write_clip,
)
from typecv_tk.io import video as video_module
from typecv_tk.io.decoding import Video
from typecv_tk.io.pictures import Converter
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage

IMAGES = pan(range(0, 160, 4))
CODING_ERROR = 4  # grey levels; a neighbouring frame differs by 20


def assert_frames(path, expected, bound=CODING_ERROR):
    for frame, image in zip(tk.read_frames(path), expected, strict=True):
        assert frame.dtype == np.uint8 and frame.flags.c_contiguous and frame.flags.writeable
        assert difference(frame, image) < bound


def times_and_problems(path):
    with Video(path) as video:
        return np.array([picture.time for picture in video.pictures()]), video.problems()


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clips") / "clip.mp4", IMAGES)


@pytest.mark.parametrize(
    ("name", "codec"),
    [(f"clip.{suffix}", "libx264") for suffix in ("mp4", "MOV", "mkv", "avi", "mts", "flv", "h264")]
    + [("clip.webm", "libvpx"), ("clip.avi", "mpeg4"), ("clip.wmv", "wmv2")]
    + [("clip.mpg", "mpeg2video"), ("clip.m2v", "mpeg2video"), ("é 12:30 %d.mp4", "libx264")]
    + [("clip.M2TS", "libx264"), ("clip.webm", "libvpx-vp9"), ("clip.avi", "mjpeg")],
)
def test_containers(tmp_path, name, codec):
    layout = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    path = write_clip(tmp_path / name, IMAGES, codec=codec, layout=layout)
    assert_frames(path, IMAGES, 6)
    times, problems = times_and_problems(path)
    np.testing.assert_allclose(np.diff(times), 1 / 30, atol=0.001)
    assert problems == ()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_and_mirroring(tmp_path, turns, mirrored):
    def tag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    shown = np.rot90(IMAGES[0], turns)[:, :: -1 if mirrored else 1]
    assert_frames(write_clip(tmp_path / "a.mp4", IMAGES[:1], prepare=tag), [shown])


@pytest.mark.parametrize("turns", [0, 1])
def test_pixels_are_made_square(tmp_path, turns):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(90 * turns)

    squeezed = cv2.resize(IMAGES[0], (120, 120), interpolation=cv2.INTER_AREA)
    path = write_clip(tmp_path / "a.mp4", [squeezed], prepare=tag)
    assert_frames(path, [np.rot90(IMAGES[0], turns)], 5)


@pytest.mark.parametrize(("codec", "layout"), [("libx264", "yuv444p"), ("ffv1", "yuv420p")])
def test_odd_sizes(tmp_path, codec, layout):
    images = pan([0, 5], (157, 99))
    assert_frames(write_clip(tmp_path / "a.mkv", images, codec=codec, layout=layout), images)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("color_range", [1, 2])
def test_range_depth_and_matrix(tmp_path, layout, color_range):
    def tag(stream):
        stream.codec_context.color_range, stream.codec_context.colorspace = color_range, 1

    image = np.repeat([[[0, 0, 0], [255] * 3, [40] * 3, [200, 60, 30]]], 32, 1).astype(np.uint8)
    convert = {"dst_color_range": color_range, "dst_colorspace": "ITU709"}
    path = tmp_path / "a.mkv"
    write_clip(path, [image.repeat(32, 0)], layout=layout, prepare=tag, convert=convert)
    np.testing.assert_allclose(next(tk.read_frames(path))[16, 16::32], image[0, 16::32], atol=3)
    with Video(path) as video:
        grey = next(video.pictures()).grey((64, 16))
    np.testing.assert_allclose(grey[8, 8:48:16], [0, 255, 40], atol=1)


@pytest.mark.parametrize(
    # The signals of black, an 18% grey card and white paper, from ITU-R BT.2408, and the peak.
    ("transfer", "signals"),
    [(16, [0, 0.38, 0.58, 1]), (18, [0, 0.38, 0.75, 1])],
)
@pytest.mark.parametrize("codec", ["libx265", "libsvtav1"])
def test_hdr_is_tone_mapped(tmp_path, codec, transfer, signals):
    def tag(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = transfer, 9

    bars = np.rint(65535 * np.repeat(signals, 16)).astype(np.uint16)
    image = np.broadcast_to(bars[:, None], (64, 64, 3))
    path = write_clip(tmp_path / "a.mp4", [image], codec=codec, layout="yuv420p10le", prepare=tag)
    expected = [[0] * 3, [108] * 3, [232] * 3, [252] * 3]
    np.testing.assert_allclose(next(tk.read_frames(path))[16, 8::16], expected, atol=4)


@pytest.mark.parametrize(
    ("size", "matrix"),
    [((1280, 720), 1), ((720, 1280), 1), ((1024, 768), 1), ((720, 576), 6), ((540, 960), 6)],
)
def test_an_untagged_video_has_the_matrix_of_its_size(tmp_path, size, matrix):
    def tag(stream):
        stream.codec_context.colorspace = matrix

    def pictures(name, prepare):
        image = np.full((*size[::-1], 3), (200, 60, 30), np.uint8)
        convert = {"dst_colorspace": "ITU709" if matrix == 1 else "ITU601"}
        with Video(write_clip(tmp_path / name, [image], prepare=prepare, convert=convert)) as video:
            picture = next(video.pictures())
            assert picture.frame.colorspace == (matrix if prepare else 2)
            return picture.rgb(), picture.grey((64, 64))

    untagged = pictures("a.mp4", None)
    np.testing.assert_allclose(untagged[0][9, 9], (200, 60, 30), atol=3)
    np.testing.assert_equal(untagged, pictures("b.mp4", tag))


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize(
    ("aperture", "shown"),
    [
        ((120, 100), np.s_[10:110, 20:140]),
        ((101, 60, -26.5, 20), np.s_[50:110, 3:104]),
        ((200, 100), np.s_[:]),  # which does not fit
    ],
)
def test_the_clean_aperture_is_shown(tmp_path, aperture, shown, turns):
    def tag(stream):
        stream.set_display_rotation(90 * turns)

    path = add_clean_aperture(write_clip(tmp_path / "a.mov", IMAGES[:2], prepare=tag), *aperture)
    expected = [np.rot90(image[shown], turns) for image in IMAGES[:2]]
    assert_frames(path, expected)
    with Video(path) as video:
        grey = next(video.pictures()).grey((20, 20))
    small = cv2.resize(expected[0], (20, 20), interpolation=cv2.INTER_AREA)
    assert difference(grey, cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)) < 2


@pytest.mark.parametrize("version", [b"", bytes(4)])
@pytest.mark.parametrize(
    ("kind", "value", "focal_mm"),
    [
        (1, b"26", 26),
        (21, struct.pack(">h", 26), 26),
        (23, struct.pack(">f", 13.5), 13.5),
        (1, b"wide", None),
        (1, b"nan", None),
    ],
)
def test_the_focal_length_is_read_from_the_track(tmp_path, version, kind, value, focal_mm):
    names = b"lens_model", b"focal_length.35mm_equivalent"
    keys = [atom(b"mdta", b"com.apple.quicktime.camera.", name) for name in names]
    items = [
        atom(struct.pack(">I", number), atom(b"data", struct.pack(">II", kind, 0), value))
        for number, kind, value in [(1, 1, b"5.1"), (2, kind, value)]
    ]
    meta = atom(
        b"meta",
        version,
        atom(b"hdlr", bytes(8), b"mdta", bytes(14)),
        atom(b"keys", struct.pack(">II", 0, 2), *keys),
        atom(b"ilst", *items),
    )
    path = add_atom(write_clip(tmp_path / "a.mov", IMAGES[:1]), [b"moov", b"trak"], meta)
    with Video(path) as video:
        assert video.focal_ratio == (focal_mm and pytest.approx(focal_mm / 34.6))
    assert_frames(path, IMAGES[:1])


def test_a_16_bit_video_keeps_its_depth_and_gives_good_bytes(tmp_path):
    deep = np.rint(IMAGES[0] * (4095 / 255)).astype(np.uint16)
    path = write_clip(tmp_path / "a.mkv", [deep], codec="ffv1", layout="gbrp16le")
    np.testing.assert_array_equal(next(tk.read_frames(path)), deep, strict=True)
    np.testing.assert_array_equal(next(video_module.read_pictures(path, [0])).rgb(), IMAGES[0])


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        (np.uint8, {"compression": "lzw"}),
        (np.uint16, {"imagej": True}),
        (np.uint16, {"imagej": True, "truncate": True, "byteorder": ">"}),
        (np.float32, {"ome": True}),
    ],
)
def test_a_tiff_stack_is_a_video(tmp_path, dtype, settings):
    stack = np.array(IMAGES[:6], dtype)[..., 1]
    tifffile.imwrite(tmp_path / "a.tif", stack, **settings)
    expected = np.stack([stack] * 3, axis=-1)
    np.testing.assert_array_equal(list(tk.read_frames(tmp_path / "a.tif")), expected, strict=True)
    chosen = list(tk.read_frames(tmp_path / "a.tif", [5, 0, 5]))
    np.testing.assert_array_equal(chosen, expected[[5, 0, 5]])
    with pytest.raises(ValueError, match="indices holds 6"):
        tk.read_frames(tmp_path / "a.tif", [6])


@pytest.mark.parametrize("settings", [{}, {"compression": "zlib"}, {"imagej": True}])
def test_a_truncated_stack_gives_its_start_and_says_so(tmp_path, settings):
    tifffile.imwrite(tmp_path / "a.tif", np.array(IMAGES[:6]), **settings)
    with pytest.warns(UserWarning, match=r"a\.tif: .*truncated"):
        frames = list(tk.read_frames(truncate(tmp_path / "a.tif", 0.6)))
    assert 0 < len(frames) < 6
    np.testing.assert_array_equal(frames, IMAGES[: len(frames)])


@pytest.mark.parametrize("error", [av.error.NotImplementedError(95, "no"), IndexError, cv2.error])
@pytest.mark.parametrize(("part", "step"), [(Converter, "_scaled"), (Video, "_time_of")])
def test_a_decoders_error_stays_with_its_file(tmp_path, clip, monkeypatch, part, step, error):
    sound = getattr(part, step)

    def failing(self, frame, *rest):
        if frame.width == 64 and frame.pts:
            raise error
        return sound(self, frame, *rest)

    monkeypatch.setattr(part, step, failing)
    bad = write_clip(tmp_path / "a.mp4", pan([0, 9, 18], (64, 48)))
    lost, whole = read_footage(find_inputs([bad, clip]), KeyframeOptions(), lambda count: None)
    assert (len(lost.frames), len(lost.problems), whole.frame_count) == (0, 1, len(IMAGES))
    with pytest.raises(tk.InputError, match=r"a\.mp4"):
        list(tk.read_frames(bad))


@pytest.mark.parametrize("first_field", ["tff", "bff"])
def test_interlaced_frames_show_one_instant(tmp_path, first_field):
    woven = IMAGES[0].copy()
    woven[1::2] = IMAGES[2][1::2]
    path = write_clip(tmp_path / "a.mts", [woven] * 3, options={"x264-params": f"{first_field}=1"})
    assert difference(woven, IMAGES[0]) > 12
    assert_frames(path, [IMAGES[0]] * 3, 6)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_variable_frame_rate(tmp_path, suffix):
    ticks = [0, 1, 2, 10, 11, 30, 33, 34]
    path = write_clip(tmp_path / f"a.{suffix}", IMAGES[:8], ticks=ticks)
    assert_frames(path, IMAGES[:8])
    times, problems = times_and_problems(path)
    np.testing.assert_allclose(times, np.divide(ticks, 30), atol=0.001)
    assert problems == ()


def test_an_edit_list_hides_frames(tmp_path):
    path = write_clip(tmp_path / "a.mp4", IMAGES, ticks=range(-12, 28))
    assert_frames(path, IMAGES[12:])
    times, problems = times_and_problems(path)
    assert times[0] == 0 and problems == ()
    assert difference(next(tk.read_frames(path, [5])), IMAGES[17]) < CODING_ERROR
    with pytest.raises(ValueError, match="30"):
        list(tk.read_frames(path, [30]))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_cover_art_previews_and_longer_sound_are_passed_over(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    tracks = [pan([0], (320, 240), seed=1), pan(range(9), (64, 48), seed=2), IMAGES[:9]]
    with av.open(str(path), "w") as container:
        cover = add_track(container, (240, 320), "mjpeg", "yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic.value
        streams = [cover, add_track(container, (48, 64)), add_track(container, (120, 160))]
        sound = container.add_stream("aac", rate=8000, layout="mono")
        for stream, images in zip(streams, tracks, strict=True):
            for image in images:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
            container.mux(stream.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence) + sound.encode())
    assert_frames(path, IMAGES[:9])
    assert times_and_problems(path)[1] == ()


@pytest.mark.parametrize("size", [(160, 120), (960, 640)])  # the larger decodes on two threads
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "mts"])
def test_a_truncated_video_gives_its_start_and_says_so(tmp_path, suffix, size):
    images = [cv2.resize(image, size) for image in IMAGES[:16]]
    settings = {"muxer": {"movflags": "faststart"}, "options": {"g": "1", "preset": "ultrafast"}}
    path = truncate(write_clip(tmp_path / f"a.{suffix}", images, fps=10, **settings), 0.53)
    times, (problem,) = times_and_problems(path)
    assert len(times) in (7, 8)
    assert problem.startswith(f"truncated: it ends after {len(times)} frames")
    with pytest.warns(UserWarning, match=rf"a\.{suffix}: truncated") as warned:
        assert_frames(path, images[: len(times)])
    assert warned[0].filename == __file__


def test_decoding_goes_on_after_damage(tmp_path):
    path = write_clip(tmp_path / "a.mp4", IMAGES, options={"g": "5"})
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 9000] = bytes(9000)
    path.write_bytes(content)
    with pytest.warns(UserWarning, match=r"a\.mp4: damaged"):
        assert difference(list(tk.read_frames(path))[-1], IMAGES[-1]) < CODING_ERROR


@pytest.mark.parametrize("held_frames", [1, 3, 100])
def test_frames_come_in_the_order_asked(clip, monkeypatch, held_frames):
    monkeypatch.setattr(video_module, "_HELD_PIXELS", held_frames * 160 * 120)
    indices = [39, 0, 7, 7, 8, 20, 3, 39]
    everything = list(tk.read_frames(clip))
    for frame, index in zip(tk.read_frames(clip, np.array(indices)), indices, strict=True):
        np.testing.assert_array_equal(frame, everything[index])
        frame[:] = 0
    assert list(tk.read_frames(clip, [])) == []


@pytest.mark.parametrize("indices", [[-1], [1.5], [True], 3, "12", [[1]], np.array(2), [0, 40]])
def test_bad_indices_raise_at_the_call(clip, indices):
    with pytest.raises(ValueError, match="indices"):
        tk.read_frames(clip, indices)


def test_unreadable_files_raise_at_the_call(tmp_path, clip):
    contents = {
        "empty.mp4": b"",
        "notes.txt": b"Some words, line after line.\n" * 500,
        "notes.mp4": b"Some words, line after line.\n" * 500,
        "noise.mov": np.random.default_rng(0).bytes(50_000),
        "unfinished.mp4": clip.read_bytes()[:5000],
        "list.mp4": b"ffconcat version 1.0\nfile real.mp4\n",
    }
    for name, content in {**contents, "real.mp4": clip.read_bytes()}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "folder.mp4").mkdir()
    for name in [*contents, "folder.mp4", "missing.mp4"]:
        with pytest.raises(tk.InputError, match=name):
            tk.read_frames(tmp_path / name)
    with pytest.raises(ValueError, match="video"):
        tk.read_frames(IMAGES[0])


def test_a_name_from_an_older_system_need_not_be_utf_8(tmp_path, clip):
    path = shutil.copy(clip, tmp_path / os.fsdecode("été.mp4".encode("latin-1")))
    assert_frames(path, IMAGES)


def test_an_enormous_video_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W16000 H9000 F25:1\n")
    with pytest.raises(tk.InputError, match="more than 134 megapixels"):
        tk.read_frames(tmp_path / "a.y4m")


def test_urls_and_playlists_open_no_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/clip.ts"
        playlist = tmp_path / "list.m3u8"
        playlist.write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        )
        for video in (url, playlist):
            with pytest.raises(tk.InputError):
                tk.read_frames(video)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("gopro_karma_drone.mp4", (480, 854, 3)),
        ("pan_av1_hdr10.mp4", (1280, 720, 3)),
        ("pan_hevc10_hlg_rot90_editlist.mov", (1920, 1080, 3)),
        ("still_h264_4k60_rot90.mp4", (3840, 2160, 3)),
    ],
)
def test_camera_files_stand_as_in_opencv(data, name, shape):
    path = data / "camera-files" / name
    frame = next(tk.read_frames(path))
    assert frame.shape == shape
    if "av1" not in name:  # OpenCV has no decoder for it
        peer = cv2.VideoCapture(str(path)).read()[1]
        assert np.corrcoef(frame[::9, ::9, 1].ravel(), peer[::9, ::9, 1].ravel())[0, 1] > 0.95
