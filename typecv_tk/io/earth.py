"""Coordinates on Earth, by PROJ. A place is a latitude, a longitude and a height in metres.

PROJ's own errors may quote a place, so none of them is passed on.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

_WGS84, _WGS84_WITH_HEIGHT, _GEOCENTRIC = "EPSG:4326", "EPSG:4979", "EPSG:4978"
_UTM_ZONE = re.compile(r"WGS\s*84\s+UTM\s+(\d\d?)\s*([NS])", re.IGNORECASE)


class Origin(NamedTuple):
    """The place on WGS 84 from which a map is measured east, north and up. It does not print."""

    latitude: float
    longitude: float
    height_m: float

    def __repr__(self) -> str:
        return "Origin(<private>)"

    @classmethod
    def among(cls, places: np.ndarray) -> "Origin":
        """The most central of some places, so never a wild one. Heights may be NaN."""
        level = _geocentric(np.nan_to_num(places) * (1, 1, 0))
        nearest = np.linalg.norm(level - np.median(level, axis=0), axis=1).argmin()
        heights_m = places[~np.isnan(places[:, 2]), 2]
        latitude, longitude, _ = places[nearest].tolist()
        return cls(latitude, longitude, float(np.median(heights_m)) if len(heights_m) else 0.0)

    def local(self, places: np.ndarray) -> np.ndarray:
        """Metres east, north and up. A height that is NaN stays so."""
        known = np.column_stack([places[:, :2], np.nan_to_num(places[:, 2], nan=self.height_m)])
        points = (_geocentric(known) - _geocentric(np.array([self]))) @ self.axes.T
        points[np.isnan(places[:, 2]), 2] = np.nan
        return points

    def places(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `local`."""
        geocentric = points @ self.axes + _geocentric(np.array([self]))
        return _transformed(_GEOCENTRIC, _WGS84_WITH_HEIGHT, geocentric)[:, [1, 0, 2]]

    @property
    def axes(self) -> np.ndarray:
        """East, north and up, as rows in the Earth's own frame."""
        latitude, longitude = np.radians(self[:2])
        east = np.array([-np.sin(longitude), np.cos(longitude), 0])
        up = np.append(np.cos(latitude) * np.array([east[1], -east[0]]), np.sin(latitude))
        return np.array([east, np.cross(up, east), up])


class System:
    """A coordinate reference system, with x east (or the longitude) first.

    Heights change their unit but never their datum, which GPS logs and surveys do not state.
    Raises `ValueError` unless PROJ knows it as geographic, projected or geocentric.
    """

    def __init__(self, crs: Any):
        import pyproj

        if isinstance(crs, str) and (zone := _UTM_ZONE.fullmatch(crs.strip())):
            crs = f"+proj=utm +datum=WGS84 +zone={zone[1]}" + " +south" * (zone[2] in "Ss")
        try:
            known = pyproj.CRS.from_user_input(crs)
        except pyproj.exceptions.ProjError:
            known = None
        if not known or not (known.is_geographic or known.is_projected or known.is_geocentric):
            raise ValueError(
                "no coordinate system of the Earth: give an EPSG code such as EPSG:4326, a PROJ"
                " string, or WGS84 UTM and a zone with N or S"
            )
        self._is_geocentric = known.is_geocentric
        self._crs = known if known.is_geocentric else known.to_2d()
        has_lengths = known.is_projected or len(known.axis_info) == 3
        self._height_unit_m = known.axis_info[-1].unit_conversion_factor if has_lengths else 1.0

    def coordinates(self, places: np.ndarray) -> np.ndarray:
        """Infinite where the system does not reach."""
        if self._is_geocentric:
            return _transformed(_WGS84_WITH_HEIGHT, self._crs, places[:, [1, 0, 2]])
        level = _transformed(_WGS84, self._crs, places[:, [1, 0]])
        return np.column_stack([level, places[:, 2] / self._height_unit_m])

    def places(self, coordinates: np.ndarray) -> np.ndarray:
        """The inverse of `coordinates`."""
        if self._is_geocentric:
            return _transformed(self._crs, _WGS84_WITH_HEIGHT, coordinates)[:, [1, 0, 2]]
        level = _transformed(self._crs, _WGS84, coordinates[:, :2])
        return np.column_stack([level[:, ::-1], coordinates[:, 2] * self._height_unit_m])


def _geocentric(places: np.ndarray) -> np.ndarray:
    return _transformed(_WGS84_WITH_HEIGHT, _GEOCENTRIC, places[:, [1, 0, 2]])


def _transformed(source: Any, target: Any, coordinates: np.ndarray) -> np.ndarray:
    import pyproj

    with _offline(), contextlib.suppress(pyproj.exceptions.ProjError):
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
        return np.column_stack(transformer.transform(*coordinates.T.tolist()))
    return np.full(coordinates.shape, np.inf)


@contextlib.contextmanager
def _offline() -> Iterator[None]:
    """PROJ may be set to fetch the grids of a datum, which would tell a server of the place."""
    from pyproj import network

    was_enabled = network.is_network_enabled()
    network.set_network_enabled(False)
    try:
        yield
    finally:
        network.set_network_enabled(was_enabled)
