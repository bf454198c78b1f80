"""The views of a reconstruction, used with the pointer."""

import re
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

import typecv_tk as tk
from tests.browser.harness import ODD_NAME, places_of, seen
from tests.reference.footage import arc, film
from typecv_tk.widgets import map_drawing, palette

pytestmark = pytest.mark.usefixtures("result")
ASCENT, LATERAL, TOWER = map(palette.series, range(3))
DOUBT = "too few points tie <b>7</b> views to the rest"
DRAWING = (
    "from typecv_tk.widgets import map_drawing\ndrawing = map_drawing.draw_map(result.maps[0])\n"
)
# The ascent is in doubt.
DOUBTED = f"""
from dataclasses import replace
rock = result.maps[0]
views = tuple(n for n, view in enumerate(rock.views) if view.source == 0)
rock = replace(rock, doubts=(tk.Doubt(kind="weak link", views=views, text={DOUBT!r}),))
doubted = replace(result, maps=(rock, result.maps[1]))
"""


@contextmanager
def saved_page(notebook, name):
    """A file in a page of its own, which may ask for nothing else."""
    page, requests, errors = notebook.page.context.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto((notebook.folder / name).as_uri())
    yield page
    page.close()
    assert not errors and all(url.startswith(("file:", "data:")) for url in requests)


def on_screen(notebook, pointer, vertices):
    """Where points of `drawing`, given as an expression, lie on the page while it is framed."""
    pixels = notebook.value(f"map_drawing.project({vertices}, drawing.eye, drawing.target)[:, :2]")
    box, size = pointer.bounding_box(), np.array([map_drawing.WIDTH, map_drawing.HEIGHT])
    extent = np.array([box["width"], box["height"]])
    return (pixels - size / 2) * (extent / size).min() + extent / 2 + (box["x"], box["y"])


@pytest.fixture
def viewer(notebook):
    notebook.run(f"{DRAWING}view = tk.widgets.ComponentViewer(result); view")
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
    expect(viewer.note("Frame")).to_contain_text(f"{ODD_NAME}, frame 24, 3.0 s")  # the very top
    assert viewer.value("view.picked.source") == 0
    assert viewer.pixels("Frame")[..., :3].std() > 20

    small = viewer.canvas("Frame").bounding_box()["width"]
    viewer.click("Frame", 0.5, 0.5)
    viewer.until(lambda: viewer.canvas("Frame").bounding_box()["width"] > 2 * small)

    viewer.click("Map", 0.3, 0.005)
    expect(viewer.canvas("Frame")).to_be_hidden()


def test_the_map_turns_and_comes_back(viewer):
    start = viewer.where("Map", ASCENT).mean(axis=0)

    def moved():
        return np.abs(viewer.where("Map", ASCENT).mean(axis=0) - start).max()

    viewer.drag("Map", (0.1, 0.2), (0.15, 0.2))
    viewer.until(lambda: moved() > 0.03)
    viewer.button("Reset view").click()
    viewer.until(lambda: moved() < 0.005)


def test_a_filter_hides_points(viewer):
    def dark_pixels():
        return (viewer.pixels("Map")[60:-40, :, 2] < 120).sum()

    before = dark_pixels()
    viewer.slide("min_track_length", 0.3)
    expect(viewer.tag(re.compile(r"\d of [\d,]+ points"))).to_be_visible()
    viewer.until(lambda: dark_pixels() < 0.6 * before)


def test_the_wheel_scrolls_the_page_until_the_map_is_clicked(viewer):
    def height():
        return np.ptp(viewer.where("Map", ASCENT)[:, 1])

    viewer.page.evaluate("addEventListener('wheel', e => window.trapped = e.defaultPrevented)")
    start = height()
    viewer.hover("Map", 0.05, 0.5)
    viewer.page.mouse.wheel(0, 100)
    assert viewer.page.wait_for_function("window.trapped === false")
    assert height() == pytest.approx(start, abs=0.005)
    viewer.click("Map", 0.05, 0.5)
    viewer.page.mouse.wheel(0, 100)
    viewer.until(lambda: height() < 0.95 * start)


def test_black_points_show_in_the_dark_theme(notebook):
    notebook.run(
        "from dataclasses import replace\n"
        "replace(result, maps=(replace(result.maps[0], colors=0 * result.maps[0].colors),))"
    )
    notebook.until(lambda: len(notebook.where("Map", "#000000")) > 1000)
    notebook.set_theme("Dark")
    try:
        notebook.until(lambda: len(notebook.where("Map", "#545454")) > 1000)
    finally:
        notebook.set_theme("Light")


def test_doubts_are_written_out_and_colour_their_cameras(notebook):
    notebook.run(f"{DOUBTED}doubted")
    expect(notebook.tag("Uncertain")).to_be_visible()
    expect(notebook.tag(f"Weak link: {DOUBT}")).to_be_visible()
    ascent = notebook.until(lambda: notebook.where("Map", ASCENT).tolist())
    notebook.button("uncertainty").click()
    red = notebook.until(lambda: notebook.where("Map", palette.RED).tolist())
    assert np.mean(red, axis=0) == pytest.approx(np.mean(ascent, axis=0), abs=0.03)
    expect(notebook.tag("in doubt")).to_be_visible()

    notebook.button("Save HTML").click()
    name = notebook.tag("saved as").inner_text().split()[-1]
    with saved_page(notebook, name) as page:
        expect(page.locator("#verdict")).to_contain_text(DOUBT)
        assert len(places_of(palette.RED, seen(page.locator("#pointer")))) > 100
        page.get_by_role("button", name="alone: tower.mp4").click()
        expect(page.locator("#verdict")).to_contain_text("Good")


def test_a_failure_is_written_out(notebook):
    notebook.run(
        "from dataclasses import replace\n"
        "failed = replace(result.sources[1], tag='not connected', detail='2 of 7 placed')\n"
        "replace(result, sources=(result.sources[0], failed, result.sources[2]))"
    )
    expect(notebook.tag("lateral.mp4: not connected")).to_be_visible()
    expect(notebook.tag("lateral.mp4, not connected: 2 of 7 placed")).to_be_visible()


def test_every_cameras_face_gives_its_frame_here_and_on_the_saved_page(viewer):
    views = viewer.value(
        "[(result.sources[v.source].label, v.frame) for v in result.maps[0].views]"
    )
    viewer.value("str(view.save_html('faces.html'))")

    def click_each(page, pointer, caption):
        faces = on_screen(viewer, pointer, "drawing.frusta[:, 1:].mean(axis=1)")
        for (label, frame), face in zip(views, faces, strict=True):
            page.mouse.click(*face)
            expect(caption).to_contain_text(f"{label}, frame {frame},")
            pointer.click(position={"x": 20, "y": 100})  # closes the frame, which hides cameras
            expect(caption).to_be_hidden()

    click_each(viewer.page, viewer.canvas("Map"), viewer.output.locator(".tk-caption span"))
    with saved_page(viewer, "faces.html") as page:
        expect(page.locator("#untrusted")).to_be_hidden()
        expect(page.locator("#legend .tk-tag").first).to_have_text(ODD_NAME)
        click_each(page, page.locator("#pointer"), page.locator("figcaption"))
        page.get_by_role("button", name="alone: tower.mp4").click()
        assert len(places_of(TOWER, seen(page.locator("#pointer")))) > 10


def test_wide_lenses_are_globes_that_can_be_clicked(notebook):
    fisheye = tk.Camera(480, 270, 170, 170, 239.5, 134.5, 0.02, model="fisheye")
    film(notebook.folder / "fish.mp4", arc(-130, -100, 4, 6, 2), camera=fisheye)
    panorama = tk.Camera.equirectangular(800, 400)
    film(notebook.folder / "pano.mp4", arc(-105, -70, 4, 5.5, 3.5), camera=panorama)
    notebook.run(
        "from typecv_tk.widgets import map_drawing\n"
        "lens = {'fish.mp4': 'fisheye', 'pano.mp4': 'equirectangular'}\n"
        "wide = tk.reconstruct(list(lens), lens=lens, max_features=1000)\n"
        "drawing = map_drawing.draw_map(wide.maps[0])\n"
        "view = tk.widgets.ComponentViewer(wide); view"
    )
    notebook.until(lambda: len(notebook.where("Map", palette.series(1))))
    for source, widest_deg in (0, (85, 95)), (1, (175, 180)):
        number = notebook.value(f"[v.source for v in wide.maps[0].views].index({source})")
        globe = f"drawing.lines[drawing.line_views == {number}][16:-1]"  # no pyramid, no path
        rays = np.array(
            notebook.value(
                f"wide.maps[0].views[{number}].pose.R @ ({globe} - drawing.frusta[{number}, 0]).T"
            )
        )
        radii = np.linalg.norm(rays, axis=0)
        assert radii == pytest.approx(radii[0], rel=1e-3)
        assert (
            widest_deg[0] < np.degrees(np.arccos((rays[2] / radii).min().clip(-1))) <= widest_deg[1]
        )

        outline = on_screen(notebook, notebook.canvas("Map"), globe)
        notebook.page.mouse.click(*outline[outline[:, 1].argmin()])
        notebook.until(lambda: notebook.value("view.picked and view.picked.source") == source)  # noqa: B023
        notebook.value("view.pick(None)")


def test_a_page_inside_jupyterlab_shows_a_still_and_asks_for_trust(viewer):
    viewer.value("str(view.save_html('inside.html'))")
    page = viewer.page.context.new_page()
    page.goto(viewer.page.url.partition("/tree/")[0] + "/tree/inside.html")
    inside = page.frame_locator("iframe")
    expect(inside.get_by_text("Trust HTML")).to_be_visible()
    expect(inside.get_by_text("Good:")).to_be_visible()
    assert len(places_of(ASCENT, seen(inside.get_by_alt_text("The map"))))
    page.get_by_text("Trust HTML").click()
    expect(inside.locator("#figures")).to_contain_text("points")
    expect(inside.get_by_text("Trust HTML")).to_be_hidden()
    page.close()


def test_the_report_works_offline(notebook):
    notebook.run(f"{DOUBTED}doubted")
    notebook.button("Report").click()
    expect(notebook.tag("saved as report.html")).to_be_visible()
    with saved_page(notebook, "report.html") as page:
        verdict, _, sources, coverage, _, views = page.locator("section").all()
        expect(verdict.get_by_text(DOUBT)).to_be_in_viewport()
        assert len(places_of(ASCENT, seen(page.locator("#pointer")))) > 100
        expect(sources.locator("td").first).to_have_text(ODD_NAME)
        expect(coverage.locator("svg")).to_have_count(6)
        count = notebook.value("sum(len(m.views) for m in result.maps)")
        expect(views.locator("tbody tr")).to_have_count(count)
        expect(views.get_by_text("weak link")).to_have_count(notebook.value("len(views)"))


@pytest.mark.parametrize("view", ["ComponentViewer", "RecallExplorer", "ViewGraphMatrix"])
def test_a_view_fits_a_laptops_screen(notebook, view):
    with notebook.on_a_laptop():
        notebook.run(f"tk.widgets.{view}(result)")
        notebook.pixels("Map" if view == "ComponentViewer" else "Matches")
        assert notebook.fits(notebook.output.locator(".tk-view"))


def test_recall_shows_every_missed_neighbour(notebook):
    notebook.run(
        "three = result.add(tk.samples.videos(names='orbit'))\n"
        "recall = tk.gates.recall(three)\n"
        "ranked = recall.rankings[recall.method]\n"
        "query = max(ranked, key=lambda q: sum(recall.pair(q, o).accepted for o in ranked[q]))\n"
        "view = tk.widgets.RecallExplorer(three, recall=recall); view.set(k=1, query=query); view"
    )
    missed = notebook.value("len(view.missed)")
    assert missed > 6
    notebook.until(lambda: notebook.canvas("Missed").text_content().count("✓") == missed)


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
        "tk.widgets.Lab(videos, folder='unused')",
    ],
)
def test_rerunning_a_cell_leaks_no_widgets(notebook, cell):
    count = "len(__import__('ipywidgets').widgets.widget._instances)"
    notebook.run(f"import typecv_tk as tk\ntk.init()\n{cell}")
    expect(notebook.output.locator(".tk-view").first).to_be_visible()
    assert notebook.value(count) > 10
    notebook.run("pass")
    assert notebook.value(count) == 0
