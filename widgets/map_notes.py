"""What the viewer, its saved page, the lab and the report say of a map, in the same words."""

import numpy as np

from typecv_tk.camera import centers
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
_TAG_COLORS = {"component": palette.GOOD, "alone": palette.BLUE, "unreadable": palette.BAD}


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


def sigmas(shown: Map) -> np.ndarray:
    """Each view's uncertainty (V, 2), as shares of the path's radius and of the focal length."""
    radius = np.sqrt(centers(shown.scene.poses).var(axis=0).sum()) or 1.0
    return np.array([(view.center_sigma / radius, view.focal_sigma) for view in shown.views])


def percent(share: float) -> str:
    return "unknown" if np.isnan(share) else "over 100%" if share > 1 else f"±{share:.2%}"


def view_notes(shown: Map) -> list[str]:
    """How many points each view sees, and how sure it is."""
    counts = np.bincount(shown.scene.observed_views, minlength=len(shown.views))
    return [
        f"{count:,} points, place {percent(place)}, focal length {percent(focal)}"
        for count, (place, focal) in zip(counts, sigmas(shown), strict=True)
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
    return bool(source.problems) or not is_mapped(source)


def _is_growing(shown: Map) -> bool:
    return any(doubt.kind == "unfinished" for doubt in shown.doubts)
