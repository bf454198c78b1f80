"""Samples spread over the picture, and the poses that they find."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference.scenes import CAMERA, points_ahead, pose_at, project, spoil
from typecv_tk import segments
from typecv_tk.geometry.coordinates import camera_rays
from typecv_tk.geometry.ransac import Problems
from typecv_tk.geometry.spread import ROWS_PER_CELL, cells_of, spread_sample
from typecv_tk.progress import silent
from typecv_tk.sfm.graph.verification import _verify


@given(seed=st.integers(0, 1000), min_rows=st.integers(0, 200))
def test_a_sample_takes_the_first_rows_of_each_cell(backend, seed, min_rows):
    rng = np.random.default_rng(seed)
    problems = [(256 * rng.random(size) ** 6).astype("u1") for size in (0, 5, 90, 700)]
    found = spread_sample(
        segments.offsets_of(list(map(len, problems))), np.concatenate(problems), min_rows
    )
    expected = []
    for cells in problems:
        ranks = np.array([np.sum(cells[:i] == cell) for i, cell in enumerate(cells)])
        quota = ROWS_PER_CELL
        while np.sum(ranks < quota) < min(min_rows, len(cells)):
            quota += 1
        expected.append(ranks < quota)
    assert np.array_equal(found.rows, np.flatnonzero(np.concatenate(expected)))
    assert np.diff(found.offsets).tolist() == [kept.sum() for kept in expected]
    assert found.areas.tolist() == [len(set(cells)) for cells in problems]


def verified(pairs):
    rows = [np.hstack([camera_rays("", CAMERA, side) for side in pair]) for pair in pairs]
    offsets, count = segments.offsets_of(list(map(len, rows))), len(pairs)
    problems = Problems(
        np.vstack(rows), offsets, np.tile([0, 1, 1, 0], (count, 1)), np.arange(count)
    )
    cells = cells_of(np.vstack([first for first, _ in pairs]), 640)
    return _verify(problems, cells, np.full(count, 25), 2.0, silent).consensus.inliers.reshape(
        count, -1
    )


def views_of(points):
    return [
        project(CAMERA, pose, points)
        for pose in (pose_at((0, 0, 0)), pose_at((1, 0.2, 0), (0, 0.1, 0)))
    ]


def test_the_wider_motion_beats_a_richer_one(backend):
    rng = np.random.default_rng(0)
    world, board = views_of(points_ahead(rng, 300)), rng.uniform((60, 60), (180, 150), (1500, 2))
    (inliers,) = verified(
        [(np.vstack([world[0], board]), np.vstack([world[1], board + np.array([5, 60])]))]
    )
    assert inliers[:300].all() and not inliers[300:].any()


def test_a_pose_that_a_quarter_of_the_matches_fit_is_found(backend):
    if backend == "vulkan":
        pytest.skip("thousands of trials take minutes in software")
    rng = np.random.default_rng(0)
    pairs = [views_of(points_ahead(rng, 160)) for _ in range(20)]
    inliers = verified([(first, spoil(rng, second, 0.3, 0.75)[0]) for first, second in pairs])
    assert (inliers[:, 120:].mean(axis=1) > 0.9).sum() >= 18
