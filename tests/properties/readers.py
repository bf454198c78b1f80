"""A damaged photo, BAL or .flo file is refused by name or read soundly; a whole one comes back."""

import bz2
import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import typecv_tk as tk
from tests.properties.strategies import examples, finite

BAL = (
    "2 2 3  0 0 1.5 2  1 0 -3 4  1 1 0 0  0 0 0 0 0 0 500 0 0  0 0.1 0 1 0 0 500 0 0  0 0 -4 1 1 -5"
)
FLO = struct.pack("<4sii12f", b"PIEH", 3, 2, *range(12))
WORDS = ["", "-1", "0", "2", "0.5", "1e18", "1e200", "-1e308", "nan", "inf", "x", "1 1"]
COUNTS = [0, 1, 6, -1, -6, 2**16, 2**31 - 1, -(2**31)]


@st.composite
def damaged(draw, content):
    """The bytes with one stretch replaced by others, and perhaps cut short."""
    start = draw(st.integers(0, len(content)))
    end = start + draw(st.integers(0, 4))
    changed = content[:start] + draw(st.binary(max_size=4)) + content[end:]
    return changed[: draw(st.none() | st.integers(0, len(content)))]


@st.composite
def misworded(draw):
    words = BAL.split()
    for _ in range(draw(st.integers(0, 2))):
        words[draw(st.integers(0, len(words) - 1))] = draw(st.sampled_from(WORDS))
    return " ".join(words).encode()


def tiff_of(pictures, **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, pictures, photometric="rgb", **settings)
    return file.getvalue()


DEEP = np.arange(2 * 6 * 8 * 3, dtype=np.uint16).reshape(2, 6, 8, 3)
PICTURES = imagecodecs.png_encode(DEEP[0]), tiff_of(DEEP[0] / 9), tiff_of(DEEP, compression="lzw")


def read(reader, path, content):
    path.write_bytes(content)
    try:
        return reader(path)
    except tk.InputError as error:
        assert path.name in str(error)
        return None


@examples
@given(misworded(), damaged(BAL.encode()), damaged(bz2.compress(BAL.encode())))
def test_read_bal(tmp_path, words, text, packed):
    for name, content in ("a.txt", words), ("a.txt", text), ("a.bz2", packed):
        if scene := read(tk.read_bal, tmp_path / name, content):
            assert finite(scene.poses, scene.lenses, scene.points, scene.pixels)
            assert scene.residuals().shape == scene.pixels.shape


@examples
@given(damaged(FLO), st.sampled_from(COUNTS), st.sampled_from(COUNTS), st.sampled_from([0, 48]))
def test_read_flo(tmp_path, content, width, height, size):
    for stored in content, struct.pack("<4sii", b"PIEH", width, height) + bytes(size):
        flow = read(tk.read_flo, tmp_path / "a.flo", stored)
        assert flow is None or (flow.nbytes == len(stored) - 12 and not np.isinf(flow).any())


@pytest.mark.filterwarnings("ignore")
@examples
@given(st.sampled_from(PICTURES).flatmap(damaged))
def test_read_pictures(tmp_path, content):
    for reader in (lambda path: [tk.read_image(path)]), (lambda path: list(tk.read_frames(path))):
        for picture in read(reader, tmp_path / "a.tif", content) or []:
            assert picture.size and picture.shape[2:] == (3,)


@examples
@given(arrays(np.float32, st.tuples(st.integers(0, 4), st.integers(0, 4), st.just(2))))
def test_flow_comes_back(tmp_path, flow):
    tk.write_flo(tmp_path / "a.flo", flow)
    known = (np.abs(flow) <= 1e9).all(axis=2, keepdims=True)
    np.testing.assert_array_equal(tk.read_flo(tmp_path / "a.flo"), np.where(known, flow, np.nan))
