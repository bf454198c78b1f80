"""Choose footage, run the reconstruction, watch it grow, and export it."""

import contextlib
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import ipywidgets

from typecv_tk.io.files import PathLike, as_path
from typecv_tk.sfm.dense.cloud import Dense
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.reconstruction import Reconstruction, load
from typecv_tk.sfm.results.maps import Map
from typecv_tk.widgets import lab_settings, palette
from typecv_tk.widgets.component_viewer import ComponentViewer
from typecv_tk.widgets.dense_drawing import DenseDrawing
from typecv_tk.widgets.job import Job
from typecv_tk.widgets.lab_export import ExportBar, moved
from typecv_tk.widgets.lab_inputs import InputList
from typecv_tk.widgets.lab_picker import Picker
from typecv_tk.widgets.lab_plan import Plan, typed_path
from typecv_tk.widgets.lab_runner import Runner
from typecv_tk.widgets.lab_work import Work
from typecv_tk.widgets.map_edits import Edited
from typecv_tk.widgets.parts import Notes, Tag, Toolbar, reveal, set_class
from typecv_tk.widgets.view import View

_MAX_UNDRAWN_MAPS = 4  # one is drawn at each poll; any older are skipped


class Lab(View):
    """The whole job without code. `settings` are those of `tk.reconstruct`.

    Work runs in the background. `wait()` returns the `result`, or raises what went wrong. Once
    there is a result, a run repeats only the stages that a change affects, and adds new inputs.
    What is scaled or dropped in its `viewer` is so in the result, and stays so through later runs.

    All but a dense map is saved in `folder` as it goes. A lab opens with the latest work there; if
    it is given `inputs`, with the latest that has just those.
    """

    _picker: Picker | None = None

    def __init__(
        self,
        inputs: PathLike | Iterable[PathLike] = (),
        *,
        folder: PathLike = "typecv-lab",
        control_points: PathLike | None = None,
        **settings: Any,
    ):
        found = find_inputs(inputs) if inputs else []
        self._given = Options().changed(settings, found)
        survey = "" if control_points is None else str(as_path("control_points", control_points))
        self.folder = Path(os.path.normpath(as_path("folder", folder).absolute()))
        super().__init__()
        self.viewer = ComponentViewer(None)
        self.viewer.on_edit = self._take_edit
        self._edited: Edited | None = None
        self._growing: deque[Map] = deque(maxlen=_MAX_UNDRAWN_MAPS)
        self._running: Plan | None = None  # that which the job is carrying out
        self._run_again = False
        self._unsaved: list[Tag] = []
        self._lay_out()

        wanted = [item.id for item in found]
        fitting = (
            work
            for work in Work.all_in(self.folder)
            if not found or [entry.input.id for entry in work.plan.entries] == wanted
        )
        work = next(fitting, None) or Work(self.folder)
        options = replace(work.plan.options, **{n: getattr(self._given, n) for n in settings})
        self._open(work, options, survey or work.plan.control_points)
        with self.quietly():
            self._inputs.add(found, self._given)
        self._show_state()

    @property
    def result(self) -> Reconstruction | None:
        return self._edited.result if self._edited else None

    @property
    def dense(self) -> Dense | None:
        """That of the map on show, once `make_dense` has ended."""
        return self.viewer.dense

    @property
    def is_busy(self) -> bool:
        return self._runner.job is not None

    def set(self, **settings: Any) -> None:
        if "control_points" in settings:
            given = settings["control_points"]
            settings["control_points"] = str(as_path("control_points", given)) if given else ""
        super().set(**settings)

    def add(self, inputs: PathLike | Iterable[PathLike]) -> None:
        """Add videos, photos, or folders of either. The map stays until the next run."""
        with self.quietly():
            self._inputs.add(find_inputs(inputs), self._given)
        self._runner.error = None
        self._runner.status.show()
        self._keep()

    def run(self, *, forget_edits: bool = False) -> None:
        """Start the reconstruction, in place of any that is running, and return at once.

        With `forget_edits`, it starts from the beginning, with every view and no size by hand.
        """
        if self.is_busy:
            if forget_edits:
                raise ValueError("the lab is busy: wait() or cancel() first")
            if self._running:  # other work is left to finish
                self.cancel()
            self._run_again = True
            return
        if not self._inputs.rows:
            raise ValueError("the lab has no inputs: add a video, or choose a sample set")
        self._keep()
        for row in self._inputs.rows:
            row.check()
        plan, made, work = self._plan, self._made, self._work
        earlier = None if forget_edits else self._edited

        def reconstruct(job: Job) -> tuple[Edited, Path | OSError]:
            edited = plan.carry_out(made, earlier, job.progress, self._growing.append)
            job.state = "saving", 0, 1
            try:
                return edited, work.store(edited.result)
            except OSError as error:
                return edited, error

        self._running = plan
        self._runner.start("starting", reconstruct, lambda outcome: self._take(plan, *outcome))

    def make_dense(self, edge: int | None = None) -> None:
        """Start `result.dense` for the map on show, and return at once."""
        edited, number = self._finished("make dense"), self.viewer.settings["map"] or 0
        sources = moved(edited.result, self._inputs.files)

        def make(job: Job) -> DenseDrawing:
            dense = edited.result.dense(number, edge, sources=sources, progress=job.progress)
            drawn = DenseDrawing(dense, edited.result)
            drawn.mesh(job.progress)
            return drawn

        def take(drawn: DenseDrawing) -> None:
            self._edited = edited.with_dense(drawn)
            self.viewer.show_edited(self._edited, number)
            words = f"{len(drawn.dense.points):,} dense points, at {drawn.dense.edge} px"
            self._runner.status.show(Tag(words, palette.GOOD))

        self._runner.start("starting", make, take)

    def export(
        self, folder: PathLike, *, frames: int | Literal["all"] | None = None, replace: bool = False
    ) -> None:
        """Start `result.export(folder, frames=frames)`, with any dense maps, and return at once.

        An export of other inputs raises `FileExistsError`, unless you say to `replace` it.
        """
        self._export.start(self._finished("export"), self._inputs.files, folder, frames, replace)

    def cancel(self) -> None:
        """Stop the work at its next step."""
        self._run_again = False
        self._runner.cancel()

    def wait(self) -> Reconstruction | None:
        """Block until the work has ended, and raise its error. An interrupt cancels the work."""
        self._runner.wait()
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
            self._runner.guarded(self.run)()

    def close(self) -> None:
        if self._picker:
            self._runner.abandon()
            self._picker.upload.discard()
        super().close()

    @property
    def _plan(self) -> Plan:
        entries, settings = tuple(row.entry for row in self._inputs.rows), self.settings
        survey = typed_path(settings.pop("control_points"))
        return Plan(entries, replace(self._options, **settings), survey)

    def _lay_out(self) -> None:
        self.add_class("tk-lab")
        self._runner = runner = Runner(
            self.cancel, self._show_state, self._show_growth, self._ended
        )
        self._picker = Picker(runner, self._add_files, self._replace_rows)
        self._inputs, self._warnings = InputList(self.folder / "masks", self.refresh), Notes()
        self._new = runner.button("New", lambda: self._switch(Work(self.folder)), icon="file")
        self._earlier = ipywidgets.Dropdown().add_class("tk-earlier")
        self._earlier.observe(self._earlier_chosen, "index")
        controls = {name: self.control(name, c) for name, c in lab_settings.setting_controls()}
        self._run = runner.button("Run", self.run, icon="play", button_style="primary")
        self._forget = runner.button("Forget edits", lambda: self.run(forget_edits=True))
        self._forget.tooltip = "Run from the beginning, with every view and no size by hand"
        self._dense = runner.button("Dense", self.make_dense, icon="cube")
        self._export = ExportBar(runner, self.export)
        self.arrange(
            Toolbar(*self._picker.cards, self._earlier, self._new).add_class("tk-buttons"),
            self._picker,
            self._inputs,
            *lab_settings.toolbars(controls),
            Toolbar(self._run, self._dense, runner, self._forget, self._export).add_class(
                "tk-buttons"
            ),
            self._warnings,
            self.viewer,
        )

    def _finished(self, action: str) -> Edited:
        if self.is_busy or not self._edited:
            raise ValueError(f"there is nothing to {action} yet: run() and wait() first")
        return self._edited

    def _add_files(self, files: list[Path]) -> None:
        """A text file is of control points, and a flight log only has to lie beside its video."""
        surveys = [file for file in files if file.suffix.lower() in (".txt", ".csv")]
        if footage := [f for f in files if f not in surveys and f.suffix.lower() != ".srt"]:
            self.add(footage)
        if surveys:
            self.set(control_points=surveys[-1])
        if not footage and not surveys:
            raise ValueError(f"{files[0].name} is a flight log: add it together with its video")

    def _replace_rows(self, videos: list[Path]) -> None:
        for row in self._inputs.rows:
            row.set_removed(True)
        self.add(videos)

    def _open(self, work: Work, options: Options, control_points: str) -> None:
        self._work, self._options, self._made, self._edited = work, options, Plan(), None
        with self.quietly():
            lab_settings.show_options(self.controls, options, control_points)
            self._inputs.fill(work.plan, work.made)
        self._runner.status.show(*[Tag("continued from earlier")] if work.plan.entries else [])
        if work.result_file:
            try:
                self._edited, self._made = Edited(load(work.result_file), work.sized), work.made
            except OSError as error:
                self._runner.status.show(Tag(f"{error}: press Run", palette.BAD))
        self.viewer.show_edited(self._edited)

    def _switch(self, work: Work) -> None:
        options = work.plan.options if work.plan.entries else self._given
        self._open(work, options, work.plan.control_points)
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

    def _take(self, plan: Plan, edited: Edited, stored: Path | OSError) -> None:
        self._edited, self._made, self._unsaved = edited, plan, []
        with self._saving():
            if isinstance(stored, OSError):
                raise stored
            self._work.finished(plan, stored, edited.sized)
        self._inputs.forget_removed(plan)
        self.viewer.show_edited(edited)
        seconds = edited.result.record["seconds"]
        stages = ", ".join(f"{stage} {taken:.1f} s" for stage, taken in seconds.items())
        what = "done" if "keyframes" in seconds else f"redone from {next(iter(seconds))}"
        self._runner.status.show(
            Tag(f"{what} in {sum(seconds.values()):.1f} s", palette.GOOD, stages)
        )

    def _take_edit(self, edited: Edited) -> None:
        self._edited, self._unsaved = edited, []
        with self._saving():
            self._work.finished(self._made, self._work.store(edited.result), edited.sized)
        self._runner.status.show()
        self._show_state()
        self.update_still()

    def _show_state(self) -> None:
        assert self._picker
        plan, made, is_busy = self._plan, self._made, self.is_busy
        self._inputs.show(self.result, made)
        changes = plan.changes_since(made) if self.result and not self._running else []
        stale = f"The {' and '.join(changes)} differ from those of the map below: press Run."
        self._warnings.show(*self._unsaved, *[Tag(stale, palette.WARNING)] if changes else [])
        for name, control in self.controls.items():
            set_class(control, "tk-changed", bool(changes) and plan.value(name) != made.value(name))
        if not plan.entries and not is_busy:
            self._runner.status.show(Tag("choose a sample set, or add your own footage"))

        others = [work for work in Work.all_in(self.folder) if work.file != self._work.file]
        with self.quietly():
            self._earlier.options = [("Earlier work…", None), *((w.title, w) for w in others)]
            self._earlier.index = 0
        for control in (*self._picker.cards, self._new, self._forget):
            control.disabled = is_busy
        self._earlier.disabled = is_busy or not others
        self._run.disabled = is_busy or not plan.entries
        has_map = bool(self.result and self.result.maps)
        self._dense.disabled = self._export.button.disabled = is_busy or not has_map
        reveal({self._forget: bool(self._edited and self._edited.is_edited)})
        self.viewer.lock(is_busy)

    def _show_growth(self) -> None:
        if self._growing:
            self.viewer.show_growing(self._growing.popleft())

    def _ended(self, job: Job) -> None:
        self._running = None
        self._growing.clear()
        if self.viewer.edited is not self._edited or not self._edited:
            self.viewer.show_edited(self._edited)
        self._show_state()
        if job.error:
            for row in self._inputs.rows:
                row.show_if_named(job.error)
        if self._run_again:
            self._run_again = False
            self._runner.guarded(self.run)()
        else:
            self.update_still()
