"""Writing that leaves a file whole or untouched, and takes turns with other writers."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_LOCK_NAME = re.compile(r"\.writing-[0-9a-f]{16}\.lock")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends well."""
    with scratch_for(path) as scratch:
        draft = scratch / f"draft{path.suffix}"
        yield draft
        draft.replace(path)


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """An empty folder beside `path`. Other writers of `path` wait until the block ends.

    It first clears away what killed writers left there: a lock is free once its holder is dead.
    """
    folder = path.absolute().parent
    for name in filter(_LOCK_NAME.fullmatch, os.listdir(folder)):  # noqa: PTH208 (far quicker)
        with suppress(OSError), _held(folder / name, timeout_s=0):
            pass
    token = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    with _held(folder / f".writing-{token}.lock", timeout_s=-1) as scratch:
        shutil.rmtree(scratch, ignore_errors=True)  # the writer that we waited for may have died
        scratch.mkdir()
        yield scratch


@contextmanager
def _held(lock: Path, timeout_s: float) -> Iterator[Path]:
    """The path of the lock's scratch folder. Both are removed at the end."""
    with FileLock(lock, timeout_s):
        try:
            yield lock.with_suffix("")
        finally:
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            with suppress(OSError):  # Windows removes no open file
                lock.unlink()
