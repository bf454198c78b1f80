"""Pairs of views under candidate lenses, laid out for the estimators."""

from collections.abc import Mapping, Sequence

import numpy as np

from typecv_tk import lenses
from typecv_tk.camera import Camera
from typecv_tk.geometry.ransac import Problems
from typecv_tk.geometry.spread import spread_sample
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.matching.cells import match_cells
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches

MATCHES_PER_TRIAL = 200


class LensTrials:
    """A problem for each camera in `pairs`, each of its pairs, and each of its `candidates`.

    Problem i has the two rows `lens_pairs[i]` of `lenses`. A pair's other camera keeps its lens.
    """

    def __init__(
        self,
        cameras: Cameras,
        candidates: Mapping[int, Sequence[Camera]],
        pairs: Mapping[int, np.ndarray],
        views: Views,
        keypoints: Keypoints,
        matches: Matches,
        seed: int,
    ):
        table, tried_pairs, lens_pairs = [*cameras.lenses], [], []
        for number, own in pairs.items():
            rows = len(table) + np.arange(len(candidates[number]))
            table += [candidate.lens for candidate in candidates[number]]
            sides = cameras.of_view[matches.pairs[own]][:, None]
            lens_pairs.append(np.where(sides == number, rows[:, None], sides).reshape(-1, 2))
            tried_pairs.append(own.repeat(len(rows)))
        self._shapes = {n: (len(own), len(candidates[n])) for n, own in pairs.items()}
        self.lenses, self.lens_pairs = np.array(table), np.concatenate(lens_pairs, dtype=np.int32)
        chosen, numbers = np.unique(np.concatenate(tried_pairs), return_inverse=True)
        whole = matches.of_pairs(chosen)
        offsets, rows, _ = spread_sample(whole.offsets, match_cells(whole, views, keypoints))
        tried = Matches(whole.pairs, offsets, whole.features[rows]).of_pairs(
            numbers, MATCHES_PER_TRIAL
        )
        pixels = tried.ends(keypoints).view(np.float32).reshape(-1, 2)
        rays = lenses.rays(
            self.lenses, self.lens_pairs.repeat(tried.counts, axis=0).ravel(), pixels
        )
        contexts = np.zeros((len(tried.pairs), 4))
        self.problems = Problems(
            rays.reshape(-1, 6), tried.offsets, contexts, tried.seeds(views.seeds(seed))
        )

    def by_camera(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """A value for each problem, as a table (pairs, candidates) for each camera."""
        parts = np.split(values, np.cumsum([np.prod(shape) for shape in self._shapes.values()]))
        return {
            n: part.reshape(s) for (n, s), part in zip(self._shapes.items(), parts, strict=False)
        }
