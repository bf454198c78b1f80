"""Coloured points and meshes as binary PLY."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

_TYPE_NAMES = {"<f4": "float", "<f8": "double", "u1": "uchar"}
# How far rounding may move a point: in the points' own units, and as a share of their spread.
_MAX_ROUNDING, _MAX_ROUNDING_SHARE = 1e-4, 1e-5
_ROWS_AT_ONCE = 1 << 16


def write_points(
    path: Path, points: np.ndarray, colors: np.ndarray, normals: np.ndarray | None = None
) -> None:
    """Write points (N, 3) with RGB bytes (N, 3), and with normals (N, 3) if there are any.

    Positions are floats, which every reader takes, unless they need doubles.
    """
    with path.open("wb") as file:
        file.writelines(_parts(points, colors, normals))


def points_ply(points: np.ndarray, colors: np.ndarray) -> bytes:
    """What `write_points` writes."""
    return b"".join(_parts(points, colors))


def write_mesh(path: Path, vertices: np.ndarray, colors: np.ndarray, faces: np.ndarray) -> None:
    """Write coloured vertices as `write_points` does, and triangles (F, 3) of their indices."""
    with path.open("wb") as file:
        file.writelines(_parts(vertices, colors, faces=faces))


def _parts(
    points: np.ndarray,
    colors: np.ndarray,
    normals: np.ndarray | None = None,
    faces: np.ndarray | None = None,
) -> Iterator[bytes]:
    groups = [
        (("x", "y", "z"), "<f4" if _fit_floats(points) else "<f8", points),
        *([] if normals is None else [(("nx", "ny", "nz"), "<f4", normals)]),
        (("red", "green", "blue"), "u1", colors),
    ]
    properties = [(name, kind) for names, kind, _ in groups for name in names]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(points)}",
        *(f"property {_TYPE_NAMES[kind]} {name}" for name, kind in properties),
    ]
    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    yield "\n".join([*header, "end_header\n"]).encode()
    yield from _rows([c for *_, values in groups for c in values.T], [k for _, k in properties])
    if faces is not None:
        yield from _rows([np.broadcast_to(3, len(faces)), *faces.T], ["u1", "<i4", "<i4", "<i4"])


def _rows(columns: list[np.ndarray], kinds: list[str]) -> Iterator[bytes]:
    for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
        some = [column[first : first + _ROWS_AT_ONCE] for column in columns]
        yield np.rec.fromarrays(some, np.dtype(",".join(kinds))).tobytes()


def _fit_floats(points: np.ndarray) -> bool:
    if not len(points):
        return True
    allowed = min(_MAX_ROUNDING, _MAX_ROUNDING_SHARE * points.std(axis=0).max())
    return bool(np.abs(points.astype(np.float32) - points).max() <= allowed)
