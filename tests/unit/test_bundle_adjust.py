from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.scenes import center_error, project, ring_scene
from typecv_tk.camera import centers
from typecv_tk.geometry.bundle import solvers, sparse
from typecv_tk.runtime import download

SOLVERS = ["cholesky", "pcg"]


def perturbed(scene, seed=1):
    rng = np.random.default_rng(seed)
    turns = Rotation.from_rotvec(rng.normal(0, 0.01, (len(scene.poses), 3))).as_matrix()
    poses = turns @ scene.poses
    poses[:, :, 3] += rng.normal(0, 0.03, (len(poses), 3))
    cameras = [replace(c, fx=1.03 * c.fx, fy=1.03 * c.fy, k1=0, k2=0) for c in scene.cameras]
    points = scene.points + rng.normal(0, 0.03, scene.points.shape)
    return replace(scene, cameras=cameras, poses=poses, points=points)


def errors(scene):
    """Residuals by the test's own projection."""
    pixels = [
        project(scene.cameras[camera], tk.Pose.from_matrix(pose), scene.points)
        for camera, pose in zip(scene.view_cameras, scene.poses, strict=True)
    ]
    return np.array(pixels)[scene.observed_views, scene.observed_points] - scene.pixels


def huber_roots(residuals):
    """Residuals whose squares sum to twice Huber's cost at 2 px."""
    norms = np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 2)
    return residuals * np.sqrt(4 * norms - 4) / norms


def scipy_minimum(scene, roots):
    views, points = len(scene.poses), len(scene.points)

    def residuals(x):
        moves, lenses, shifts = np.split(x, [6 * views, 6 * views + 6])
        moves = moves.reshape(-1, 6)
        poses = Rotation.from_rotvec(moves[:, :3]).as_matrix() @ scene.poses
        poses[:, :, 3] += moves[:, 3:]
        cameras = [
            replace(c, fx=c.fx * (1 + f), fy=c.fy * (1 + f), k1=c.k1 + k1, k2=c.k2 + k2)
            for c, (f, k1, k2) in zip(scene.cameras, lenses.reshape(2, 3), strict=True)
        ]
        moved = scene.points + shifts.reshape(-1, 3)
        return roots(errors(replace(scene, cameras=cameras, poses=poses, points=moved))).ravel()

    return least_squares(residuals, np.zeros(6 * views + 6 + 3 * points), max_nfev=8).cost


@pytest.fixture(scope="module")
def noisy():
    return perturbed(ring_scene(np.random.default_rng(0), views=6, points=40, noise_px=0.5))


@pytest.mark.parametrize("solver", SOLVERS)
def test_exact_observations_give_back_the_truth(backend, solver):
    truth = ring_scene(np.random.default_rng(0))
    start = perturbed(truth)
    start = replace(start, cameras=[replace(c, cx=c.cx + 4, fy=c.fy + 3) for c in start.cameras])
    everything = ("focal", "aspect", "principal_point", "k1", "k2")
    found = tk.bundle_adjust(start, solver=solver, refine=everything)
    assert (found.reason, found.solver, found.failed_solves) == ("converged", solver, 0)
    assert found.iterations < 25
    assert (found.cg_iterations > 0) == (solver == "pcg")
    assert np.abs(errors(found.scene)).max() < 1e-7
    assert found.scene.lenses == pytest.approx(truth.lenses, abs=1e-5)
    assert center_error(centers(found.scene.poses), centers(truth.poses)) < 1e-8


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_scipy_finds_nothing_lower(backend, noisy, solver, loss):
    pixels = noisy.pixels.copy()
    pixels[::30] += 12
    found = tk.bundle_adjust(
        replace(noisy, pixels=pixels), solver=solver, loss=loss, tolerance=1e-9
    )
    roots = huber_roots if loss == "huber" else np.asarray
    assert found.cost == pytest.approx((roots(errors(found.scene)) ** 2).sum() / 2, rel=1e-9)
    assert found.cost == pytest.approx(scipy_minimum(found.scene, roots), rel=1e-5)
    assert found.scene.residuals() == pytest.approx(errors(found.scene))


def test_both_solvers_take_the_same_step(backend):
    scene = perturbed(ring_scene(np.random.default_rng(0), views=5, points=900, noise_px=0.5))
    exact = tk.bundle_adjust(scene, solver="cholesky", max_iterations=1)
    iterative = tk.bundle_adjust(scene, solver="pcg", max_iterations=1, cg_tolerance=1e-10)
    assert exact.cost < exact.initial_cost / 10
    assert iterative.scene.points == pytest.approx(exact.scene.points, abs=1e-8)


def test_the_gauge_is_held(backend, noisy):
    found = tk.bundle_adjust(noisy, anchor_view=2, scale_view=4).scene
    assert np.array_equal(found.poses[2], noisy.poses[2])
    before, after = (
        np.linalg.norm(np.diff(centers(s.poses[[2, 4]]), axis=0)) for s in (noisy, found)
    )
    assert after == pytest.approx(before, rel=1e-12)
    assert np.abs(errors(found)).mean() < 0.5


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("window", [[], [2, 4]])
def test_what_is_fixed_comes_back_bit_for_bit(backend, noisy, solver, window):
    found = tk.bundle_adjust(noisy, window=window, refine=["focal"], solver=solver)
    unchanged = (found.scene.poses == noisy.poses).all(axis=(1, 2))
    assert np.flatnonzero(~unchanged).tolist() == window
    assert found.scene.cameras[1] == noisy.cameras[1]
    assert np.array_equal(found.scene.lenses[0, 2:], noisy.lenses[0, 2:])
    assert found.cost < 0.8 * found.initial_cost
    assert found.cost == pytest.approx((huber_roots(errors(found.scene)) ** 2).sum() / 2)


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e4, 0), (1, 1e5)])
def test_units_and_origin_change_nothing(backend, noisy, scale, shift):
    move = tk.Similarity(scale, np.eye(3), np.full(3, shift))
    moved = replace(
        noisy, poses=move.apply_to_matrices(noisy.poses), points=move.apply(noisy.points)
    )
    plain, found = tk.bundle_adjust(noisy), tk.bundle_adjust(moved)
    assert found.iterations == plain.iterations
    assert (found.scene.points - shift) / scale == pytest.approx(plain.scene.points, abs=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_same_bits_every_time(backend, solver):
    scene = perturbed(ring_scene(np.random.default_rng(0), points=1500, noise_px=0.5))
    first, second = (tk.bundle_adjust(scene, solver=solver, max_iterations=3) for _ in range(2))
    assert np.array_equal(first.scene.points, second.scene.points)
    assert np.array_equal(first.scene.poses, second.scene.poses)


def test_points_behind_seen_once_or_never_do_no_harm(backend, noisy):
    behind = np.array([[0.5, 0.2, -30]])
    pixels = [
        project(noisy.cameras[v % 2], tk.Pose.from_matrix(noisy.poses[v]), behind)[0]
        for v in (2, 3)
    ]
    scene = replace(
        noisy,
        points=np.vstack([noisy.points, behind, [0, 0, 1], [7, 8, 9]]),
        observed_views=[*noisy.observed_views, 2, 3, 0],
        observed_points=[*noisy.observed_points, 40, 40, 41],
        pixels=np.vstack([noisy.pixels, pixels, [300, 200]]),
    )
    found = tk.bundle_adjust(scene, loss="squared")
    assert found.initial_cost == pytest.approx((errors(scene) ** 2).sum() / 2)
    assert np.abs(errors(found.scene)).max() < 2.5
    assert found.scene.points[-1].tolist() == [7, 8, 9]


def test_failed_solves_leave_the_scene_whole(backend, noisy, monkeypatch):
    monkeypatch.setattr(solvers, "solve_dense", lambda matrix, rhs: None)
    for settings in ({"solver": "pcg", "max_cg_iterations": 1, "cg_tolerance": 1e-30}, {}):
        found = tk.bundle_adjust(noisy, **settings)
        assert found.reason == "solver failed"
        assert found.failed_solves == found.iterations > 0
        assert found.cost == found.initial_cost
        assert np.array_equal(found.scene.points, noisy.points)
        assert np.array_equal(found.scene.poses, noisy.poses)


def test_unsolvable_scenes_are_refused(noisy):
    halves = (noisy.observed_views < 3) == (noisy.observed_points < 20)
    kept = {n: getattr(noisy, n)[halves] for n in ("observed_views", "observed_points", "pixels")}
    with pytest.raises(tk.GeometryEstimationError, match="disconnected"):
        tk.bundle_adjust(replace(noisy, **kept))
    twins = replace(noisy, poses=noisy.poses[[0, 0, 2, 3, 4, 5]])
    with pytest.raises(tk.GeometryEstimationError, match="baseline is zero"):
        tk.bundle_adjust(twins, scale_view=1)


@pytest.mark.parametrize(
    "setting",
    [{"loss": "l1"}, {"refine": ["k7"]}, {"window": [6]}, {"solver": "qr"}, {"anchor_view": -1}],
)
def test_bad_settings_are_named(noisy, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        tk.bundle_adjust(noisy, **setting)


def test_a_malformed_scene_is_refused(noisy):
    with pytest.raises(ValueError, match="observed_points runs from 1 to 40"):
        replace(noisy, observed_points=noisy.observed_points + 1)
    with pytest.raises(ValueError, match="poses"):
        replace(noisy, poses=2 * noisy.poses)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("name", "start", "minimum"),
    [("problem-49-7776-pre", 8.509125e5, 13_344), ("problem-39-18060-pre", 8.408809e6, 60_439)],
)
def test_bal_problems_reach_their_minima(data, solver, name, start, minimum):
    scene = tk.read_bal(data / "bal" / f"{name}.txt.bz2")
    found = tk.bundle_adjust(scene, loss="squared", solver=solver, tolerance=1e-4)
    assert found.initial_cost == pytest.approx(start, rel=1e-6)
    assert (found.scene.residuals() ** 2).sum() / 2 == pytest.approx(minimum, rel=0.005)


def street(count=60):
    """Views along a line, of two cameras by turns. Four in a row see each point."""
    rng = np.random.default_rng(0)
    firsts = np.arange(count - 3).repeat(12)
    points = np.column_stack([firsts + 1.5, 0 * firsts, 0 * firsts + 9]) + rng.uniform(
        -2, 2, (len(firsts), 3)
    )
    poses = np.tile(np.eye(3, 4), (count, 1, 1))
    poses[:, :, :3] = Rotation.from_rotvec(rng.normal(0, 0.1, (count, 3))).as_matrix()
    poses[:, :, 3] = -poses[:, :, 0] * np.arange(count)[:, None]
    cameras = tuple(tk.Camera.centered(640, 480, ratio) for ratio in (0.7, 0.9))
    views, seen = (firsts[:, None] + np.arange(4)).ravel(), np.arange(len(firsts)).repeat(4)
    scene = tk.Scene(
        cameras, np.arange(count) % 2, poses, points, views, seen, np.zeros((len(seen), 2))
    )
    return replace(scene, pixels=errors(scene) + rng.normal(0, 0.3, (len(seen), 2)))


def test_a_sparse_system_is_factored_once_pcg_fails(backend, monkeypatch):
    scene = street()
    dense = tk.bundle_adjust(scene, solver="cholesky", tolerance=1e-10)
    monkeypatch.setattr(solvers, "MAX_AUTO_BLOCKS", 10)
    monkeypatch.setattr(sparse, "LINKS_PER_TASK", 20)
    found = tk.bundle_adjust(scene, max_cg_iterations=2, tolerance=1e-10)
    assert (found.solver, found.reason, found.failed_solves) == ("cholesky", "converged", 0)
    assert found.cost == pytest.approx(dense.cost, rel=1e-8)
    assert found.scene.poses == pytest.approx(dense.scene.poses, abs=1e-3)


def test_a_dense_system_stays_with_pcg(noisy, monkeypatch):
    monkeypatch.setattr(solvers, "MAX_AUTO_BLOCKS", 2)
    found = tk.bundle_adjust(noisy, max_cg_iterations=1, cg_tolerance=1e-30)
    assert found.solver == "pcg" and found.failed_solves == found.iterations


def test_sparse_blocks_are_those_of_the_dense_system(backend, monkeypatch):
    def compare(solver):
        upper, whole = np.triu(download(solver.assembled())), sparse.SparseCholesky(solver._system)
        expected = upper + np.triu(upper, 1).T
        gaps.append(np.abs(whole.assembled().toarray() - expected).max() / np.abs(expected).max())

    gaps = []
    monkeypatch.setattr(sparse, "LINKS_PER_TASK", 20)
    monkeypatch.setattr(solvers.Cholesky, "solve", compare)
    tk.bundle_adjust(street(), max_iterations=1)
    assert gaps == [pytest.approx(0, abs=1e-13)]
