"""The arrays of a saved result. They are checked as they are read, since kernels check no index."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from typecv_tk import lenses, segments
from typecv_tk.camera import are_rotations
from typecv_tk.io.archive import Archive
from typecv_tk.kernels.lenses import columns
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Change
from typecv_tk.sfm.mapping.solution import Finding

# Each array's type and shape. Within a table a word stands for one length; "offsets" has one more.
_MATCHES = {
    "pairs": ("i8", "pairs", 2),
    "offsets": ("i8", "pairs"),
    "features": ("u2", "rows", 2),
}
# Since version 4, a detector of the user's gives descriptors of any length, and of these types.
_DESCRIPTOR_TYPES = ("u1", "?", "f4")
_FLAGS = ("tried", "neighbours", "planar", "pure_rotation", "enough", "consistent", "accepted")
TABLES: dict[str, dict[str, tuple[Any, ...]]] = {
    "keypoints": {
        "offsets": ("i8", "keyframes"),
        "pixels": ("f4", "rows", 2),
        "descriptors": ("u1", "rows", 128),
    },
    "matches": _MATCHES,
    "cameras": {"of_view": ("i8", "keyframes"), "moved": ("i8", "keyframes")},
    "pairs": _MATCHES
    | {"match_counts": ("i8", "pairs"), "parallax_deg": ("f8", "pairs")}
    | {"poses": ("f8", "pairs", 3, 4)}
    | dict.fromkeys(_FLAGS, ("?", "pairs")),
    "maps": {
        "views": ("i8", "views"),
        "poses": ("f8", "views", 3, 4),
        "view_lenses": ("i8", "views"),
        "lenses": ("f8", "lenses", columns.COUNT),
        "motions": ("f8", "views", 6),
        "changes": ("?", "views", len(Change)),
        "sigmas": ("f8", "views", 2),
        "findings": ("?", "views", len(Finding)),
        "points": ("f8", "points", 3),
        "offsets": ("i8", "points"),
        "observed_views": ("i4", "rows"),
        "features": ("u2", "rows"),
        "pixels": ("f4", "rows", 2),
        "errors_px": ("f4", "rows"),
    },
}
# Up to version 2, a lens is a pinhole's six numbers that can only zoom, and no map has a verdict.
_NEWER = ("moved", "motions", "changes", "sigmas", "findings")
_OLD_TABLES = {
    table: {name: form for name, form in forms.items() if name not in _NEWER}
    for table, forms in TABLES.items()
}
_OLD_TABLES["maps"] |= {"lenses": ("f8", "lenses", 6), "zoomed": ("?", "views")}


def flattened(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """By their names in the file."""
    return {
        f"{table}/{name}": values[name].astype(dtype, copy=False)
        for table, values in tables.items()
        for name, (dtype, *_) in TABLES[table.split("/")[0]].items()
        if name != "descriptors"
    } | {"keypoints/descriptors": tables["keypoints"]["descriptors"]}


def read_tables(
    file: Archive, all_views: Views, camera_count: int, map_count: int
) -> dict[str, dict[str, np.ndarray]]:
    """Raises `ValueError` unless they fit together."""
    view_count, is_old = len(all_views), file.document["version"] < 3
    forms = _OLD_TABLES if is_old else TABLES
    sizes = np.array([frame.grey.shape[::-1] for frame in all_views.frames])
    tables = {n: _read(file, n, forms[n], {"keyframes": view_count}) for n in TABLES if n != "maps"}
    tables["cameras"].setdefault("moved", np.zeros(view_count, int))
    counts = np.diff(tables["keypoints"]["offsets"])
    _require(
        "cameras", np.array_equal(np.unique(tables["cameras"]["of_view"]), range(camera_count))
    )
    for name in ("matches", "pairs"):
        pairs, offsets, features = (tables[name][key] for key in _MATCHES)
        _require(name, _are_below(pairs, view_count) and (pairs[:, 0] < pairs[:, 1]).all())
        _require(name, (features < np.repeat(counts[pairs], np.diff(offsets), axis=0)).all())
    for number in range(map_count):
        name = f"maps/{number}"
        found = tables[name] = _read(file, name, forms["maps"], {})
        views, seen_by, rows = found["views"], found["observed_views"], found["lenses"]
        _require(name, len(seen_by) and _are_below(seen_by, len(views)))
        _require(name, _are_below(views, view_count) and (np.diff(views) > 0).all())
        _require(name, np.array_equal(np.unique(found["view_lenses"]), np.arange(len(rows))))
        _require(name, (rows[:, :2] > 0).all() and are_rotations(found["poses"][:, :, :3]))
        _require(name, (found["features"] < counts[views][seen_by]).all())
        _require(name, (np.diff(found["offsets"]) >= 2).all())
        order = segments.owners(found["offsets"]).astype(np.int64) * len(views) + seen_by
        _require(name, (np.diff(order) > 0).all())
        if is_old:
            _upgrade(found, all_views, sizes)
        view_lenses = found["lenses"][found["view_lenses"]]
        _require(name, np.array_equal(view_lenses[:, lenses.SIZE], sizes[views]))
        _require(name, np.isin(view_lenses[:, columns.MODEL], range(len(lenses.NAMES))).all())
    return tables


def _upgrade(found: dict[str, np.ndarray], all_views: Views, sizes: np.ndarray) -> None:
    """Brings a map of version 1 or 2 up to date."""
    views, view_lenses = found["views"], found["view_lenses"]
    found["lenses"] = np.pad(found["lenses"], ((0, 0), (0, columns.COUNT - 6)))
    found["lenses"][view_lenses, lenses.SIZE] = sizes[views]
    found["motions"] = np.zeros((len(views), 6))
    found["changes"] = np.zeros((len(views), len(Change)), bool)
    # A video that jumped to another lens had a camera for each part.
    sources = all_views.sources[views]
    jumps = (np.diff(sources) == 0) & (np.diff(view_lenses) != 0) & all_views.in_video[views[1:]]
    found["changes"][:, Change.ZOOM] = found.pop("zoomed") | np.isin(sources, sources[1:][jumps])


def _read(
    file: Archive, table: str, forms: Mapping[str, tuple[Any, ...]], lengths: dict[str, int]
) -> dict[str, np.ndarray]:
    arrays = {}
    for name, (dtype, *shape) in forms.items():
        array = arrays[name] = file.array(f"{table}/{name}")
        if name == "descriptors" and file.document["options"].get("features"):
            _require(name, array.dtype in _DESCRIPTOR_TYPES and array.shape[-1] > 0)
            dtype, shape = array.dtype, ["rows", array.shape[-1]]
        length = lengths.setdefault(shape[0], len(array)) + (name == "offsets")
        _require(f"{table}/{name}", array.dtype == dtype and array.shape == (length, *shape[1:]))
        _require(f"{table}/{name}", array.dtype.kind != "f" or np.isfinite(array).all())
    if (offsets := arrays.get("offsets")) is not None:
        ends = offsets[[0, -1]].tolist()
        _require(table, ends == [0, lengths["rows"]] and (np.diff(offsets) >= 0).all())
    return arrays


def _are_below(indices: np.ndarray, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _require(name: str, holds: object) -> None:
    if not holds:
        raise ValueError(f"{name} does not fit the rest")
