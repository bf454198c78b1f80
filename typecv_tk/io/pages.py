"""Writes an HTML page, whole or not at all."""

import os
from pathlib import Path

from typecv_tk.io.drafts import replacing


def write_page(path: Path, html: str) -> None:
    check_page_target(path)
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")  # a file's name may be no UTF-8


def check_page_target(path: Path) -> None:
    """Raise an `OSError` that names the cause if a page may not be written here."""
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.absolute().parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: permission denied")
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise FileExistsError(f"{path} is not a page: choose a name that ends in .html")
