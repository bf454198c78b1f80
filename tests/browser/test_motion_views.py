"""The views of Lucas–Kanade, used with the pointer."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from typecv_tk.widgets import palette

WORKED_EXAMPLE = "pair = tk.samples.worked_example()\n"
LK = "view = tk.widgets.LKExplorer(pair.image0, pair.image1, point=(40, 40), levels=1); view"
EIGENVALUES = "view = tk.widgets.EigenvalueExplorer(pair.image0, pair.image1); view"
FLOW = """
pair = tk.samples.pair("layers", size=(320, 240))
view = tk.widgets.FlowViewer(pair.image0, pair.image1, true_flow=pair.flow); view
"""
ALIGNMENT = """
image = tk.samples.texture(size=(240, 180))
start, truth = [[1, 0, 76], [0, 1, 44]], [[1, 0, 80], [0, 1, 40]]
template = image[40:140, 80:180]
view = tk.widgets.AlignmentExplorer(template, image, initial=start, true_matrix=truth); view
"""
TRACKS = "view = tk.widgets.TrackViewer(tk.samples.sequence(frame_count=12).frames); view"


def test_the_aperture_problem_shows_on_a_drag(notebook):
    notebook.run(WORKED_EXAMPLE + LK)
    expect(notebook.tag("flow (2.30, −1.40)")).to_be_visible()
    crossing = notebook.pixels("Error surface")

    notebook.drag("Image", (0.25, 0.25), (0.82, 0.5))
    notebook.until(lambda: notebook.value("view.point")[0] >= 130)
    expect(notebook.tag("rejected: edge")).to_be_visible()
    notebook.until(lambda: notebook.where("Image", palette.CYAN)[:, 0].mean() > 0.7)

    def change_down_a_column(surface):
        height, width = surface.shape[:2]
        return np.ptp(surface[height // 8 : 3 * height // 4, width // 3, 1])

    # The bowl has become an upright valley.
    notebook.until(lambda: change_down_a_column(notebook.pixels("Error surface")) < 20)
    assert change_down_a_column(crossing) > 30


def test_stepping_back_brings_the_residual_back(notebook):
    notebook.run(WORKED_EXAMPLE + LK)
    converged = notebook.pixels("Residual")[..., :3].mean()
    notebook.slide("step", 0)
    expect(notebook.note("Error surface")).to_have_text("at (0.00, 0.00)")
    notebook.until(lambda: notebook.pixels("Residual")[..., :3].mean() > 1.5 * converged)

    notebook.output.locator(".widget-play button").first.click()
    expect(notebook.note("Error surface")).to_have_text("at (2.30, −1.40)")


def test_play_at_the_end_starts_from_the_beginning(notebook):
    notebook.run(TRACKS)
    expect(notebook.note("Alive")).to_have_text("frame 11")
    notebook.value("view.controls['frame'].observe((seen := []).append, 'value')")
    notebook.output.locator(".widget-play button").first.click()
    notebook.until(lambda: notebook.value("len(seen) > 2 and seen[-1].new == 11"), 5)
    assert notebook.value("seen[0].new") <= 1


def test_a_wider_window_is_drawn_wider(notebook):
    notebook.run(WORKED_EXAMPLE + LK)
    notebook.slide("window", 1)
    notebook.until(lambda: np.ptp(notebook.where("Image", palette.CYAN)[:, 0]) > 60 / 160)
    assert notebook.value("view.settings['window']") == 63


def test_the_threshold_rejects_points(notebook):
    notebook.run(WORKED_EXAMPLE + EIGENVALUES)
    kept = notebook.until(lambda: notebook.where("Points", palette.GOOD).tolist())
    edges = notebook.where("Points", palette.WARNING)
    assert np.median(kept, axis=0)[0] < 0.4 and np.median(edges[:, 0]) > 0.7

    notebook.hover("Points", 0.85, 0.5)
    expect(notebook.note("Window")).to_contain_text("edge at")
    notebook.slide("min_eigenvalue", 1)
    expect(notebook.tag(re.compile(r"^0 of \d+ kept"))).to_be_visible()
    notebook.until(lambda: len(notebook.where("Points", palette.GOOD)) == 0)

    notebook.click("Eigenvalues", 0.5, 0.7)
    notebook.until(lambda: len(notebook.where("Points", palette.GOOD)) > 0.9 * len(kept))


def test_a_slider_does_not_round_what_python_gave(notebook):
    notebook.run(WORKED_EXAMPLE + EIGENVALUES.replace("1);", "1, min_eigenvalue=0.01234);"))
    notebook.until(lambda: notebook.value("view.controls['min_eigenvalue'].value") != 0.01234)
    assert notebook.value("view.settings['min_eigenvalue']") == 0.01234


def test_dense_flow_previews_and_then_settles(notebook):
    notebook.run(FLOW)
    expect(notebook.note("CLG")).to_contain_text("px mean error")
    before = notebook.value("view.errors")
    notebook.note("Lucas–Kanade").evaluate(
        "note => new MutationObserver(() => (window.notes ??= []).push(note.textContent))"
        ".observe(note, {childList: true})"
    )
    with notebook.repainting("Lucas–Kanade"):
        notebook.slide("lk_window", 1)
    notebook.until(lambda: notebook.value("view.errors['lk']") > 1.5 * before["lk"])
    assert "preview" in notebook.page.evaluate("notes")
    assert notebook.value("view.errors['clg']") == before["clg"]

    with notebook.repainting("CLG"):
        notebook.button("Error").click()
    with notebook.repainting("Along the line"):
        notebook.click("CLG", 0.5, 0.1)


def test_alignment_races_again_from_a_dragged_start(notebook):
    notebook.run(ALIGNMENT)
    expect(notebook.tag(" steps, ")).to_have_count(4)
    expect(notebook.canvas("Inverse compositional")).to_have_text("0% of the contrast left")
    with notebook.repainting("Race"):
        notebook.drag("Image", (0.5, 0.5), (0.58, 0.53))
    notebook.until(lambda: notebook.value("view.initial[0, 2]") > 85)
    expect(notebook.note("Race")).to_contain_text("step")
    outline = notebook.where("Image", palette.PINK)
    assert outline.min(axis=0) == pytest.approx((80 / 240, 40 / 180), abs=0.01)

    notebook.output.locator(".tk-warp select").select_option("homography")
    expect(notebook.tag("Inverse additive: no homographies")).to_be_visible()


def test_a_track_can_be_picked_and_followed(notebook):
    notebook.run(TRACKS)
    first = notebook.value("view.selected")
    with notebook.repainting("First seen"):
        notebook.click("Tracks", 0.7, 0.3)
    x, y = notebook.value("view.result[0].points[view.result[0].ids == view.selected][0]")
    assert notebook.value("view.selected") != first
    assert (x / 320, y / 240) == pytest.approx((0.7, 0.3), abs=0.08)

    with notebook.repainting("Tracks"):
        notebook.slide("frame", 0)
    expect(notebook.note("Alive")).to_have_text("frame 0")


def test_clicked_points_are_plotted_and_saved(notebook, tmp_path):
    notebook.run(TRACKS)
    for count, place in enumerate([(0.3, 0.6), (0.7, 0.3)], start=1):
        notebook.click("Tracks", *place)
        expect(notebook.tag(re.compile(r"^\d: \(.*px"))).to_have_count(count)
    assert notebook.value("view.measured.points[-1, 1].tolist()") == pytest.approx((224, 72), abs=2)
    curve = notebook.until(lambda: notebook.where("Displacement in x", palette.series(1)).tolist())
    assert np.corrcoef(np.transpose(curve))[0, 1] < -0.95  # it rises steadily

    table = tmp_path / "mine.csv"
    table.write_text("precious")
    notebook.output.locator(".widget-text input").fill(str(table))
    notebook.button("Save").click()
    expect(notebook.tag("exists already")).to_be_visible()
    table.unlink()
    notebook.button("Save").click()
    expect(notebook.tag("saved")).to_be_visible()
    assert len(table.read_text().splitlines()) == 1 + 2 * 12

    notebook.button("Remove last").click()
    expect(notebook.tag(re.compile(r"^\d: \(.*px"))).to_have_count(1)


def test_the_step_and_frame_sliders_read_what_is_shown(notebook):
    notebook.run(
        "photo = tk.samples.texture(size=(300, 240))\n"
        "view = tk.widgets.LKExplorer(photo[:-13, 19:], photo[13:, :-19], point=(120, 100)); view"
    )
    readout = notebook.output.locator(".tk-step .widget-readout")
    for share, levels in [(0, 1), (1, 6), (0, 1)]:
        notebook.slide("levels", share)
        expect(notebook.output.locator(".tk-code")).to_contain_text(f"levels={levels}")
        steps = notebook.value("len(view.result.history[0].level)")
        expect(notebook.note("Convergence")).to_have_text(f"step {steps} of {steps}")
        expect(readout).to_have_text(str(steps))
    expect(notebook.tag("Lost: ")).to_contain_text("levels")

    notebook.run(TRACKS.replace(".frames)", ".frames, frame=4)"))
    expect(notebook.note("Alive")).to_have_text("frame 4")
    notebook.page.wait_for_timeout(300)  # for any late answer of the browser
    expect(notebook.output.locator(".tk-frame .widget-readout")).to_have_text("4")
    assert notebook.value("view.settings['frame']") == 4


def test_a_large_photo_shows_progress_and_zooms_to_a_click(notebook):
    notebook.run(
        "photo = np.tile(tk.samples.texture(size=(400, 300)), (3, 3))\n"
        "view = tk.widgets.LKExplorer(photo, np.roll(photo, 2, 1), point=(600, 450)); view"
    )
    notebook.output.locator(".tk-code").evaluate(
        "line => new MutationObserver(() => (window.lines ??= []).push(line.textContent))"
        ".observe(line, {childList: true, subtree: true})"
    )
    notebook.click("Image", 0.25, 0.25)
    notebook.until(lambda: "tracking…" in "".join(notebook.page.evaluate("window.lines ?? []")))
    x, y = notebook.value("view.point")

    expect(notebook.tag(f"point ({x}, {y})")).to_be_visible()
    with notebook.repainting("Image"):
        notebook.output.locator(".tk-zoom select").select_option("16×")
    notebook.click("Image", 0.9, 0.5)
    notebook.until(lambda: notebook.value("view.point") != [x, y])
    assert notebook.value("view.point") == pytest.approx((x + 0.4 * 1200 / 16, y), abs=1.5)


@pytest.mark.parametrize(("theme", "size"), [("Dark", (108, 192)), ("Light", (160, 120))])
def test_the_controls_and_the_main_picture_fit_a_laptop(notebook, theme, size):
    views = {
        "LKExplorer(a, b)": "Image",
        "EigenvalueExplorer(a, b)": "Points",
        "FlowViewer(a, b)": "CLG",
        "AlignmentExplorer(a[30:90, 30:90], b, initial=[[1, 0, 33], [0, 1, 28]])": "Image",
        "TrackViewer([a, b])": "Tracks",
    }
    notebook.set_theme(theme)
    notebook.run(f"pair = tk.samples.pair('shift', size={size}); a, b = pair.image0, pair.image1")
    with notebook.on_a_laptop():
        for view, title in views.items():
            notebook.run(f"tk.widgets.{view}")
            notebook.pixels(title)
            toolbars = notebook.output.locator(".tk-toolbar:visible").all()
            assert all(map(notebook.fits, [notebook.canvas(title), *toolbars])), view
            expect(notebook.output.locator(".tk-code code")).to_contain_text("tk.")
            if title == "Points":
                expect(notebook.tag("λ₂")).to_have_text(re.compile(r"λ₂ \d\.\de-\d\d$"))
