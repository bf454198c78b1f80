"""Keeps what goes wrong in a decoder a fault of that one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typecv_tk.errors import InputError
from typecv_tk.io.files import unreadable


@contextmanager
def blamed_on(path: Path, reason: str) -> Iterator[None]:
    """Turns any error into an `InputError`: decoders raise all kinds, and list none of them.

    The block must call nothing of the caller's, whose errors are not the file's.
    """
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise unreadable(path, "permission denied") from error
    except MemoryError as error:
        raise unreadable(path, "there is not enough memory to decode it") from error
    except Exception as error:
        raise unreadable(path, reason) from error
