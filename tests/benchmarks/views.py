"""How fast the views answer in a real browser: `python -m tests.benchmarks.views [PART...]`.

The parts are sliders, viewer and lab.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import typecv_tk as tk
from tests.browser import harness

# From a key press on a slider's handle to the last canvas that it repaints.
_KEY_TO_PIXELS = """async (handle, [key, title]) => {
    const view = handle.closest(".tk-view");
    const painted = new Promise((resolve, reject) => {
        view.querySelector(`canvas[aria-label="${title}"]`).addEventListener("painted", resolve);
        setTimeout(reject, 10_000, `${title} was not repainted`);
    });
    const start = performance.now();
    handle.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    await painted;
    return performance.now() - start;
}"""
_LAST_CANVASES = {
    "LKExplorer": dict.fromkeys(("window", "levels", "presmooth", "step"), "Convergence"),
    "EigenvalueExplorer": {"min_eigenvalue": "Window", "window": "Error", "presmooth": "Error"},
    "FlowViewer": {"smoothness": "CLG", "lk_window": "Lucas–Kanade"},
}
_LARGE_MAP = """
from dataclasses import replace
small = tk.reconstruct(tk.samples.videos(names="tower"), max_features=512)
(shown,), random, count = small.maps, np.random.default_rng(0), 1_000_000
angles = np.linspace(0, 12, 1000)
poses = [tk.samples.look_at((9 * np.cos(a), 9 * np.sin(a), 1 + a / 2), (0, 0, 2)) for a in angles]
points = random.normal((0, 0, 2), 1.5, (count, 3))
scene = tk.Scene(
    shown.scene.cameras, np.zeros(1000, int), poses, points,
    random.integers(1000, size=3 * count), np.arange(count).repeat(3), np.zeros((3 * count, 2)),
)
large = replace(small, maps=(replace(
    shown, scene=scene, points=points, errors_px=random.random(count),
    colors=random.integers(100, size=(count, 3), dtype="u1"),
    views=tuple(replace(shown.views[0], pose=pose) for pose in poses),
),))
small
"""
# Until WebGL has been given all the points, and has finished drawing them.
_WATCH_POINTS = """() => {
    for (const {prototype} of [WebGLRenderingContext, WebGL2RenderingContext]) {
        const {drawArrays} = prototype;
        prototype.drawArrays = function (mode, first, count) {
            drawArrays.call(this, mode, first, count);
            if (count < 1e6 || window.drawnAt) return;
            this.readPixels(0, 0, 1, 1, this.RGBA, this.UNSIGNED_BYTE, new Uint8Array(4));
            window.drawnAt = performance.now();
        };
    }
}"""


def sliders(notebook):
    notebook.run("pair = tk.samples.pair('rock', size=(640, 480))")
    for view, titles in _LAST_CANVASES.items():
        notebook.run(f"tk.widgets.{view}(pair.image0, pair.image1, true_flow=pair.flow)")
        for setting, title in titles.items():
            handle = notebook.output.locator(f".tk-{setting} .noUi-handle")
            keys = ["ArrowLeft", "ArrowRight"][:: 1 if setting == "step" else -1]
            times_ms = []
            for key in 6 * keys:
                notebook.page.wait_for_timeout(400)
                notebook.value("0")  # the kernel is idle
                times_ms.append(handle.evaluate(_KEY_TO_PIXELS, [key, title]))
            median, worst = np.median(times_ms[2:]), max(times_ms[2:])
            print(f"{view} {setting}: median {median:.0f} ms, worst {worst:.0f} ms")


def viewer(notebook):
    notebook.run(_LARGE_MAP)
    notebook.page.evaluate(_WATCH_POINTS)
    for _ in range(3):
        notebook.run("pass")
        notebook.page.wait_for_timeout(2000)
        start = notebook.page.evaluate("window.drawnAt = null, performance.now()")
        notebook.run("large")
        seconds = (notebook.until(lambda: notebook.page.evaluate("drawnAt")) - start) / 1000
        print(f"a million points and 1,000 cameras, from running the cell: {seconds:.1f} s")


def lab(notebook):
    notebook.run("tk.reconstruct(tk.samples.videos(), max_features=512);")
    notebook.run("lab = tk.widgets.Lab(tk.samples.videos()); lab")
    for stage in ("keyframes", "features", "matching", "verification", "mapping"):
        notebook.button("Run").click()
        notebook.tag(stage).wait_for()
        start = time.perf_counter()
        notebook.button("Cancel").dispatch_event("click")
        notebook.page.wait_for_function("document.body.innerText.includes('cancelled')")
        print(f"Cancel during {stage}: {time.perf_counter() - start:.2f} s")

    notebook.button("Run").click()
    notebook.tag("keyframes").wait_for()
    waits_s, is_busy = [], True
    while is_busy:
        notebook.page.wait_for_timeout(300)
        start = time.perf_counter()
        is_busy = notebook.value("lab.is_busy")
        waits_s.append(time.perf_counter() - start)
    print(f"a cell during a run: median {np.median(waits_s):.2f} s, worst {max(waits_s):.2f} s")

    with tempfile.TemporaryDirectory() as folder:
        video = shutil.copy(tk.samples.videos()[0], Path(folder, "large.mp4"))
        harness.padded(video, 200_000_000)
        start = time.perf_counter()
        notebook.output.locator("input[type=file]").set_input_files(video)
        notebook.tag("large.mp4").wait_for()
        print(f"uploading 200 MB: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sliders, viewer, lab)}
    with harness.open_notebook() as opened:
        for name in sys.argv[1:] or parts:
            parts[name](opened)
