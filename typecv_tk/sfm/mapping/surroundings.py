"""Checks a map against what its views should see and do not.

Two like things in different places fit one pose as well as one thing does. But two views of one
place from nearly the same spot also share what lies around the thing.
"""

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import centers, residuals_px
from typecv_tk.geometry.spread import CELLS_PER_SIDE, cells_of, spans
from typecv_tk.lenses import is_panorama
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.model import Model

# With fewer shared points than this, a small span may be mere chance.
POINTS_JUDGED, MIN_SHARED = 400, 50
# A point should match in two views that are closer than this share of its distance.
MAX_STEP_SHARE = 0.2
# A view is confined if the points that it shares span under this share of the area that they could.
MIN_SPAN_SHARE = 1 / 3
# Blur, or someone who walks past, confines a view or two.
MIN_CONFINED_VIEWS = 3


def confined_views(component: Component, model: Model) -> np.ndarray:
    """Flags the views that share only a small part of the picture with the view nearest them.

    Frames of its own video do not count, since their order is a better check.
    """
    views, others = _nearest_partners(component, model)
    if not len(views):
        return np.zeros(len(component), bool)
    tracks = model.tracks
    offsets, rows = segments.select(tracks.view_offsets, others, POINTS_JUDGED)
    seen = tracks.by_view[rows]
    agrees = ~np.isnan(model.errors_px[seen])
    points, judged = tracks.owners[seen[agrees]], segments.owners(offsets)[agrees]
    shared = tracks.track_table[views[judged], points] > 0

    poses, lenses = model.poses[views[judged]], model.lenses[views[judged]]
    pixels = residuals_px(poses, lenses, None, model.points[points], np.zeros((len(points), 2)))
    sizes = np.array([(c.width, c.height) for c in model.cameras.cameras])
    sizes = sizes[model.cameras.of_view[views[judged]]]
    pixels = np.where(is_panorama(lenses)[:, None], pixels % sizes, pixels)
    places = centers(model.poses)
    steps = np.linalg.norm(places[views] - places[others], axis=1)[judged]
    ranges = np.linalg.norm(model.points[points] - places[views[judged]], axis=1)
    inside = ((pixels > 0) & (pixels < sizes)).all(axis=1) & (steps < MAX_STEP_SHARE * ranges)
    judged, shared = judged[inside], shared[inside]
    cells = cells_of(pixels[inside], sizes[inside].max(axis=1))

    confined = np.bincount(judged[shared], minlength=len(views)) >= MIN_SHARED
    possible = _spans(judged, cells, len(views))
    confined &= _spans(judged[shared], cells[shared], len(views)) < MIN_SPAN_SHARE * possible
    confined &= confined.sum() >= MIN_CONFINED_VIEWS
    return np.isin(np.arange(len(component)), views[confined])


def _nearest_partners(component: Component, model: Model) -> tuple[np.ndarray, np.ndarray]:
    edges, places = component.edges, centers(model.poses)
    first, second = edges.pairs.T
    in_order = component.in_video[first] & (component.sources[first] == component.sources[second])
    pairs = edges.pairs[model.registered[first] & model.registered[second] & ~in_order]
    own, other = np.vstack([pairs, pairs[:, ::-1]]).T
    order = np.lexsort((np.linalg.norm(places[own] - places[other], axis=1), own))
    views, firsts = np.unique(own[order], return_index=True)
    return views, other[order[firsts]]


def _spans(pictures: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """How widely each picture's points spread. A cell with one point counts half."""
    size = CELLS_PER_SIDE**2
    counts = np.bincount(pictures * size + cells, minlength=count * size).reshape(count, size)
    return spans(np.minimum(counts, 2))
