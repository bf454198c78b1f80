"""The doubt about a map from elsewhere that does not fit its own observations."""

from dataclasses import replace

import numpy as np

from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.results.doubts import Doubt
from typecv_tk.sfm.results.maps import Map


def with_misfit(found: Map, solution: Solution, max_error_px: float) -> Map:
    """Our own mapper keeps no observation beyond `max_error_px`, so its maps stay as they are."""
    counts = np.bincount(solution.observed_views, minlength=solution.size)
    sums_px = np.bincount(solution.observed_views, solution.errors_px, solution.size)
    errors_px = sums_px / np.maximum(counts, 1)
    views = np.flatnonzero(errors_px > max_error_px)
    text = (
        f"{len(views)} views miss their own observations, by up to {errors_px.max():.3g} px on"
        " average: adjust the map's scene and give it to with_map, or drop those views"
    )
    doubt = Doubt("poor fit", text, tuple(views.tolist()))
    return replace(found, doubts=(doubt, *found.doubts)) if len(views) else found
