"""Coloured points as binary PLY."""

from pathlib import Path

import numpy as np

_TYPE_NAMES = {"<f4": "float", "<f8": "double", "u1": "uchar"}
# How far rounding may move a point: in the points' own units, and as a share of their spread.
_MAX_ROUNDING, _MAX_ROUNDING_SHARE = 1e-4, 1e-5


def write_points(
    path: Path, points: np.ndarray, colors: np.ndarray, normals: np.ndarray | None = None
) -> None:
    """Write points (N, 3) with RGB bytes (N, 3), and with normals (N, 3) if there are any.

    Positions are floats, which every reader takes, unless they need doubles.
    """
    groups = [
        (("x", "y", "z"), "<f4" if _fit_floats(points) else "<f8", points),
        *([] if normals is None else [(("nx", "ny", "nz"), "<f4", normals)]),
        (("red", "green", "blue"), "u1", colors),
    ]
    properties = [(name, kind) for names, kind, _ in groups for name in names]
    vertices = np.rec.fromarrays([c for *_, values in groups for c in values.T], properties)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(points)}",
        *(f"property {_TYPE_NAMES[kind]} {name}" for name, kind in properties),
        "end_header\n",
    ]
    path.write_bytes("\n".join(header).encode() + vertices.tobytes())


def _fit_floats(points: np.ndarray) -> bool:
    if not len(points):
        return True
    allowed = min(_MAX_ROUNDING, _MAX_ROUNDING_SHARE * points.std(axis=0).max())
    return bool(np.abs(points.astype(np.float32) - points).max() <= allowed)
