"""Checks of the paths that readers are given."""

import os
from pathlib import Path
from typing import Any, TypeAlias

from typecv_tk.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(name: str, value: Any) -> Path:
    """The argument `name` as a path, with a leading `~` expanded."""
    if not isinstance(value, str | os.PathLike) or value == "":
        shown = repr(value) if isinstance(value, str) else f"<{type(value).__name__}>"
        raise ValueError(f"{name}={shown}: give a path")
    # Path.expanduser raises on a file that is merely named like "~draft.mp4".
    return Path(os.path.expanduser(value))  # noqa: PTH111


def check_file(path: Path) -> None:
    """Raise `InputError` unless `path` is an ordinary file with something in it."""
    try:
        if not path.exists():
            reason = "no such file"
        elif not path.is_file():
            reason = "a folder, not a file" if path.is_dir() else "not an ordinary file"
        elif path.stat().st_size == 0:
            reason = "the file is empty"
        else:
            return
    except OSError as error:
        reason = str(error.strerror)
    raise unreadable(path, reason)


def unreadable(path: Path, reason: str) -> InputError:
    """The error for a file that cannot be read."""
    return InputError(f"{path}: {reason}")


def reason_of(error: InputError, path: Path) -> str:
    """What an error from `unreadable` says, without the path."""
    return str(error).removeprefix(f"{path}: ")
