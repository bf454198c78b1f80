"""Arrays that wait on disk, so that memory holds only those in use."""

import tempfile
import threading
from typing import Self

import numpy as np


class Shelf:
    """Numbered arrays in a file without a name, which not even a killed process leaves behind.

    Use it in a `with` block, from any threads.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[int, tuple[int, tuple[int, ...], np.dtype]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __setitem__(self, number: int, array: np.ndarray) -> None:
        with self._lock:
            self._places[number] = self._file.seek(0, 2), array.shape, array.dtype
            self._file.write(np.ascontiguousarray(array).data)

    def __getitem__(self, number: int) -> np.ndarray:
        start, shape, dtype = self._places[number]
        array = np.empty(shape, dtype)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(array.data)
        return array
