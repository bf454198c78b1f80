"""The point that a user has picked in several views."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, lenses
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.triangulation import Observed, TriangulationStatus, triangulate_tracks
from typecv_tk.scene import Scene

# A hand is this sure, as a share of the picture's long side.
MAX_MISS_SHARE = 0.01
MIN_ANGLE_DEG = 1.0


def picked_point(scene: Scene, picks: Mapping[int, ArrayLike]) -> np.ndarray:
    """`picks` has a pixel for each of some views, all of which must agree."""
    if len(picks) < 2:
        raise ValueError(f"pixels has {len(picks)} of the views: pick the point in two or more")
    views, view_lenses = np.array(sorted(picks)), scene.lenses[scene.view_cameras]
    pixels = np.array([_pixel(view, picks[view], view_lenses[view]) for view in views])
    found = triangulate_tracks(
        (scene.poses, view_lenses, scene.view_motions),
        Observed(np.array([0, len(views)]), views, pixels),
        MAX_MISS_SHARE * float(lenses.long_sides(view_lenses[views]).max()),
        MIN_ANGLE_DEG,
    )
    if found.status[0] == TriangulationStatus.TOO_LITTLE_PARALLAX:
        raise GeometryEstimationError(
            "the rays are too nearly parallel to give a depth: pick in views that lie further apart"
        )
    if not found.inliers.all():
        missing = ", ".join(map(str, views[~found.inliers]))
        raise GeometryEstimationError(
            f"the rays do not meet in one point: pick it again in view {missing}"
        )
    return found.points[0]


def _pixel(view: int, given: ArrayLike, lens: np.ndarray) -> np.ndarray:
    pixel, size = checks.real_array(f"pixels[{view}]", given).astype(float), lens[lenses.SIZE]
    if pixel.shape != (2,) or not ((pixel >= -0.5) & (pixel <= size - 0.5)).all():
        raise ValueError(
            f"pixels[{view}]={pixel.tolist()}: give (x, y) within its {size[0]:g}×{size[1]:g} pixels"
        )
    return pixel
