import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational

import typecv_tk as tk
from tests.reference.clips import difference, texture, truncate
from typecv_tk.io.photos import read_photo

RGB = texture(96, 64)
GREY = RGB[..., 1]
DEEP = RGB * np.uint16(257)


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
    ("name", "stored"),
    [
        (f"a.{suffix}", stored)
        for picture in (GREY, RGB, np.dstack([RGB, GREY]))
        for stored, suffixes in [
            (picture, "png tif"),
            (picture * np.uint16(257), "png tif pnm jp2"),
            (np.rint(picture * (4095 / 255)).astype(np.uint16), "png tif"),
            (picture / np.float32(255), "tif"),
            (picture.astype(np.float64), "tif"),
            (picture.astype(np.int16), "tif"),
            (picture.astype(np.int32), "tif"),
        ]
        for suffix in suffixes.split()
        if suffix in ("png", "tif") or picture.shape[-1] != 4
    ],
)
def test_depth_is_kept_and_the_bytes_are_well_scaled(tmp_path, name, stored):
    is_grey = stored.ndim == 2
    bgr = stored if is_grey else stored[..., [2, 1, 0, 3][: stored.shape[2]]]
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if "jp2" in name else []
    assert cv2.imwrite(str(tmp_path / name), bgr, lossless)
    image = tk.read_image(tmp_path / name)
    assert image.dtype == stored.dtype and image.flags.c_contiguous and image.flags.writeable
    np.testing.assert_array_equal(image, np.dstack([stored] * 3)[..., :3])
    np.testing.assert_array_equal(
        read_photo(tmp_path / name).rgb, np.dstack([GREY] * 3) if is_grey else RGB
    )


@pytest.mark.parametrize(
    ("stored", "settings"),
    [
        (np.moveaxis(DEEP, 2, 0), {"planarconfig": "separate", "photometric": "rgb"}),
        (DEEP, {"byteorder": ">", "tile": (16, 16), "compression": "zlib"}),
        (DEEP, {"bigtiff": True}),
        (np.rot90(DEEP), {"extratags": [(Tag.Orientation, "H", 1, 6)]}),
        (~DEEP, {"photometric": "miniswhite", "planarconfig": "contig"}),
    ],
)
def test_layouts_of_a_deep_tiff(tmp_path, stored, settings):
    focal = (Tag.FocalLengthIn35mmFilm, "H", 1, 27)
    extra = {"extratags": [*settings.get("extratags", []), focal]}
    tifffile.imwrite(tmp_path / "a.tif", stored, **settings | extra)
    photo = read_photo(tmp_path / "a.tif")
    assert photo.pixels.dtype == np.uint16 and photo.focal_ratio == pytest.approx(0.75)
    np.testing.assert_array_equal(photo.pixels, DEEP)


def test_holes_and_glints_do_not_darken_a_float_photo(tmp_path):
    light, expected = RGB / np.float32(255), RGB.copy()
    light[0, 0], expected[0, 0] = (np.nan, np.inf, 5000), (0, 0, 255)
    tifffile.imwrite(tmp_path / "a.tif", light)
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), light)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").rgb, expected)


@pytest.mark.parametrize("marked", [False, True])
def test_a_preview_makes_no_stack(tmp_path, marked):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(RGB)
        writer.write(RGB[4:, 6:] if marked else RGB[::4, ::4], subfiletype=int(marked))
    np.testing.assert_array_equal(tk.read_image(tmp_path / "a.tif"), RGB)
    assert len(list(tk.read_frames(tmp_path / "a.tif"))) == 1


@pytest.mark.parametrize("suffix", ["tif", "gif", "png"])
def test_a_stack_is_no_photo(tmp_path, suffix):
    first, *rest = (Image.fromarray(np.roll(RGB, shift, 1)).convert("P") for shift in range(3))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest)
    with pytest.raises(tk.InputError, match=r"a stack of 3 pictures.*read_frames"):
        tk.read_image(tmp_path / f"a.{suffix}")
    for frame, page in zip(tk.read_frames(tmp_path / f"a.{suffix}"), [first, *rest], strict=True):
        np.testing.assert_array_equal(frame, page.convert("RGB"))


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("CMYK", "tif"), ("LA", "png")])
def test_other_modes(tmp_path, mode, suffix):
    stored = Image.fromarray(RGB).convert(mode)
    stored.save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(tk.read_image(tmp_path / f"a.{suffix}"), stored.convert("RGB"))


@pytest.mark.parametrize("mode", ["L", "RGBA", "P", "CMYK"])
def test_an_uncompressed_tiff_on_its_side(tmp_path, mode):
    stored = Image.fromarray(RGB).convert(mode)
    stored.save(tmp_path / "a.tif", tiffinfo={Tag.Orientation: 8})
    np.testing.assert_array_equal(
        tk.read_image(tmp_path / "a.tif"), np.rot90(stored.convert("RGB"))
    )


def test_unreadable_files(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "words.png").write_text("Not a picture.")
    for suffix in ("jpg", "png", "heic", "tif", "webp"):
        Image.fromarray(RGB).save(tmp_path / f"cut.{suffix}")
        truncate(tmp_path / f"cut.{suffix}", 0.6)
    for path in [*tmp_path.iterdir(), tmp_path / "missing.jpg", tmp_path]:
        with pytest.raises(tk.InputError, match=path.name):
            tk.read_image(path)
    with pytest.raises(ValueError, match="path"):
        tk.read_image(RGB)


def test_an_enormous_photo_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 20000 20000 255 ")
    with pytest.raises(tk.InputError, match="268 megapixels"):
        tk.read_image(tmp_path / "a.pgm")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "heic", "png", "tif"])
def test_pillows_own_limit_is_neither_heeded_nor_changed(tmp_path, monkeypatch, suffix):
    Image.new("RGB", (2100, 1100), "white").save(tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2**20)
    assert tk.read_image(tmp_path / f"a.{suffix}").min() == 255
    assert Image.MAX_IMAGE_PIXELS == 2**20


def test_a_200_megapixel_photo_is_read(tmp_path):
    stored, sideways = Image.new("L", (16320, 12240)), Image.Exif()
    stored.paste(255, (0, 0, 16, 16))
    sideways[Tag.Orientation] = 6
    stored.save(tmp_path / "a.jpg", exif=sideways)
    tracemalloc.start()
    image = tk.read_image(tmp_path / "a.jpg")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert image.shape == (16320, 12240, 3) and peak < 2.1 * image.nbytes
    assert (image[0, 0, 0], image[0, -1, 0]) == (0, 255)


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
