"""Middlebury's .flo files of dense flow."""

import struct

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import PathLike, as_path, check_file, unreadable

_HEADER, _TAG = struct.Struct("<4sii"), b"PIEH"
_LARGEST_KNOWN, _UNKNOWN = 1e9, 1e10


def read_flo(path: PathLike) -> np.ndarray:
    """The flow as float32 (H, W, 2), rightward and downward; NaN where the file says unknown."""
    path = as_path("path", path)
    check_file(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise unreadable(path, str(error.strerror)) from error
    if len(content) < _HEADER.size or not content.startswith(_TAG):
        raise unreadable(path, "not a .flo file")
    _, width, height = _HEADER.unpack_from(content)
    if min(width, height) < 0 or len(content) != _HEADER.size + 8 * width * height:
        raise unreadable(path, f"its {len(content)} bytes are not those of {width}×{height} pixels")
    flow = np.frombuffer(content, "<f4", offset=_HEADER.size).reshape(height, width, 2)
    return _with_unknown(flow, np.nan)


def write_flo(path: PathLike, flow: ArrayLike) -> None:
    """Write flow (H, W, 2). A pixel with NaN or infinity is marked unknown."""
    values = checks.real_array("flow", flow, finite=False)
    if values.ndim != 3 or values.shape[2] != 2:
        raise ValueError(f"flow has shape {values.shape}: give (H, W, 2)")
    header = _HEADER.pack(_TAG, values.shape[1], values.shape[0])
    with replacing(as_path("path", path)) as draft:
        draft.write_bytes(header + _with_unknown(values, _UNKNOWN).astype("<f4").tobytes())


def _with_unknown(flow: np.ndarray, mark: float) -> np.ndarray:
    known = (np.abs(flow, dtype=np.float64) <= _LARGEST_KNOWN).all(axis=2, keepdims=True)
    return np.where(known, flow, np.float32(mark)).astype(np.float32)
