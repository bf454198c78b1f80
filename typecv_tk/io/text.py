"""Reads a text file, however it was saved."""

from pathlib import Path

import charset_normalizer

from typecv_tk.io.faults import blamed_on
from typecv_tk.io.files import check_file, unreadable


def read_lines(path: Path, max_bytes: int) -> list[str]:
    check_file(path)
    if path.stat().st_size > max_bytes:
        raise unreadable(path, f"over {max_bytes >> 20} MB, too large for a file of its kind")
    with blamed_on(path, "it cannot be read"):
        text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise unreadable(path, "not a text file: save it as UTF-8")
    return str(text).splitlines()
