"""Synthetic geometry with known truth, in plain NumPy."""

import numpy as np
from scipy.spatial.transform import Rotation

import typecv_tk as tk

CAMERA = tk.Camera(640, 480, 520.0, 515.0, 322.0, 236.0, -0.08, 0.02)
OTHER_CAMERA = tk.Camera(800, 600, 760.0, 760.0, 399.5, 299.5, 0.04)


def project(camera, pose, points):
    x, y, z = (points @ pose.R.T + pose.t).T
    x, y = x / z, y / z
    gain = 1 + camera.k1 * (x * x + y * y) + camera.k2 * (x * x + y * y) ** 2
    return np.column_stack([camera.fx * x * gain + camera.cx, camera.fy * y * gain + camera.cy])


def pose_at(center, rotation_vector=(0, 0, 0)):
    rotation = Rotation.from_rotvec(rotation_vector).as_matrix()
    return tk.Pose(rotation, -rotation @ np.asarray(center, float))


def points_ahead(rng, count, planar=False):
    """Points 4 to 8 in front of the origin, or on a slanted plane there."""
    points = rng.uniform((-2, -1.5, 4), (2, 1.5, 8), (count, 3))
    if planar:
        points[:, 2] = 6 + 0.3 * points[:, 0] - 0.2 * points[:, 1]
    return points


def spoil(rng, pixels, noise_px, outlier_share):
    """Noisy pixels with some moved far away, and which were not."""
    good = np.arange(len(pixels)) >= outlier_share * len(pixels)
    noisy = pixels + rng.normal(0, noise_px, pixels.shape)
    return np.where(good[:, None], noisy, rng.uniform(0, 480, pixels.shape)), good


def rotation_error_deg(a, b):
    return np.degrees(Rotation.from_matrix(a @ b.T).magnitude())


def direction_error_deg(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b))


def ring_scene(rng, views=8, points=120, noise_px=0.0, seen_share=0.7):
    """Two cameras taking turns on an arc round a cloud of points."""
    cloud = rng.uniform(-1.5, 1.5, (points, 3))
    poses = [
        tk.Pose(Rotation.from_rotvec((0.3 * np.sin(3 * a), a, 0.2 * a)).as_matrix(), (0, 0, 5 + a))
        for a in np.linspace(-0.8, 0.8, views)
    ]
    cameras = (CAMERA, OTHER_CAMERA)
    seen = rng.random((views, points)) < seen_share
    seen[:3] |= seen.sum(axis=0) < 3
    view, point = np.nonzero(seen)
    pixels = np.array([project(cameras[v % 2], pose, cloud) for v, pose in enumerate(poses)])
    pixels = pixels[view, point] + rng.normal(0, noise_px, (len(view), 2))
    order = rng.permutation(len(view))
    return tk.Scene(
        cameras, np.arange(views) % 2, poses, cloud, view[order], point[order], pixels[order]
    )


def fit_similarity(source, target):
    """Umeyama's least-squares (scale, R, t)."""
    a, b = source - source.mean(axis=0), target - target.mean(axis=0)
    u, s, vt = np.linalg.svd(b.T @ a)
    signs = np.array([1, 1, np.linalg.det(u @ vt)])
    scale, rotation = s @ signs / (a**2).sum(), u * signs @ vt
    return scale, rotation, target.mean(axis=0) - scale * rotation @ source.mean(axis=0)


def center_error(centers, true_centers):
    """The median distance after alignment, over the radius of the true path."""
    scale, rotation, t = fit_similarity(centers, true_centers)
    distances = np.linalg.norm(scale * centers @ rotation.T + t - true_centers, axis=1)
    return np.median(distances) / np.sqrt(true_centers.var(axis=0).sum())
