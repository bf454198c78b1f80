"""The container of a saved result: a ZIP file of one JSON document, arrays and PNG pictures."""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from typecv_tk.errors import InputError
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import check_file, unreadable
from typecv_tk.io.spool import spooled
from typecv_tk.threads import core_count

DOCUMENT = "typecv.json"
SUFFIX = ".typecv"
# What reading raises for bytes, or for values, that `write_archive` did not write.
_DAMAGE = (
    zipfile.BadZipFile, cv2.error, ValueError, LookupError, TypeError, AttributeError,
    ArithmeticError, EOFError, RuntimeError, OSError,
)  # fmt: skip


def write_archive(
    path: Path,
    document: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    pictures: Mapping[str, np.ndarray | bytes],
) -> None:
    """Leaves `path` as it was unless all goes well, and never replaces a file of another kind.

    A picture given as bytes is a PNG already.
    """
    check_target(path)
    with replacing(path) as draft, draft.open("wb") as stream:
        with zipfile.ZipFile(stream, "w") as archive, _threads() as pool:
            archive.writestr(_member(DOCUMENT), json.dumps(document))
            for name, array in arrays.items():
                with archive.open(_member(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
            for name, png in zip(pictures, pool.map(_encoded, pictures.values()), strict=True):
                archive.writestr(_member(f"{name}.png"), png)
        stream.flush()
        os.fsync(stream.fileno())


def check_target(path: Path) -> None:
    """Raise an `OSError` that names the cause if an archive may not be written here."""
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {path.parent}")
    if not os.access(path.absolute().parent, os.W_OK):
        raise PermissionError(f"cannot save to {path}: permission denied")
    if path.is_dir() or (path.exists() and path.suffix != SUFFIX and not _is_archive(path)):
        raise FileExistsError(f"{path} is not a saved result: choose a name that ends in {SUFFIX}")


class Archive:
    """The members of a file that is open for reading. Each is checked against its CRC."""

    def __init__(self, archive: zipfile.ZipFile):
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise zipfile.BadZipFile("a member is compressed")
        self._archive = archive
        self.document = json.loads(archive.read(DOCUMENT))

    def array(self, name: str) -> np.ndarray:
        """Read-only, since it stays in the bytes that were read."""
        stream = io.BytesIO(content := self._archive.read(f"{name}.npy"))
        np.lib.format.read_magic(stream)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
        values = np.frombuffer(content, dtype, offset=stream.tell())
        return np.ascontiguousarray(values.reshape(shape, order="F" if by_column else "C"))

    def png(self, name: str) -> bytes:
        return self._archive.read(f"{name}.png")

    def pictures(self, names: Sequence[str]) -> list[np.ndarray]:
        with _threads() as pool:
            return list(pool.map(lambda png: spooled(_decoded(png)), map(self.png, names)))


@contextmanager
def reading(path: Path) -> Iterator[Archive]:
    """Whatever goes wrong within the block is taken for damage to the file."""
    check_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            yield Archive(archive)
    except InputError:
        raise
    except PermissionError as error:
        raise unreadable(path, "permission denied") from error
    except _DAMAGE as error:
        raise unreadable(path, f"not a saved result, or a damaged one ({error})") from error


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(core_count())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _member(name: str) -> zipfile.ZipInfo:
    """Undated, so that one result always gives the same bytes."""
    return zipfile.ZipInfo(name)


def _is_archive(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, DOCUMENT).exists()


def _encoded(picture: np.ndarray | bytes) -> bytes:
    if isinstance(picture, bytes):
        return picture
    return cv2.imencode(".png", picture[..., ::-1] if picture.ndim == 3 else picture)[1].tobytes()


def _decoded(png: bytes) -> np.ndarray:
    picture: Any = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_ANYCOLOR)
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB) if picture.ndim == 3 else picture
