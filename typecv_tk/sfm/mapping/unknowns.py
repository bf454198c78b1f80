"""The blocks and priors with which a map is adjusted.

A prior matters only where the footage cannot tell.
"""

import numpy as np

from typecv_tk import lenses
from typecv_tk.geometry.bundle.problem import (
    LENS,
    LENS_UNKNOWNS,
    MOTION,
    POSE,
    Blocks,
    Geometry,
    Prior,
    Term,
)
from typecv_tk.kernels.lenses.columns import FX, FY
from typecv_tk.sfm.lenses.cameras import Cameras, Change
from typecv_tk.sfm.mapping.shutter import READOUT_SIGMA_S, fit_readout

# What an adjustment may change in the lens that a camera's views share.
FIXED_LENS = np.zeros(6, bool)
SIMPLE_LENS = np.isin(LENS_UNKNOWNS, ("focal", "k1"))
CENTERED_LENS = np.isin(LENS_UNKNOWNS, ("focal", "k1", "k2"))
FULL_LENS = np.isin(LENS_UNKNOWNS, ("focal", "k1", "k2", "cx", "cy"))
# What each `Change` makes a view's own.
OWN_UNKNOWNS = np.array([np.isin(LENS_UNKNOWNS, own) for own in (["focal"], ["cx", "cy"], [])])

# How far a lens is expected to stray from its start, in the order of LENS_UNKNOWNS; the principal
# point as a share of the long side. A view's own unknowns stray further.
LENS_SIGMAS = np.array([0.1, 0.01, 0.003, 0.003, 0.05, 0.01])
OWN_SIGMAS = np.array([2, 1, 0.1, 0.1, 1, 1])
GUESSED_FOCAL_SIGMA = 0.3
# How much a zoom's rate changes from one keyframe to the next, as a share of the focal length.
ZOOM_BEND_SIGMA = 0.03

Unknowns = tuple[list[Blocks], list[Prior]]


def choose_unknowns(
    geometry: Geometry,
    cameras: Cameras,
    changes: np.ndarray,
    registered: np.ndarray,
    free_views: np.ndarray,
    free_lenses: np.ndarray,
) -> Unknowns:
    """`free_lenses` (C, 6) flags the shared unknowns, and `changes` (C, 3) each `Change`."""
    of_view, own = cameras.of_view, changes @ OWN_UNKNOWNS
    offsets = _offsets(geometry.lenses, cameras.lenses[of_view])
    units = np.ones((len(own), 6))
    units[:, 2:4] = cameras.long_sides[:, None]
    sigmas = LENS_SIGMAS * units
    sigmas[cameras.guessed, 0] = GUESSED_FOCAL_SIGMA

    present, first = np.unique(of_view[registered], return_index=True)
    free = free_lenses & ~own & np.isin(np.arange(len(own)), present)[:, None]
    shared = Blocks(LENS, of_view, free)
    families = [Blocks.by_view(POSE, free_views), shared]
    priors = [_towards_zero(shared, present, offsets[registered][first], sigmas[present])]

    def views_with(change: Change) -> list[np.ndarray]:
        changing = present[changes[present, change]]
        return [np.flatnonzero(registered & (of_view == camera)) for camera in changing]

    if len(views := np.flatnonzero(free_views & own.any(axis=1)[of_view])):
        by_view = Blocks(LENS, np.arange(len(of_view)), own[of_view] & free_views[:, None])
        families.append(by_view)
        own_sigmas = (OWN_SIGMAS * units)[of_view[views]]
        priors.append(_towards_zero(by_view, views, offsets[views], own_sigmas))
        for views in views_with(Change.ZOOM):
            priors.append(_steady_zoom(by_view, views, offsets[views, 0], cameras.times[views]))

    if (rolling := free_views & changes[of_view, Change.ROLLING_SHUTTER]).any():
        motions = Blocks.by_view(MOTION, rolling)
        families.append(motions)
        for views in views_with(Change.ROLLING_SHUTTER):
            readout = Blocks(LENS, np.full(len(of_view), -1), np.eye(1, 6, dtype=bool))
            families.append(readout)
            priors += _along_path(motions, readout, views, geometry, cameras.times[views])
    return families, priors


def _offsets(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The steps of LENS blocks that lead from the starts to these lenses."""
    offsets = (rows - starts)[:, :6]
    offsets[:, :2] = np.log(rows[:, lenses.FOCALS] / starts[:, lenses.FOCALS])
    offsets[:, FY] -= offsets[:, FX]
    return offsets


def _towards_zero(
    family: Blocks, blocks: np.ndarray, offsets: np.ndarray, sigmas: np.ndarray
) -> Prior:
    weights = family.free[blocks] / sigmas
    return Prior(offsets * weights, [Term(family, blocks[:, None], np.arange(6), weights)])


def _steady_zoom(family: Blocks, views: np.ndarray, logs: np.ndarray, times: np.ndarray) -> Prior:
    """Each focal length lies in line with its neighbours'. Where it does not, as at a jump to
    another lens, the pull fades, as under Cauchy's loss."""
    later = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    shares = [(np.s_[:-2], later - 1), (np.s_[1:-1], np.ones(len(later))), (np.s_[2:], -later)]
    bends = sum(share * logs[part] for part, share in shares)
    weights = 1 / np.hypot(ZOOM_BEND_SIGMA, bends)
    terms = [Term(family, views[part], 0, share * weights) for part, share in shares]
    return Prior(bends * weights, terms)


def _along_path(
    motions: Blocks, readout: Blocks, views: np.ndarray, geometry: Geometry, times: np.ndarray
) -> list[Prior]:
    """A view's motion is its velocity times the readout time, the first unknown of `readout`."""
    seconds, velocities, sigmas = fit_readout(geometry.poses[views], geometry.motions[views], times)
    terms = [
        Term(motions, views[:, None], np.arange(6), 1 / sigmas),
        Term(readout, 0, 0, -velocities / sigmas),
    ]
    return [
        Prior((geometry.motions[views] - seconds * velocities) / sigmas, terms),
        Prior(np.array([seconds / READOUT_SIGMA_S]), [Term(readout, 0, 0, 1 / READOUT_SIGMA_S)]),
    ]
