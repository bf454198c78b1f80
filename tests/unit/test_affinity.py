import numpy as np
import pytest

from typecv_tk.sfm.graph.affinity import Affinity
from typecv_tk.sfm.matching.keypoints import Keypoints, ViewFeatures
from typecv_tk.sfm.matching.matches import Matches


def test_votes_spread_over_one_thing_through_time_and_no_further():
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 200, (400, 2))
    on_mover = np.abs(starts - 100).max(axis=1) < 40
    flows = np.where(on_mover[:, None], (0, 15), (10, 0))
    views = [ViewFeatures((starts + step * flows).astype("f4"), None) for step in range(3)]
    rows = np.arange(400).repeat(2).reshape(-1, 2)
    stray = np.flatnonzero(~on_mover)[np.argsort(starts[~on_mover, 0])[[0, -1]]]
    matches = Matches.of(np.array([(0, 1), (1, 2), (0, 2)]), [rows, rows, stray[None]])
    affinity = Affinity(matches, Keypoints.of(views))

    # Only half of the mover votes at all, and only in the first pair.
    votes, voters = np.zeros((2, 801), bool)
    votes[:400], voters[:400] = on_mover, ~on_mover | (starts[:, 0] < 100)
    shares = affinity.pooled(votes, voters)
    later, coherent = shares[400:800], affinity.is_coherent[400:800]
    assert coherent.mean() > 0.95
    assert later[coherent] == pytest.approx(1.0 * on_mover[coherent])
    assert np.isnan(shares[-1])
