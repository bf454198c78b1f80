import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational

import typecv_tk as tk
from tests.reference.clips import difference, texture, truncate
from typecv_tk.io.photos import read_photo

RGB = texture(96, 64)
GREY = RGB[..., 1]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, suffix, orientation):
    stored = Image.fromarray(RGB)
    stored.getexif()[Tag.Orientation] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))
    path = tmp_path / f"été 1.{suffix.upper()}"
    quality = {} if suffix == "tif" else {"quality": 95}
    stored.save(path, exif=stored.getexif().tobytes(), **quality)
    image = tk.read_image(str(path))
    assert image.dtype == np.uint8 and image.flags.c_contiguous and image.flags.writeable
    assert difference(image, expected) < 3


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("grey.png", GREY, GREY[..., None]),
        ("grey16.png", GREY * np.uint16(257), GREY[..., None]),
        ("grey16.pgm", GREY * np.uint16(257), GREY[..., None]),
        ("grey16.tif", GREY * np.uint16(257), GREY[..., None]),
        ("float.tif", GREY / np.float32(255), GREY[..., None]),
        ("rgb16.png", RGB[..., ::-1] * np.uint16(257), RGB),
        ("rgb16.tif", RGB[..., ::-1] * np.uint16(257), RGB),
        ("alpha.png", np.dstack([RGB[..., ::-1], GREY]), RGB),
    ],
)
def test_depths_and_channels(tmp_path, name, stored, expected):
    assert cv2.imwrite(str(tmp_path / name), stored)
    np.testing.assert_array_equal(
        tk.read_image(tmp_path / name), np.broadcast_to(expected, RGB.shape)
    )


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("CMYK", "tif"), ("LA", "png")])
def test_other_modes(tmp_path, mode, suffix):
    stored = Image.fromarray(RGB).convert(mode)
    stored.save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(tk.read_image(tmp_path / f"a.{suffix}"), stored.convert("RGB"))


def test_unreadable_files(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "words.png").write_text("Not a picture.")
    for suffix in ("jpg", "png", "heic"):
        Image.fromarray(RGB).save(tmp_path / f"cut.{suffix}")
        truncate(tmp_path / f"cut.{suffix}", 0.6)
    for path in [*tmp_path.iterdir(), tmp_path / "missing.jpg", tmp_path]:
        with pytest.raises(tk.InputError, match=path.name):
            tk.read_image(path)
    with pytest.raises(ValueError, match="path"):
        tk.read_image(RGB)


def test_an_enormous_photo_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 20000 20000 255 ")
    with pytest.raises(tk.InputError, match="178 megapixels"):
        tk.read_image(tmp_path / "a.pgm")


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_exif_leaves_the_pixels(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.png"), RGB)


ORIGINAL = {Tag.ExifImageWidth: 6000, Tag.ExifImageHeight: 4000}
# A 36 mm sensor behind a 54 mm lens.
SENSOR = {Tag.FocalLength: 54.0, Tag.FocalPlaneXResolution: 6000 / 36 * 25.4, **ORIGINAL}


@pytest.mark.parametrize(
    ("main", "lens", "ratio"),
    [
        ({}, {}, None),
        ({}, {Tag.FocalLength: 5.0}, None),
        ({}, {Tag.FocalLengthIn35mmFilm: 27}, 0.75),
        ({Tag.Orientation: 6}, {Tag.FocalLengthIn35mmFilm: 27, **ORIGINAL}, 0.75),
        ({}, {Tag.FocalLengthIn35mmFilm: 27, **ORIGINAL, Tag.ExifImageHeight: 4500}, None),
        ({}, {Tag.FocalLengthIn35mmFilm: 27, Tag.DigitalZoomRatio: 2.0}, None),
        ({}, {Tag.FocalLengthIn35mmFilm: 0, Tag.FocalLength: IFDRational(0, 0)}, None),
        ({}, SENSOR, 1.5),
        ({Tag.Software: "An editor"}, SENSOR, None),
    ],
)
def test_focal_length_from_exif(tmp_path, main, lens, ratio):
    exif = Image.Exif()
    exif.update({Tag.Make: "Acme", Tag.Model: "One ", **main})
    exif.get_ifd(IFD.Exif).update(lens)
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    photo = read_photo(tmp_path / "a.jpg")
    assert photo.focal_ratio == pytest.approx(ratio)
    assert photo.lens.startswith("Acme One")
    assert ("54 mm" in photo.lens) == (lens is SENSOR)


def test_focal_length_of_a_resized_photo(data):
    photo = read_photo(data / "sceaux-castle/images/100_7100.jpg")
    assert photo.focal_ratio * 1416 == pytest.approx(1452.94, rel=0.02)
