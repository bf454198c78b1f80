"""Choose footage, run the reconstruction, watch it grow, and export it."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets

from typecv_tk import samples
from typecv_tk.errors import DeviceError
from typecv_tk.features.retrieval import METHODS
from typecv_tk.io.files import PathLike
from typecv_tk.runtime import init
from typecv_tk.sfm.ingest.inputs import with_distinct_labels
from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.sfm.results.maps import Map
from typecv_tk.widgets import lifetime, palette, pipeline
from typecv_tk.widgets.component_viewer import ComponentViewer
from typecv_tk.widgets.files import PathField, Upload
from typecv_tk.widgets.job import Job
from typecv_tk.widgets.lab_row import InputRow
from typecv_tk.widgets.parts import Column, Tag, Tags, Toolbar
from typecv_tk.widgets.view import View

SAMPLE_SETS = {
    "Rock: three passes": ("orbit", "ascent", "lateral"),
    "Rock and an unrelated tower": ("orbit", "ascent", "lateral", "tower"),
    "Tower: one pass": ("tower",),
}
# Label, least and most.
_SLIDERS = {
    "max_keyframes_per_video": ("Keyframes a video", 2, 200),
    "k": ("Similar frames, k", 0, 50),
    "min_edge_inliers": ("Inliers to link", 6, 200),
    "min_pnp_inliers": ("Inliers to place", 4, 100),
}
_FEATURE_COUNTS = {512, 1024, 2048, 4096, 8192}
_POLL_S = 0.1
_MAX_UNDRAWN_MAPS = 4  # one is drawn at each poll; any older are skipped
_USER_ERRORS = (OSError, ValueError, DeviceError)


class Lab(View):
    """The whole job without code. `settings` are the keywords of `tk.reconstruct`.

    Work runs in the background. `wait()` returns the `result`, or raises what went wrong. Once
    there is a result, a change of settings repeats only the stages that it affects.
    """

    _job: Job | None = None

    def __init__(self, inputs: PathLike | Iterable[PathLike] = (), **settings: Any):
        found = pipeline.find_inputs(inputs) if inputs else []
        self._given = pipeline.completed(settings, found)
        self._on_done: Callable[[Any], None] | None = None
        super().__init__()
        self.result: Reconstruction | None = None
        self.viewer = ComponentViewer(None)
        self._growing: deque[Map] = deque(maxlen=_MAX_UNDRAWN_MAPS)
        self._error: BaseException | None = None
        self._run_again = False
        self._rows, self._status = Column().add_class("tk-inputs"), Tags()
        self._bar = ipywidgets.FloatProgress(max=1)
        path, folder = PathField(), ipywidgets.Text("export", description="Folder")
        folder.layout.width = "170px"
        self._run = self._button("Run", self.run, icon="play", button_style="primary")
        self._cancel = self._button("Cancel", self.cancel, icon="stop")
        self._export = self._button("Export", lambda: self.export(folder.value), icon="download")
        self._cards = [
            self._button(title, partial(self._load_samples, names), icon="film").add_class(
                "tk-card"
            )
            for title, names in SAMPLE_SETS.items()
        ]
        add = self._button("Add", lambda: self._add_typed(path), icon="plus")
        upload = Upload(self._guarded(self.add), self._fail)
        actions = Toolbar(self._run, self._cancel, self._status, self._bar, folder, self._export)
        self.arrange(
            Toolbar(*self._cards).add_class("tk-buttons"),
            Toolbar(path, add, upload).add_class("tk-buttons"),
            self._rows,
            Toolbar(*self._setting_controls()).add_class("tk-settings"),
            actions.add_class("tk-buttons"),
            self.viewer,
        )
        self._set_rows(list(map(self._row, found)))

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def add(self, inputs: PathLike | Iterable[PathLike]) -> None:
        """Add videos, photos, or folders of either."""
        self._set_rows([*self._rows.children, *map(self._row, pipeline.find_inputs(inputs))])

    def run(self) -> None:
        """Start the reconstruction, in place of any that is running, and return at once."""
        if self._job:
            if self._on_done == self._show_result:  # an export is left to finish
                self.cancel()
            self._run_again = True
            return
        rows, earlier = self._rows.children, self.result
        if not rows:
            raise ValueError("the lab has no inputs: add a video, or choose a sample set")
        self._show_rows(None)
        inputs = [row.input for row in rows]
        settings = self._given | self.settings
        settings["focal_ratio"] = {r.input.id: ratio for r in rows if (ratio := r.focal_ratio())}
        settings["camera"] = {i.id: pipeline.for_input(settings["camera"], i.id) for i in inputs}
        reconstruct = earlier.rerun if earlier else partial(pipeline.reconstruct, inputs)

        def work(job: Job) -> Reconstruction:
            return reconstruct(progress=job.progress, on_growth=self._growing.append, **settings)

        self._start("starting", work, self._show_result)

    def export(self, folder: PathLike) -> None:
        """Start `result.export(folder)`, and return at once."""
        if self._job or not (result := self.result):
            raise ValueError("there is nothing to export yet: run() and wait() first")
        if not str(folder).strip():
            raise ValueError("folder is empty: give the name of a folder")
        self._start(
            "export",
            lambda job: result.export(folder, progress=job.progress),
            lambda written: self._status.show(Tag(f"exported to {written}", palette.GOOD)),
        )

    def cancel(self) -> None:
        """Stop the work at its next step."""
        self._run_again = False
        if self._job:
            self._job.cancel()
            self._status.show(Tag("cancelling", palette.WARNING))

    def wait(self) -> Reconstruction | None:
        """Block until the work has ended. Raises its error, if it had one."""
        while self._job:
            self._job.has_ended(_POLL_S)
            self._poll()
        if error := self._error:
            self._error = None
            raise error
        return self.result

    def refresh(self) -> None:
        if self.result or (self._job and self._on_done == self._show_result):
            self._guarded(self.run)()

    def close(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None
        super().close()

    def _setting_controls(self) -> Iterator[ipywidgets.Widget]:
        for name, (label, least, most) in _SLIDERS.items():
            value = self._given[name]
            slider = ipywidgets.IntSlider(
                value, least, max(most, value), description=label, continuous_update=False
            )
            yield self.control(name, slider)
        counts = sorted(_FEATURE_COUNTS | {self._given["max_features"] or 4096})
        choices = {
            "max_features": ("Features", [("auto", None), *((str(n), n) for n in counts)]),
            "retrieval": ("Retrieval", METHODS),
        }
        for name, (label, values) in choices.items():
            menu = ipywidgets.Dropdown(options=values, description=label)
            menu.index = menu._options_values.index(self._given[name])
            yield self.control(name, menu)

    def _row(self, item: pipeline.Input) -> InputRow:
        focal_ratio = pipeline.for_input(self._given["focal_ratio"], item.id)
        return InputRow(item, focal_ratio, self.refresh, self._remove)

    def _button(self, label: str, action: Callable[[], None], **looks: str) -> ipywidgets.Button:
        button = ipywidgets.Button(description=label, **looks)
        button.on_click(lambda _: self._guarded(action)())
        return button

    def _guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        """An action for a control, which shows the user's mistakes instead of raising them."""

        def guarded(*arguments: Any) -> None:
            try:
                action(*arguments)
            except _USER_ERRORS as error:
                self._fail(error)

        return guarded

    def _fail(self, error: BaseException) -> None:
        self._error = error
        text = str(error) if isinstance(error, _USER_ERRORS) else repr(error)
        self._status.show(Tag(text, palette.BAD))

    def _add_typed(self, path: PathField) -> None:
        if not path.value.strip():
            raise ValueError("type a path first, or choose Upload")
        self.add(path.value.strip().strip('"'))
        path.value = ""

    def _load_samples(self, names: tuple[str, ...]) -> None:
        def replace_rows(paths: list[Path]) -> None:
            self._set_rows([])
            self.add(paths)

        def render(job: Job) -> list[Path]:
            paths: list[Path] = []
            for name in names:
                job.progress("rendering samples", len(paths), len(names))
                paths += samples.videos(names=name)
            return paths

        self._start("rendering samples", render, replace_rows)

    def _remove(self, row: InputRow) -> None:
        self._set_rows([other for other in self._rows.children if other is not row])

    def _set_rows(self, rows: list[InputRow]) -> None:
        """Other inputs make the result, and any work on it, stale."""
        self.cancel()
        gone = [row for row in self._rows.children if row not in rows]
        self._rows.children, self.result, self._error = rows, None, None
        lifetime.close_all(gone)
        for row, item in zip(rows, with_distinct_labels([row.input for row in rows]), strict=True):
            row.input = item
        self.viewer.show(None)
        self._show_rows(None)
        self._status.show(*[] if rows else [Tag("choose a sample set, or add your own footage")])
        self._enable_buttons()

    def _show_rows(self, result: Reconstruction | None) -> None:
        for number, row in enumerate(self._rows.children):
            row.show(number, result.sources[number] if result else None)

    def _show_result(self, result: Reconstruction) -> None:
        is_rerun, seconds = self.result is not None, result.record["seconds"]
        self.result = result
        self._show_rows(result)
        self.viewer.show(result)
        stages = ", ".join(f"{stage} {taken:.1f} s" for stage, taken in seconds.items())
        what = f"redone from {next(iter(seconds))}" if is_rerun else "done"
        self._status.show(Tag(f"{what} in {sum(seconds.values()):.1f} s", palette.GOOD, stages))

    def _start(
        self, stage: str, work: Callable[[Job], Any], on_done: Callable[[Any], None]
    ) -> None:
        init()  # Taichi must start on the notebook's thread
        self._job, self._on_done, self._error = Job(stage, work), on_done, None
        self._enable_buttons()
        self._watch(self._job)

    def _watch(self, job: Job) -> None:
        if job is self._job:
            self._poll()
            # Without an event loop, as in a script, only `wait` draws.
            with contextlib.suppress(RuntimeError):
                asyncio.get_running_loop().call_later(_POLL_S, self._watch, job)

    def _poll(self) -> None:
        job = self._job
        assert job
        if job.has_ended():
            self._end(job)
        elif not job.is_cancelled:
            stage, done, total = job.state
            self._status.show(Tag(f"{stage}…"))
            self._bar.value = done / max(total, 1)
            if self._growing:
                self.viewer.show_growing(self._growing.popleft())

    def _end(self, job: Job) -> None:
        self._job = None
        self._growing.clear()
        if job.is_cancelled or job.error:
            self._show_rows(self.result)
            self.viewer.show(self.result)
        if job.is_cancelled:
            self._status.show(Tag("cancelled", palette.WARNING))
        elif job.error:
            self._fail(job.error)
            for row in self._rows.children:
                row.show_if_named(job.error)
        elif self._on_done:
            self._guarded(self._on_done)(job.value)
        self._enable_buttons()
        if self._run_again:
            self._run_again = False
            self._guarded(self.run)()

    def _enable_buttons(self) -> None:
        for card in self._cards:
            card.disabled = self.is_busy
        self._run.disabled = self.is_busy or not self._rows.children
        self._cancel.disabled = not self.is_busy
        self._export.disabled = self.is_busy or not (self.result and self.result.maps)
        self._bar.layout.visibility = "visible" if self.is_busy else "hidden"
