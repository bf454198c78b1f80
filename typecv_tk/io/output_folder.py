"""A folder that we write again and again, and in which the user may keep files too."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from typecv_tk import threads
from typecv_tk.io.drafts import scratch_for

MANIFEST = ".typecv-files.json"
_MAX_NAMED = 6


class OutputFolder:
    """A manifest holds the hash of each file written. Only a file that still has it is ours.

    `rivals` are glob patterns of the files that a reader would take in place of ours.
    """

    def __init__(self, path: Path, rivals: Sequence[str] = ()):
        self._path, self._rivals = path, rivals

    def check(self, names: Sequence[str]) -> None:
        """Raise an `OSError` that names the cause if these files cannot be written. Writes none."""
        _check_access(self._path)
        if self._path.exists():
            with scratch_for(self._path / MANIFEST):
                self._check_way(names, self._ours())

    @contextlib.contextmanager
    def replacing(self, names: Sequence[str], keep_rest: bool = False) -> Iterator[Path]:
        """A draft folder to write `names` in. They then replace all that we wrote before, or with
        `keep_rest` only the files of those names.

        Files arrive in this order and leave in the reverse. Other writers wait their turn.
        """
        _check_access(self._path)
        self._path.mkdir(parents=True, exist_ok=True)
        with scratch_for(self._path / MANIFEST) as draft:
            replaced = names if keep_rest else None
            self._check_way(names, self._ours(replaced))
            for name in names:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
            yield draft
            hashes = dict(zip(names, threads.each(_hash, map(draft.joinpath, names)), strict=True))
            kept = self._manifest() if keep_rest else {}
            (draft / MANIFEST).write_text(json.dumps(kept | hashes, indent=0))
            self._swap(draft, names, self._ours(replaced))

    def _check_way(self, names: Sequence[str], ours: Sequence[Path]) -> None:
        targets = {self._path / name for name in names}
        for folder in sorted({target.parent for target in targets}):
            _check_access(folder)
        if strangers := sorted(file for file in targets.difference(ours) if file.exists()):
            raise FileExistsError(
                f"{strangers[0]} is in the way, and was not written by an export (or has been"
                " edited since): move it, or choose another folder"
            )
        found = {file for pattern in self._rivals for file in self._path.glob(pattern)}
        if rivals := sorted(map(str, found.difference(ours))):
            listed = ", ".join(rivals[:_MAX_NAMED] + ["..."] * (len(rivals) > _MAX_NAMED))
            raise FileExistsError(
                f"trainers would read {listed} in place of this export: move what is named out"
                f" of {self._path}, or choose another folder"
            )

    def _swap(self, draft: Path, names: Sequence[str], ours: Sequence[Path]) -> None:
        """Only renames, which a failure or an interrupt undoes."""
        self._check_way(names, ours)  # again, since writing took a while
        old = [file for file in (*reversed(ours), self._path / MANIFEST) if file.exists()]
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
        return {self._path / name: digest for name, digest in self._manifest().items()}

    def _manifest(self) -> dict[str, str]:
        try:
            hashes = dict(json.loads((self._path / MANIFEST).read_bytes()))
            return {name: digest for name, digest in hashes.items() if isinstance(name, str)}
        except (OSError, ValueError, TypeError):
            return {}

    def _ours(self, among: Sequence[str] | None = None) -> list[Path]:
        inside, written = self._path.resolve(), self.written()
        files = written if among is None else [self._path / name for name in among]
        return [
            file
            for file in files
            if file in written
            and file.is_file()
            and file.resolve().is_relative_to(inside)
            and _hash(file) == written[file]
        ]


def _check_access(folder: Path) -> None:
    existing = next(p for p in (folder, *folder.absolute().parents) if p.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise type(error)(f"cannot write to {folder}: {existing}: {error.strerror}") from error


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
