"""The doubt about a map that may be of a mover, with the world left out in its place."""

from dataclasses import replace

import numpy as np

from typecv_tk.sfm.results.doubts import Doubt
from typecv_tk.sfm.results.maps import Map

# Movers take up to a quarter of the frame, and the world is seldom matched in much less than this.
MIN_PICTURE_SHARE = 0.3


def with_confinement(found: Map, moved: np.ndarray) -> Map:
    """`moved` counts the features that each keyframe lost to movers."""
    lost = moved[[view.id for view in found.views]] > 0
    if not lost.any():
        return found
    sources, shares = np.array([view.source for view in found.views]), _picture_shares(found)
    confined = np.zeros(len(sources), bool)
    for own in (sources == source for source in np.unique(sources[lost])):
        confined[own] = np.median(shares[own]) < MIN_PICTURE_SHARE
    text = (
        f"two things move against each other in {confined.sum()} views, and the one that was mapped"
        " fills little of the picture, so it may be the mover: mask the mover, or film more of what"
        " stands still"
    )
    doubt = Doubt("moving object", text, tuple(np.flatnonzero(confined).tolist()))
    return replace(found, doubts=(*found.doubts, doubt)) if confined.any() else found


def _picture_shares(found: Map) -> np.ndarray:
    """The share of each picture that a rectangle with the spread of its observations fills."""
    scene, count = found.scene, len(found.views)
    totals = np.maximum(np.bincount(scene.observed_views, minlength=count), 1)
    x, y = scene.pixels.T.astype(float)
    mx, my, xx, yy, xy = (
        np.bincount(scene.observed_views, own, count) / totals
        for own in (x, y, x * x, y * y, x * y)
    )
    determinants = (xx - mx**2) * (yy - my**2) - (xy - mx * my) ** 2
    areas = [view.camera.width * view.camera.height for view in found.views]
    return 12 * np.sqrt(determinants.clip(0)) / areas
