"""The lab, used without code."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.harness import ODD_NAME, PATIENCE_S, padded
from typecv_tk.widgets import palette

pytestmark = pytest.mark.usefixtures("result")  # for its compiled kernels
_RECORD_VIEW_COUNTS = """stage => {
    window.viewCounts = new Set();
    const record = () => viewCounts.add(stage.innerText.match(/(\\d+) views/)?.[1]);
    new MutationObserver(record).observe(stage, {childList: true, subtree: true});
}"""


def row(notebook, label):
    return notebook.output.locator(".tk-input", has_text=label)


def add(notebook, path):
    notebook.output.locator(".tk-path input").fill(path)
    notebook.button("Add").click()


def finished(notebook, text):
    expect(notebook.tag(text)).to_be_visible(timeout=PATIENCE_S * 1000)


def test_from_files_to_an_export(notebook, footage):
    notebook.run("lab = tk.widgets.Lab(max_features=512); lab")
    expect(notebook.button("Run")).to_be_disabled()
    (notebook.folder / "broken.mp4").write_text("not a video")
    for name in (ODD_NAME, "broken.mp4", "lateral.mp4", "tower.mp4"):
        add(notebook, name)
        expect(row(notebook, name).locator(".tk-tag").first).to_have_text(name)
    row(notebook, "tower.mp4").locator("button").click()
    expect(notebook.output.locator(".tk-input")).to_have_count(3)

    notebook.output.locator(".tk-stage").evaluate(_RECORD_VIEW_COUNTS)
    notebook.button("Run").click()
    finished(notebook, "done in")
    sizes = {int(count) for count in notebook.page.evaluate("[...viewCounts]") if count}
    assert min(sizes) < max(sizes) == notebook.value("len(lab.result.maps[0].views)")
    expect(row(notebook, ODD_NAME)).to_contain_text("component 1")
    expect(row(notebook, "broken.mp4")).to_contain_text("unreadable")
    notebook.until(lambda: len(notebook.where("Map", palette.series(2))) > 10)

    notebook.slide("min_pnp_inliers", 0.2)
    finished(notebook, "redone from mapping")

    notebook.button("Export").click()
    finished(notebook, "exported to")
    assert len(list((notebook.folder / "export/images").iterdir())) == max(sizes)

    moved = footage[1].rename(notebook.folder / "moved")
    notebook.button("Export").click()
    try:
        expect(row(notebook, "lateral.mp4")).not_to_contain_text("component 1")
        expect(row(notebook, ODD_NAME)).to_contain_text("component 1")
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


def test_a_bad_focal_length_shows_in_its_row(notebook):
    notebook.run("lab = tk.widgets.Lab(videos); lab")
    row(notebook, "tower.mp4").locator("input").fill("850")
    notebook.button("Run").click()
    expect(row(notebook, "tower.mp4")).to_contain_text("not pixels")
    expect(row(notebook, "lateral.mp4")).not_to_contain_text("not pixels")
    assert not notebook.value("lab.is_busy")


def test_an_upload_may_exceed_jupyters_message_limit(notebook, footage, tmp_path):
    video = padded(shutil.copy(footage[2], tmp_path / ODD_NAME), 12 * 2**20)
    notebook.run("lab = tk.widgets.Lab(); lab")
    with notebook.page.expect_file_chooser() as chooser:
        notebook.button("Upload").click()
    chooser.value.set_files(video)
    expect(row(notebook, ODD_NAME)).to_be_visible()
    expect(row(notebook, ODD_NAME)).not_to_contain_text("unreadable")
    assert (notebook.folder / "uploads/batch" / ODD_NAME).read_bytes() == video.read_bytes()
