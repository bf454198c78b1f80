"""Whatever they are given, features and geometry refuse it by name or give a sound result."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import typecv_tk as tk
from tests.properties.strategies import (
    answer,
    examples,
    finite,
    frames,
    generators,
    mostly,
    seeds,
    some_of,
    spoiled,
)
from tests.reference.scenes import CAMERA, points_ahead, pose_at, project, ring_scene

cameras = mostly(
    CAMERA,
    replace(CAMERA, k1=-5, k2=40),
    replace(CAMERA, fx=1e-6, cy=1e9),
    replace(CAMERA, fx=1e30, fy=1e300, k1=1e300),
)
poses = st.builds(
    pose_at,
    mostly((1, 0.2, 0), (0, 0, 0), (0, 0, 6), (1e12, 0, 0)),
    mostly((0, -0.1, 0), (0, 3, 0)),
)
ransac = st.builds(
    lambda options, seed: {"max_trials": 200, "seed": seed} | options,
    some_of(max_trials=[1, 33], min_inliers=[1, 7]),
    seeds,
)
errors = some_of(max_error_px=[1e-300, 0.5, 1e9])


@st.composite
def clouds(draw):
    """Points before the origin: in general position, or on a plane, on a line, or repeated."""
    rng = draw(generators)
    count = draw(st.integers(0, 40))
    points = points_ahead(rng, count)
    kinds = {
        "general": points,
        "plane": points_ahead(rng, count, planar=True),
        "line": points[:, :1] * (1, 2, 0.5) + (0, 0, 6),
        "three places": points[np.arange(count) % 3],
        "one place": np.tile((0, 0, 6.0), (count, 1)),
    }
    return kinds[draw(mostly(*kinds))]


@st.composite
def pixels_of(draw, points, pose):
    noise = draw(generators).normal(0, draw(mostly(0, 0.5, 100)), (len(points), 2))
    with np.errstate(all="ignore"):
        return draw(spoiled(project(CAMERA, pose, points) + noise))


@st.composite
def scenes(draw):
    """A small scene, with observations lost, repeated or misplaced, and wild numbers."""
    rng = draw(generators)
    scene = ring_scene(rng, draw(st.integers(1, 5)), draw(st.integers(1, 20)), noise_px=0.5)
    count = len(scene.pixels)
    rows = draw(mostly(np.arange(count), rng.integers(0, count, count), [0], np.arange(0)))
    scale = draw(mostly(1, 0, 1e-30, 1e30))
    points, pixels, origins = (
        np.nan_to_num(draw(spoiled(values)), posinf=0, neginf=0)
        for values in (scene.points * scale, scene.pixels[rows], scene.poses[:, :, 3:] * scale)
    )
    return replace(
        scene,
        cameras=(draw(cameras), scene.cameras[1]),
        poses=np.dstack([scene.poses[:, :, :3], origins]),
        points=points,
        observed_views=scene.observed_views[rows],
        observed_points=scene.observed_points[rows],
        pixels=pixels,
    )


@examples
@given(frames(2), some_of(max_features=[1, 10**12]))
def test_sift(images, options):
    for image, found in zip(images, answer(tk.sift, images, **options) or [], strict=False):
        assert finite(found.scales, found.angles, found.responses)
        assert ((found.points >= -0.5) & (found.points <= np.flip(image.shape[:2]))).all()


@examples
@given(
    st.lists(st.integers(0, 150), min_size=2, max_size=2),
    st.sampled_from([(0, 1), (0, 2), (0, 256), (254, 256)]),
    generators,
    some_of(ratio=[1e-300, 1], mutual=[False]),
)
def test_match(counts, values, rng, options):
    a, b = (rng.integers(*values, (count, 128)) for count in counts)
    i, j = answer(tk.match, a, b, **options).T
    if len(i):
        np.testing.assert_array_equal(j, ((a[i, None] - b) ** 2).sum(axis=2).argmin(axis=1))


@examples
@given(clouds(), poses, cameras, st.data(), ransac, errors)
def test_relative_pose(points, pose, camera, data, options, error):
    pixels = [data.draw(pixels_of(points, view)) for view in (pose_at((0, 0, 0)), pose)]
    if found := answer(tk.relative_pose, *pixels, CAMERA, camera, **options, **error):
        assert finite(found.pose.matrix, found.parallax_deg)
        assert found.inliers.sum() >= 6
        assert all(finite(side[found.inliers].astype(np.float32)) for side in pixels)


@examples
@given(clouds(), poses, st.data(), ransac, errors)
def test_homography(points, pose, data, options, error):
    pixels = [data.draw(pixels_of(points, view)) for view in (pose_at((0, 0, 0)), pose)]
    if found := answer(tk.homography, *pixels, **options, **error):
        assert finite(found.matrix)
        assert found.inliers.sum() >= 4


@examples
@given(clouds(), poses, cameras, st.data(), ransac, errors)
def test_absolute_pose(points, pose, camera, data, options, error):
    pixels, points = data.draw(pixels_of(points, pose)), data.draw(spoiled(points))
    if found := answer(tk.absolute_pose, points, pixels, camera, **options, **error):
        assert finite(found.pose.matrix)
        assert found.inliers.sum() >= 4


@examples
@given(
    clouds(),
    mostly(2, -1, 0, 1e-200, 1e200),
    st.booleans(),
    st.data(),
    ransac,
    some_of(max_error=[1e-300, 1, 1e300]),
)
def test_align_similarity(points, scale, as_cameras, data, options, error):
    a, b = data.draw(spoiled(points)), data.draw(spoiled(scale * points + 1))
    if as_cameras and finite(a, b):
        a, b = ([pose_at(center) for center in centers] for centers in (a, b))
    if found := answer(tk.align_similarity, a, b, **options, **error):
        assert finite(found.scale, found.R, found.t)
        assert found.scale > 0


@examples
@given(scenes(), errors, some_of(min_angle_deg=[0, 180]))
def test_triangulate(scene, error, options):
    found = answer(tk.triangulate, scene, **error, **options)
    assert finite(found.points[found.ok], found.errors_px[found.inliers])
    assert np.isnan(found.points[~found.ok]).all()


@examples
@given(
    scenes(),
    some_of(
        loss=["squared"],
        refine=[(), ("focal", "aspect", "principal_point")],
        window=[[], [1], [0, 2]],
        anchor_view=[1],
        scale_view=[0, 1],
        solver=["pcg"],
        max_cg_iterations=[1],
    ),
)
def test_bundle_adjust(scene, options):
    if found := answer(tk.bundle_adjust, scene, max_iterations=5, **options):
        assert finite(found.scene.points, found.scene.poses, found.scene.lenses)
        assert found.cost <= found.initial_cost < np.inf
