"""Why a map may be wrong, in words that say what to film or set."""

from dataclasses import field

import numpy as np

from typecv_tk.results import result
from typecv_tk.sfm.mapping.solution import Finding, Solution

# With these standard deviations, an error of 5% is unlikely.
MAX_FOCAL_SIGMA, MAX_CENTER_SIGMA = 0.02, 0.02


@result
class Doubt:
    """A reason not to trust some of a map's `views`, given as indices into `map.views`.

    `kind` is "focal length", "depth", "weak link", "look-alike", "moving object", "flat ground",
    "poor fit" or, for a map that is still growing, "unfinished".
    """

    kind: str
    text: str
    views: tuple[int, ...] = field(repr=False)


_FINDINGS = {
    Finding.TORN: (
        "look-alike",
        "{count} views do not see what the map says that they should, so it may have taken two"
        " like places for one: film each with something unique in view, or mask the repeats",
    ),
    Finding.STOOD_STILL: (
        "moving object",
        "the background stands still in {count} views, so this is a map of something that moves"
        " before the camera, and the camera's path is as seen from that thing. That suits a"
        " turntable; to map the place, walk through it",
    ),
    Finding.FLATTENED: (
        "flat ground",
        "lens distortion and a dome in the ground fit this footage equally well, and the ground was"
        " taken for flat: add some tilted views, or give a calibrated camera",
    ),
}


def doubts_of(solution: Solution) -> tuple[Doubt, ...]:
    if solution.sigmas is None or solution.findings is None:
        text = "the map is still growing, and has not been judged"
        return (Doubt("unfinished", text, tuple(range(solution.size))),)
    focal_sigmas, center_sigmas = solution.sigmas.T
    loose = center_sigmas > MAX_CENTER_SIGMA
    by_focal, by_center = (_percent(own.max()) for own in (focal_sigmas, center_sigmas))
    reasons = [
        (
            focal_sigmas > MAX_FOCAL_SIGMA,
            "focal length",
            f"the focal length of {{count}} views is uncertain by {by_focal}, so depths may be"
            " stretched: turn and tilt the camera as you move, or give a calibrated camera",
        ),
        (
            loose & (2 * loose.sum() > solution.size),
            "depth",
            f"the camera's path is uncertain by {by_center} of its radius: move further sideways,"
            " with near things in view",
        ),
        (
            loose & (2 * loose.sum() <= solution.size),
            "weak link",
            f"too few points tie {{count}} views to the rest, and their places are uncertain by"
            f" {by_center} of the path's radius: film more views there, with more overlap",
        ),
        *((solution.findings[:, finding], *words) for finding, words in _FINDINGS.items()),
    ]
    return tuple(
        Doubt(kind, text.format(count=views.sum()), tuple(np.flatnonzero(views).tolist()))
        for views, kind, text in reasons
        if views.any()
    )


def _percent(share: float) -> str:
    return "over 100%" if share > 1 else f"up to {share:.0%}"
