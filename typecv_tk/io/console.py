"""Standard streams for a command whose work matters more than what it prints."""

import os
import sys
from contextlib import suppress
from typing import Any


def make_harmless() -> None:
    """From now on, no output fails: neither for its characters nor on a closed or full stream."""
    for name in ("stdout", "stderr"):
        # This takes the closed stream's descriptor, which a file being written might get otherwise.
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: PTH123, SIM115
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, _Harmless(stream))


class _Harmless:
    def __init__(self, stream: Any):
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
