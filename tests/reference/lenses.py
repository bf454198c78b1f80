"""A camera of each model, and projection by OpenCV or by plain trigonometry."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import typecv_tk as tk

K = np.array([[517.3, 0, 318.6], [0, 516.5, 255.3], [0, 0, 1]])
FIVE = tk.Camera.from_opencv(K, [0.2624, -0.9531, -0.0054, 0.0026, 1.1633], (640, 480))
RATIONAL = tk.Camera.from_opencv(K, [0.5, 0.1, 0.001, -0.002, 0.01, 0.7, 0.15, 0.02], (640, 480))
FISHEYE = tk.Camera(640, 480, 180, 181, 322, 237, 0.02, -0.01, k3=0.002, k4=-1e-4, model="fisheye")
PANORAMA = tk.Camera.equirectangular(800, 400)


def project_any(camera, points):
    x, y, z = points.T
    if camera.model == "pinhole":
        return cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.K, camera.dist)[0][:, 0]
    if camera.model == "fisheye":
        angles, around = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
        radii = angles * np.polyval([*camera.dist[::-1], 1], angles**2)
        ideal = radii * np.cos(around), radii * np.sin(around)
    else:
        ideal = np.arctan2(x, z), np.arcsin(y / np.linalg.norm(points, axis=1))
    return np.column_stack(ideal) * (camera.fx, camera.fy) + (camera.cx, camera.cy)


def room(rng, camera, views=6, points=150, motions=None):
    """Views near the origin that look all ways, and exact observations of what each can see."""
    reach = {"pinhole": 0.1, "fisheye": 0.5, "equirectangular": 2}[camera.model]
    cloud = rng.normal(size=(points, 3))
    if camera.model == "pinhole":
        cloud = cloud * (0.2, 0.15, 0) + (0, 0, 1)
    cloud *= rng.uniform(3, 7, (points, 1)) / np.linalg.norm(cloud, axis=1, keepdims=True)
    turns = Rotation.from_rotvec(rng.normal(0, reach, (views, 3))).as_matrix()
    poses = np.dstack([turns, rng.normal(0, 0.5, (views, 3))])
    view, point = np.indices((views, points)).reshape(2, -1)
    inside = np.einsum("nij,nj->ni", turns[view], cloud[point]) + poses[view, :, 3]
    pixels = project_any(camera, inside)
    for _ in range(0 if motions is None else 30):
        moves = ((pixels[:, 1:] + 0.5) / camera.height - 0.5) * motions[view]
        pixels = project_any(camera, inside + np.cross(moves[:, :3], inside) + moves[:, 3:])
    seen = ((pixels > 0) & (pixels < (camera.width - 1, camera.height - 1))).all(axis=1)
    seen &= (np.bincount(point, seen) >= 3)[point]
    kept, point = np.unique(point[seen], return_inverse=True)
    return tk.Scene(
        [camera], [0] * views, poses, cloud[kept], view[seen], point, pixels[seen], motions
    )
