"""OpenDroneMap's list of ground control points. No error quotes a coordinate."""

import re
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from typecv_tk.errors import InputError
from typecv_tk.io.earth import System
from typecv_tk.io.files import unreadable
from typecv_tk.io.text import read_lines
from typecv_tk.results import result

MAX_LIST_BYTES = 2**22
MAX_POINTS = 1000
# Rows that give one name places further apart than this contradict each other.
SAME_PLACE_DEG, SAME_HEIGHT_M = 1e-7, 0.01

_COLUMNS = ("geo_x", "geo_y", "geo_z", "im_x", "im_y")
_LAYOUT = f"give {' '.join(_COLUMNS)} image_name, and a name for the point if you wish"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
# A picture's name may hold spaces, and then ends with its extension.
_NAMES = re.compile(r'"([^"]+)"|(.+?\.[a-z]\w{1,3})(?!\S)|(\S+)', re.IGNORECASE)


class Mark(NamedTuple):
    """Where a picture shows control point number `point`, as a `line` of the list says."""

    point: int
    image: str
    x: float
    y: float
    line: int


@result
class ControlList:
    """Points in order of name, with their `places` on Earth, whose heights may be NaN."""

    names: tuple[str, ...]
    places: np.ndarray = field(repr=False)
    marks: tuple[Mark, ...]


class _Row(NamedTuple):
    line: int
    numbers: list[float]
    image: str
    name: str


def read_gcp_list(path: Path) -> ControlList:
    """Raises `InputError`, with the line and the remedy, for a list that makes no sense."""
    lines = enumerate((line.strip() for line in read_lines(path, MAX_LIST_BYTES)), start=1)
    try:
        return _control_list([(n, line) for n, line in lines if line and line[0] != "#"])
    except InputError as error:
        raise unreadable(path, str(error)) from None


def _control_list(lines: list[tuple[int, str]]) -> ControlList:
    if len(lines) < 2:
        raise InputError(
            f"it has no points: name the coordinate system, and on each line {_LAYOUT}"
        )
    (first, header), *rest = lines
    try:
        system = System(" ".join(header.strip('"').split()))
    except ValueError as error:
        raise InputError(f"line {first} names {error}") from None
    # Lists that were joined repeat their header.
    rows = [_row(number, line) for number, line in rest if line != header]
    places = system.places(np.array([row.numbers[:3] for row in rows]).reshape(-1, 3))
    firsts: dict[str, int] = {}
    unnamed: dict[str, str] = {}
    names = []
    for number, (row, place) in enumerate(zip(rows, places, strict=True)):
        if not (np.abs(place[:2]) <= (90, 360)).all():
            raise InputError(
                f"line {row.line} lies outside the coordinate system of line {first}:"
                " give the easting or longitude first"
            )
        name = row.name or unnamed.setdefault(repr(row.numbers[:3]), f"line {row.line}")
        earlier = firsts.setdefault(name, number)
        if (
            np.abs(place - places[earlier]) > (SAME_PLACE_DEG, SAME_PLACE_DEG, SAME_HEIGHT_M)
        ).any():
            raise InputError(
                f"lines {rows[earlier].line} and {row.line} give one name two places:"
                " give each point a name of its own"
            )
        names.append(name)
    if len(firsts) > MAX_POINTS:
        raise InputError(f"it has {len(firsts):,} points, and the limit is {MAX_POINTS:,}")
    numbers = {name: number for number, name in enumerate(sorted(firsts))}
    marks = (
        Mark(numbers[name], row.image, row.numbers[3], row.numbers[4], row.line)
        for name, row in zip(names, rows, strict=True)
    )
    return ControlList(tuple(numbers), places[[firsts[n] for n in numbers]], tuple(sorted(marks)))


def _row(number: int, line: str) -> _Row:
    *cells, rest = line.split(maxsplit=len(_COLUMNS))
    if len(cells) < len(_COLUMNS):
        raise InputError(f"line {number} has too few columns: {_LAYOUT}, apart by spaces or tabs")
    for column, cell in zip(_COLUMNS, cells, strict=True):
        if not _NUMBER.fullmatch(cell) and (column, cell.lower()) != ("geo_z", "nan"):
            raise InputError(
                f"line {number}: {column} is not a number: write it with a decimal point, and"
                " nothing between the thousands"
            )
    image = _NAMES.match(rest)
    assert image is not None
    after = rest[image.end() :].strip()
    # Columns after the point's name hold whatever the user likes.
    name = after.split("\t" if "\t" in line else None)[0].strip('" ') if after else ""
    return _Row(number, list(map(float, cells)), next(filter(None, image.groups())), name)
