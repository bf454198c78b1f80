"""The lab, used without code."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import typecv_tk as tk
from tests.browser.harness import IMPORTS, ODD_NAME, PATIENCE_S, padded, places_of, seen
from typecv_tk.io.video_writer import write_video
from typecv_tk.widgets import palette

pytestmark = pytest.mark.usefixtures("result")  # for its compiled kernels
_RECORD_VIEW_COUNTS = """stage => {
    window.viewCounts = new Set();
    const record = () => viewCounts.add(stage.innerText.match(/(\\d+) views/)?.[1]);
    new MutationObserver(record).observe(stage, {childList: true, subtree: true});
}"""
# After an upload's first piece, loses each large message and closes its connection, until `mend()`.
_BREAK_THE_LINE = """() => {
    const {send} = WebSocket.prototype;
    let count = 0;
    window.mend = () => void (WebSocket.prototype.send = send);
    WebSocket.prototype.send = function (message) {
        message.byteLength > 1e6 && ++count > 1 ? this.close() : send.call(this, message);
    };
}"""


@pytest.fixture(autouse=True)
def _no_earlier_work(notebook):
    for name in ("typecv-lab", "export", "uploads"):
        shutil.rmtree(notebook.folder / name, ignore_errors=True)


@pytest.fixture
def mapped(notebook):
    """The lab of the three videos, after a run."""
    notebook.run("lab = tk.widgets.Lab(videos, max_features=512); lab.run(); lab.wait(); lab")
    finished(notebook, "done in")
    return notebook


def row(notebook, label):
    return notebook.output.locator(".tk-input").filter(
        has=notebook.page.locator(".tk-line .tk-tag", has_text=label)
    )


def add(notebook, path):
    notebook.output.locator(".tk-path input").fill(path)
    notebook.output.locator(".tk-path input").press("Enter")


def enter(row, field, text):
    row.locator(f".tk-{field} input").fill(text)
    row.locator(f".tk-{field} input").press("Enter")


def upload(notebook, video):
    with notebook.page.expect_file_chooser() as chooser:
        notebook.button("Upload").click()
    chooser.value.set_files(video)


def finished(notebook, text):
    expect(notebook.tag(text)).to_be_visible(timeout=PATIENCE_S * 1000)


def test_from_files_to_an_export(notebook, footage):
    notebook.run("lab = tk.widgets.Lab(max_features=512); lab")
    expect(notebook.button("Run")).to_be_disabled()
    (notebook.folder / "broken.mp4").write_text("not a video")
    for name in (ODD_NAME, "broken.mp4", "lateral.mp4", "tower.mp4"):
        add(notebook, name)
        expect(row(notebook, name).locator(".tk-tag").first).to_have_text(name)
    row(notebook, "tower.mp4").locator(".tk-remove").click()
    expect(notebook.tag("tower.mp4 is removed")).to_be_visible()

    notebook.output.locator(".tk-stage").evaluate(_RECORD_VIEW_COUNTS)
    notebook.button("Run").click()
    finished(notebook, "done in")
    sizes = {int(count) for count in notebook.page.evaluate("[...viewCounts]") if count}
    assert min(sizes) < max(sizes) == notebook.value("len(lab.result.maps[0].views)")
    expect(row(notebook, ODD_NAME)).to_contain_text("component 1")
    expect(row(notebook, "broken.mp4")).to_contain_text("unreadable")
    notebook.until(lambda: len(notebook.where("Map", palette.series(2))) > 10)

    expect(notebook.output.locator(".tk-input")).to_have_count(3)
    expect(notebook.tag("Good:")).to_be_visible()

    expect(notebook.output.locator(".tk-min_pnp_inliers")).to_be_hidden()
    notebook.button("Expert settings").click()
    notebook.slide("min_pnp_inliers", 0.2)
    finished(notebook, "redone from mapping")

    notebook.button("Export").click()
    finished(notebook, "exported to")
    assert len(list((notebook.folder / "export/images").iterdir())) == max(sizes)

    moved = footage[1].rename(notebook.folder / "moved.mp4")
    notebook.button("Export").click()
    try:
        expect(row(notebook, "lateral.mp4")).to_contain_text("no longer there")
        add(notebook, "moved.mp4")
        expect(row(notebook, "moved.mp4")).to_contain_text("component 1")
        notebook.button("Export").click()
        finished(notebook, "exported to")
    finally:
        moved.rename(footage[1])


def test_a_run_leaves_the_notebook_free_and_can_be_cancelled(notebook):
    notebook.run("lab = tk.widgets.Lab(); lab")
    notebook.button("Rock and an unrelated tower").click()
    expect(notebook.output.locator(".tk-input")).to_have_count(4, timeout=PATIENCE_S * 1000)
    notebook.button("Run").click()
    expect(notebook.tag(re.compile("keyframes|features"))).to_be_visible()
    assert notebook.value("lab.is_busy")

    notebook.button("Cancel").click()
    finished(notebook, "cancelled")
    expect(notebook.button("Run")).to_be_enabled()
    assert notebook.value("[lab.is_busy, lab.result]") == [False, None]


def test_cancel_works_while_a_cell_waits(notebook):
    notebook.start("lab = tk.widgets.Lab(tk.samples.videos()); display(lab); lab.run(); lab.wait()")
    expect(notebook.tag(re.compile("keyframes|features"))).to_be_visible()
    notebook.button("Cancel").click()
    finished(notebook, "cancelled")
    assert notebook.value("[lab.is_busy, lab.result]") == [False, None]


def test_an_export_that_was_written_is_not_called_cancelled(mapped):
    mapped.value("[lab.export('export'), lab._runner.job.has_ended(60), lab.cancel()]")
    finished(mapped, "exported to")


def test_the_map_outlives_changes_of_the_inputs(mapped):
    mapped.value("globals().update(before=lab.result)")
    with mapped.on_a_laptop():
        mapped.until(lambda: mapped.fits(mapped.canvas("Map")))

    row(mapped, "lateral.mp4").locator(".tk-remove").dblclick(delay=150)
    expect(mapped.tag("The inputs differ")).to_be_visible()
    expect(mapped.tag("is removed")).to_have_count(1)
    mapped.button("Undo").click()
    expect(mapped.tag("The inputs differ")).to_be_hidden()

    mapped.button("Tower: one pass").click()
    expect(mapped.tag("is removed")).to_have_count(2)
    assert mapped.value("lab.result is lab.viewer.result is before")

    mapped.button("Run").click()
    expect(mapped.output.locator(".tk-input")).to_have_count(1, timeout=PATIENCE_S * 1000)
    mapped.output.locator(".tk-earlier select").select_option(index=1)
    expect(row(mapped, "lateral.mp4")).to_contain_text("component 1")
    assert mapped.value("np.array_equal(lab.result.maps[0].points, before.maps[0].points)")


def test_settings_that_differ_from_the_maps_are_marked(mapped):
    mapped.value("[lab.set(max_features=1024), lab.cancel()]")
    expect(mapped.tag("The settings differ")).to_be_visible()
    expect(mapped.output.locator(".tk-changed")).to_have_class(re.compile("tk-max_features"))


def test_a_row_takes_a_focal_length_a_lens_a_trim_and_a_painted_mask(notebook):
    notebook.run("lab = tk.widgets.Lab(videos[1:], max_features=512); lab")
    lateral, tower = row(notebook, "lateral.mp4"), row(notebook, "tower.mp4")
    enter(tower, "focal_mm", "0.85")
    notebook.button("Run").click()
    expect(tower).to_contain_text("35 mm equivalent")
    expect(lateral).not_to_contain_text("35 mm equivalent")
    assert not notebook.value("lab.is_busy")

    enter(tower, "focal_mm", "28")
    tower.locator(".tk-lens select").select_option(label="ordinary")
    lateral.get_by_text("Trim, mask").click()
    enter(lateral, "start_s", "0,5")
    lateral.get_by_text("Paint…").click()
    with notebook.repainting("Mask"):
        notebook.drag("Mask", (0.1, 0.1), (0.6, 0.1))
    notebook.value("0")  # the last position has arrived
    notebook.button("Use this mask").click()
    expect(lateral.locator(".tk-mask input")).to_have_value(re.compile(r"\.png$"))
    notebook.button("Run").click()
    finished(notebook, "done in")

    options, tower_id = notebook.value("[lab.result.record['options'], lab.result.sources[1].id]")
    assert options["focal_ratio"] == {tower_id: pytest.approx(28 / 34.6)}
    assert options["lens"] == {tower_id: "pinhole"}
    assert notebook.value("lab.result.sources[0].keyframes[0].time") == 0.5
    first = "lab.result._stages.views.frames[lab.result.sources[0].keyframes[0].id]"
    used = np.array(notebook.value(f"{first}.mask.pixels()[::36, ::32]"))
    assert not used[1, 2:12].any() and used[1, 14:].all() and used[3:].all()


def test_a_truncated_video_says_so(notebook, footage):
    whole = tk.read_frames(footage[2])
    cut = write_video(notebook.folder / "cut.mkv", whole, fps=8)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 9 // 10])
    notebook.run("lab = tk.widgets.Lab('cut.mkv', max_features=512); lab")
    expect(notebook.tag("truncated")).to_be_visible()
    notebook.button("Run").click()
    finished(notebook, "done in")
    expect(row(notebook, "cut.mkv")).to_contain_text(re.compile("read in part.*truncated"))


def test_a_large_upload_survives_a_dropped_connection(notebook, footage, tmp_path):
    video = padded(shutil.copy(footage[2], tmp_path / ODD_NAME), 12 * 2**20)
    notebook.run("lab = tk.widgets.Lab(); lab")
    notebook.page.evaluate(_BREAK_THE_LINE)
    upload(notebook, video)
    expect(notebook.button("Retrying at 25%")).to_be_visible()
    notebook.page.evaluate("mend()")
    expect(row(notebook, ODD_NAME)).to_be_visible()
    expect(notebook.button("Upload…")).to_be_enabled()
    assert (notebook.folder / "uploads/batch" / ODD_NAME).read_bytes() == video.read_bytes()


def test_a_stopped_upload_leaves_nothing(notebook, footage, tmp_path):
    video = padded(shutil.copy(footage[2], tmp_path / "large.mp4"), 12 * 2**20)
    notebook.run("lab = tk.widgets.Lab(); lab")
    notebook.page.evaluate(_BREAK_THE_LINE)
    upload(notebook, video)
    notebook.button("25%: click to stop").click()
    notebook.page.evaluate("mend()")
    expect(notebook.button("Upload…")).to_be_visible()
    notebook.until(lambda: not list((notebook.folder / "uploads").iterdir()))


def test_the_next_day_shows_stills_and_the_lab_goes_on(notebook, footage):
    cell = f"{IMPORTS}\nlab = tk.widgets.Lab(); display(lab)\n"
    with notebook.another("night") as night:
        night.run(
            f"{cell}from typecv_tk.progress import Reporter\n"
            "with Reporter(True) as reporter, reporter.stage('work', 1): pass\n"
            "tk.widgets.Figure(tk.widgets.picture('Red', np.full((40, 60, 3), (255, 0, 0), 'u1')))"
        )
        night.output.locator(".tk-max_features select").select_option("512")
        add(night, str(footage[0]))
        night.button("Run").click()
        finished(night, "done in")
        night.button("Export").click()
        finished(night, "exported to")
        stills, images = night.output.locator(".tk-still:visible"), night.folder / "export/images"
        expect(stills).to_have_count(0)
        exported = sorted(images.iterdir())

        night.shut_down()
        night.open()
        expect(night.output.get_by_text("model not found")).to_have_count(2)
        expect(night.output.locator(":text('widget'):visible")).to_have_count(0)
        expect(stills).to_have_count(2)
        assert len(places_of(palette.series(0), seen(stills.first))) > 100  # the map's cameras
        assert len(places_of("#ff0000", seen(stills.last))) > 10_000

        night.run(cell)
        expect(row(night, ODD_NAME)).to_contain_text("alone")
        assert night.value("lab.settings['max_features']") == 512
        night.until(lambda: len(night.where("Map", palette.series(0))))
        night.value("globals().update(first=lab.result._stages.views.frames[0])")
        add(night, str(footage[1]))
        expect(night.tag("The inputs differ")).to_be_visible()
        night.button("Run").click()
        finished(night, "done in")
        expect(row(night, "lateral.mp4")).to_contain_text("component 1")
        assert night.value("first in lab.result._stages.views.frames")  # it was not read again
        night.value("lab.set(min_pnp_inliers=15)")
        finished(night, "redone from mapping")

        night.button("Export").click()
        expect(night.tag("an export of other inputs")).to_be_visible()
        assert sorted(images.iterdir()) == exported
        night.button("Replace it").click()
        finished(night, "exported to")
        assert len(list(images.iterdir())) > len(exported)
        assert len(list(night.folder.glob("typecv-lab/*.typecv"))) == 1
        assert not night.callback_errors()
