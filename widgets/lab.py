"""Choose footage, run the reconstruction, watch it grow, and export it."""

import asyncio
import contextlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets

from typecv_tk import checks, samples
from typecv_tk.errors import DeviceError
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.runtime import init
from typecv_tk.sfm.ingest.inputs import content_id_of, find_inputs
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.reconstruction import Reconstruction, load
from typecv_tk.sfm.results.maps import Map
from typecv_tk.widgets import lab_settings, palette
from typecv_tk.widgets.component_viewer import ComponentViewer
from typecv_tk.widgets.files import PathField, Upload, unused_path
from typecv_tk.widgets.job import CancelButton, Job
from typecv_tk.widgets.lab_inputs import InputList
from typecv_tk.widgets.lab_plan import Plan
from typecv_tk.widgets.lab_work import Work
from typecv_tk.widgets.parts import Notes, Tag, Tags, Toolbar, set_class
from typecv_tk.widgets.view import View

SAMPLE_SETS = {
    "Rock: three passes": ("orbit", "ascent", "lateral"),
    "Rock and an unrelated tower": ("orbit", "ascent", "lateral", "tower"),
    "Tower: one pass": ("tower",),
}
_POLL_S = 0.1
_MAX_UNDRAWN_MAPS = 4  # one is drawn at each poll; any older are skipped
_USER_ERRORS = (OSError, ValueError, DeviceError)


class Lab(View):
    """The whole job without code. `settings` are those of `tk.reconstruct`.

    Work runs in the background. `wait()` returns the `result`, or raises what went wrong. Once
    there is a result, a run repeats only the stages that a change affects, and adds new inputs.

    All is saved in `folder` as it goes. A lab opens with the latest work there; if it is given
    `inputs`, with the latest that has just those.
    """

    _job: Job | None = None
    _upload: Upload | None = None

    def __init__(
        self,
        inputs: PathLike | Iterable[PathLike] = (),
        *,
        folder: PathLike = "typecv-lab",
        **settings: Any,
    ):
        found = find_inputs(inputs) if inputs else []
        self._given = Options().changed(settings, found)
        self.folder = Path(os.path.normpath(as_path("folder", folder).absolute()))
        super().__init__()
        self.result: Reconstruction | None = None
        self.viewer = ComponentViewer(None)
        self._growing: deque[Map] = deque(maxlen=_MAX_UNDRAWN_MAPS)
        self._error: BaseException | None = None
        self._on_done: Callable[[Any], None] | None = None
        self._running: Plan | None = None  # that which the job is carrying out
        self._run_again = False
        self._lay_out()

        wanted = [item.id for item in found]
        fitting = (
            work
            for work in Work.all_in(self.folder)
            if not found or [entry.input.id for entry in work.plan.entries] == wanted
        )
        work = next(fitting, None) or Work(self.folder)
        options = replace(work.plan.options, **{n: getattr(self._given, n) for n in settings})
        self._open(work, options)
        with self.quietly():
            self._inputs.add(found, self._given)
        self._show_state()

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def add(self, inputs: PathLike | Iterable[PathLike]) -> None:
        """Add videos, photos, or folders of either. The map stays until the next run."""
        with self.quietly():
            self._inputs.add(find_inputs(inputs), self._given)
        self._error = None
        self._status.show()
        self._keep()

    def run(self) -> None:
        """Start the reconstruction, in place of any that is running, and return at once."""
        if self._job:
            if self._running:  # an export is left to finish
                self.cancel()
            self._run_again = True
            return
        if not self._inputs.rows:
            raise ValueError("the lab has no inputs: add a video, or choose a sample set")
        self._keep()
        for row in self._inputs.rows:
            row.check()
        plan, made, earlier, work = self._plan, self._made, self.result, self._work

        def reconstruct(job: Job) -> tuple[Reconstruction, Path | OSError]:
            result = plan.carry_out(made, earlier, job.progress, self._growing.append)
            job.state = "saving", 0, 1
            try:
                return result, work.store(result)
            except OSError as error:
                return result, error

        self._running = plan
        self._start("starting", reconstruct, lambda outcome: self._take(plan, *outcome))

    def export(self, folder: PathLike, *, replace: bool = False) -> None:
        """Start `result.export(folder)`, and return at once.

        An export of other inputs raises `FileExistsError`, unless you say to `replace` it.
        """
        if self._job or not (result := self.result):
            raise ValueError("there is nothing to export yet: run() and wait() first")
        if not str(folder).strip():
            raise ValueError("folder is empty: give the name of a folder")
        target = as_path("folder", folder)
        if not checks.flag("replace", replace) and _holds_other_inputs(target, result):
            self._replace.layout.display = None
            raise FileExistsError(
                f"{target} holds an export of other inputs: replace it, or choose another folder,"
                f" such as {unused_path(target.absolute()).name}"
            )
        self._replace.layout.display = "none"
        known = {file for source in result.sources for file in source.files}
        files = (file for row in self._inputs.children for file in row.input.files)
        moved = [file for file in files if file not in known and file.exists()]
        self._start(
            "export",
            lambda job: result.export(target, sources=moved or None, progress=job.progress),
            lambda written: self._status.show(Tag(f"exported to {written}", palette.GOOD)),
        )

    def cancel(self) -> None:
        """Stop the work at its next step."""
        self._run_again = False
        if self._job:
            self._job.cancel()
            self._status.show(Tag("cancelling", palette.WARNING))

    def wait(self) -> Reconstruction | None:
        """Block until the work has ended, and raise its error. An interrupt cancels the work."""
        self._cancel.is_waiting = True
        try:
            while self._job:
                self._job.has_ended(_POLL_S)
                self._poll()
        except KeyboardInterrupt:
            self.cancel()
            raise KeyboardInterrupt("the lab's work was cancelled") from None
        finally:
            self._cancel.is_waiting = False
        if error := self._error:
            self._error = None
            raise error
        return self.result

    def refresh(self) -> None:
        """A change of settings is carried out at once. Other inputs wait for Run."""
        if self._is_quiet:
            return
        self._keep()
        if self._running:
            is_due = "settings" in self._plan.changes_since(self._running)
        else:
            is_due = bool(self.result) and self._plan.changes_since(self._made) == ["settings"]
        if is_due:
            self._guarded(self.run)()

    def close(self) -> None:
        if self._job:
            self._job.cancel()
        if self._upload:
            self._upload.discard()
        self._job = None
        super().close()

    @property
    def _plan(self) -> Plan:
        entries = tuple(row.entry for row in self._inputs.rows)
        return Plan(entries, replace(self._options, **self.settings))

    def _lay_out(self) -> None:
        self.add_class("tk-lab")
        self._inputs = InputList(self.folder / "masks", self.refresh)
        self._status, self._warnings = Tags(), Notes()
        self._bar = ipywidgets.FloatProgress(max=1)
        self._unsaved: list[Tag] = []
        self._cards = [
            self._button(title, partial(self._load_samples, names), icon="film").add_class(
                "tk-card"
            )
            for title, names in SAMPLE_SETS.items()
        ]
        self._new = self._button("New", lambda: self._switch(Work(self.folder)), icon="file")
        self._earlier = ipywidgets.Dropdown().add_class("tk-earlier")
        self._earlier.observe(self._earlier_chosen, "index")
        self._path = PathField(self._guarded(self._add_typed))
        add = self._button("Add", self._add_typed, icon="plus")
        self._upload = Upload(self._guarded(self.add), self._fail)

        controls = {name: self.control(name, c) for name, c in lab_settings.setting_controls()}
        everyday = [controls.pop(name) for name in lab_settings.EVERYDAY]
        expert = Toolbar(*controls.values()).add_class("tk-settings")
        expert.layout.display = "none"
        fold = ipywidgets.ToggleButton(description="Expert settings", icon="sliders")
        fold.observe(
            lambda c: setattr(expert.layout, "display", None if c.new else "none"), "value"
        )

        target = ipywidgets.Text("export", description="Folder", layout={"width": "170px"})
        self._run = self._button("Run", self.run, icon="play", button_style="primary")
        self._cancel = CancelButton(self.cancel)
        self._export = self._button("Export", lambda: self.export(target.value), icon="download")
        self._replace = self._button(
            "Replace it", lambda: self.export(target.value, replace=True), button_style="danger"
        )
        self._replace.layout.display = "none"
        target.observe(lambda _: setattr(self._replace.layout, "display", "none"), "value")
        actions = self._run, self._cancel, self._status, self._replace, self._bar, target
        self.arrange(
            Toolbar(*self._cards, self._earlier, self._new).add_class("tk-buttons"),
            Toolbar(self._path, add, self._upload).add_class("tk-buttons"),
            self._inputs,
            Toolbar(*everyday, fold),
            expert,
            Toolbar(*actions, self._export).add_class("tk-buttons"),
            self._warnings,
            self.viewer,
        )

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

    def _add_typed(self) -> None:
        if not self._path.value.strip():
            raise ValueError("type a path first, or choose Upload")
        self.add(self._path.value.strip().strip('"'))
        self._path.value = ""

    def _load_samples(self, names: tuple[str, ...]) -> None:
        def replace_rows(paths: list[Path]) -> None:
            for row in self._inputs.rows:
                row.set_removed(True)
            self.add(paths)

        def render(job: Job) -> list[Path]:
            paths: list[Path] = []
            for name in names:
                job.progress("rendering samples", len(paths), len(names))
                paths += samples.videos(names=name)
            return paths

        if not self._job:  # the second click of two
            self._start("rendering samples", render, replace_rows)

    def _open(self, work: Work, options: Options) -> None:
        self._work, self._options, self._made, self.result = work, options, Plan(), None
        with self.quietly():
            lab_settings.show_options(self.controls, options)
            self._inputs.fill(work.plan, work.made)
        self._status.show(*[Tag("continued from earlier")] if work.plan.entries else [])
        if work.result_file:
            try:
                self.result, self._made = load(work.result_file), work.made
            except OSError as error:
                self._status.show(Tag(f"{error}: press Run", palette.BAD))
        self.viewer.show(self.result)

    def _switch(self, work: Work) -> None:
        self._open(work, work.plan.options if work.plan.entries else self._given)
        self._show_state()

    def _earlier_chosen(self, change: Any) -> None:
        if change.new and not self._is_quiet:
            self._switch(self._earlier.options[change.new][1])

    def _keep(self) -> None:
        """Save the inputs and settings, and show how they stand to the map."""
        with self._saving():
            self._work.save(self._plan)
        self._show_state()

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        """The lab works on where it cannot write, and says so."""
        try:
            yield
        except OSError as error:
            self._unsaved = [Tag(f"Not all of this work is saved: {error}", palette.BAD)]

    def _take(self, plan: Plan, result: Reconstruction, stored: Path | OSError) -> None:
        self.result, self._made, self._unsaved = result, plan, []
        with self._saving():
            if isinstance(stored, OSError):
                raise stored
            self._work.finished(plan, stored)
        self._inputs.forget_removed(plan)
        self.viewer.show(result)
        seconds = result.record["seconds"]
        stages = ", ".join(f"{stage} {taken:.1f} s" for stage, taken in seconds.items())
        what = "done" if "keyframes" in seconds else f"redone from {next(iter(seconds))}"
        self._status.show(Tag(f"{what} in {sum(seconds.values()):.1f} s", palette.GOOD, stages))

    def _show_state(self) -> None:
        plan, made, is_busy = self._plan, self._made, self.is_busy
        self._inputs.show(self.result, made)
        changes = plan.changes_since(made) if self.result and not self._running else []
        stale = f"The {' and '.join(changes)} differ from those of the map below: press Run."
        self._warnings.show(*self._unsaved, *[Tag(stale, palette.WARNING)] if changes else [])
        for name, value in self.settings.items():
            differs = bool(changes) and value != getattr(made.options, name)
            set_class(self.controls[name], "tk-changed", differs)
        if not plan.entries and not is_busy:
            self._status.show(Tag("choose a sample set, or add your own footage"))

        others = [work for work in Work.all_in(self.folder) if work.file != self._work.file]
        with self.quietly():
            self._earlier.options = [("Earlier work…", None), *((w.title, w) for w in others)]
            self._earlier.index = 0
        for control in (*self._cards, self._new):
            control.disabled = is_busy
        self._earlier.disabled = is_busy or not others
        self._run.disabled = is_busy or not plan.entries
        self._cancel.disabled = not is_busy
        self._export.disabled = is_busy or not (self.result and self.result.maps)
        self._bar.layout.visibility = "visible" if is_busy else "hidden"

    def _start(
        self, stage: str, work: Callable[[Job], Any], on_done: Callable[[Any], None]
    ) -> None:
        init()  # a backend that cannot start raises here, and not on the worker
        self._job, self._on_done, self._error = Job(stage, work), on_done, None
        self._show_state()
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
        """Work that got to its end counts, even if Cancel was pressed on the way."""
        self._job, self._running = None, None
        self._growing.clear()
        if not job.error and self._on_done:
            self._guarded(self._on_done)(job.value)
        elif self.viewer.result is not self.result or not self.result:
            self.viewer.show(self.result)
        self._show_state()
        if isinstance(job.error, CancelledError):
            self._status.show(Tag("cancelled", palette.WARNING))
        elif job.error:
            self._fail(job.error)
            for row in self._inputs.rows:
                row.show_if_named(job.error)
        if self._run_again:
            self._run_again = False
            self._guarded(self.run)()
        else:
            self.update_still()


def _holds_other_inputs(folder: Path, result: Reconstruction) -> bool:
    try:
        exported = json.loads((folder / "record.json").read_bytes())["sources"]
        ids = {content_id_of(source["id"]) for source in exported}
    except (OSError, ValueError, LookupError, TypeError):
        return False  # whatever is there is no export, and `export` leaves it alone
    return ids != {content_id_of(source.id) for source in result.sources}
