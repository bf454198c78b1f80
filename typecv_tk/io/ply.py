"""Coloured points as binary PLY."""

from pathlib import Path

import numpy as np

_HEADER = """\
ply
format binary_little_endian 1.0
element vertex {count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
end_header
"""


def write_points(path: Path, points: np.ndarray, colors: np.ndarray) -> None:
    """Write points (N, 3) with RGB bytes (N, 3)."""
    vertices = np.empty(len(points), [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    vertices["xyz"], vertices["rgb"] = points, colors
    path.write_bytes(_HEADER.format(count=len(points)).encode() + vertices.tobytes())
