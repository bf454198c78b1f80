"""What the viewer, its saved page, the lab and the report say of a map, in the same words."""

from typing import NamedTuple

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.geometry.georeference import FAR_M, ControlPoint, Georeference
from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.sources import Source
from typecv_tk.widgets import palette
from typecv_tk.widgets.parts import Tag

COLORINGS = ("input", "uncertainty")
# A view's colour, by the larger of its two standard deviations.
_SIGMA_STEPS = (0.002, 0.01)
_SIGMA_TAGS = (
    Tag("within 0.2%", palette.BLUE),
    Tag("0.2 to 1%", palette.GREEN),
    Tag("over 1%", palette.YELLOW),
    Tag("in doubt", palette.RED),
)
_TAG_COLORS = {
    "component": palette.GOOD,
    "alone": palette.BLUE,
    "unreadable": palette.BAD,
    "dropped": palette.GREY,
}


class Landmark(NamedTuple):
    """Points (N, 3) of a map, to be ringed and joined."""

    points: np.ndarray
    text: str
    color: str


def map_names(result: Reconstruction) -> list[str]:
    """A distinct name for each map, in the words of the sources' tags."""
    names: list[str] = []
    shared = 0
    for number in range(len(result.maps)):
        labels = [source.label for source in result.sources if number in source.maps]
        shared += len(labels) > 1
        name = f"component {shared}" if len(labels) > 1 else f"alone: {labels[0]}"
        names.append(f"{name} (map {number})" if name in names else name)
    return names


def verdict(shown: Map) -> list[Tag]:
    """The verdict, then each doubt."""
    if _is_growing(shown):
        return [Tag("Still growing: the map is judged once it is finished.", palette.GREY)]
    if not shown.doubts:
        return [Tag("Good: nothing in this map is in doubt.", palette.GOOD)]
    return [
        Tag("Uncertain: this map may be wrong.", palette.WARNING),
        *(Tag(f"{doubt.kind.capitalize()}: {doubt.text}.") for doubt in shown.doubts),
    ]


def figures(shown: Map) -> list[Tag]:
    return [Tag(f"{len(shown.views):,} views"), Tag(f"{shown.mean_error_px:.2f} px mean error")]


def point_count(shown: int, total: int) -> str:
    return f"{shown:,} points" if shown == total else f"{shown:,} of {total:,} points"


def length(value: float, unit: str = "", digits: int = 4) -> str:
    number = np.format_float_positional(value, digits, unique=False, fractional=False, trim="-")
    return f"{number} {unit}".strip()


def grid(step: float, unit: str) -> list[Tag]:
    """Without a unit, the size of the squares says nothing."""
    return [Tag(f"grid of {length(step, unit)}")] if unit else []


def placement(shown: Map) -> list[Tag]:
    """What placed the map on Earth, or why nothing did. It never says where."""
    text = f"{shown.detail[:1].upper()}{shown.detail[1:]}."
    return [Tag(text, palette.BLUE if shown.georeference else palette.GREY)] if shown.detail else []


def residuals(shown: Map) -> list[Tag]:
    """Each control point's."""
    place = shown.georeference
    if not place or not place.control_points:
        return []
    tags = [Tag("control points, off by (and when left out of the fit):")]
    for point in place.control_points:
        off, alone = (_metres(own) for own in (point.residual_m, point.left_out_m))
        fate = "" if point.used else ", not used"
        text = f"{off} ({alone}){fate}" if np.isfinite(point.residual_m) else "in no placed view"
        tags.append(Tag(f"{point.name}: {text}", _color_of(point, place)))
    return tags


def landmarks(shown: Map) -> list[Landmark]:
    """The control points that the map sees."""
    place = shown.georeference
    return [
        Landmark(point.position[None], point.name, _color_of(point, place))
        for point in (place.control_points if place else ())
        if place and point.residual_m < FAR_M and np.isfinite(point.position).all()
    ]


def losses(before: Reconstruction, after: Reconstruction) -> str:
    """What went with one dropped view, as a clause."""
    lost = sum(len(m.views) for m in before.maps) - sum(len(m.views) for m in after.maps) - 1
    split = "; the map fell apart" * (len(after.maps) > len(before.maps))
    return split + f"; {lost} more had no hold without it" * (lost > 0)


def sigmas(shown: Map) -> np.ndarray:
    """Each view's uncertainty (V, 2), as shares of the path's radius and of the focal length."""
    radius = np.sqrt(centers(shown.scene.poses).var(axis=0).sum()) or 1.0
    return np.array([(view.center_sigma / radius, view.focal_sigma) for view in shown.views])


def percent(share: float) -> str:
    return "unknown" if np.isnan(share) else "over 100%" if share > 1 else f"±{share:.2%}"


def view_notes(shown: Map) -> list[str]:
    """How many points each view sees, and how sure it is."""
    counts = np.bincount(shown.scene.observed_views, minlength=len(shown.views))
    by_gps = shown.georeference and shown.georeference.by == "gps" and shown.georeference
    gaps_m = by_gps.residuals_m if by_gps else np.full(len(counts), np.nan)
    return [
        f"{count:,} points, place {percent(place)}, focal length {percent(focal)}"
        + (f", {_metres(gap_m)} from its GPS fix" if np.isfinite(gap_m) else "")
        for count, (place, focal), gap_m in zip(counts, sigmas(shown), gaps_m, strict=True)
    ]


def view_colors(shown: Map, coloring: str) -> np.ndarray:
    """RGB bytes (V, 3). A growing map has no uncertainty yet, and keeps its inputs' colours."""
    if coloring == "input" or _is_growing(shown):
        colors = [palette.series(view.source) for view in shown.views]
    else:
        steps = np.digitize(sigmas(shown).max(axis=1), _SIGMA_STEPS)
        steps[[view for doubt in shown.doubts for view in doubt.views]] = -1
        colors = [str(_SIGMA_TAGS[step].color) for step in steps]
    return np.array(list(map(palette.rgb, colors)), np.uint8)


def legend(result: Reconstruction, number: int | None, coloring: str) -> list[Tag]:
    """Sources in map `number` have their colour. All but its full members say where they are."""
    if coloring == "uncertainty" and number is not None:
        return [Tag("place and focal length:"), *_SIGMA_TAGS]
    tags = []
    for index, source in enumerate(result.sources):
        text, color = f"{source.label}: {source.tag}", None
        if number in source.maps:
            here, total = sum(k.map == number for k in source.keyframes), len(source.keyframes)
            text = source.label if is_mapped(source) else text
            text += f", {here} of {total} views here" * (here < total)
            color = palette.series(index)
        tags.append(Tag(text, color, source.detail))
    return tags


def troubles(result: Reconstruction) -> list[Tag]:
    """The reasons, for each source that failed or could be read only in part."""
    return [
        Tag(f"{source.label}, {status(source).text}: {source.detail}.", status(source).color)
        for source in result.sources
        if is_troubled(source)
    ]


def status(source: Source) -> Tag:
    """Its tag, which does not look healthy if some of it could not be read."""
    if source.problems and source.keyframes:
        return Tag(f"{source.tag}, read in part", palette.WARNING, source.detail)
    return Tag(source.tag, _TAG_COLORS.get(source.tag.split()[0], palette.WARNING), source.detail)


def is_mapped(source: Source) -> bool:
    return source.tag.startswith(("component", "alone"))


def is_troubled(source: Source) -> bool:
    return bool(source.problems) or not (is_mapped(source) or source.tag == "dropped")


def _metres(value: float) -> str:
    if value >= FAR_M:
        return "over 1 km"
    return length(value, "m", 2) if np.isfinite(value) else "unknown"


def _color_of(point: ControlPoint, place: Georeference) -> str:
    if not point.used:
        return palette.BAD if np.isfinite(point.residual_m) else palette.GREY
    return palette.WARNING if point is place.worst else palette.GOOD


def _is_growing(shown: Map) -> bool:
    return any(doubt.kind == "unfinished" for doubt in shown.doubts)
