"""The adjuster's blocks, priors and covariances, against dense Jacobians by finite differences."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.lenses import FISHEYE, FIVE, PANORAMA, project_any, room
from tests.reference.scenes import CAMERA
from typecv_tk.camera import centers
from typecv_tk.geometry.bundle.optimizer import SolverOptions, optimize
from typecv_tk.geometry.bundle.problem import (
    LENS,
    MOTION,
    POSE,
    Blocks,
    Geometry,
    Prior,
    Problem,
    Term,
)

VIEWS = 5


def errors(scene, pose_steps, cameras, points, motions):
    turns = Rotation.from_rotvec(pose_steps[:, :3]).as_matrix() @ scene.poses[:, :, :3]
    places, found = centers(scene.poses) + pose_steps[:, 3:], np.empty_like(scene.pixels)
    for view, camera in enumerate(cameras):
        own = scene.observed_views == view
        inside = (points[scene.observed_points[own]] - places[view]) @ turns[view].T
        moves = ((scene.pixels[own, 1:] + 0.5) / camera.height - 0.5) * motions[view]
        found[own] = project_any(camera, inside + np.cross(moves[:, :3], inside) + moves[:, 3:])
    return (found - scene.pixels).ravel()


def jacobian(function, size):
    return np.transpose([(function(step) - function(-step)) / 2e-6 for step in 1e-6 * np.eye(size)])


def stepped(camera, focal=0, cx=0, cy=0, k1=0, k3=0):
    zoom = np.exp(focal)
    moved = {"cx": camera.cx + cx, "cy": camera.cy + cy, "k1": camera.k1 + k1, "k3": camera.k3 + k3}
    return tk.Camera.estimated(
        **vars(camera) | moved | {"fx": camera.fx * zoom, "fy": camera.fy * zoom}
    )


@pytest.mark.parametrize("camera", [FIVE, FISHEYE, PANORAMA], ids=lambda camera: camera.model)
def test_covariances_are_those_of_the_dense_system(backend, camera):
    scene = room(np.random.default_rng(0), camera, VIEWS, points=40)
    scene = replace(scene, poses=scene.poses * (1, 1, 1, 30), points=30 * scene.points)
    refine, gauge = ("focal", "principal_point", "k1", "k3"), {"anchor_view": 1, "scale_view": 3}
    found = tk.bundle_adjust(scene, refine=refine, covariances=True, **gauge)
    count = 0 if camera is PANORAMA else 5

    def residuals(x):
        poses, lens, points = np.split(x, [6 * VIEWS, 6 * VIEWS + count])
        cameras, moved = [stepped(camera, *lens)] * VIEWS, scene.points + points.reshape(-1, 3)
        return errors(scene, poses.reshape(-1, 6), cameras, moved, scene.view_motions)

    size = 6 * VIEWS + count + scene.points.size
    held = np.eye(7, size, 6)
    held[6] = 0
    held[6, 21:24] = np.subtract(*centers(scene.poses[[1, 3]]))
    basis = scipy.linalg.null_space(held)
    root = basis @ np.linalg.pinv(jacobian(residuals, size) @ basis)
    dense = root @ root.T

    def assert_same(ours, theirs):
        sigmas = np.sqrt(np.diag(theirs)) + 1e-9
        assert np.abs((ours - theirs) / np.outer(sigmas, sigmas)).max() < 1e-3

    for view in range(VIEWS):
        own = np.s_[6 * view : 6 * view + 6]
        assert_same(found.pose_covariances[view], dense[own, own])
    (lens,) = found.camera_covariances
    assert lens.shape == (4 + len(camera.dist),) * 2
    free = np.flatnonzero(lens.diagonal())
    assert free.tolist() == {FIVE: [0, 2, 3, 4, 8], FISHEYE: [0, 2, 3, 4, 6], PANORAMA: []}[camera]
    if count:
        assert_same(lens[np.ix_(free, free)], dense[30:35, 30:35])


@pytest.mark.parametrize("solver", ["cholesky", "pcg"])
def test_four_families_and_their_priors_reach_the_dense_minimum(backend, solver):
    """A shared k1, a focal length and a shutter motion for each view, and an unknown of no view."""
    rng = np.random.default_rng(0)
    scene = room(rng, CAMERA, VIEWS, points=40, motions=rng.normal(0, 0.01, (VIEWS, 6)))
    order = np.argsort(scene.observed_points, kind="stable")
    observed = {n: getattr(scene, n)[order] for n in ("observed_views", "observed_points")}
    scene = replace(
        scene, pixels=scene.pixels[order] + rng.normal(0, 0.3, (len(order), 2)), **observed
    )
    free, every, six = np.arange(VIEWS) >= 2, np.arange(VIEWS), np.arange(6)
    poses, motions = Blocks.by_view(POSE, free), Blocks.by_view(MOTION, every >= 0)
    shared = Blocks(LENS, np.zeros(VIEWS, int), (six == 4)[None])
    focals = Blocks.by_view(LENS, every >= 0, six == 0)
    rate = Blocks(LENS, np.full(VIEWS, -1), (six == 0)[None])
    velocities = rng.normal(0, 0.3, (VIEWS, 6))
    priors = [
        Prior(
            np.full(VIEWS - 1, 0.5),
            [Term(focals, every[1:], 0, 50), Term(focals, every[:-1], 0, -50)],
        ),
        Prior(
            np.zeros((VIEWS, 6)),
            [Term(motions, every[:, None], six, 30), Term(rate, 0, 0, -30 * velocities)],
        ),
        Prior(np.array([1.0, 2, 3]), [Term(poses, 4, six[3:], 100)]),
    ]
    offsets = np.searchsorted(scene.observed_points, np.arange(len(scene.points) + 1))
    families = poses, shared, focals, motions, rate
    problem = Problem(offsets, scene.observed_views, scene.pixels, families, priors)
    start = Geometry(scene.poses, scene.lenses[[0] * VIEWS], np.zeros((VIEWS, 6)), scene.points)
    options = SolverOptions(np.inf, 50, 1e-10, solver, 2000, 1e-4)
    found, summary = optimize(problem, start, options, None)

    def residuals(x):
        moves, (k1, speed), zooms, turns, points = np.split(x, np.cumsum([18, 2, VIEWS, 6 * VIEWS]))
        moves, turns = np.pad(moves, (12, 0)).reshape(-1, 6), turns.reshape(-1, 6)
        cameras = [stepped(CAMERA, zoom, k1=k1) for zoom in zooms]
        seen = errors(scene, moves, cameras, scene.points + points.reshape(-1, 3), turns)
        pulls = (
            0.5 + 50 * np.diff(zooms),
            30 * (turns - speed * velocities),
            [1, 2, 3] + 100 * moves[4, 3:],
        )
        return np.concatenate([seen, *pulls], axis=None)

    x = np.zeros(20 + 7 * VIEWS + scene.points.size)
    for _ in range(6):
        x -= np.linalg.lstsq(jacobian(lambda step, x=x: residuals(x + step), len(x)), residuals(x))[
            0
        ]
    assert summary.cost == pytest.approx(residuals(x) @ residuals(x) / 2, rel=1e-4)
    assert found.lenses[:, 0] == pytest.approx(CAMERA.fx * np.exp(x[20:25]), rel=1e-3)
    assert found.motions.ravel() == pytest.approx(x[25:55], abs=1e-3)
    assert np.array_equal(found.poses[:2], scene.poses[:2])
