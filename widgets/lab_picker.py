"""The ways into the lab: a sample set, a typed path, an upload."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from typecv_tk import samples
from typecv_tk.widgets.files import PathField, Upload
from typecv_tk.widgets.job import Job
from typecv_tk.widgets.lab_runner import Runner
from typecv_tk.widgets.parts import Toolbar

SAMPLE_SETS = {
    "Rock: three passes": ("orbit", "ascent", "lateral"),
    "Rock and an unrelated tower": ("orbit", "ascent", "lateral", "tower"),
    "Tower: one pass": ("tower",),
}


class Picker(Toolbar):
    """The `cards` of the sample sets are left to the lab to lay out."""

    def __init__(
        self,
        runner: Runner,
        on_files: Callable[[list[Path]], None],
        on_samples: Callable[[list[Path]], None],
    ):
        self._runner, self._on_files, self._on_samples = runner, on_files, on_samples
        self.cards = [
            runner.button(title, partial(self._render, names), icon="film").add_class("tk-card")
            for title, names in SAMPLE_SETS.items()
        ]
        self._path = PathField(runner.guarded(self._add_typed))
        self.upload = Upload(runner.guarded(on_files), runner.fail)
        super().__init__(
            self._path, runner.button("Add", self._add_typed, icon="plus"), self.upload
        )
        self.add_class("tk-buttons")

    def _add_typed(self) -> None:
        if not (typed := self._path.value.strip().strip('"')):
            raise ValueError("type a path first, or choose Upload")
        self._on_files([Path(typed)])
        self._path.value = ""

    def _render(self, names: tuple[str, ...]) -> None:
        def render(job: Job) -> list[Path]:
            paths: list[Path] = []
            for name in names:
                job.progress("rendering samples", len(paths), len(names))
                paths += samples.videos(names=name)
            return paths

        if not self._runner.job:  # the second click of two
            self._runner.start("rendering samples", render, self._on_samples)
