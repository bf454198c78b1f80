"""Chooses, by the sparse points, the pictures that each picture is compared with."""

import numpy as np
import scipy.sparse

from typecv_tk.sfm.dense.pinholes import Pinholes

# A picture is matched with the first few of its partners, and checked against them all.
MATCHED, CHECKED = 8, 24
MAX_CANDIDATES, MAX_POINTS = 96, 200
# Depth is poor under the second angle and none under the first. Past the third, looks change.
MIN_ANGLE_DEG, GOOD_ANGLE_DEG, WIDE_ANGLE_DEG = 1.0, 8.0, 25.0
# Partners that look from directions within this angle tell much the same.
ALIKE_DEG = 6.0
# A point that is in a picture's field, but was not found there, may be hidden.
UNOBSERVED_WORTH = 0.3
# The points are weighed so that each part of a picture counts alike, in so many parts each way.
PARTS = 6


def choose_partners(pinholes: Pinholes) -> np.ndarray:
    """(N, CHECKED) pinholes' numbers, the most useful first, and then -1."""
    sees = scipy.sparse.csr_array(
        (np.ones(len(pinholes.observed), np.float32), (pinholes.observers, pinholes.observed)),
        shape=(len(pinholes), len(pinholes.points)),
    )
    seen_by = sees.T.tocsr()
    partners = np.full((len(pinholes), CHECKED), -1, np.int32)
    for number, seen in enumerate(pinholes.seen):
        points = seen[:: len(seen) // MAX_POINTS + 1]
        observed = seen_by[points].toarray().T > 0
        observed[pinholes.views == pinholes.views[number]] = False
        candidates = np.flatnonzero(observed.any(axis=1))
        if len(candidates):
            worths, shares = _worths(pinholes, number, candidates, points)
            worths *= np.where(observed[candidates], 1, UNOBSERVED_WORTH)
            best = np.argsort(-(worths * shares).sum(axis=1), kind="stable")[:MAX_CANDIDATES]
            sights = pinholes.points[points] - pinholes.centers[candidates[best], None]
            chosen = candidates[best[_covering(worths[best], shares, sights)]]
            partners[number, : len(chosen)] = chosen
    return partners


def _worths(
    pinholes: Pinholes, number: int, candidates: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What each candidate is worth (C, P) for each point, and each point's share of the picture."""
    both = np.append(number, candidates)
    sights = pinholes.points[points] - pinholes.centers[both, None]
    ranges = np.linalg.norm(sights, axis=2)
    cosines = np.einsum("cpi,pi->cp", sights[1:], sights[0]) / (ranges[1:] * ranges[0])
    angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
    too_wide = np.maximum(angles / WIDE_ANGLE_DEG - 1, 0)
    by_angle = np.minimum(angles / GOOD_ANGLE_DEG, 1) / (1 + (2 * too_wide) ** 2)

    in_camera = sights @ pinholes.poses[both, :, :3].swapaxes(1, 2)
    depths = np.maximum(in_camera[..., 2:], 1e-6 * ranges[..., None])
    lenses = pinholes.lenses[both, None]
    places = in_camera[..., :2] / depths * lenses[..., :2] + lenses[..., 2:] + 0.5
    places /= pinholes.sizes[both, None]
    is_inside = (np.abs(places[1:] - 0.5) < 0.5).all(axis=2)
    scales = lenses[..., 0] / ranges
    zooms = scales[1:] / scales[0]
    by_zoom = np.minimum(1.3 * np.minimum(zooms, 1 / zooms), 1) ** 2

    parts = (places[0] * PARTS).clip(0, PARTS - 1).astype(int) @ (1, PARTS)
    worths = by_angle * by_zoom * is_inside * (angles > MIN_ANGLE_DEG)
    return worths, 1 / np.bincount(parts)[parts]


def _covering(worths: np.ndarray, shares: np.ndarray, sights: np.ndarray) -> list[int]:
    """Candidates one by one, each the best for the points that those before it serve least."""
    chosen: list[int] = []
    served, sights = np.zeros(len(shares)), sights / np.linalg.norm(sights, axis=2, keepdims=True)
    novelty = np.ones_like(worths)
    for _ in range(CHECKED):
        gains = (worths * novelty * (shares / (1 + served) ** 2)).sum(axis=1)
        gains[chosen] = 0
        if gains.max() <= 0:
            break
        chosen.append(int(gains.argmax()))
        served += worths[chosen[-1]]
        squares = 2 - 2 * np.einsum("cpi,pi->cp", sights, sights[chosen[-1]])
        apart = (squares / np.radians(ALIKE_DEG) ** 2).clip(0.1, 1)
        novelty = np.where(worths[chosen[-1]] > 0, np.minimum(novelty, apart), novelty)
    return chosen
