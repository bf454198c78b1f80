"""Writing that leaves a file whole or untouched."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block ends well."""
    with tempfile.TemporaryDirectory(dir=path.parent.absolute(), prefix=".writing-") as scratch:
        draft = Path(scratch) / f"draft{path.suffix}"
        yield draft
        draft.replace(path)
