"""The kernels around dense flow's solver, each beside its oracle."""

import numpy as np
from scipy import ndimage

import typecv_tk as tk
from tests.reference import flow as oracle
from typecv_tk.flow import matching, pyramid
from typecv_tk.flow.detail import FLOOR, SIGMA, compared
from typecv_tk.kernels.flow import census, dense, fields, spreading, trust
from typecv_tk.kernels.types import u8, vec2, vec3
from typecv_tk.runtime import download, empty, on_device, upload

WALL = tk.samples.texture(size=(90, 50))
FIRST, SECOND = WALL[3:40, 20:71], WALL[8:45, 3:54]  # the picture moves by (17, -5)
UNIT = 20.0


@on_device
def test_detail_is_what_a_blur_leaves_over_its_contrast(backend):
    first, second = pyramid.build([FIRST, SECOND], 2)
    data = compared(first, UNIT, gain_bias=True, spline=False)
    for level in *first, *second:
        found = pyramid.Level(data, level.layout, level.index, 1).to_host()
        np.testing.assert_allclose(
            found, oracle.detail(level.to_host(), SIGMA, FLOOR / UNIT), atol=1e-4
        )


@on_device
def test_the_guided_median_is_numpys(backend):
    random, ([level],) = np.random.default_rng(0), pyramid.build([FIRST], 1)
    flow, fits = random.random((*FIRST.shape, 2), "f4"), random.random((*FIRST.shape, 3), "f4")
    found, guide = upload(flow.copy(), vec2), (level.pixels, level.layout, UNIT)
    fields.follow_edges(*guide, 2, upload(fits, vec3), found, empty(FIRST.shape, vec2))
    expected = oracle.guided_median(flow, FIRST, fits[..., 0], fields.EDGE_DOUBT * UNIT, 2)
    assert np.mean(download(found) == expected) > 0.999


@on_device
def test_matches_are_true_and_weighed_by_their_census(backend):
    second = SECOND + np.random.default_rng(0).normal(0, 0.01, SECOND.shape).astype("f4")
    before, after = pyramid.build([FIRST, second], 2)
    matches = download(matching.find_matches(before, after, UNIT, (before[0].pixels, UNIT)))
    for own, images, move in zip(matches, [(FIRST, second), (second, FIRST)], (1, -1), strict=True):
        moves, kept = own[..., :2].astype(int), own[..., 2] > 0
        assert 0.4 < kept.mean() < 0.62  # 58% of each image is in the other
        assert np.mean((moves[kept] == (17 * move, -5 * move)).all(axis=1)) > 0.9
        costs = oracle.census_costs(*images, census.TIE / UNIT, moves)
        weights = 1 - costs / (census.WORST_SHARE * census.BITS)
        np.testing.assert_allclose(own[kept, 2], weights[kept], atol=1e-5)


@on_device
def test_matches_are_spread_by_weighted_affine_fits(backend):
    random, images = np.random.default_rng(0), [FIRST[:23, :30].copy(), SECOND[:23, :30].copy()]
    matches = random.normal(0, 5, (2, 12, 15, 3))
    matches[..., 2] = random.random((2, 12, 15)) * (random.random((2, 12, 15)) < 0.3)
    flows = [empty((12, 15), vec2) for _ in images]
    matching.spread(upload(matches, vec3), pyramid.build(images, 1)[0][0], UNIT, flows)
    for own, image, flow in zip(matches, images, flows, strict=True):
        settings = spreading.FADE, spreading.EDGE_FADE * UNIT, spreading.RIDGE
        expected = oracle.spread_matches(own, image[::2, ::2], *settings) / census.STEP
        np.testing.assert_allclose(download(flow), expected, atol=1e-3)


@on_device
def test_trust_is_the_oracles(backend):
    random, shape = np.random.default_rng(0), FIRST.shape
    second = FIRST + np.linspace(0, 0.3, shape[1], dtype="f4") * random.normal(size=shape).astype(
        "f4"
    )
    flow = np.pad(random.uniform(-0.4, 0.4, (35, 49, 2)), [(1, 1), (1, 1), (0, 0)])
    back = 4 * ndimage.gaussian_filter(random.normal(size=(*shape, 2)), (1.5, 1.5, 0))
    ([before], [after]), ok = pyramid.build([FIRST, second], 1), empty(shape, u8)
    images = before.pixels, before.layout, after.layout, UNIT
    sums = empty(shape, dense.Tensor), empty(shape[::-1], dense.Tensor)
    trust.check_flow(
        *images, upload(flow, vec2), *sums, upload(back, vec2), 0, 2, trust.MAX_DOUBT_PX, ok
    )
    settings = trust.WINDOW, trust.LEAST_MISS_PX, trust.BLANK
    doubts, misses = oracle.doubts(UNIT * FIRST, UNIT * second, flow, back, *settings)
    expected = (doubts <= trust.MAX_DOUBT_PX) & (misses <= 2)
    assert 0.1 < expected.mean() < 0.9
    assert np.mean(download(ok) == expected) > 0.999
