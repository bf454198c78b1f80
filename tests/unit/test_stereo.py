"""The kernels of dense maps, each against NumPy."""

import numpy as np
import pytest

from tests.reference import stereo as oracle
from typecv_tk.kernels.dense import pictures, volume
from typecv_tk.kernels.types import f32, i32, u8, u32, vec3, vec3i, vec4
from typecv_tk.progress import silent
from typecv_tk.runtime import download, empty, on_device, upload, upload_joined, zeros
from typecv_tk.sfm.dense import fusion, levels, scales
from typecv_tk.sfm.dense.batches import layouts_of, unpacked
from typecv_tk.sfm.dense.blanks import blank_cells
from typecv_tk.sfm.dense.meshing import Cloud, surface_of

GRID = 18, 24
GREYS = [oracle.wall_picture(p, g) for p, g in zip(oracle.POSES, (1, 0.7, 1.1, 1), strict=True)]
RAYS = oracle.rays(2 * np.indices(GRID)[::-1].transpose(1, 2, 0) + 0.5)
INNER = np.s_[5:-5, 6:-6]


def true_planes():
    return np.array([np.tile(oracle.wall_in(pose), (*GRID, 1)) for pose in oracle.POSES])


def depth_errors(planes):
    return RAYS @ oracle.WALL / np.einsum("yxi,yxi->yx", RAYS, planes[..., :3]) - 1


def level_of(greys):
    return levels.Level(oracle.batch(), upload_joined(greys, u8), 0)


@on_device
def test_pictures_of_different_sizes_are_packed_and_halved(backend):
    greys = [GREYS[0], GREYS[1][:10, :16]]
    sizes = np.array([grey.shape[::-1] for grey in greys])
    flat, layouts = upload_joined(greys, u8), upload(layouts_of(sizes), vec3i)
    quads, halves = empty(sizes.prod(1).sum(), u32), empty((sizes // 2).prod(1).sum(), u8)
    pictures.pack(flat, layouts, GREYS[0].size, quads)
    pictures.halve(flat, layouts, upload(layouts_of(sizes // 2), vec3i), 18 * 24, halves)
    found = unpacked(download(quads), sizes), unpacked(download(halves), sizes // 2)
    for grey, words, half in zip(greys, *found, strict=True):
        squares = np.lib.stride_tricks.sliding_window_view(np.pad(grey, (0, 1), "edge"), (2, 2))
        assert np.array_equal(words.view(np.uint8).ravel(), squares.ravel())
        assert np.array_equal(half, oracle.halved(grey))


@on_device
def test_cells_inherit_the_planes_that_they_lie_in(backend):
    fine, coarse = level_of(GREYS), np.random.default_rng(0).random((4, 9, 12, 3), np.float32)
    planes = download(fine.inherit(fine.halved(), upload(coarse.reshape(-1, 3), vec3)))
    assert np.array_equal(planes.reshape(4, *GRID, 3), coarse.repeat(2, 1).repeat(2, 2))


@on_device
def propagated(planes, laps, guesses):
    level, found = level_of(GREYS), upload(planes.reshape(-1, 3).astype(np.float32), vec3)
    for lap in range(laps):
        level.propagate(found, upload([0.5] * 4, f32), upload([1, 2, 3, 4], u32), lap, guesses)
    return download(found).reshape(4, *GRID, 3)[0]


def test_a_cell_takes_the_neighbours_plane_that_correlates_best(backend):
    # Far enough apart that none is passed over as the same.
    factors = 1.07 ** np.random.default_rng(1).integers(-3, 4, (4, *GRID, 1))
    before = true_planes() * factors
    after, offsets = propagated(before, 1, 0), levels.window_offsets(32)

    def score(y, x, plane):
        return (oracle.matches(GREYS, y, x, plane, offsets, levels.LIKENESS).clip(0) ** 4).sum()

    steps = [(0, 0)] + [step for r in (1, -1, 5, -5) for step in ((r, 0), (0, r))]
    for y, x in [(y, x) for y, x in np.ndindex(GRID) if (x + y) % 2 == 0][::3]:  # the first colour
        places = [(y + j, x + i) for j, i in steps if 0 <= y + j < GRID[0] and 0 <= x + i < GRID[1]]
        best = max(score(y, x, before[0][place]) for place in places)
        assert score(y, x, after[y, x]) == pytest.approx(best, abs=1e-3)


def test_guesses_find_a_wall_from_a_wrong_start(backend):
    found = propagated(np.tile([0, 0, 0.45], (4, *GRID, 1)), 4, 6)
    assert np.quantile(np.abs(depth_errors(found)[INNER]), 0.95) < 0.06


@on_device
def refined(greys, planes):
    found = upload(planes.reshape(-1, 3).astype(np.float32), vec3)
    sigmas = download(level_of(greys).refine(found, 64, 8))
    return download(found).reshape(4, *GRID, 3)[0], sigmas.reshape(4, *GRID)[0]


def test_refinement_reaches_the_wall_and_the_peak_of_the_correlation(backend):
    planes, sigmas = refined(GREYS, true_planes() * (1.3, 0.8, 1.05))
    errors = depth_errors(planes)[INNER]
    assert np.abs(errors).max() < 0.008 and abs(errors.mean()) < 0.001  # 0.1 is a pixel
    assert (np.abs(errors) < 3 * sigmas[INNER]).all() and sigmas[INNER].max() < 0.01
    offsets, factors = levels.window_offsets(64), np.linspace(0.98, 1.02, 21)
    for y, x in [(6, 8), (9, 12), (11, 15)]:
        sums = [oracle.matches(GREYS, y, x, s * planes[y, x], offsets, 50).sum() for s in factors]
        assert factors[np.argmax(sums)] == pytest.approx(1, abs=0.005)


def test_refinement_ignores_a_picture_that_shows_something_else(backend):
    other = np.random.default_rng(0).integers(1, 255, GREYS[0].shape, np.uint8)
    planes, _ = refined([*GREYS[:3], other], true_planes() * 1.04)
    assert np.abs(depth_errors(planes)[INNER]).max() < 0.01
    assert (refined([GREYS[0], other, other, other], true_planes())[1][INNER] == 0).all()
    assert not refined([np.full_like(other, 90)] * 4, true_planes())[1].any()


def test_the_smallest_window_that_is_precise_enough_counts():
    sigmas_px = np.array([[0.1, 0.2, 0.3], [0.5, 0.9, 1.5], [2, 0, 0], [0, 3, 1], [5, 6, 0]])
    trials = [np.column_stack([np.full((5, 3), n + 1), sigmas_px[:, n] / 500]) for n in range(3)]
    assert scales.finest_precise(trials, 500)[:, 0].tolist() == [3, 1, 1, 3, 0]


def noisy_measurements():
    rng = np.random.default_rng(2)
    factors = rng.normal(1, 0.01, (4, *GRID, 1)) * rng.choice([1] * 8 + [0.6, 1.5], (4, *GRID, 1))
    cells = np.append(true_planes() * factors, rng.uniform(0.004, 0.02, (4, *GRID, 1)), axis=3)
    return (cells * (rng.random((4, *GRID, 1)) > 0.1)).astype(np.float32)


@pytest.mark.parametrize("witnesses", [1, 2])
def test_depths_are_confirmed_denied_and_averaged(backend, witnesses):
    cells = noisy_measurements()
    found = fusion.agreed(oracle.batch(), list(cells), 1, witnesses)[0]
    expected = [oracle.confirmed_depth(cells, y, x, witnesses) for y, x in np.ndindex(GRID)]
    assert 0.2 < np.isfinite(expected).mean() < 0.8
    inverses = np.einsum("yxi,yxi->yx", RAYS, found[..., :3]).ravel()
    assert inverses == pytest.approx(np.nan_to_num(1 / np.array(expected)), rel=1e-4)


def test_a_cell_is_spared_where_other_views_sample_more_densely(backend):
    cells = np.append(true_planes(), np.ones((4, *GRID, 1)), axis=3).astype(np.float32)
    cells[np.random.default_rng(3).random((4, *GRID)) < 0.3] = 0
    expected = [
        bool(cells[0, y, x, 3]) and oracle.denser_samples(cells, y, x) < fusion.DENSITY
        for y, x in np.ndindex(GRID)
    ]
    assert 0.1 < np.mean(expected) < 0.6
    assert fusion.chosen(oracle.batch(), list(cells), 1)[0].ravel().tolist() == expected


@pytest.mark.parametrize("slabs", [1, volume.CORNERS])
@on_device
def test_corners_sum_their_distances_from_tangent_planes(backend, slabs):
    rng = np.random.default_rng(4)
    balls = np.column_stack([rng.uniform(-3, 35, (30, 3)), rng.uniform(2, 7, 30)])
    normals, colors = rng.normal(size=(2, 30, 3))
    sums = zeros(2 * volume.CORNERS**3, volume.Sums)
    inputs = upload(balls, vec4), upload(normals, vec3), upload(colors, vec3)
    volume.splat(*inputs, upload([0, 12, 30], i32), slabs, sums)
    offsets = np.indices([volume.CORNERS] * 3).reshape(3, -1).T[:, None] - balls[:, :3]
    weights = ((1 - (offsets**2).sum(axis=2) / balls[:, 3] ** 2).clip(0) / balls[:, 3]) ** 2
    distances = weights * (offsets * normals).sum(axis=2)
    for own, found in zip((np.s_[:12], np.s_[12:]), np.split(download(sums), 2), strict=True):
        expected = [weights[:, own].sum(1), distances[:, own].sum(1), weights[:, own] @ colors[own]]
        assert np.abs(found - np.column_stack(expected)).max() < 1e-5


def ball(count=6000):
    """Far from the origin, red above and blue below."""
    z, turns = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - 5**0.5)
    normals = np.column_stack([np.cos(turns), np.sin(turns), z])
    normals[:, :2] *= np.sqrt(1 - z**2)[:, None]
    colors = np.where(z[:, None] > 0, (250, 0, 0), (0, 0, 250))
    return Cloud(normals + 5e6, colors, normals, np.full(count, 0.025))


def test_a_ball_is_closed_across_blocks_and_wound_outwards(backend):
    trimesh = pytest.importorskip("trimesh")
    mesh = surface_of(ball(), silent)
    solid = trimesh.Trimesh(mesh.vertices - 5e6, mesh.faces, process=False)
    assert solid.is_watertight and solid.is_winding_consistent and solid.euler_number == 2
    assert solid.volume == pytest.approx(4 / 3 * np.pi, rel=0.01)
    assert np.abs(np.linalg.norm(solid.vertices, axis=1) - 1).max() < 0.003
    assert (mesh.colors[solid.vertices[:, 2] > 0.15] == (250, 0, 0)).all()
    assert (mesh.colors[solid.vertices[:, 2] < -0.15] == (0, 0, 250)).all()


def test_what_was_not_seen_stays_open_and_coarse_points_get_coarse_faces():
    whole = ball()
    cap = Cloud(*(column[3000:] for column in whole))
    far = Cloud(8 * whole.normals + 5e6 + (40, 0, 0), whole.colors, whole.normals, 8 * whole.widths)
    mesh = surface_of(Cloud(*map(np.concatenate, zip(cap, far, strict=True))), silent)
    x, _, z = (mesh.vertices - 5e6).T
    assert -0.1 < z[x < 2].min() < 0.01
    assert (x > 2).sum() == pytest.approx(2 * (x < 2).sum(), rel=0.15)


def test_a_blank_reaches_its_outline_but_spares_faint_texture_that_was_measured():
    rng = np.random.default_rng(5)
    sky = np.tile(np.linspace(180, 240, 40)[:, None], 40)
    rock, wall = rng.integers(40, 120, (40, 40)), rng.integers(99, 102, (40, 40))
    is_measured = np.tile(np.arange(60) >= 17, (20, 1))  # as a window spills over the outline
    found = blank_cells(np.hstack([sky, rock, wall]).astype(np.uint8), is_measured)
    assert ((is_measured & ~found) == (np.arange(60) >= 20)).all()


@pytest.mark.parametrize(("dark_px", "is_backdrop"), [(80, True), (24, False)])
def test_a_dark_cloth_is_blank_but_a_shadow_is_not(dark_px, is_backdrop):
    rng = np.random.default_rng(6)
    grey = rng.integers(150, 250, (40, 120), np.uint8)
    grey[:, :dark_px] = rng.integers(20, 30, (40, dark_px))
    found = blank_cells(grey, np.ones((20, 60), bool))
    assert (found == (np.arange(60) < is_backdrop * dark_px // 2)).all()
