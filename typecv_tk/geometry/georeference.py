"""How a map lies on Earth. Nothing here prints a place."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.io.earth import Origin, System
from typecv_tk.results import result


@result
class ControlPoint:
    """A surveyed point, and how far the map puts it from its surveyed `position`.

    `left_out_m` is that distance when only the other points place the map. One that is not `used`
    took no part in the fit. Where its marks give no point, both are distances to their rays.
    """

    name: str
    residual_m: float
    left_out_m: float
    used: bool
    position: np.ndarray = field(repr=False)


@result
class Georeference:
    """The map is in metres east (x), north (y) and up (z) of `origin`.

    If it was placed `by` "gps", `residuals_m` has each view's distance from its fix, or NaN. If by
    "control points", it has one for each of the `control_points`. `scale_sigma`, a share, and
    `heading_sigma_deg` are standard deviations.
    """

    by: Literal["gps", "control points"]
    origin: Origin = field(repr=False)
    residuals_m: np.ndarray
    scale_sigma: float
    heading_sigma_deg: float
    control_points: tuple[ControlPoint, ...] = ()

    @property
    def worst(self) -> ControlPoint | None:
        """The control point that agrees least with the others."""
        judged = (point for point in self.control_points if not np.isnan(point.left_out_m))
        return max(judged, key=lambda point: point.left_out_m, default=None)

    def to_crs(self, points: ArrayLike, crs: Any) -> np.ndarray:
        """Points (N, 3) of the map, or one (3,), in a coordinate system that pyproj knows.

        The easting or longitude comes first. Heights keep the datum of the fixes or the survey.
        """
        is_one = np.ndim(points) == 1 and np.size(points) > 0
        local = checks.points("points", np.reshape(points, (1, -1)) if is_one else points, 3)
        try:
            system = System(crs)
        except ValueError as error:
            raise ValueError(f"crs is {error}") from None
        found = system.coordinates(self.origin.places(local))
        if not np.isfinite(found).all():
            raise ValueError("crs does not reach these points: give one for this part of the Earth")
        return found[0] if is_one else found

    def document(self) -> dict[str, Any]:
        """As values for JSON, with the place."""
        return {
            "axes": "metres east, north and up of the origin, on WGS 84",
            "origin": self.origin._asdict(),
            "by": self.by,
            "scale_sigma": self.scale_sigma,
            "heading_sigma_deg": self.heading_sigma_deg,
            "residuals_m": _without_nan(self.residuals_m),
            "control_points": [
                {"name": point.name, "used": point.used}
                | {n: _without_nan(getattr(point, n)) for n in _MEASURES}
                for point in self.control_points
            ],
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Georeference":
        def point(facts: Mapping[str, Any]) -> ControlPoint:
            residual_m, left_out_m, position = (np.array(facts[n], float) for n in _MEASURES)
            distances = float(residual_m), float(left_out_m)
            return ControlPoint(facts["name"], *distances, facts["used"], position.reshape(3))

        return cls(
            document["by"],
            Origin(*(float(document["origin"][name]) for name in Origin._fields)),
            np.array(document["residuals_m"], float),
            float(document["scale_sigma"]),
            float(document["heading_sigma_deg"]),
            tuple(map(point, document["control_points"])),
        )


_MEASURES = ("residual_m", "left_out_m", "position")


def _without_nan(values: np.ndarray | float) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()
