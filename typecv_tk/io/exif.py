"""What a photo's EXIF says of its lens and its place."""

import contextlib
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from numbers import Real
from typing import Any, TypeAlias

from PIL.ExifTags import GPS
from PIL.ExifTags import Base as Tag

from typecv_tk.io.fixes import DRONE_SIGMA_M, Fix

Tags: TypeAlias = Mapping[int, Any]

_FILM_DIAGONAL_MM = math.hypot(36, 24)
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_PLAUSIBLE_RATIOS = (0.2, 40)
# The error of a fix that notes none, along each axis; a noted one is a radius.
_USUAL_SIGMA_M, _RADII_PER_SIGMA = 2.0, 1.5
_DRONES = ("DJI", "Hasselblad", "Autel", "Parrot", "Skydio")
_RTK_SIGMA = re.compile(r"drone-dji:RtkStdL(?:at|on)\W+(\d+\.\d+)")


def lens(tags: Tags) -> str:
    """Make, model and focal length: photos that agree in this and in size share a camera."""
    names = [str(tags.get(tag, "")).strip("\0 ") for tag in (Tag.Make, Tag.Model)]
    focal_mm, film_mm = _number(tags, Tag.FocalLength), _number(tags, Tag.FocalLengthIn35mmFilm)
    zoom = _number(tags, Tag.DigitalZoomRatio)
    parts = [
        *names,
        f"{focal_mm:.4g} mm" if focal_mm else "",
        f"({film_mm:.4g} mm equivalent)" if film_mm else "",
        f"zoom {zoom:.3g}" if zoom > 1 else "",
    ]
    return " ".join(filter(None, parts))


def focal_ratio(tags: Tags, size: tuple[int, int]) -> float | None:
    """The focal length over the long side, or None if the tags may not fit these pixels."""
    short, long = sorted(size)
    noted_short, noted_long = sorted(
        _number(tags, tag) for tag in (Tag.ExifImageWidth, Tag.ExifImageHeight)
    )
    # Resizing keeps the ratio and the shape. Cropping changes the ratio, and as a rule the shape.
    is_cropped = noted_short > 0 and abs(noted_short * long / (noted_long * short) - 1) > 0.01
    # Makers differ on whether the focal length includes the digital zoom.
    if is_cropped or _number(tags, Tag.DigitalZoomRatio) > 1.05:
        return None

    ratio = _number(tags, Tag.FocalLengthIn35mmFilm) / _FILM_DIAGONAL_MM
    ratio *= math.hypot(short, long) / long
    # An editor that resizes rewrites the noted size, but not the sensor's resolution.
    if not ratio and noted_long and Tag.Software not in tags:
        unit_mm = _MM_PER_UNIT.get(int(_number(tags, Tag.FocalPlaneResolutionUnit)), 25.4)
        pixels_per_mm = _number(tags, Tag.FocalPlaneXResolution) / unit_mm
        ratio = _number(tags, Tag.FocalLength) * pixels_per_mm / noted_long
    return ratio if _PLAUSIBLE_RATIOS[0] <= ratio <= _PLAUSIBLE_RATIOS[1] else None


def is_equirectangular(tags: Tags) -> bool:
    """By Google's Photo Sphere tags, which may be elements or attributes."""
    return bool(re.search(r"GPano:ProjectionType\W+equirectangular", str(tags.get(Tag.XMLPacket))))


def fix(tags: Tags) -> Fix | None:
    """Where the photo was taken, if its GPS tags are whole and the receiver had a lock."""
    gps = tags.get(Tag.GPSInfo)
    if not isinstance(gps, Mapping) or _letter(gps, GPS.GPSStatus) == "V":
        return None
    latitude = _degrees(gps.get(GPS.GPSLatitude), _letter(gps, GPS.GPSLatitudeRef), "NS")
    longitude = _degrees(gps.get(GPS.GPSLongitude), _letter(gps, GPS.GPSLongitudeRef), "EW")
    # Phones that have no height write zero.
    height_m = _number(gps, GPS.GPSAltitude) or None
    if height_m and gps.get(GPS.GPSAltitudeRef) in (1, b"\1"):
        height_m = -height_m
    rtk_sigma_m = max(map(float, _RTK_SIGMA.findall(str(tags.get(Tag.XMLPacket)))), default=0)
    sigma_m = rtk_sigma_m or _number(gps, GPS.GPSHPositioningError) / _RADII_PER_SIGMA
    usual_m = DRONE_SIGMA_M if str(tags.get(Tag.Make)).startswith(_DRONES) else _USUAL_SIGMA_M
    found = Fix(latitude, longitude, height_m, sigma_m or usual_m, _time_s(tags))
    return found if found.is_on_earth else None


def _letter(tags: Tags, tag: int) -> str:
    value = tags.get(tag, "")
    return (value.decode("latin-1") if isinstance(value, bytes) else str(value))[:1].upper()


def _degrees(parts: Any, side: str, sides: str) -> float:
    """From degrees, minutes and seconds. NaN if they are malformed, or name neither side."""
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        listed = parts if isinstance(parts, tuple) else (parts,)
        size = sum(float(part) / 60**place for place, part in enumerate(listed))
        return abs(size) * (1, -1)[list(sides).index(side)]
    return math.nan


def _time_s(tags: Tags) -> float | None:
    with contextlib.suppress(ValueError):
        taken = datetime.strptime(str(tags.get(Tag.DateTimeOriginal))[:19], "%Y:%m:%d %H:%M:%S")
        return taken.replace(tzinfo=UTC).timestamp()
    return None


def _number(tags: Tags, tag: int) -> float:
    """A positive number, or 0 for one that is missing or malformed."""
    value = tags.get(tag)
    if not isinstance(value, Real) or getattr(value, "denominator", 1) == 0:
        return 0.0
    return float(value) if 0 < float(value) < math.inf else 0.0
