"""Seams: where two fronts of a map met after drifting apart, and see one place as two."""

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from typecv_tk import segments
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.similarity import align_similarity
from typecv_tk.geometry.triangulation import Observed, triangulate_tracks
from typecv_tk.sfm.mapping.model import Model

# A view lies on a seam if it agrees with less than this share of the points that it sees.
SEAM_SHARE = 0.7
MIN_TWIN_POINTS = 10


def views_on_seams(model: Model) -> np.ndarray:
    """Those that disagree with the most points first."""
    agreement = model.agreement()
    views = np.flatnonzero(model.free & (agreement < SEAM_SHARE) & (agreement > 0))
    disputed = model.view_counts(model.inliers)[views] * (1 / agreement[views] - 1)
    return views[np.argsort(-disputed, kind="stable")]


def spread_gap(model: Model, view: int, max_error_px: float, min_angle_deg: float) -> None:
    """Roughly shut the seam at a view, by spreading its gap over the poses round the loop.

    The points that the view disagrees with have twins on its own side, and the similarity between
    twins is the gap. Triangulate afterwards. If there is no such similarity, nothing moves.
    """
    tracks, inliers = model.tracks, model.inliers
    own = tracks.in_views(np.array([view]))
    disputed = tracks.owners[own[~inliers[own] & model.has_point[tracks.owners[own]]]]
    offsets, observations = segments.select(tracks.offsets, disputed)
    outside = ~inliers[observations] & model.registered[tracks.views[observations]]
    other_offsets, rows = segments.filtered(offsets, outside)
    others = observations[rows]
    observed = Observed(other_offsets, tracks.views[others], tracks.pixels[others])
    twins = triangulate_tracks(model.viewpoints, observed, max_error_px, min_angle_deg)
    try:
        gap = align_similarity(
            twins.points[twins.ok], model.points[disputed[twins.ok]], min_inliers=MIN_TWIN_POINTS
        )
    except GeometryEstimationError:
        return
    pull = model.view_counts(others[twins.inliers])
    hold = model.view_counts(observations[inliers[observations]])
    shares = _shares_of_gap(model, pull > hold, hold > pull)

    matrix = np.vstack([np.column_stack([gap.scale * gap.R, gap.t]), [0, 0, 0, 1]])
    undo = scipy.linalg.expm(-shares[:, None, None] * scipy.linalg.logm(matrix).real)
    moved = model.poses @ undo
    model.poses = moved / np.cbrt(np.linalg.det(moved[:, :, :3]))[:, None, None]
    model.points[:] = np.nan


def _shares_of_gap(model: Model, moving: np.ndarray, held: np.ndarray) -> np.ndarray:
    """1 for the moving views, 0 for the held, and between them as heat flows by shared points."""
    tracks, inliers = model.tracks, model.inliers
    sees = scipy.sparse.csr_array(
        (np.ones(inliers.sum()), (tracks.views[inliers], tracks.owners[inliers])),
        shape=(len(moving), len(tracks)),
    )
    shared = sees @ sees.T
    pinned = 1e9 * (moving | held) + 1e-9
    laplacian = scipy.sparse.diags_array(shared.sum(axis=1) + pinned) - shared
    return scipy.sparse.linalg.spsolve(laplacian.tocsc(), pinned * moving)
