"""Multi-view stereo in plain NumPy, a cell at a time, and a wall to try it on."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from typecv_tk.sfm.dense.batches import Batch

CAMERA = tk.Camera(49, 37, 60, 62, 23.5, 18.5)
# The points X of the world with WALL · X = 1.
WALL = np.array([0.05, -0.08, 0.2])
POSES = [
    tk.Pose(R := Rotation.from_rotvec(turn).as_matrix(), -R @ center)
    for turn, center in [
        ((0, 0, 0), (0, 0, 0)),
        ((0, 0.14, 0.1), (0.8, 0.1, 0)),
        ((-0.1, -0.1, 0), (-0.6, 0.5, 0.3)),
        ((0.1, 0, -0.2), (0.1, -0.7, -1.5)),
    ]
]


def rays(pixels):
    return np.append(pixels, np.ones((*pixels.shape[:-1], 1)), -1) @ np.linalg.inv(CAMERA.K).T


def middle(y, x):
    return np.array([2 * x + 0.5, 2 * y + 0.5])


def wall_in(pose):
    return pose.R @ WALL / (1 - WALL @ pose.center)


def wall_picture(pose, gain=1.0):
    sights = rays(np.indices((CAMERA.height, CAMERA.width))[::-1].transpose(1, 2, 0))
    points = (sights / (sights @ wall_in(pose))[..., None] - pose.t) @ pose.R
    rng = np.random.default_rng(0)
    waves = np.sin(points @ rng.normal(0, 4.5, (3, 40)) + rng.uniform(0, 7, 40)).sum(axis=2)
    return (gain * (128 + 7 * waves)).round().clip(1, 255).astype(np.uint8)


def batch():
    """Each pose with all the others, and then none."""
    others = np.array([[j for j in range(4) if j != i] + [-1] for i in range(4)], np.int32)
    whole = [np.vstack([pose.matrix, (0, 0, 0, 1)]) for pose in POSES]
    moves = [[(whole[j] @ np.linalg.inv(whole[i]))[:3] for j in others[i]] for i in range(4)]
    lens, size = (CAMERA.fx, CAMERA.fy, CAMERA.cx, CAMERA.cy), (CAMERA.width, CAMERA.height)
    return Batch(
        np.arange(4), others, np.array(moves), np.tile(lens, (4, 1)), np.tile(size, (4, 1))
    )


def halved(grey):
    taps = np.outer((1, 3, 3, 1), (1, 3, 3, 1))
    sums = ndimage.correlate(grey.astype(int), taps, mode="nearest")
    return (sums[1::2, 1::2] + 32) // 64


def _sampled(grey, pixels):
    return ndimage.map_coordinates(grey.astype(float), pixels.T[::-1], order=1, mode="nearest")


def matches(greys, y, x, plane, offsets, likeness):
    """The weighted correlation of the first picture's window with each other that shows it."""
    pixels = middle(y, x) + offsets
    own = _sampled(greys[0], pixels)
    weights = 1 / (1 + ((own - _sampled(greys[0], middle(y, x)[None])) / likeness) ** 2) ** 2
    weights *= ((pixels > 0) & (pixels < (CAMERA.width - 1, CAMERA.height - 1))).all(axis=1)
    sights = rays(np.vstack([pixels, middle(y, x)]))
    found = []
    for grey, pose in zip(greys[1:], POSES[1:], strict=True):
        there = CAMERA.project(pose.apply(sights / (sights @ plane)[:, None]))
        if ((there[-1] > 0) & (there[-1] < (CAMERA.width - 1, CAMERA.height - 1))).all():
            c = np.cov(own, _sampled(grey, there[:-1]), aweights=weights, ddof=0)
            found.append(c[0, 1] / np.sqrt((c[0, 0] + 0.25) * (c[1, 1] + 0.25)))
    return np.array(found)


def _seen_by_others(cells, y, x):
    """For each other view that has the first's cell in it: its pose, the point and its cell."""
    point = rays(middle(y, x)) / (rays(middle(y, x)) @ cells[0][y, x, :3])
    for grid, pose in zip(cells[1:], POSES[1:], strict=True):
        column, row = np.floor((CAMERA.project(pose.apply([point]))[0] + 0.5) / 2).astype(int)
        if 0 <= row < grid.shape[0] and 0 <= column < grid.shape[1]:
            yield pose, point, grid[row, column]


def _unit(vector):
    return vector / np.linalg.norm(vector)


def confirmed_depth(cells, y, x, witnesses):
    """The weighted mean of the depths at which a ray meets the planes that agree, or NaN."""
    own, ray = cells[0][y, x], rays(middle(y, x))
    if not own[3]:
        return np.nan
    depths, sigmas, denying = [1 / (ray @ own[:3])], [own[3]], 0
    for pose, point, theirs in _seen_by_others(cells, y, x):
        if theirs[3]:
            gap = theirs[:3] @ pose.apply([point])[0] - 1
            tolerance = np.clip(3 * np.hypot(own[3], theirs[3]), 1.5 / CAMERA.fx, 6 / CAMERA.fx)
            if abs(gap) < tolerance and _unit(theirs[:3]) @ pose.R @ _unit(own[:3]) > 0.6:
                depths.append((1 - theirs[:3] @ pose.t) / (theirs[:3] @ pose.R @ ray))
                sigmas.append(theirs[3] / (theirs[:3] @ pose.R @ point))
            denying += gap < -4 * tolerance
    is_confirmed = len(depths) - 1 >= witnesses + denying
    return np.average(depths, weights=np.power(sigmas, -2.0)) if is_confirmed else np.nan


def denser_samples(cells, y, x):
    """How many points the views that beat the first put on a square of its pixels' width."""
    total, normal = 0.0, _unit(cells[0][y, x, :3])
    for pose, point, theirs in _seen_by_others(cells, y, x):
        u = _unit(np.cross(normal, (1, 0, 0)))
        corners = point + 1e-4 * point[2] / CAMERA.fx * np.array([0 * u, u, np.cross(normal, u)])
        ours, area = (
            abs(np.linalg.det(np.diff(CAMERA.project(p.apply(corners)), axis=0))) * 1e8
            for p in (POSES[0], pose)
        )
        if theirs[3] and area > 1.001 * ours:
            total += area * CAMERA.fx / CAMERA.fy
    return total
