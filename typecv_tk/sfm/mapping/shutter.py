"""Ties the motions under a rolling shutter to the camera's path, through the readout time."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

USUAL_READOUT_S, READOUT_SIGMA_S = 0.02, 1.0
# Shake is too quick for keyframes to show, so a turn may stray far from the path's; a shift only by
# this share of the usual one. Both are wide, as the adjuster takes a feature's error for 1 px.
TURN_SIGMA_RAD, SHIFT_SIGMA_SHARE = 0.02, 1.0


class Readout(NamedTuple):
    """Each view's motion should be `seconds` times its `velocities` (V, 6), within `sigmas` (6,).

    `seconds` is negative where the picture is stored upside down.
    """

    seconds: float
    velocities: np.ndarray
    sigmas: np.ndarray


def fit_readout(poses: np.ndarray, motions: np.ndarray, times: np.ndarray) -> Readout:
    """For the views of one camera, in order of time. Photos have no times, and so no velocities."""
    velocities = _velocities(poses, times)
    speed = np.sqrt((velocities[:, 3:] ** 2).sum(axis=1).mean())
    shift_sigma = max(SHIFT_SIGMA_SHARE * USUAL_READOUT_S * speed, 1e-6)
    sigmas = np.repeat([TURN_SIGMA_RAD, shift_sigma], 3)
    weighted = velocities / sigmas**2
    seconds = (weighted * motions).sum() / ((weighted * velocities).sum() + READOUT_SIGMA_S**-2)
    return Readout(float(seconds), velocities, sigmas)


def _velocities(poses: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How fast the scene turns and shifts in each camera's frame, by central differences."""
    total, weights = np.zeros((len(poses), 6)), np.full((len(poses), 1), 1e-12)
    before = np.flatnonzero(np.diff(times) > 0)
    for own, other in ((before, before + 1), (before + 1, before)) if len(before) else ():
        turns = poses[other, :, :3] @ poses[own, :, :3].swapaxes(1, 2)
        shifts = poses[other, :, 3] - np.einsum("nij,nj->ni", turns, poses[own, :, 3])
        gaps_s = (times[other] - times[own])[:, None]
        steps = np.hstack([Rotation.from_matrix(turns).as_rotvec(), shifts])
        total[own] += steps / (gaps_s * np.abs(gaps_s))
        weights[own] += 1 / np.abs(gaps_s)
    return total / weights
