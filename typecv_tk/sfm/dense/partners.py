"""Chooses, by the sparse points, the pictures that each picture is compared with."""

import math

import numpy as np
import scipy.sparse

from typecv_tk.progress import Advance
from typecv_tk.sfm.dense.pinholes import Pinholes

# A picture is matched with the first few of its partners, and checked against them all.
MATCHED, CHECKED = 8, 24
MAX_CANDIDATES, MAX_POINTS = 96, 200
# Depth is poor under the second angle and none under the first. Past the third, looks change.
MIN_ANGLE_DEG, GOOD_ANGLE_DEG, WIDE_ANGLE_DEG = 1.0, 8.0, 25.0
# Partners that look from directions within this angle tell much the same, yet a little more.
ALIKE_DEG, MIN_NOVELTY = 6.0, 0.1
# A point that is in a picture's field, but was not found there, may be hidden.
UNOBSERVED_WORTH = 0.3
# The points are weighed so that each part of a picture counts alike, in so many parts each way.
PARTS = 6


def choose_partners(pinholes: Pinholes, advance: Advance) -> np.ndarray:
    """(N, CHECKED) pinholes' numbers, the most useful first, and then -1."""
    seen_by = scipy.sparse.csr_array(
        (np.ones(len(pinholes.observed), bool), (pinholes.observed, pinholes.observers)),
        shape=(len(pinholes.points), len(pinholes)),
    )
    partners = np.full((len(pinholes), CHECKED), -1, np.int32)
    for number, seen in enumerate(pinholes.seen):
        points = seen[:: len(seen) // MAX_POINTS + 1]
        observed = seen_by[points].toarray().T
        observed[pinholes.views == pinholes.views[number]] = False
        candidates = np.flatnonzero(observed.any(axis=1))
        if len(candidates):
            worths, shares, sights = _worths(pinholes, number, candidates, points)
            worths[~observed[candidates]] *= UNOBSERVED_WORTH
            best = np.argsort(-(worths * shares).sum(axis=1), kind="stable")[:MAX_CANDIDATES]
            chosen = candidates[best[_covering(worths[best], shares, sights[:, best])]]
            partners[number, : len(chosen)] = chosen
        advance(1)
    return partners


def _worths(
    pinholes: Pinholes, number: int, candidates: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each candidate is worth (C, P) for each point, each point's share of the picture, and
    the unit directions (3, C, P) in which the candidates see them."""
    both, origin = np.append(number, candidates), pinholes.centers[number]
    places, centers = (
        (own - origin).T.astype(np.float32, order="C")
        for own in (pinholes.points[points], pinholes.centers[both])
    )
    sights = places[:, None] - centers[..., None]
    ranges = np.sqrt((sights**2).sum(axis=0))
    sights /= ranges
    angles = np.degrees(np.arccos((sights[:, 1:] * sights[:, :1]).sum(axis=0).clip(-1, 1)))
    too_wide = np.maximum(angles / WIDE_ANGLE_DEG - 1, 0)
    by_angle = np.minimum(angles / GOOD_ANGLE_DEG, 1) / (1 + (2 * too_wide) ** 2)

    turned = np.einsum("cij,jcp->icp", pinholes.poses[both, :, :3].astype(np.float32), sights)
    lenses, sizes = (
        own[both].T[..., None].astype(np.float32) for own in (pinholes.lenses, pinholes.sizes)
    )
    across = (turned[:2] / np.maximum(turned[2], 1e-6) * lenses[:2] + lenses[2:] + 0.5) / sizes
    is_inside = (np.abs(across[:, 1:] - 0.5) < 0.5).all(axis=0)
    scales = lenses[0] / ranges
    zooms = scales[1:] / scales[0]
    by_zoom = np.minimum(1.3 * np.minimum(zooms, 1 / zooms), 1) ** 2

    parts = (1, PARTS) @ (across[:, 0] * PARTS).clip(0, PARTS - 1).astype(int)
    worths = by_angle * by_zoom * (is_inside & (angles > MIN_ANGLE_DEG))
    return worths, (1 / np.bincount(parts)[parts]).astype(np.float32), sights[:, 1:]


def _covering(worths: np.ndarray, shares: np.ndarray, sights: np.ndarray) -> list[int]:
    """Candidates one by one, each the best for the points that those before it serve least."""
    chosen: list[int] = []
    served, novelty = np.zeros_like(shares), np.ones_like(worths)
    for _ in range(CHECKED):
        gains = np.einsum("cp,p->c", worths * novelty, shares / (1 + served) ** 2)
        gains[chosen] = 0
        if gains.max() <= 0:
            break
        chosen.append(last := int(gains.argmax()))
        served += worths[last]
        squares = 2 - 2 * np.einsum("icp,ip->cp", sights, sights[:, last])
        apart = np.maximum(squares / math.radians(ALIKE_DEG) ** 2, MIN_NOVELTY)
        apart[:, worths[last] == 0] = 1
        np.minimum(novelty, apart, out=novelty)
    return chosen
