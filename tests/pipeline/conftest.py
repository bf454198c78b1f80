import pytest
from PIL import Image

import typecv_tk as tk
from tests.reference.footage import CAMERA, arc, film


@pytest.fixture(scope="session")
def gpu():
    if tk.backend() == "cpu":
        pytest.skip("takes minutes without a GPU")


@pytest.fixture(scope="session")
def videos():
    """orbit, ascent, lateral and tower."""
    return tk.samples.videos()


@pytest.fixture(scope="session")
def result(videos):
    return tk.reconstruct(videos, progress=False)


@pytest.fixture(scope="session")
def takes(tmp_path_factory):
    """Small clips. West and east see opposite sides of the rock, and the bridge runs between."""
    folder = tmp_path_factory.mktemp("takes")
    shots = {
        "west": (arc(-200, -150, 9), "rock"),
        "above": (arc(-190, -160, 6, 8, 4.5), "rock"),
        "bridge": (arc(-160, -20, 16, 9.5, 3.5), "rock"),
        "east": (arc(-30, 10, 7), "rock"),
        "tower": (arc(-110, -70, 6), "tower"),
    }
    return {name: film(folder / f"{name}.mp4", *shot) for name, shot in shots.items()}


@pytest.fixture(scope="session")
def two_sides(takes):
    """Two maps: west with above, and east."""
    return tk.reconstruct([takes[name] for name in ("west", "above", "east")], progress=False)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Eight photos of the rock's west side, from a camera like that of the takes."""
    folder = tmp_path_factory.mktemp("photos")
    for number, picture in enumerate(tk.samples.render("rock", CAMERA, arc(-195, -155, 8, 8, 2.5))):
        Image.fromarray(picture).save(folder / f"{number}.png")
    return folder
