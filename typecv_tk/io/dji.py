"""The GPS log that a DJI drone writes beside its video, as subtitles."""

import itertools
import re
from datetime import datetime
from pathlib import Path

from typecv_tk.io.faults import blamed_on
from typecv_tk.io.files import unreadable
from typecv_tk.io.fixes import DRONE_SIGMA_M, Fix
from typecv_tk.io.text import read_lines

MAX_LOG_BYTES = 2**28


def _pattern(text: str) -> re.Pattern[str]:
    """A `#` stands for a number, and a space for any white space or none."""
    return re.compile(text.replace(" ", r"\s*").replace("#", r"[-+]?\d+(?:\.\d+)?"), re.IGNORECASE)


# Each pattern ends in its closing mark, so that a log cut off within a number gives no wrong fix.
_PLACES = [
    _pattern(r"\[ latitude : (?P<latitude>#) \] \[ longt?itude : (?P<longitude>#) \]"),
    # The Matrice ends with a height in metres. The others count satellites, and go the other way.
    _pattern(r"\bGPS \( (?P<latitude>#) , (?P<longitude>#) , # M \)"),
    _pattern(r"\b(?:GPS|RTK) \( (?P<longitude>#) , (?P<latitude>#) (?:, # )?\)"),
]
# Above sea level, and then above the take-off point.
_HEIGHTS = [
    _pattern(r"\b(?:abs_alt|altitude) : (#) \]"),
    _pattern(r"\b(?:rel_alt|BAROMETER|Hb) [:(] (#)"),
    _pattern(r"\bH (#) m\b"),
]
_DATE = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?)\s+(\d\d?):(\d\d):(\d\d)(?:[.,](\d{3}))?")


def log_beside(video: Path) -> Path | None:
    logs = (video.with_suffix(suffix) for suffix in (".SRT", ".srt", ".Srt"))
    return next((log for log in logs if log.is_file()), None)


def read_log(path: Path) -> list[Fix]:
    """Timed from the video's start. Raises `InputError` unless the file is made of subtitles."""
    import pysubs2

    lines = read_lines(path, MAX_LOG_BYTES)
    with blamed_on(path, "it is damaged"):
        subtitles = pysubs2.SSAFile.from_string("\n".join(lines), "srt", keep_html_tags=True)
        entries = [(entry.start / 1000, entry.plaintext) for entry in subtitles] or _dated(lines)
    if not entries:
        raise unreadable(path, "it holds no subtitles")
    fixes = (_fix(text, time_s) for time_s, text in entries)
    return [fix for fix in fixes if fix and fix.is_on_earth]


def _dated(lines: list[str]) -> list[tuple[float, str]]:
    """One dialect has no time codes, and starts each entry with the date and time instead."""
    dates = [(n, found) for n, line in enumerate(lines) if (found := _DATE.search(line))]
    times = [datetime.fromisoformat(_iso(*found.groups("000"))) for _, found in dates]
    spans = itertools.pairwise([*(number for number, _ in dates), len(lines)])
    return [
        ((time - times[0]).total_seconds(), "\n".join(lines[start:end]))
        for time, (start, end) in zip(times, spans, strict=True)
    ]


def _iso(*parts: str) -> str:
    return "{}-{:0>2}-{:0>2}T{:0>2}:{}:{}.{}".format(*parts)


def _fix(text: str, time_s: float) -> Fix | None:
    place, height = (_first_match(patterns, text) for patterns in (_PLACES, _HEIGHTS))
    if place is None:
        return None
    height_m = float(height[1]) if height else None
    return Fix(float(place["latitude"]), float(place["longitude"]), height_m, DRONE_SIGMA_M, time_s)


def _first_match(patterns: list[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(text) for pattern in patterns)), None)
