"""The seconds of each video that are to be used."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from typecv_tk import checks
from typecv_tk.io.decoding import Picture
from typecv_tk.sfm.ingest.inputs import Input, Trim, named_by

# Containers round times to the millisecond.
_SLACK_S = 0.001


def trimmed(pictures: Iterable[Picture], trim: Trim | None) -> Iterator[Picture]:
    """Of a video's pictures from its first. None is asked for after the first past the end."""
    start_s, end_s = trim or (0, None)
    for picture in pictures:
        if picture.index == 0:
            first_time = picture.time
        elapsed_s = picture.time - first_time
        if end_s is not None and elapsed_s > end_s + _SLACK_S:
            return
        if elapsed_s >= start_s - _SLACK_S:
            yield picture


def with_trims(inputs: Sequence[Input], trim: Any) -> list[Input]:
    """The inputs under the argument `trim`: one pair for all videos, or a dict by input."""
    if isinstance(trim, Mapping):
        given = [
            (f"trim[{str(key)!r}]", named_by("trim", key, inputs), value)
            for key, value in trim.items()
        ]
    else:
        given = [("trim", list(range(len(inputs))), trim)]
    trims: dict[int, Trim | None] = {}
    for name, numbers, value in given:
        span = checked_trim(name, value)
        videos = [number for number in numbers if inputs[number].kind == "video"]
        if span and not videos:
            raise ValueError(f"{name} applies to no video: photos cannot be trimmed")
        for number in videos:
            if trims.setdefault(number, span) != span:
                raise ValueError(f"trim gives {inputs[number].label!r} two spans: give one")
    return [replace(item, trim=trims.get(n)).unread(n) for n, item in enumerate(inputs)]


def checked_trim(name: str, value: Any) -> Trim | None:
    """None if it leaves the whole video."""
    if value is None:
        return None
    if isinstance(value, str | bytes) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(f"{name}={value!r}: give (start, end) in seconds, such as (2.0, 14.5)")
    start, end = (None if at is None else float(checks.number(name, at, 0)) for at in value)
    if end is not None and end <= (start or 0):
        raise ValueError(f"{name}={value!r}: give an end that is after the start")
    return Trim(start or 0.0, end) if start or end else None
