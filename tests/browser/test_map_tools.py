"""Measuring, dropping and dense maps, with the pointer."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.harness import PATIENCE_S, places_of, seen
from tests.browser.test_map_views import DRAWING, on_screen, saved_page
from typecv_tk.widgets import palette

pytestmark = pytest.mark.usefixtures("result")
# A control point with a name that would be markup.
SURVEYED = """
from dataclasses import replace
from typecv_tk.io.earth import Origin
from typecv_tk.geometry.georeference import ControlPoint, Georeference
rock = result.maps[0]
point = ControlPoint("<b>peg</b>", 0.031, 0.052, True, rock.points[0])
known = Georeference("control points", Origin(-33.9, 151.2, 12), np.array([0.031]), 0, 0, (point,))
surveyed = replace(result, maps=(replace(rock, georeference=known), result.maps[1]))
"""


def covered(pixels):
    """The share of the picture that has the sand's and the rock's hues."""
    return (pixels[..., 0].astype(int) - pixels[..., 2] > 25).mean()


def test_two_clicks_and_a_number_scale_the_map_and_a_camera_is_dropped(notebook):
    notebook.run(f"{DRAWING}view = tk.widgets.ComponentViewer(result); view")
    notebook.until(lambda: len(notebook.where("Map", palette.series(0))))
    notebook.button("Measure").click()
    expect(notebook.tag("click a point")).to_be_visible()
    ends = notebook.value("result.maps[0].points[:, 2].argmax().item()"), 5
    spots = on_screen(notebook, notebook.canvas("Map"), f"drawing.points[{list(ends)}]")
    for spot in spots:
        notebook.page.mouse.click(*spot)
    expect(notebook.tag("units apart")).to_be_visible()
    index_of = "(result.maps[0].points == end).all(axis=1).argmax()"
    picked = notebook.value(f"[{index_of} for end in view._ruler.ends]")
    rings = on_screen(notebook, notebook.canvas("Map"), f"drawing.points[{picked}]")
    assert np.abs(rings - spots).max() < 4
    assert len(notebook.where("Map", palette.SELECTED)) > 50

    field = notebook.output.locator(".tk-true input")
    field.fill("2 cm")
    field.press("Enter")
    expect(notebook.tag("give a number")).to_be_visible()
    field.fill("2,5 m")
    notebook.button("Scale the map").click()
    expect(notebook.tag("2.5 m apart")).to_be_visible()
    expect(notebook.canvas("Map").locator("text")).to_have_text("2.5 m")
    a, b = notebook.value(f"view.result.maps[0].points[{picked}]")
    assert np.linalg.norm(np.subtract(a, b)) == pytest.approx(2.5)

    notebook.button("Measure").click()
    expect(notebook.tag("apart")).to_be_hidden()
    count = notebook.value("len(result.maps[0].views)")
    notebook.click("Map", *notebook.where("Map", palette.series(0))[0])
    notebook.button("Drop this camera").click()
    expect(notebook.tag(f"{count - 1} views").first).to_be_visible()
    expect(notebook.output.locator(".tk-code")).to_contain_text("result.without(")
    notebook.button("Take back").click()
    expect(notebook.tag(f"{count} views").first).to_be_visible()


def test_control_points_are_named_on_the_map_and_on_its_page(notebook):
    notebook.run(f"{SURVEYED}view = tk.widgets.ComponentViewer(surveyed); view")
    expect(notebook.canvas("Map").locator("text")).to_have_text("<b>peg</b>")
    expect(notebook.tag("<b>peg</b>: 0.031 m (0.052 m)")).to_be_visible()
    notebook.value("str(view.save_html('surveyed.html'))")
    with saved_page(notebook, "surveyed.html") as page:
        expect(page.locator("#pointer text")).to_have_text("<b>peg</b>")
        expect(page.locator("#figures")).to_contain_text(re.compile(r"grid of \S+ m"))
        page.get_by_role("button", name="alone: tower.mp4").click()
        expect(page.locator("#pointer text")).to_have_count(0)
        expect(page.locator("#residuals")).to_be_hidden()


def test_the_lab_makes_a_dense_map_that_the_viewer_and_its_page_show(notebook):
    for name in ("typecv-lab", "export"):
        shutil.rmtree(notebook.folder / name, ignore_errors=True)
    notebook.run(
        "from typecv_tk.widgets import map_drawing\n"
        "lab = tk.widgets.Lab(videos[1], max_features=512); lab.run(); lab.wait()\n"
        "drawing = map_drawing.draw_map(lab.result.maps[0]); lab"
    )
    expect(notebook.button("mesh")).to_be_hidden()
    sparse = notebook.until(lambda: covered(notebook.pixels("Map")))
    notebook.output.get_by_role("button", name="Dense", exact=False).first.click()
    expect(notebook.tag(re.compile("(compiling|pictures|depth)…"))).to_be_visible()
    notebook.button("Cancel").click()
    expect(notebook.tag("cancelled")).to_be_visible(timeout=PATIENCE_S * 1000)

    notebook.value("lab.make_dense(edge=160)")
    expect(notebook.tag("dense points, at 160 px")).to_be_visible(timeout=PATIENCE_S * 1000)
    notebook.until(lambda: covered(notebook.pixels("Map")) > 2 * sparse)
    notebook.button("mesh").click()
    expect(notebook.tag("triangles")).to_be_visible()
    notebook.until(lambda: covered(notebook.pixels("Map")) > 2 * sparse)
    face = "drawing.frusta[3:4, 1:].mean(axis=1)"
    notebook.page.mouse.click(*on_screen(notebook, notebook.canvas("Map"), face)[0])
    expect(notebook.note("Frame")).to_contain_text(re.compile("depth .* measured in"))
    notebook.until(lambda: len(notebook.where("Frame", "#21918c")) > 100)  # the scale's middle

    notebook.output.locator(".tk-frames input").fill("5")
    notebook.button("Export").click()
    expect(notebook.tag("with the dense cloud and mesh")).to_be_visible(timeout=PATIENCE_S * 1000)
    assert len(list((notebook.folder / "export/images").iterdir())) == 5

    notebook.value("str(lab.viewer.save_html('dense.html'))")
    with saved_page(notebook, "dense.html") as page:
        pointer, shares = page.locator("#pointer"), {}
        expect(page.locator("#figures")).to_contain_text("triangles")
        for form in ("sparse", "dense", "mesh"):
            page.get_by_role("button", name=form).click()
            shares[form] = covered(seen(pointer))
        assert min(shares["dense"], shares["mesh"]) > 2 * shares["sparse"] > 0
        page.mouse.click(*on_screen(notebook, pointer, face)[0])
        expect(page.locator("figcaption")).to_contain_text("depth")
        assert len(places_of("#21918c", seen(page.locator("figure img")))) > 20

    notebook.button("sparse").click()
    expect(notebook.note("Frame")).to_contain_text("focal length")
