"""Runs the lab's jobs one at a time, and shows their progress and their errors."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import ipywidgets

from typecv_tk.errors import DeviceError, GeometryEstimationError
from typecv_tk.runtime import init
from typecv_tk.widgets import palette
from typecv_tk.widgets.job import CancelButton, Job
from typecv_tk.widgets.parts import Tag, Tags, Toolbar

_POLL_S = 0.1
_USER_ERRORS = (OSError, ValueError, DeviceError, GeometryEstimationError)


class Runner(Toolbar):
    """`on_poll` is called now and then while a job runs, between `on_start` and `on_end`."""

    job: Job | None = None

    def __init__(
        self,
        on_cancel: Callable[[], None],
        on_start: Callable[[], None],
        on_poll: Callable[[], None],
        on_end: Callable[[Job], None],
    ):
        self.error: BaseException | None = None
        self.status, self._bar = Tags(), ipywidgets.FloatProgress(max=1)
        self._cancel = CancelButton(on_cancel)
        self._on_cancel, self._on_start = on_cancel, on_start
        self._on_poll, self._on_end = on_poll, on_end
        super().__init__(self._cancel, self.status, self._bar)
        self.add_class("tk-runner")
        self._set_job(None)

    def start(self, stage: str, work: Callable[[Job], Any], on_done: Callable[[Any], None]) -> None:
        init()  # a backend that cannot start raises here, and not on the worker
        self._on_done, self.error = on_done, None
        self._set_job(job := Job(stage, work))
        self.status.show(Tag(f"{stage}…"))
        self._on_start()
        self._watch_later(job)

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.status.show(Tag("cancelling", palette.WARNING))

    def abandon(self) -> None:
        if self.job:
            self.job.cancel()
        self.job = None

    def wait(self) -> None:
        """Block until no job is left, and raise the last error. An interrupt cancels."""
        self._cancel.is_waiting = True
        try:
            while self.job:
                self.job.has_ended(_POLL_S)
                self._poll(self.job)
        except KeyboardInterrupt:
            self._on_cancel()
            raise KeyboardInterrupt("the lab's work was cancelled") from None
        finally:
            self._cancel.is_waiting = False
        if error := self.error:
            self.error = None
            raise error

    def guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        """An action for a control, which shows the user's mistakes instead of raising them."""

        def guarded(*arguments: Any) -> None:
            try:
                action(*arguments)
            except _USER_ERRORS as error:
                self.fail(error)

        return guarded

    def button(self, label: str, action: Callable[[], None], **looks: str) -> ipywidgets.Button:
        button = ipywidgets.Button(description=label, **looks)
        button.on_click(lambda _: self.guarded(action)())
        return button

    def fail(self, error: BaseException) -> None:
        self.error = error
        text = str(error) if isinstance(error, _USER_ERRORS) else repr(error)
        self.status.show(Tag(text, palette.BAD))

    def _set_job(self, job: Job | None) -> None:
        self.job, self._cancel.disabled, self._bar.value = job, not job, 0
        self._bar.layout.visibility = "visible" if job else "hidden"

    def _watch_later(self, job: Job) -> None:
        def watch() -> None:
            if job is self.job:
                self._poll(job)
                self._watch_later(job)

        # Without an event loop, as in a script, only `wait` draws.
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop().call_later(_POLL_S, watch)

    def _poll(self, job: Job) -> None:
        if job.has_ended():
            self._end(job)
        elif not job.is_cancelled:
            stage, done, total = job.state
            self.status.show(Tag(f"{stage}…"))
            self._bar.value = done / max(total, 1)
            self._on_poll()

    def _end(self, job: Job) -> None:
        """Work that got to its end counts, even if Cancel was pressed on the way."""
        self._set_job(None)
        if isinstance(job.error, CancelledError):
            self.status.show(Tag("cancelled", palette.WARNING))
        elif job.error:
            self.fail(job.error)
        else:
            self.guarded(self._on_done)(job.value)
        self._on_end(job)
