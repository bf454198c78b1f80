"""Judges dense clouds against true depth maps, and draws them."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import typecv_tk as tk
from tests.reference.scenes import fit_similarity
from typecv_tk.sfm.dense.making import make_dense

TOLERANCES = (0.001, 0.0025)
FARTHEST_M = 150
MAX_JUDGED = 4_000_000


def into_truth(poses, true_poses, by_turns=False):
    """A function that takes points to the true world, aligned by the cameras' centres.

    Those leave the roll about a straight path open: `by_turns` takes it from their orientations.
    """
    ours, true = (np.array([pose.center for pose in own]) for own in (poses, true_poses))
    scale, R, _ = fit_similarity(ours, true)
    if by_turns:
        turns = [theirs.R.T @ own.R for own, theirs in zip(poses, true_poses, strict=True)]
        R = Rotation.from_matrix(turns).mean().as_matrix()
    return lambda points: scale * (points - ours.mean(axis=0)) @ R.T + true.mean(axis=0)


def score(points, truths, tolerances=TOLERANCES):
    """(accuracy, completeness, F1) at each tolerance, a share of depth.

    `truths` are (camera, pose, depth along z or NaN). A point is judged unless every view has it
    out of sight or five tolerances behind the surface, and is right if it is on it in any.
    """
    tree = KDTree(points, leafsize=64, balanced_tree=False, compact_nodes=False)
    some = points[:: len(points) // MAX_JUDGED + 1]

    def against(truth):
        camera, pose, depth = truth
        y, x = np.argwhere(np.isfinite(depth))[::7].T
        rays = camera.rays(np.column_stack([x, y]))
        surface = (rays / rays[:, 2:] * depth[y, x, None] - pose.t) @ pose.R
        gaps = tree.query(surface, distance_upper_bound=max(tolerances) * np.nanmax(depth))[0]
        seen, behind = pose.apply(some), np.full(len(some), np.nan)
        ahead = np.hypot(seen[:, 0], seen[:, 1]) < 1.095 * seen[:, 2]
        pixels = camera.project(seen[ahead]).T[::-1]
        behind[ahead] = seen[ahead, 2] / ndimage.map_coordinates(
            depth, pixels, order=1, cval=np.nan
        )
        return gaps / depth[y, x], behind - 1

    with ThreadPoolExecutor() as pool:
        gaps, behind = zip(*pool.map(against, truths), strict=True)
    closest, foremost = np.fmin.reduce(np.abs(behind)), np.fmin.reduce(behind)
    figures = []
    for tolerance in tolerances:
        accuracy = (closest <= tolerance).sum() / (foremost < 5 * tolerance).sum()
        completeness = np.mean(np.concatenate(gaps) <= tolerance)
        f1 = 2 * accuracy * completeness / (accuracy + completeness)
        figures.append((accuracy, completeness, f1))
    return np.array(figures)


def butte_truths(data, clips):
    """The true depth maps of these clips of video-butte."""
    for true in json.loads((data / "video-butte/cameras.json").read_text())["views"]:
        file = data / f"video-butte-depth/{true['file'][:-4]}_{true['frame']:06d}.png"
        if true["file"] in clips and file.exists():
            depth = cv2.imread(str(file), cv2.IMREAD_UNCHANGED) / 100
            depth[(depth == 0) | (depth > FARTHEST_M)] = np.nan
            camera = tk.Camera.from_opencv(true["K"], true["dist"], depth.shape[::-1])
            yield camera, tk.Pose(true["R"], true["t"]), depth


def butte_score(data, views, points, name="video-butte", by_turns=False):
    """Of points in the world of these views, which are from one of the sets of the spire."""
    listed = json.loads((data / name / "cameras.json").read_text())["views"]
    true = {(view["file"], view["frame"]): view for view in listed}
    true_poses = [tk.Pose(*map(true[view.name, view.frame].get, "Rt")) for view in views]
    move = into_truth([view.pose for view in views], true_poses, by_turns)
    return score(move(points), butte_truths(data, {view.name for view in views}))


def drawn(points, colors, camera, pose):
    """An RGB picture of the nearest point at each pixel, on purple."""
    seen = points @ pose.R.T + pose.t
    ahead = np.flatnonzero(seen[:, 2] > 0)
    x, y = np.rint(camera.project(seen[ahead])).T
    inside = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    shown, pixels = ahead[inside], (y * camera.width + x)[inside].astype(int)
    nearest = np.full(camera.height * camera.width, np.inf)
    np.minimum.at(nearest, pixels, seen[shown, 2])
    is_front = seen[shown, 2] == nearest[pixels]
    picture = np.full((len(nearest), 3), (70, 20, 90), np.uint8)
    picture[pixels[is_front]] = colors[shown[is_front]]
    picture, nearest = picture.reshape(camera.height, -1, 3), nearest.reshape(camera.height, -1)
    for axis in (0, 1):  # each point covers 2×2 pixels, so that less shows through
        beside = np.roll(nearest, 1, axis)
        is_nearer = beside < 0.98 * nearest
        picture = np.where(is_nearer[..., None], np.roll(picture, 1, axis), picture)
        nearest = np.where(is_nearer, beside, nearest)
    return picture


def lit(mesh):
    """The middles of a mesh's faces, and colours that show which way each is turned."""
    a, b, c = (mesh.vertices[corner] for corner in mesh.faces.T)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return (a + b + c) / 3, (127 + 127 * normals).astype(np.uint8)


def new_viewpoint(found, turn_deg=30, back=1.0, size=(640, 480)):
    """A camera and pose that look at what a map's richest view sees, from above and aside."""
    number = np.bincount(found.scene.observed_views).argmax()
    pose, scene = found.views[number].pose, found.scene
    target = np.median(scene.points[scene.observed_points[scene.observed_views == number]], axis=0)
    own, away = found.views[number].camera, pose.center - target
    turned = cv2.Rodrigues(np.radians([0.0, 0, turn_deg]))[0] @ away
    eye = target + back * turned + (0, 0, 0.3 * np.linalg.norm(away))
    camera = tk.Camera.centered(*size, 0.8 * max(own.fx / max(own.width, own.height), 0.7))
    return camera, tk.samples.look_at(eye, target)


def with_views(found, numbers):
    """A map with only these of its views, in the same world."""
    scene, renumbered = found.scene, np.full(len(found.views), -1)
    renumbered[numbers] = np.arange(len(numbers))
    kept = renumbered[scene.observed_views] >= 0
    cameras, view_cameras = np.unique(scene.view_cameras[numbers], return_inverse=True)
    scene = replace(
        scene,
        cameras=tuple(scene.cameras[camera] for camera in cameras),
        view_cameras=view_cameras,
        poses=scene.poses[numbers],
        motions=None if scene.motions is None else scene.motions[numbers],
        observed_views=renumbered[scene.observed_views][kept],
        observed_points=scene.observed_points[kept],
        pixels=scene.pixels[kept],
    )
    return replace(found, views=tuple(found.views[n] for n in numbers), scene=scene)


def halves_agreement(result, tolerance=0.002, **settings):
    """Makes the even and the odd views dense apart. Gives the share of the pixels, among those that
    both measure, at which an even view's depth is the next odd view's. Occlusions count against."""
    found, frames = result.maps[0], result._stages.views.frames
    order = np.argsort([view.name for view in found.views], kind="stable")
    even, odd = (
        make_dense([with_views(found, order[first::2])], frames, progress=False, **settings)
        for first in (0, 1)
    )
    errors = []
    for a, b in zip(even.views, odd.views, strict=False):
        ours, theirs = even.depth(a), odd.depth(b)
        y, x = np.argwhere(np.isfinite(ours))[::5].T
        rays = a.camera.resized(*ours.shape[::-1]).rays(np.column_stack([x, y]))
        seen = b.pose.apply((rays / rays[:, 2:] * ours[y, x, None] - a.pose.t) @ a.pose.R)
        pixels = b.camera.resized(*theirs.shape[::-1]).project(seen)
        there = ndimage.map_coordinates(theirs, pixels.T[::-1], order=1, cval=np.nan)
        errors.append(np.abs(seen[:, 2] / there - 1)[np.isfinite(there)])
    return np.mean(np.concatenate(errors) <= tolerance)
