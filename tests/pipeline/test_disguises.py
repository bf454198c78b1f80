"""Files as cameras and phones write them give the map that clean ones give."""

from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base as Tag

import typecv_tk as tk
from tests.reference.clips import truncate, write_clip
from tests.reference.scenes import center_error
from typecv_tk import cli

CLIP = tk.samples.clip("orbit", size=(427, 240), frame_count=24)
FPS = 4


@pytest.fixture(scope="module")
def parts():
    """The orbit, dealt in turn to five videos and a set of photos."""
    frames = np.array(list(CLIP.frames()))
    return [frames[start::6] for start in range(6)]


def write_clean(folder, parts):
    for number, part in enumerate(parts[:5]):
        write_clip(folder / f"{number}.mp4", part, fps=FPS, layout="yuv444p")
    for number, photo in enumerate(parts[5]):
        Image.fromarray(photo).save(folder / f"{number}.png")


def write_disguised(folder, parts):
    def write(name, images, prepare=None, **settings):
        write_clip(folder / name, list(images), fps=FPS, prepare=prepare, **settings)

    def stretched(images):
        return [cv2.resize(image, (854, 240), interpolation=cv2.INTER_CUBIC) for image in images]

    def turn(stream):
        stream.set_display_rotation(-90, hflip=True)

    def narrow(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    def hdr(stream):
        narrow(stream)
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 18, 9

    def full_range(stream):
        stream.codec_context.color_range = 2

    # Two frames before the start are hidden by an edit list, and the rest come unevenly.
    turned = np.rot90(np.concatenate([parts[3][:2], parts[0]])[:, :, ::-1], axes=(1, 2))
    write("0 été.MOV", turned, turn, layout="yuv444p", ticks=[-2, -1, 0, 1, 4, 6])
    write("1.mp4", stretched(parts[1]), hdr, codec="libx265", layout="yuv420p10le")
    write("2.MTS", stretched(parts[2]), narrow, options={"x264-params": "tff=1"})
    write("3.webm", parts[3], full_range, codec="libvpx-vp9", convert={"dst_color_range": 2})
    write("4.avi", parts[4], codec="mjpeg", layout="yuvj422p")

    sideways = Image.Exif()
    sideways[Tag.Orientation] = 6
    first, second, third, fourth = parts[5]
    Image.fromarray(np.rot90(first)).save(folder / "0.JPG", exif=sideways, quality=95)
    Image.fromarray(second).save(folder / "1.HEIC", quality=80)
    cv2.imwrite(str(folder / "2.tif"), third[..., ::-1] * np.uint16(257))
    Image.fromarray(fourth).convert("RGBA").save(folder / "3.png")
    for name in ".DS_Store", "._1.mp4", "._0.JPG", "0.AAE", "1.xmp", "1.THM", "1.LRV":
        (folder / name).write_bytes(b"\0\5\x16\7")


def test_disguised_files_give_the_map_of_clean_ones(tmp_path, parts):
    centers = []
    for write in write_clean, write_disguised:
        folder = tmp_path / f"pellicule à {write.__name__}"
        folder.mkdir()
        write(folder, parts)
        result = tk.reconstruct(folder, shared_camera=True, max_features=1500, progress=False)
        assert [source.tag for source in result.sources] == ["component 1"] * 6
        (found,) = result.maps
        by_place = {}
        for view in found.views:
            name = result.keyframes[view.id].name
            by_place[view.source + 6 * (int(name[0]) if view.frame is None else view.frame)] = view
            assert (view.camera.width, view.camera.height) == (427, 240)
            assert view.camera.fx == pytest.approx(CLIP.camera.fx, rel=0.02)
        assert sorted(by_place) == list(range(24))
        centers.append(np.array([by_place[place].pose.center for place in range(24)]))
    assert [by_place[place].time for place in (0, 6, 12, 18)] == [0, 0.25, 1, 1.5]
    assert center_error(*centers) < 0.002


def test_a_truncated_video_is_mapped_as_far_as_it_goes(tmp_path, parts, capsys):
    frames = np.stack(parts, axis=1).reshape(-1, 240, 427, 3)[:12]
    settings = {"fps": FPS, "layout": "yuv444p", "options": {"g": "1"}}
    video = truncate(write_clip(tmp_path / "a.mkv", frames, **settings), 0.55)
    other = write_clip(tmp_path / "b.mkv", parts[3][:2], **settings)
    assert cli.main(["reconstruct", str(video), str(other), "-o", str(tmp_path / "out")]) == 1
    printed = capsys.readouterr()
    assert "a.mkv  component 1" in printed.out
    assert "a.mkv: truncated: it ends after 6 frames" in printed.err
    assert (tmp_path / "out/images/a_000005.jpg").exists()
