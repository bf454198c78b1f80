"""Keeps a large job's pictures and descriptors in files, from which the system pages them in."""

import contextlib
import mmap
import os
import tempfile
import threading
import weakref

import numpy as np

# So much stays in memory, for all the process's results together.
MEMORY_BYTES = 2**31
# A process may map only so many files, so each holds many arrays.
_FILE_BYTES = 2**28
_ALIGNMENT = 64


class _File:
    """It has no name, and its space is given back when the last of its arrays is dropped."""

    def __init__(self, size: int):
        self._stream = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._stream.close)
        self._stream.truncate(size)
        self._mapped = mmap.mmap(self._stream.fileno(), size, access=mmap.ACCESS_READ)
        self._end, self._process = 0, os.getpid()

    @property
    def free_bytes(self) -> int:
        """0 for a forked process, which would write over its parent's arrays."""
        return len(self._mapped) - self._end if self._process == os.getpid() else 0

    def stored(self, array: np.ndarray) -> np.ndarray:
        # Not through the mapping, where a full disk would be a crash.
        start = self._stream.seek(self._end)
        self._stream.write(np.ascontiguousarray(array).data)
        self._stream.flush()
        self._end += array.nbytes + -array.nbytes % _ALIGNMENT
        return np.frombuffer(self._mapped, array.dtype, array.size, start).reshape(array.shape)


class _Spool:
    def __init__(self) -> None:
        # The collector may release an array while this thread holds the lock.
        self._lock, self._held_bytes = threading.RLock(), 0
        self._file: _File | None = None

    def __call__(self, array: np.ndarray) -> np.ndarray:
        """The array itself while memory has room, and then a read-only copy in a file."""
        with self._lock:
            if array.size and self._held_bytes + array.nbytes > MEMORY_BYTES:
                with contextlib.suppress(OSError):  # without room on the disk, memory must do
                    if self._file is None or self._file.free_bytes < array.nbytes:
                        self._file = _File(max(_FILE_BYTES, array.nbytes))
                    return self._file.stored(array)
            self._count(array.nbytes)
            weakref.finalize(array, self._count, -array.nbytes)
            return array

    def _count(self, size_bytes: int) -> None:
        with self._lock:
            self._held_bytes += size_bytes


spooled = _Spool()
