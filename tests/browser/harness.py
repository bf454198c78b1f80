"""A real JupyterLab on loopback, with one notebook and one kernel, driven through Chromium."""

import base64
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from typecv_tk.widgets import palette

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE_S = 120
ODD_NAME = '<b>a & "b".mp4'
IMPORTS = "import numpy as np\nimport typecv_tk as tk"
LAPTOP = {"width": 1366, "height": 768}
_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--disable-accelerated-2d-canvas",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
}
_NOTEBOOK = "window.jupyterapp?.shell.currentWidget"
_KERNEL = f"{_NOTEBOOK}?.sessionContext?.session?.kernel"
_RUN_CELL = f"""async code => {{
    const notebook = {_NOTEBOOK}.content;
    notebook.activeCellIndex = 0;
    const cell = notebook.activeCell.model;
    cell.sharedModel.setSource(code);
    await jupyterapp.commands.execute("notebook:run-cell");
    return cell.outputs.toJSON().filter(o => o.output_type == "error").flatMap(o => o.traceback);
}}"""
_EVALUATE = f"""async expression => {{
    const request = {{code: "", silent: true, user_expressions: {{expression}}}};
    const reply = await {_NOTEBOOK}.sessionContext.session.kernel.requestExecute(request).done;
    return reply.content.user_expressions.expression;
}}"""
_COLLECT_ERRORS = f"""() => {{
    window.kernelErrors = [];
    {_NOTEBOOK}.sessionContext.iopubMessage.connect((_, {{header, parent_header, content}}) => {{
        if (parent_header.msg_type != "comm_msg") return;
        if (header.msg_type == "error") kernelErrors.push(content.traceback.join("\\n"));
    }});
}}"""


class Notebook:
    """A notebook of one cell, in which `tk` and `np` are imported. `folder` is where it runs."""

    def __init__(self, page, url, folder):
        self.page, self.folder, self._url = page, folder, url
        self.output = page.locator(".jp-Notebook .jp-OutputArea").first
        page.set_default_timeout(PATIENCE_S * 1000)
        self.open()
        self.run(IMPORTS)

    def open(self):
        """Load the page, and wait for its kernel."""
        self.page.goto(self._url)
        self.page.wait_for_function(f"{_KERNEL}?.status == 'idle'")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        self.page.evaluate(_COLLECT_ERRORS)

    def shut_down(self):
        """Save the notebook, and end its kernel."""
        self.page.evaluate(f"{_NOTEBOOK}.context.save()")
        self.page.evaluate(f"{_NOTEBOOK}.sessionContext.shutdown()")

    @contextmanager
    def another(self, name):
        """A second notebook, in a folder, a page and a kernel of its own."""
        _write_notebook(self.folder / name)
        page = self.page.context.new_page()
        page.set_viewport_size(LAPTOP)
        other = Notebook(page, self._url.replace("/tree/", f"/tree/{name}/"), self.folder / name)
        try:
            yield other
        finally:
            other.shut_down()
            page.close()

    @contextmanager
    def on_a_laptop(self):
        before = self.page.viewport_size
        self.page.set_viewport_size(LAPTOP)
        try:
            yield
        finally:
            self.page.set_viewport_size(before)

    def fits(self, locator):
        """Whether the output, down to the end of this part, can be on screen at once."""
        top, part = self.output.bounding_box()["y"], locator.bounding_box()
        room = self.page.locator(".jp-WindowedPanel-outer").bounding_box()["height"]
        return part["y"] + part["height"] - top <= room

    def start(self, code):
        """As `run`, without waiting for the cell to end."""
        self.page.evaluate(f"code => void ({_RUN_CELL})(code)", code)

    def run(self, code):
        """Run the cell with this code, which closes the views that it made before."""
        errors = self.page.evaluate(_RUN_CELL, code)
        assert not errors, "\n".join(errors)

    def value(self, expression):
        """A Python expression's value in the kernel, by way of JSON."""
        as_json = f"__import__('json').dumps({expression}, default=lambda a: a.tolist())"
        reply = self.page.evaluate(_EVALUATE, f"{as_json}.encode().hex()")
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def callback_errors(self):
        """The tracebacks of callbacks that have raised since the last call."""
        return self.page.evaluate("kernelErrors.splice(0)")

    def canvas(self, title):
        """The one with this title, or the 3D viewer's for "Map"."""
        if title == "Map":
            return self.output.locator(".tk-pointer")
        return self.output.get_by_role("img", name=title, exact=True)

    def pixels(self, title):
        """What a canvas shows, as RGBA (H, W, 4)."""
        canvas = self.canvas(title)
        if title == "Map":
            return seen(canvas)
        url = self.until(lambda: canvas.evaluate("c => c.width * c.height && c.toDataURL()"))
        return np.array(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))

    def where(self, title, color):
        """The places (N, 2) where a canvas shows a colour, as shares of its width and height."""
        return places_of(color, self.pixels(title))

    def note(self, title):
        """The text beside a canvas's title."""
        return self.canvas(title).locator("xpath=../..").locator(".tk-caption span")

    def tag(self, text):
        return self.output.locator(".tk-tag:visible", has_text=text)

    def button(self, name):
        return self.output.locator("button", has_text=name)

    @contextmanager
    def repainting(self, title):
        """What the block does must change a canvas."""
        before = self.pixels(title)
        yield
        self.until(lambda: not np.array_equal(self.pixels(title), before))

    def hover(self, title, x, y):
        """Move the pointer to these shares of a canvas's width and height."""
        self.page.mouse.move(*_spot(self.canvas(title), x, y))

    def click(self, title, x, y):
        self.page.mouse.click(*_spot(self.canvas(title), x, y))

    def drag(self, title, start, end):
        self._drag(_spot(self.canvas(title), *start), _spot(self.canvas(title), *end))

    def slide(self, setting, share):
        """Drag the handle of a setting's slider to a share of its track."""
        handle = self.output.locator(f".tk-{setting} .noUi-handle")
        track = self.output.locator(f".tk-{setting} .noUi-base")
        self._drag(_spot(handle, 0.5, 0.5), _spot(track, share, 0.5))

    def until(self, condition, seconds=30):
        """Wait for a function to return something true, and return that."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, self.callback_errors() or "waited in vain"
            self.page.wait_for_timeout(30)
        return value

    def set_theme(self, name):
        """Switch to "Light" or "Dark"."""
        theme = f"JupyterLab {name}"
        command = "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})"
        self.page.evaluate(command, theme)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def screenshot(self, path):
        self.output.locator(".tk-view").first.screenshot(path=path)

    def _drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=6)
        self.page.mouse.up()


def padded(video, size):
    """Lengthen an MP4 file by `size` bytes, in a box that players skip."""
    with video.open("ab") as file:
        file.write(size.to_bytes(4) + b"free" + np.random.default_rng(0).bytes(size - 8))
    return video


def seen(locator):
    """A screenshot as RGBA (H, W, 4)."""
    return np.array(Image.open(io.BytesIO(locator.screenshot())).convert("RGBA"))


def places_of(color, pixels):
    matches = np.abs(pixels - np.array([*palette.rgb(color), 255])).max(axis=2) <= 12
    return (np.argwhere(matches)[:, ::-1] + 0.5) / matches.shape[::-1]


@contextmanager
def open_notebook():
    """Start the server, the browser and the kernel, and stop all three afterwards."""
    expect.set_options(timeout=30_000)
    with tempfile.TemporaryDirectory() as root, _server(Path(root)) as url, sync_playwright() as p:
        browser = p.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        page = browser.new_context(viewport={"width": 1200, "height": 1400}).new_page()
        yield Notebook(page, url, Path(root) / "work")
        browser.close()


def _write_notebook(folder):
    folder.mkdir()
    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell()]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    nbformat.write(notebook, folder / "test.ipynb")


@contextmanager
def _server(root):
    _write_notebook(root / "work")
    for plugin, settings in _SETTINGS.items():
        file = root / f"config/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(settings))

    token = secrets.token_hex()
    folders = {"JUPYTER_CONFIG_DIR": str(root / "config"), "JUPYTER_RUNTIME_DIR": str(root / "run")}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--log-level=ERROR"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
        "--ServerApp.jpserver_extensions=jupyterlab=True",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=root / "work",
        env=os.environ | folders | {"JUPYTER_TOKEN": token},
    )
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not (info := "".join(f.read_text() for f in root.glob("run/jpserver-*.json"))):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.1)
        yield f"{json.loads(info)['url']}doc/tree/test.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait()


def _spot(locator, x, y):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]
