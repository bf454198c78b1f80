import hashlib
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from typecv_tk.io.image_names import image_name
from typecv_tk.sfm.ingest.keyframes import frame_of
from typecv_tk.sfm.results.export_names import distinct_stems

IDS = [hashlib.sha256(bytes([number])).hexdigest() for number in range(9)]


def exported(*files):
    """The image of each photo, and of frame 1 of each video."""
    black = np.zeros((2, 2, 3), np.uint8)
    frames = {
        view: frame_of(
            black, 2, file=Path(file), content=IDS[view], index=1 if "mp4" in file else None
        )
        for view, file in enumerate(files)
    }
    stems = distinct_stems(frames, {})
    return [image_name(stems[view], frame.index) for view, frame in frames.items()]


@pytest.mark.parametrize(
    ("file", "image"),
    [
        ("PXL_01.MP.png", "PXL_01.MP.jpg"),
        ("été à Nîmes (2).mp4", "ete_a_Nimes_2_000001.jpg"),
        ("日本.mp4", f"{IDS[0][:8]}_000001.jpg"),
        (".-hidden\udcff.png", "hidden.jpg"),
        ("x" * 251 + ".mp4", "x" * 100 + "_000001.jpg"),
    ],
)
def test_names_are_plain_and_short(file, image):
    assert exported(file) == [image]


def test_only_names_that_collide_get_an_id():
    first, second, taken = f"e-{IDS[0][:8]}", f"E-{IDS[1][:8]}", f"E-{IDS[1][:8]}.png"
    assert exported("é.png", "E.heic", "f.png") == [f"{first}.jpg", f"{second}.jpg", "f.jpg"]
    assert exported("é.png", "E.heic", taken)[1:] == [f"{second}-2.jpg", f"{second}.jpg"]


STEMS = st.sampled_from(["a", "A", "á", "a_000001", "日", "a" * 200, "a" * 201, IDS[0][:8]])


@given(st.lists(st.tuples(STEMS, st.sampled_from([".png", ".mp4"])), min_size=5, max_size=9))
def test_no_two_names_are_alike(files):
    images = exported(*map("".join, files))
    assert len({image.lower() for image in images}) == len(files)
    assert all(re.fullmatch(r"\w[\w.-]{,127}", image, re.ASCII) for image in images)
