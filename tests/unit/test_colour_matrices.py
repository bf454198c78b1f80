"""Videos with every colour matrix of ITU-T H.273, encoded here by its forward equations."""

import av
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.clips import add_track
from typecv_tk.io import hdr
from typecv_tk.io.decoding import Video

COLOURS = np.array([[200, 60, 30], [40, 180, 90], [60, 70, 170], [128, 128, 128], [0, 0, 0]])
LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
ICTCP = {
    hdr.PQ: np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096,
    hdr.HLG: np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096,
}


def plain(rgb, red=0.2627, blue=0.0593):
    y = rgb @ (red, 1 - red - blue, blue)
    return y, (rgb[:, 2] - y) / (2 - 2 * blue), (rgb[:, 0] - y) / (2 - 2 * red)


def ycgco(rgb):
    r, g, b = rgb.T
    return g / 2 + (r + b) / 4, (g / 2 - (r + b) / 4) * 219 / 224, (r - b) / 2 * 219 / 224


def ydzdx(rgb):
    r, g, b = rgb.T
    return g, (0.986566 * b - g) / 2, (r - 0.991902 * g) / 2


def constant_luminance(rgb):
    light = np.where(rgb < 0.081, rgb / 4.5, ((rgb + 0.099) / 1.099) ** (1 / 0.45))
    luminance = light @ (0.2627, 0.6780, 0.0593)
    y = np.where(luminance < 0.018, 4.5 * luminance, 1.099 * luminance**0.45 - 0.099)
    b, r = rgb[:, 2] - y, rgb[:, 0] - y
    return y, b / np.where(b < 0, 1.9404, 1.5816), r / np.where(r < 0, 1.7184, 0.9936)


def limited(signals):
    return np.transpose(signals) * (876, 896, 896) + (64, 512, 512)


def write(path, codes, matrix, transfer=1):
    """Bars of 10-bit luma and chroma."""
    planes = np.rint(codes).astype(np.uint16).repeat(16, 0)[None].repeat(16, 0)
    with av.open(path, "w") as container:
        stream = add_track(container, planes.shape, "ffv1", "yuv444p10le")
        tags = stream.codec_context
        tags.colorspace, tags.color_trc, tags.color_primaries = matrix, transfer, 9
        frame = av.VideoFrame(80, 16, "yuv444p10le")
        for plane, values in zip(frame.planes, np.moveaxis(planes, 2, 0), strict=True):
            plane.update(np.pad(values, ((0, 0), (0, plane.line_size // 2 - 80))))
        container.mux(stream.encode(frame) + stream.encode())
    return path


def bars(path):
    return next(tk.read_frames(path))[8, 8::16].astype(int)


@pytest.mark.parametrize(
    ("matrix", "encode"),
    [
        (3, lambda rgb: plain(rgb, 0.299, 0.114)),  # reserved, so as good as none
        (8, ycgco),
        (9, plain),
        (10, constant_luminance),
        (11, ydzdx),
        (12, plain),
        (13, constant_luminance),
    ],
)
def test_colours_come_back(tmp_path, matrix, encode):
    path = write(tmp_path / "a.mkv", limited(encode(COLOURS / 255)), matrix)
    np.testing.assert_allclose(bars(path), COLOURS, atol=2 if matrix in (3, 9) else 1)
    with Video(path) as video:
        grey = next(video.pictures()).grey((40, 8))
    np.testing.assert_allclose(grey[4, 4::8], COLOURS @ (0.299, 0.587, 0.114), atol=2)


@pytest.mark.parametrize(("matrix", "gain"), [(16, 1), (17, 2)])
def test_reversible_ycgco(tmp_path, matrix, gain):
    r, g, b = gain * COLOURS.T
    between = b + ((r - b) >> 1)
    codes = np.transpose([between + ((g - between) >> 1), g - between + 512, r - b + 512])
    np.testing.assert_allclose(bars(write(tmp_path / "a.mkv", codes, matrix)), COLOURS, atol=2)


@pytest.mark.parametrize("transfer", [hdr.PQ, hdr.HLG])
def test_ictcp_looks_like_ordinary_hdr(tmp_path, transfer):
    rgb, ramp = 0.3 + COLOURS / 1500, np.linspace(0, 1, 4096)
    lms = np.interp(hdr.linear(rgb, transfer) @ LMS.T, hdr.linear(ramp, transfer), ramp)
    found = bars(write(tmp_path / "a.mkv", limited(ICTCP[transfer] @ lms.T), 14, transfer))
    ordinary = bars(write(tmp_path / "b.mkv", limited(plain(rgb)), 9, transfer))
    np.testing.assert_allclose(found, ordinary, atol=3)
    assert np.ptp(found[0]) > 30


def test_dolby_visions_own_colours_are_refused_by_name(tmp_path):
    with pytest.raises(tk.InputError, match=r"a\.mkv: .*Dolby Vision"):
        tk.read_frames(write(tmp_path / "a.mkv", limited(plain(COLOURS / 255)), 15))
