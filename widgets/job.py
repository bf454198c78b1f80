"""Work on a thread of its own, so that the notebook stays responsive."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import anywidget
import traitlets


class Job:
    """Runs `work(job)` at once. It touches no widget: its owner reads its state and draws."""

    def __init__(self, stage: str, work: Callable[["Job"], Any]):
        self.state = stage, 0, 1
        self.value: Any = None
        self.error: BaseException | None = None
        self.is_cancelled = False
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    def progress(self, stage: str, done: int, total: int) -> None:
        """Give this as the work's `progress`: it is where a cancelled job ends."""
        if self.is_cancelled:
            raise CancelledError
        self.state = stage, done, total

    def cancel(self) -> None:
        self.is_cancelled = True

    def has_ended(self, wait_s: float = 0) -> bool:
        self._thread.join(wait_s)
        return not self._thread.is_alive()

    def _run(self, work: Callable[["Job"], Any]) -> None:
        try:
            self.value = work(self)
        except BaseException as error:  # handed to the owner, on the notebook's thread
            self.error = error


class CancelButton(anywidget.AnyWidget):
    """While a cell `is_waiting` the kernel hears no widget, so a click interrupts that cell."""

    _esm = Path(__file__).with_name("cancel.js").read_text(encoding="utf-8")
    disabled = traitlets.Bool(True).tag(sync=True)
    is_waiting = traitlets.Bool(False).tag(sync=True)

    def __init__(self, on_click: Callable[[], None]):
        super().__init__()
        self.add_class("tk-cancel")
        self.on_msg(lambda *_: on_click())
