"""Repairs Taichi's cache of compiled kernels, which it leaves broken for good after a bad exit."""

import contextlib
import struct
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from typecv_tk.kernels.internals.kernel_files import is_whole

_LOCK, _INDEX = "ticache.lock", "ticache.tcb"
_PATIENCE_S, _POLL_S = 5, 0.05
# The index's own length, Taichi's version, and the bytes and number of the kernels.
_INDEX_HEADER = struct.Struct("<Q6sQQ")
# A kernel's key, the key again, its bytes, and two dates.
_INDEX_ENTRY = struct.Struct("<8x65s73xQ16x")


def prepare(config: Any) -> None:
    """Call with a program's options before its first kernel, which opens the cache."""
    folder = Path(config.offline_cache_file_path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        _break_stale_lock(folder)
    except OSError as error:
        if config.offline_cache:
            warnings.warn(
                f"every run compiles its kernels again, since they cannot be kept ({error}):"
                " set TI_OFFLINE_CACHE_FILE_PATH to a folder that you can write to",
                stacklevel=1,
            )
        # Even with nothing to keep, Taichi crashes at exit unless the folder exists.
        config.offline_cache, config.offline_cache_file_path = False, str(Path(__file__).parent)


def forget_damaged_kernels(folder: Path) -> None:
    """Taichi never writes a kernel again that its index lists, even if the file is bad or gone."""
    # If there is no index, or another process is at work on it, a later run will do this.
    with contextlib.suppress(OSError, struct.error):
        index = (folder / _INDEX).read_bytes()
        mended = _without_damaged(index, folder)
        if mended == index:
            return
        (folder / _LOCK).touch(exist_ok=False)
        try:
            if (folder / _INDEX).read_bytes() == index:
                (folder / _INDEX).write_bytes(mended)
        finally:
            (folder / _LOCK).unlink()


def _break_stale_lock(folder: Path) -> None:
    """Taichi's lock is a bare file, which outlives a killed process. A live one soon removes it."""
    deadline = time.monotonic() + _PATIENCE_S
    while (folder / _LOCK).exists():
        if time.monotonic() > deadline:
            (folder / _LOCK).unlink(missing_ok=True)
        time.sleep(_POLL_S)


def _without_damaged(index: bytes, folder: Path) -> bytes:
    version = _INDEX_HEADER.unpack_from(index)[1]
    entries, kernel_bytes = [], 0
    for start in range(_INDEX_HEADER.size, len(index), _INDEX_ENTRY.size):
        key, size = _INDEX_ENTRY.unpack_from(index, start)
        file = folder / f"{key.decode()}.tic" if key.isalnum() else None
        if file and file.exists() and is_whole(file.read_bytes()):
            entries.append(index[start : start + _INDEX_ENTRY.size])
            kernel_bytes += size
    length = _INDEX_HEADER.size + len(entries) * _INDEX_ENTRY.size
    return _INDEX_HEADER.pack(length, version, kernel_bytes, len(entries)) + b"".join(entries)
