"""The views of a reconstruction, used with the pointer."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.harness import ODD_NAME, places_of, seen
from typecv_tk.widgets import palette

pytestmark = pytest.mark.usefixtures("result")
ASCENT, LATERAL, TOWER = map(palette.series, range(3))


@pytest.fixture
def viewer(notebook):
    notebook.run("view = tk.widgets.ComponentViewer(result); view")
    notebook.until(lambda: len(notebook.where("Map", ASCENT)))
    return notebook


def test_each_map_shows_the_cameras_of_its_videos(viewer):
    assert len(viewer.where("Map", LATERAL)) > 10 > len(viewer.where("Map", TOWER))
    expect(viewer.tag(ODD_NAME)).to_have_text(ODD_NAME)

    viewer.button("alone: tower.mp4").click()
    viewer.until(lambda: len(viewer.where("Map", TOWER)) > 10)
    assert len(viewer.where("Map", ASCENT)) == 0
    expect(viewer.tag(f"{viewer.value('len(result.maps[1].points)'):,} points")).to_be_visible()


def test_a_click_on_a_camera_shows_its_frame(viewer):
    highest = viewer.where("Map", ASCENT)[0]
    viewer.click("Map", *highest)
    expect(viewer.note("Frame")).to_contain_text(f"{ODD_NAME}, 3.0 s")  # the top of the ascent
    assert viewer.value("view.picked.source") == 0
    assert viewer.pixels("Frame")[..., :3].std() > 20

    viewer.click("Frame", 0.5, 0.5)
    expect(viewer.canvas("Frame")).to_be_hidden()


def test_the_map_turns_and_comes_back(viewer):
    start = viewer.where("Map", ASCENT).mean(axis=0)

    def moved():
        return np.abs(viewer.where("Map", ASCENT).mean(axis=0) - start).max()

    viewer.drag("Map", (0.1, 0.2), (0.16, 0.2))
    viewer.until(lambda: moved() > 0.03)
    viewer.button("Reset view").click()
    viewer.until(lambda: moved() < 0.005)


def test_a_filter_hides_points(viewer):
    def dark_pixels():
        return (viewer.pixels("Map")[60:, :, 2] < 120).sum()

    before = dark_pixels()
    viewer.slide("min_track_length", 0.3)
    expect(viewer.tag(re.compile(r"\d of [\d,]+ points"))).to_be_visible()
    viewer.until(lambda: dark_pixels() < 0.6 * before)


def test_the_saved_page_works_offline(viewer):
    viewer.button("Save HTML").click()
    expect(viewer.tag("saved as map.html")).to_be_visible()

    page, requests = viewer.page.context.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 1000, "height": 600})
    page.goto((viewer.folder / "map.html").as_uri())
    expect(page.locator("#legend .tk-tag").first).to_have_text(ODD_NAME)
    page.mouse.click(*places_of(ASCENT, seen(page))[0] * (1000, 600))
    expect(page.locator("figcaption")).to_contain_text(ODD_NAME)
    page.get_by_role("button", name="alone: tower.mp4").click()
    assert len(places_of(TOWER, seen(page))) > 10
    assert all(url.startswith(("file:", "data:")) for url in requests)
    page.close()


def test_recall_leads_from_a_query_to_its_matches(notebook):
    notebook.run("view = tk.widgets.RecallExplorer(result); view")
    true_bars = notebook.until(lambda: notebook.where("True pairs", palette.GOOD).tolist())
    with notebook.repainting("Query"):
        notebook.click("True pairs", *max(true_bars))
    assert len(notebook.where("Retrieved", palette.BAD)) > 100

    with notebook.repainting("Matches"):
        notebook.click("Retrieved", 0.9, 0.75)
    assert notebook.value("view.pair is view.retrieved[9]")
    expect(notebook.note("Matches")).to_contain_text("rejected")

    notebook.slide("k", 0)
    expect(notebook.note("Retrieved")).to_contain_text(re.compile("1 true, 0 f|0 true, 1 f"))
    notebook.until(lambda: len(notebook.where("Missed", palette.WARNING)) > 100)
    with notebook.repainting("Recall"):
        notebook.button("thumbnail").click()


def test_the_matrix_opens_a_pair_of_videos(notebook):
    notebook.run("view = tk.widgets.ViewGraphMatrix(result); view")
    expect(notebook.note("Matches")).to_contain_text("accepted")
    expect(notebook.canvas("Inputs")).to_contain_text(ODD_NAME)

    with notebook.repainting("Keyframes"):
        notebook.click("Inputs", 0.9, 0.2)
    assert notebook.value("view.sources") == [0, 2]
    expect(notebook.note("Keyframes")).to_contain_text(re.compile("^0 of"))
    with notebook.repainting("Matches"):
        notebook.click("Keyframes", *notebook.where("Keyframes", palette.BAD)[-1])
    expect(notebook.canvas("Matches")).to_contain_text("tower.mp4")


@pytest.mark.parametrize(
    "cell",
    [
        "result",
        "result.rerun(min_edge_inliers=2000)",
        "tk.widgets.RecallExplorer(result)",
        "tk.widgets.Lab(videos)",
    ],
)
def test_rerunning_a_cell_leaks_no_widgets(notebook, cell):
    count = "len(__import__('ipywidgets').widgets.widget._instances)"
    notebook.run(f"import typecv_tk as tk\ntk.init()\n{cell}")
    expect(notebook.output.locator(".tk-view").first).to_be_visible()
    assert notebook.value(count) > 10
    notebook.run("pass")
    assert notebook.value(count) == 0
