"""GPS fixes, control lists and coordinate systems, as files hold them."""

import http.server
import os
import re
import struct
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference.places import PLACE, exif_at, on_earth, subtitles
from typecv_tk.io import dji, gpmf
from typecv_tk.io.earth import Origin, System
from typecv_tk.io.fixes import Fix, fixes_at, table_of
from typecv_tk.io.gcp_list import read_gcp_list
from typecv_tk.io.photos import read_photo

TIMES = "1\n00:00:01,000 --> 00:00:02,000\n"
PATH_M = np.array([[0, 0, 0], [10, 5, 1], [20, 5, 2.5]])
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "loose": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
}


@pytest.mark.parametrize(
    ("entry", "height_m"),
    [
        ("[latitude: -20.5] [longitude: 49.25] [rel_alt: -2.4 abs_alt: 80.5] </font>", 80.5),
        ("[latitude : -20.5] [longtitude : 49.25] [altitude: 80.5]", 80.5),
        ("[latitude : -20.5] [longtitude : 49.25]", None),
        ("GPS(-20.5,49.25,0.0M) BAROMETER:80.5M", 80.5),
        ("HOME(1.0,2.0) 2017.08.05 14:11:51\nGPS(49.25,-20.5,16) BAROMETER:80.5", 80.5),
        ("HOME(1.0,2.0)\nGPS(49.25,-20.5,16) Hb:80.5 Hs:1.9", 80.5),
        ("F/5.6, GPS (49.25, -20.5, 15), HOME (1.0, 2.0, 7.6m), D 9.1m, H 80.50m, H.S 2m/s", 80.5),
    ],
)
def test_each_dji_dialect_gives_its_place(tmp_path, entry, height_m):
    (tmp_path / "a.SRT").write_text(TIMES + entry)
    assert dji.read_log(tmp_path / "a.SRT") == [Fix(-20.5, 49.25, height_m, 1.0, 1.0)]


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("MAVIC3.srt", 30, (3.41531, -3.3744, 0.401, 0.58)),
        ("air2s.srt", 17, (41.42473, 2.234102, 117.1, 0.533)),
        ("m2zoom.SRT", 30, (31.452013, 74.398751, 213.981995, 0.483)),
        ("matrice_300.srt", 30, (36.6145, -6.112, 79.8, 29)),
        ("mavic_2_style.SRT", 30, (-20.2534, 149.0253, None, 29)),
        ("mavic_2pro_new.SRT", 30, (-35.080274, -60.286636, None, 1.36)),
        ("mavic_air.SRT", 0, None),
        ("mavic_air2.srt", 25, (41.420686, 2.162162, 29.2, 0.4)),
        ("mavic_mini.SRT", 30, (48.0773, -121.7463, 200.8, 29)),
        ("mavic_pro.SRT", 30, (-20.2534, 149.0253, 52.1, 30)),
        ("mavic_pro_buggy.SRT", 14, (42.4668, -1.2218, 0, 14)),
        ("mix_p4rtk_mavic2pro.srt", 12, (-34.65118, -59.409483, 120.140999, 910.242)),
        ("old_format.SRT", 30, (-20.2534, 149.0253, 52.1, 30)),
        ("p4_rtk.SRT", 30, (-34.235097, -58.850444, 85.74, 29)),
        ("p4p_sample.SRT", 5, (47.4692, 8.209, 45.6, 4)),
    ],
)
def test_real_dji_logs(data, name, count, last):
    log = dji.read_log(data / "dji-srt" / name)
    assert len(log) == count
    assert log[-1:] == ([Fix(*last[:3], 1.0, last[3])] if last else [])


@pytest.mark.parametrize("saved_as", SAVED_AS.values(), ids=SAVED_AS)
def test_a_log_reads_alike_however_it_was_saved(tmp_path, saved_as):
    (tmp_path / "a.srt").write_bytes(saved_as(subtitles(PATH_M)))
    table = table_of(dji.read_log(dji.log_beside(tmp_path / "a.mp4")))
    np.testing.assert_allclose(table[:, :3], on_earth(PATH_M), rtol=0, atol=1e-8)
    assert table[:, 4].tolist() == [0, 0.5, 1]


def test_a_log_that_is_cut_off_gives_no_wrong_fix(tmp_path):
    text = subtitles(PATH_M)
    for end in range(len(text) - 110, len(text)):
        (tmp_path / "a.srt").write_text(text[:end] + "\0" * 40)
        table = table_of(dji.read_log(tmp_path / "a.srt"))
        errors = np.abs(table[:, :3] - on_earth(PATH_M)[: len(table)])
        assert len(table) >= 2 and np.nanmax(errors) < 1e-8


def test_fixes_are_interpolated_but_not_across_gaps():
    rows = [(1, 179.9, 5, 1, 0), (2, -179.7, 7, 1, 1), (0, 0, 0, 1, 2), (3, 10, None, 1, 9)]
    between, in_gap, at_last, after = fixes_at([Fix(*row) for row in rows], [0.5, 2, 9.05, 10])
    assert table_of([between])[0] == pytest.approx([1.5, -179.9, 6, 1, 0.5])
    assert (in_gap, at_last, after) == (None, Fix(3, 10, None, 1, 9.05), None)


def entry(key, kind, value):
    return key + kind + struct.pack(">BH", 1, len(value)) + value + bytes(-len(value) % 4)


def packet(*entries):
    return entry(b"DEVC", b"\0", entry(b"STRM", b"\0", b"".join(entries)))


def test_both_kinds_of_gopro_stream():
    def old(lock):
        return packet(
            entry(b"GPSF", b"L", struct.pack(">I", lock)),
            entry(b"GPSP", b"S", struct.pack(">H", 200)),
            entry(b"SCAL", b"l", struct.pack(">5i", 100, 100, 10, 1, 1)),
            entry(b"GPS5", b"l", struct.pack(">10i", 150, -250, 35, 0, 0, 175, -275, 45, 0, 0)),
        )

    new = packet(
        entry(b"TYPE", b"c", b"lllllllSS"),
        entry(b"SCAL", b"l", struct.pack(">9i", 100, 100, 10, 1, 1, 1, 1, 100, 1)),
        entry(b"GPS9", b"?", struct.pack(">7i2H", 150, -250, 35, 0, 0, 0, 0, 400, 2)),
    )
    assert gpmf.fixes_in(old(3), 4, 1) == [Fix(1.5, -2.5, 3.5, 3, 4), Fix(1.75, -2.75, 4.5, 3, 4.5)]
    assert gpmf.fixes_in(old(0), 4, 1) == []
    assert gpmf.fixes_in(old(3) + new, 4, 1) == [Fix(1.5, -2.5, None, 6, 4)]


def test_real_gopro_tracks(data):
    walk = table_of(gpmf.read_track(data / "video-gopro-walk/walk.mp4"))
    assert len(walk) == 191 and walk[-1, 4] == pytest.approx(10.5, abs=0.05)
    assert walk[0, :2] == pytest.approx([33.1268, -117.3273], abs=1e-4)
    assert np.linalg.norm(Origin(*walk[0, :3]).local(walk[-1:, :3])) == pytest.approx(13, abs=0.5)
    assert len(gpmf.read_track(data / "camera-files/gopro_karma_drone.mp4")) == 47
    assert gpmf.read_track(data / "video-butte/orbit_00.mp4") is None


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_photo_gives_its_fix(tmp_path, suffix):
    exif = exif_at([0, 0, 0], GPSAltitudeRef=b"\1", GPSHPositioningError=7.5)
    Image.new("RGB", (8, 8)).save(tmp_path / f"a.{suffix}", exif=exif.tobytes())
    fix = read_photo(tmp_path / f"a.{suffix}").fix
    assert table_of([fix])[0, :4] == pytest.approx([*PLACE[:2], -PLACE[2], 5], abs=1e-8)


@pytest.mark.parametrize(
    "tags",
    [
        {"GPSStatus": "V"},
        {"GPSLatitudeRef": None},
        {"GPSLongitude": None},
        {"GPSLatitude": (95, 0, 0)},
        {"GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)},
    ],
)
def test_a_photo_without_a_lock_has_no_fix(tmp_path, tags):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif_at([0, 0, 0], **tags))
    assert read_photo(tmp_path / "a.jpg").fix is None


# On its central meridian, UTM's northing is 0.9996 of the arc from the equator.
LIST = """WGS84 UTM 32N
# surveyed in May
500000 4982950.400 12.5 10 20.5 b.jpg two extra
500000 0 NaN 30 40 a.jpg one
500000 4982950.400 12.5 50 60 c.jpg two
"""


def sheet(text, delimiter, decimal_mark=".", quote=""):
    """As a spreadsheet saves it: with titles, and rows of one length."""
    header, *rows = text.splitlines()
    rows = [[header], *map(str.split, ["geo_x geo_y geo_z im_x im_y image name", *rows, ""])]
    cells = [[re.sub(r"\.(?=\d)", decimal_mark, c) for c in [*row, *[""] * 8][:8]] for row in rows]
    return "\r\n".join(delimiter.join(quote + c + quote for c in row) for row in cells).encode()


LIST_SAVED_AS = SAVED_AS | {
    "commas": lambda text: sheet(text, ","),
    "quoted": lambda text: sheet(text, ",", ",", '"'),
    "semicolons": lambda text: sheet(text, ";", ","),
    "decimal commas": lambda text: sheet(text, "\t", ","),
    "proj": lambda text: sheet(text, ",").replace(
        b"WGS84 UTM 32N", b'+proj=utm,+zone=32,+ellps=WGS84,"+towgs84=0,0,0"'
    ),
}


@pytest.mark.parametrize("saved_as", LIST_SAVED_AS.values(), ids=LIST_SAVED_AS)
def test_a_control_list_reads_alike_however_it_was_saved(tmp_path, saved_as):
    (tmp_path / "gcp_list.txt").write_bytes(saved_as(LIST))
    control = read_gcp_list(tmp_path / "gcp_list.txt")
    assert control.names == ("one", "two")
    np.testing.assert_allclose(control.places, [[0, 9, np.nan], [45, 9, 12.5]], atol=1e-7)
    marks = [mark[:4] for mark in control.marks]
    assert marks == [(0, "a.jpg", 30, 40), (1, "b.jpg", 10, 20.5), (1, "c.jpg", 50, 60)]


def test_points_without_names_and_pictures_with_spaces(tmp_path):
    rows = "EPSG:4326\n8 46 1 2 3 día 1.JPG\n8 46 1 4 5 b.jpg\n8 47 1 4 5 día 2.JPG post\n"
    (tmp_path / "gcp_list.txt").write_text(rows, "cp1252")
    control = read_gcp_list(tmp_path / "gcp_list.txt")
    named = [(control.names[mark.point], mark.image) for mark in control.marks]
    assert named == [("line 2", "b.jpg"), ("line 2", "día 1.JPG"), ("post", "día 2.JPG")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("EPSG:4326\n", "no points"),
        ("+proj=odd +lat_0=46.54321\n8 46 0 1 2 a.jpg", "line 1 names no coordinate system"),
        ("8.54321 46 0 1 2 a.jpg\n8 46 0 1 2 a.jpg", "line 1 names no coordinate system"),
        ("EPSG:4326\n8.54321 46 0 1 a.jpg", "line 2 has too few columns"),
        ("EPSG:4326\n\n8,54321 46.5 0 1 2 a.jpg", "line 3: geo_x is not a number"),
        ("EPSG:4326\n46 151.54321 0 1 2 a.jpg", "line 2 lies outside.*longitude first"),
        ("EPSG:4326\n8 46 0 1 2 a.jpg p\n8.54321 46 0 1 2 b.jpg p", "lines 2 and 3 give one name"),
    ],
)
def test_a_bad_control_list_names_the_line_and_no_place(tmp_path, text, message):
    (tmp_path / "gcp_list.txt").write_text(text)
    with pytest.raises(tk.InputError, match=message) as raised:
        read_gcp_list(tmp_path / "gcp_list.txt")
    assert "54321" not in "".join(traceback.format_exception(raised.value))


def test_local_metres_and_other_systems():
    origin = Origin(*PLACE)
    np.testing.assert_allclose(origin.local(on_earth(PATH_M)), PATH_M, atol=1e-3)
    np.testing.assert_allclose(origin.places(PATH_M), on_earth(PATH_M), rtol=0, atol=1e-4)
    place = np.array([[0.0, 90, 100]])
    np.testing.assert_allclose(System(4978).coordinates(place), [[0, 6378237, 0]], atol=1e-6)
    in_feet = System("+proj=utm +zone=46 +datum=WGS84 +units=ft")
    assert in_feet.coordinates(place)[0, 2] == pytest.approx(100 / 0.3048)
    np.testing.assert_allclose(in_feet.places(in_feet.coordinates(place)), place, atol=1e-7)


def test_no_grid_is_fetched_though_proj_is_set_to(tmp_path):
    asked = []

    class Grids(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    code = (
        "import numpy, pyproj; from typecv_tk.io.earth import System\n"
        "found = System('EPSG:27700').coordinates(numpy.array([[52.0, -1, 0]]))\n"
        "assert abs(found[0, :2] - (468748, 233978)).max() < 10, found\n"
        "assert pyproj.network.is_network_enabled()"
    )
    with http.server.HTTPServer(("127.0.0.1", 0), Grids) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"PROJ_NETWORK": "ON", "PROJ_USER_WRITABLE_DIRECTORY": str(tmp_path)}
        settings["PROJ_NETWORK_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        settings["no_proxy"] = "127.0.0.1"
        run = subprocess.run([sys.executable, "-c", code], env=os.environ | settings)
        server.shutdown()
    assert (run.returncode, asked) == (0, [])
