"""The small pieces that views are laid out from. All of them show text as text, never as HTML."""

import asyncio
import html
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import ipywidgets
from PIL import Image

from typecv_tk.widgets import palette, snapshots

# The last letters typed may arrive after the Enter that follows them.
_TYPING_S = 0.2


class Tag(NamedTuple):
    text: str
    color: str | None = None  # of a dot before the text
    tip: str = ""

    def html(self) -> str:
        dot = f'<i style="background: {self.color}"></i>' if self.color else ""
        tip, text = html.escape(self.tip), html.escape(self.text)
        return f'<span class="tk-tag" title="{tip}">{dot}{text}</span>'


def html_of(tags: Iterable[Tag]) -> str:
    return "".join(tag.html() for tag in tags)


class Tags(ipywidgets.HTML):
    """A line of tags: a legend, a status, a few figures."""

    def __init__(self, *tags: Tag):
        super().__init__()
        self.add_class("tk-tags")
        self.show(*tags)

    def show(self, *tags: Tag) -> None:
        self.tags = tags
        self.value = html_of(tags)

    def snapshot(self, width: int) -> Image.Image | None:
        parts = []
        for tag in self.tags:
            parts += [("●", tag.color)] if tag.color else []
            parts.append((f"{tag.text}   ", palette.INK))
        return snapshots.text_line(parts, width) if parts else None


class Notes(Tags):
    """Sentences, one below another. They take no room while there are none."""

    def __init__(self) -> None:
        super().__init__()
        self.add_class("tk-notes")

    def show(self, *tags: Tag) -> None:
        super().show(*tags)
        self.layout.display = None if tags else "none"

    def snapshot(self, width: int) -> Image.Image | None:
        lines: list[Image.Image] = []
        for tag in self.tags:
            for number, text in enumerate(textwrap.wrap(tag.text, width // 7)):
                dot = tag.color if tag.color and number == 0 else palette.PAPER
                lines.append(snapshots.text_line([("●", dot), (text, palette.INK)], width))
        return snapshots.stacked(lines, gap=0) if lines else None


class CodeLine(ipywidgets.HTML):
    """A line of code that one click selects, or word of the work that will change it."""

    def __init__(self) -> None:
        super().__init__()
        self.add_class("tk-code")
        self._code = ""

    def show(self, code: str) -> None:
        self._code = code
        self.value = f'<code title="Click to select">{html.escape(code)}</code>'

    def report(self, stage: str, done: int, total: int) -> None:
        self.value = f'<progress value="{done}" max="{total}"></progress> {html.escape(stage)}…'

    def snapshot(self, width: int) -> Image.Image:
        return snapshots.text_line([(self._code, palette.MUTED)], width)


class Row(ipywidgets.Box):
    """Widgets side by side, sharing the width by their weights; stacked in a narrow cell."""

    def __init__(self, *children: ipywidgets.Widget, weights: Sequence[float] = ()):
        super().__init__(children)
        self.add_class("tk-row")
        self.weights = weights or [1] * len(children)
        for child, weight in zip(children, self.weights, strict=True):
            child.layout.flex = f"{100 * weight / sum(self.weights):g} 1 0"

    def snapshot(self, width: int) -> Image.Image | None:
        unit = (width - snapshots.GAP * (len(self.children) - 1)) / sum(self.weights)
        shares = zip(self.children, self.weights, strict=True)
        return _joined([snapshot_of(child, int(unit * weight)) for child, weight in shares], 0)


class Column(ipywidgets.VBox):
    """Widgets one below another."""

    def __init__(self, *children: ipywidgets.Widget):
        super().__init__(children)
        self.add_class("tk-column")

    def snapshot(self, width: int) -> Image.Image | None:
        return _joined([snapshot_of(child, width) for child in self.children], 1)


class Toolbar(ipywidgets.Box):
    """Controls in a line that wraps."""

    def __init__(self, *children: ipywidgets.Widget):
        super().__init__(children)
        self.add_class("tk-toolbar")


def call_on_enter(field: ipywidgets.Widget, callback: Callable[[], None]) -> None:
    # A text field's only message is that Enter was pressed.
    field.on_msg(lambda *_: asyncio.get_running_loop().call_later(_TYPING_S, callback))


def typed_number(name: str, text: str) -> float | None:
    try:
        return float(text.replace(",", ".")) if text.strip() else None
    except ValueError:
        raise ValueError(f"{name} is {text.strip()!r}: give a number") from None


def reveal(parts: Mapping[Any, bool]) -> None:
    """Show each part, or hide it and free its room."""
    for part, is_visible in parts.items():
        part.layout.display = None if is_visible else "none"


def set_class(widget: ipywidgets.DOMWidget, name: str, is_on: bool) -> None:
    (widget.add_class if is_on else widget.remove_class)(name)


def snapshot_of(widget: Any, width: int) -> Image.Image | None:
    """A widget appears in a view's still picture if it is visible and has `snapshot(width)`."""
    appears = hasattr(widget, "snapshot") and widget.layout.display != "none"
    return widget.snapshot(width) if appears else None


def _joined(pictures: list[Image.Image | None], axis: int) -> Image.Image | None:
    present = [picture for picture in pictures if picture]
    return snapshots.stacked(present, axis=axis) if present else None
