"""Points from a spreadsheet's CSV file, and tables for one."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from typecv_tk.errors import InputError
from typecv_tk.io.drafts import replacing
from typecv_tk.io.files import PathLike, as_path, unreadable
from typecv_tk.io.text import read_text

MAX_POINTS_BYTES = 2**26

_DELIMITERS = ",;\t| "
_NAME_TITLES = ("name", "label", "id", "point", "marker", "")  # the most telling first
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_TITLE = re.compile(r"(?:point|position|pos)?[\W_]*(\w*?)[\W_]*(?:px|pixels?)?\W*")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d?[.,]\d{3}")  # or a number with three decimals
# What a spreadsheet would run as a formula, or turn into a number or a date. Counts are harmless.
_NOT_TEXT = re.compile(
    r"\s*[-=+@].*|[\t\r].*|(?![1-9]\d{0,14}$|0$)[\d.][-\d\s.,:/eE+%]*", re.DOTALL
)


class Points(NamedTuple):
    points: np.ndarray  # (N, 2)
    names: tuple[str, ...]


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_points(path: PathLike) -> Points:
    """The points and names in a CSV file with the columns x, y and, if wanted, name.

    Raises `InputError`, with the line and the remedy, for a file that can be read in two ways.
    """
    file = as_path("path", path)
    text = read_text(file, MAX_POINTS_BYTES)
    try:
        return _points(text)
    except (InputError, csv.Error) as error:
        raise unreadable(file, str(error)) from None


def write_table(
    path: PathLike, titles: Sequence[str], rows: Iterable[Iterable[object]], is_ascii: bool
) -> Path:
    """Write a CSV file whole or not at all. Pass users' words through `as_text`."""
    file = as_path("path", path)
    file.parent.mkdir(parents=True, exist_ok=True)
    # Without the mark at its start, Excel takes a file for the local code page.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    with replacing(file) as draft, draft.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(titles)
        writer.writerows(rows)
    return file


def as_text(name: str) -> str:
    """With an apostrophe in front, if a spreadsheet would not otherwise keep it as it is."""
    return f"'{name}" if _NOT_TEXT.fullmatch(name) else name


def _points(text: str) -> Points:
    delimiter, header, rows = _table(text)
    titles = _titles(header)
    for axis in "xy":
        if titles.count(axis) > 1:
            raise InputError(f"line {header.line} has two columns named {axis}: keep one")
    x, y = titles.index("x"), titles.index("y")
    name = next((titles.index(title) for title in _NAME_TITLES if title in titles), None)
    rows = [row for row in rows if _titles(row) != titles]  # the header again, in joined files
    if not rows:
        raise InputError(f"no points follow line {header.line}: add a row for each")
    for row in rows:
        if any(row.cells[len(titles) :]):
            raise InputError(
                f"line {row.line} has more cells than the {len(titles)} of line {header.line}:"
                f" write decimals with a point, and quote a name that holds {delimiter!r}"
            )
        row.cells.extend([""] * len(titles))
    if len(rows) > 1 and (word := _SUMMARIES.intersection(map(str.casefold, rows[-1].cells))):
        raise InputError(
            f"line {rows[-1].line} looks like a {word.pop()}, not a point: remove or rename it"
        )
    mark = _decimal_mark([row.cells[k] for row in rows for k in (x, y)], delimiter)
    points = [[_number(row, k, titles[k], mark) for k in (x, y)] for row in rows]
    lines: dict[str, int] = {}
    for number, row in enumerate(rows):
        own = "" if name is None else row.cells[name]
        own = own[1:] if as_text(own[1:]) == own else own
        if (first := lines.setdefault(own or str(number), row.line)) != row.line:
            raise InputError(
                f"lines {first} and {row.line} are both named {own or str(number)!r}:"
                " give each point one row, and a name of its own"
            )
    return Points(np.array(points), tuple(lines))


def _table(text: str) -> tuple[str, _Row, list[_Row]]:
    """The delimiter is the one that sets x and y apart in some row, which is then the header."""
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter)
        for row in rows:
            if {"x", "y"} <= set(_titles(row)):
                return delimiter, row, list(rows)
    raise InputError("no line names the columns x and y: start the file with one such as name,x,y")


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.replace("\u00a0", " ").strip() for cell in cells]):
            yield _Row(reader.line_num, stripped)


def _titles(row: _Row) -> list[str]:
    """ "X (px)" is x."""
    matches = ((_TITLE.fullmatch(cell[:40].casefold()), cell) for cell in row.cells)
    return [(match[1] or cell.casefold()) if match else cell for match, cell in matches]


def _decimal_mark(numbers: list[str], delimiter: str) -> str | None:
    """The one that the file uses, if its numbers show that."""
    telling = (number for number in numbers if not _THOUSANDS.fullmatch(number))
    marks = {found[-1] for number in telling if (found := re.findall("[.,]", number))}
    if not marks and delimiter != ";" and not any("," in number for number in numbers):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _number(row: _Row, column: int, title: str, mark: str | None) -> float:
    cell = row.cells[column]
    if mark is None and _THOUSANDS.fullmatch(cell):
        raise InputError(
            f"line {row.line}: {title} is {cell!r}, which may hold thousands or decimals:"
            " write it without a thousands separator, or with a fourth decimal"
        )
    grouping = "'’ \u00a0\u202f" + {".": ",", ",": ".", None: ""}[mark]
    plain = re.sub(rf"(?<=\d)[{grouping}](?=\d{{3}}(?!\d))", "", cell.removesuffix("px").strip())
    plain = plain.replace(",", ".").replace("−", "-")
    if not _NUMBER.fullmatch(plain):
        raise InputError(
            f"line {row.line}: {title} is {cell!r}: give a number of pixels, or remove the line"
        )
    return float(plain)
