"""Tells whether Taichi was inherited through `fork`, which copies neither its threads nor its GPU.

This is imported with the package, before any fork, so it must not import Taichi.
"""

import os
import sys

_was_started = False
_is_inherited = False


def note_start() -> None:
    """A GPU's driver is of no use in a child even after the program has ended."""
    global _was_started
    _was_started = True


def is_inherited() -> bool:
    return _is_inherited


def _enter_child() -> None:
    global _is_inherited
    runtime = getattr(sys.modules.get("taichi.lang.impl"), "pytaichi", None)
    program = getattr(runtime, "prog", None)
    _is_inherited = _was_started or program is not None
    if program is not None:
        import ctypes

        # Never freed, since at the child's exit it would wait for the parent's threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(program))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_enter_child)
