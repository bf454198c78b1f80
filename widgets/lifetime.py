"""Closes widgets, which otherwise live as long as the kernel, with all that they hold."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import ipywidgets
from IPython import get_ipython

_made_by_cell: defaultdict[str, list[ipywidgets.Widget]] = defaultdict(list)


def close_all(*roots: Any) -> None:
    """Close widgets and every widget in their attributes: children, layouts, styles, scenes."""
    for widget in list(_reachable(roots, set())):
        ipywidgets.Widget.close(widget)


def close_on_rerun(widget: ipywidgets.Widget) -> None:
    """Close a widget when the cell that is running now runs again, or has been deleted."""
    if cell := _running_cell():
        _watch_cells()
        _made_by_cell[cell].append(widget)


def _reachable(value: Any, seen: set[int]) -> Iterator[ipywidgets.Widget]:
    if isinstance(value, ipywidgets.Widget):
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            yield from _reachable(vars(value), seen)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _reachable(item, seen)


def _request() -> dict[str, Any]:
    kernel = getattr(get_ipython(), "kernel", None)
    return {"metadata": {}, "content": {}} | (kernel.get_parent() if kernel else {})


def _running_cell() -> str | None:
    """Its id; or its code, where the front end sends no ids."""
    request = _request()
    return request["metadata"].get("cellId") or request["content"].get("code")


@functools.cache
def _watch_cells() -> None:
    get_ipython().events.register("pre_run_cell", _close_stale)


def _close_stale(_info: Any) -> None:
    for cell in [_running_cell(), *_request()["metadata"].get("deletedCells", ())]:
        for widget in _made_by_cell.pop(cell or "", ()):
            widget.close()
