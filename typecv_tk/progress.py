"""Shows how far a long call is, and times its stages."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self, TypeAlias

# True shows a bar in a terminal or a notebook; a function is called with (stage, done, total).
Progress: TypeAlias = bool | Callable[[str, int, int], object]
# Tells that so many more units of a stage are done.
Advance: TypeAlias = Callable[[int], None]

# What a full or a closed stream raises. A bar is never worth the work that it shows.
_STREAM_ERRORS = OSError, ValueError

# Shows the running stage under another name, or under its own.
_rename: ContextVar[Callable[[str | None], None] | None] = ContextVar("rename", default=None)


class Reporter:
    """One bar or callback for all the stages of a call. Use it in a `with` block."""

    def __init__(self, progress: Progress):
        if not isinstance(progress, bool) and not callable(progress):
            raise ValueError(
                f"progress={progress!r}: give True, False or a function of (stage, done, total)"
            )
        self.seconds: dict[str, float] = {}
        self._progress = progress
        self._bar: Any = None
        self._bar_name = ""
        self._output: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            with suppress(*_STREAM_ERRORS):
                self._bar.close()
            # In a notebook the bar is a box of widgets, which tqdm leaves open for good.
            if box := getattr(self._bar, "container", None):
                if self._output:  # a saved notebook would show a closed widget as an error
                    self._output.update({}, raw=True)
                styles = [child.style for child in box.children]
                layouts = [widget.layout for widget in (box, *box.children)]
                for widget in (box, *box.children, *styles, *layouts):
                    widget.close()

    @contextmanager
    def stage(self, name: str, total: int) -> Iterator[Advance]:
        """A stage of `total` units. An exception from the callback ends the call."""
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += int(count)
            self._show(name, min(done, total), total)

        start = time.perf_counter()
        advance(0)
        token = _rename.set(lambda other: self._show(other or name, min(done, total), total))
        try:
            yield advance
        finally:
            _rename.reset(token)
        advance(total)
        self.seconds[name] = time.perf_counter() - start

    def _show(self, name: str, done: int, total: int) -> None:
        if callable(self._progress):
            self._progress(name, done, total)
        elif self._progress:
            try:
                self._draw(name, done, total)
            except _STREAM_ERRORS:
                self._progress = False

    def _draw(self, name: str, done: int, total: int) -> None:
        if self._bar is None:
            from tqdm import auto, std

            # None leaves the bar out of a file or a pipe, but would override tqdm's own variable.
            disable = True if sys.stderr is None or os.environ.get("TQDM_DISABLE") else None
            own: dict[str, Any] = {} if auto.notebook_tqdm is std.tqdm else {"display": False}
            self._bar = auto.tqdm(
                desc=name, total=total, leave=False, miniters=0, disable=disable, **own
            )
            if box := getattr(self._bar, "container", None):
                from IPython.display import display

                self._output = display(box, display_id=True)
        elif name != self._bar_name:
            self._bar.set_description_str(name, refresh=False)
            self._bar.reset(total)
        self._bar_name = name
        self._bar.update(done - self._bar.n)


@contextmanager
def compiling() -> Iterator[None]:
    """Shows the running stage, if there is one, as "compiling" for as long as the block takes."""
    rename = _rename.get() or (lambda _: None)
    rename("compiling")
    yield
    rename(None)


def silent(count: int) -> None:
    """An `Advance` for callers that show no progress."""
