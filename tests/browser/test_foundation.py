"""The canvas, the chart and the base of all views, in a real browser."""

import numpy as np
import pytest

from tests.browser.harness import ODD_NAME
from typecv_tk.widgets import palette

VIEW = f"""
import time, ipywidgets
from typecv_tk.widgets import chart, marks, palette, parts

class Probe(tk.widgets.View):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.image = tk.widgets.Canvas("Image", note={ODD_NAME!r})
        self.plot = tk.widgets.Chart("Plot")
        self.image.show(np.zeros((30, 40), np.uint8))
        self.image.on_press(lambda at: self.image.draw(marks.Dots(at, palette.RED, radius=6)))
        self.plot.axes(chart.Axis("x", 0, 10), chart.Axis("y", 1e-4, 1, log=True))
        self.plot.draw(marks.Dots((5, 1e-2), palette.BLUE, tips=[{ODD_NAME!r}]))
        size = self.control("size", ipywidgets.IntSlider(max=1000))
        tags = parts.Tags(parts.Tag({ODD_NAME!r}, palette.GOOD, {ODD_NAME!r}))
        self.arrange(parts.Toolbar(size), parts.Row(self.image, self.plot), tags)

    def preview(self):
        time.sleep(0.4)
        self.calls.append(("preview", self.settings["size"]))
        return True

    def refresh(self):
        self.calls.append(("refresh", self.settings["size"]))

view = Probe()
view
"""


@pytest.fixture
def probe(notebook):
    notebook.run(VIEW)
    notebook.until(lambda: len(notebook.where("Plot", palette.BLUE)))
    return notebook


def test_a_click_arrives_in_image_coordinates_and_is_drawn_there(probe):
    probe.click("Image", 0.25, 0.5)
    probe.until(lambda: len(probe.where("Image", palette.RED)))
    assert probe.value("view.image.pressed") == pytest.approx((9.5, 14.5), abs=0.15)
    assert probe.where("Image", palette.RED).mean(axis=0) == pytest.approx((0.25, 0.5), abs=0.01)


def test_a_chart_reports_its_own_units_and_names_stay_text(probe):
    probe.hover("Plot", *probe.where("Plot", palette.BLUE).mean(axis=0))
    assert probe.until(lambda: probe.value("view.plot.hovered")) == pytest.approx((5, 0.01), 0.05)
    for selector in (".tk-tip:visible", ".tk-tag", ".tk-caption span"):
        assert probe.output.locator(selector).first.inner_text() == ODD_NAME


def test_a_drag_skips_stale_values_and_ends_with_the_full_work(probe):
    probe.output.locator(".noUi-handle").hover()
    box = probe.output.locator(".noUi-base").bounding_box()
    probe.page.mouse.down()
    probe.page.mouse.move(box["x"] + box["width"] + 5, box["y"], steps=40)
    probe.page.mouse.up()
    probe.until(lambda: ["refresh", 1000] in probe.value("view.calls"))
    assert len(probe.value("view.calls")) < 20


def test_rerunning_a_cell_leaks_no_widgets(probe):
    count = "len(ipywidgets.widgets.widget._instances)"
    with_view = probe.value(count)
    probe.run(VIEW)
    assert probe.value(count) == with_view > 10
    probe.run("pass")
    assert probe.value(count) == 0


def test_a_chart_follows_the_theme(probe):
    def text_brightness():
        pixels = probe.pixels("Plot")[:, :35]
        return np.median(pixels[pixels[..., 3] > 60][:, :3])

    assert text_brightness() < 100
    probe.set_theme("Dark")
    probe.until(lambda: text_brightness() > 180)
    probe.set_theme("Light")
