"""A folder that we write again and again, and in which the user may keep files too."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

MANIFEST = ".typecv-files.json"


class OutputFolder:
    """A manifest holds the hash of each file written. Only a file that still has it is ours."""

    def __init__(self, path: Path):
        self._path = path

    def check(self, names: Iterable[str]) -> None:
        """Raise an `OSError` that names the cause if these files cannot be written. Writes none."""
        targets = [self._path / name for name in names]
        for folder in sorted({target.parent for target in targets} | {self._path}):
            existing = next(p for p in (folder, *folder.absolute().parents) if p.exists())
            try:
                tempfile.TemporaryFile(dir=existing).close()
            except OSError as error:
                message = f"cannot write to {folder}: {existing}: {error.strerror}"
                raise type(error)(message) from error
        ours = self._ours()
        for target in targets:
            if target.exists() and target not in ours:
                raise FileExistsError(
                    f"{target} is in the way, and was not written by an export (or has been"
                    " edited since): move it, or choose another folder"
                )

    @contextlib.contextmanager
    def replacing(self, names: Sequence[str]) -> Iterator[Path]:
        """A draft folder to write `names` in. They then replace all that we wrote before."""
        self.check(names)
        self._path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._path, prefix=".writing-") as scratch:
            draft = Path(scratch)
            for name in names:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
            yield draft
            hashes = {name: _hash(draft / name) for name in names}
            (draft / MANIFEST).write_text(json.dumps(hashes, indent=0))
            self._swap(draft, names)

    def _swap(self, draft: Path, names: Sequence[str]) -> None:
        """Only renames, which a failure or an interrupt undoes."""
        old = [file for file in (*self._ours(), self._path / MANIFEST) if file.exists()]
        moves = [(file, draft / f".old-{number}") for number, file in enumerate(old)]
        # The manifest goes first: whatever arrives after it is known to be ours.
        moves += [(draft / name, self._path / name) for name in (MANIFEST, *names)]
        begun = []
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                begun.append((source, target))
                source.replace(target)
        except BaseException:
            for source, target in reversed(begun):
                if not source.exists():
                    target.replace(source)
            raise
        finally:
            for file in (*old, *(self._path / name for name in names)):
                with contextlib.suppress(OSError):  # only empty folders go
                    for folder in file.relative_to(self._path).parents[:-1]:
                        (self._path / folder).rmdir()

    def written(self) -> dict[Path, str]:
        """The files that the manifest lists, each with the hash that it had."""
        try:
            hashes = dict(json.loads((self._path / MANIFEST).read_bytes()))
            return {self._path / name: digest for name, digest in hashes.items()}
        except (OSError, ValueError, TypeError):
            return {}

    def _ours(self) -> set[Path]:
        inside = self._path.resolve()
        return {
            file
            for file, digest in self.written().items()
            if file.is_file() and file.resolve().is_relative_to(inside) and _hash(file) == digest
        }


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
