"""The estimators beside PoseLib, and bundle adjustment.

python -m tests.benchmarks.geometry [poses ladybug large]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import poselib

import typecv_tk as tk
from tests.benchmarks.flow import median_ms
from tests.benchmarks.growth import timed
from tests.reference import scenes
from typecv_tk import segments
from typecv_tk.geometry.ransac import Problems, find_consensus
from typecv_tk.geometry.resection import estimate_poses
from typecv_tk.geometry.two_view import estimate_two_views
from typecv_tk.kernels.geometry import relative_pose

CAMERA = tk.Camera.centered(640, 480, 0.8)
PEER_CAMERA = {"model": "PINHOLE", "width": 640, "height": 480, "params": CAMERA.lens[:4].tolist()}
COUNT, PEER_COUNT, MATCHES = 2000, 200, 500


def poses():
    """500 matches with 0.5 px of noise, 30% of them wrong. PoseLib takes one problem at a time."""
    rng, origin = np.random.default_rng(0), scenes.pose_at((0, 0, 0))
    true = [scenes.pose_at(rng.normal(0, 0.5, 3), rng.normal(0, 0.08, 3)) for _ in range(COUNT)]
    points = [scenes.points_ahead(rng, MATCHES) for _ in true]
    first, second = (
        [
            scenes.spoil(rng, scenes.project(CAMERA, pose, own), 0.5, 0.3)[0]
            for pose, own in zip(side, points, strict=True)
        ]
        for side in ([origin] * COUNT, true)
    )

    def problems(left):
        right = np.pad(
            (np.vstack(second) - CAMERA.lens[2:4]) / CAMERA.fx, ((0, 0), (0, 1)), constant_values=1
        )
        contexts = np.tile([CAMERA.fx] * 4 + [1, 1], (COUNT, 1))
        offsets = segments.offsets_of([MATCHES] * COUNT)
        return Problems(np.hstack([left, right]), offsets, contexts, np.arange(COUNT))

    rays = np.pad(
        (np.vstack(first) - CAMERA.lens[2:4]) / CAMERA.fx, ((0, 0), (0, 1)), constant_values=1
    )
    pairs, views = problems(rays), problems(np.vstack(points))
    contests = {
        "relative pose": (
            lambda: find_consensus(relative_pose, pairs, 2.0, 10_000, 15),
            lambda i: poselib.estimate_relative_pose(
                first[i], second[i], PEER_CAMERA, PEER_CAMERA, {"max_epipolar_error": 2.0}
            ),
            lambda found, pose: scenes.direction_error_deg(found.t, pose.t),
        ),
        "absolute pose": (
            lambda: estimate_poses(views, 3.0, 10_000, 12),
            lambda i: poselib.estimate_absolute_pose(
                second[i], points[i], PEER_CAMERA, {"max_reproj_error": 3.0}
            ),
            lambda found, pose: np.linalg.norm(found.center - pose.center),
        ),
    }
    print(f"{'':26}{'ms each':>9}{'rotation °':>12}{'direction ° or centre':>23}")
    for name, (ours, theirs, place_error) in contests.items():
        (ms,), start = median_ms(ours, rounds=3), time.perf_counter()
        peers = [theirs(i)[0] for i in range(PEER_COUNT)]
        peer_ms = 1000 * (time.perf_counter() - start) / PEER_COUNT
        for label, each_ms, found in [
            (name, ms / COUNT, map(tk.Pose.from_matrix, ours().models[:PEER_COUNT])),
            ("  PoseLib, one core", peer_ms, (tk.Pose(pose.R, pose.t) for pose in peers)),
        ]:
            errors = [
                (scenes.rotation_error_deg(f.R, p.R), place_error(f, p))
                for f, p in zip(found, true, strict=False)
            ]
            rotation, place = np.median(errors, axis=0)
            print(f"{label:26}{each_ms:9.3f}{rotation:12.4f}{place:23.4f}")
    (ms,) = median_ms(lambda: estimate_two_views(pairs, 2.0, 512, 15), rounds=3)
    print(f"{'verification, all 3 models':26}{ms / COUNT:9.3f}")


def ladybug():
    """The fewest iterations that come within 0.5% of the minimum, and their time."""
    scene = tk.read_bal(Path(os.environ["TYPECV_DATA"], "bal", "problem-49-7776-pre.txt.bz2"))
    for iterations in range(1, 100):
        found = tk.bundle_adjust(scene, loss="squared", max_iterations=iterations)
        if found.cost < 1.005 * 13_344:
            break
    (ms,) = median_ms(lambda: tk.bundle_adjust(scene, loss="squared", max_iterations=iterations))
    print(f"Ladybug-49: cost {found.cost:.0f} after {iterations} iterations, in {ms:.0f} ms")


def large():
    """2,000 cameras on a ring round a million points, each seen five times with 0.5 px of noise."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    places = np.transpose([10 * np.cos(angles), 10 * np.sin(angles), 2 * np.sin(9 * angles)])
    true = np.array([tk.samples.look_at(place, (0, 0, 0)).matrix for place in places])
    points, owners = rng.uniform(-3, 3, (10**6, 3)), np.arange(5 * 10**6) // 5
    steps = rng.integers(20, 80, (10**6, 5)).cumsum(axis=1)
    views = ((rng.integers(0, 2000, (10**6, 1)) + steps) % 2000).ravel()
    rest = (CAMERA,), np.zeros(2000, int)
    exact = tk.Scene(*rest, true, points, views, owners, np.zeros((len(views), 2))).residuals()
    true[:, :, 3] += rng.normal(0, 0.03, (2000, 3))
    points += rng.normal(0, 0.03, points.shape)
    scene = tk.Scene(*rest, true, points, views, owners, exact + rng.normal(0, 0.5, exact.shape))
    found, seconds = timed(tk.bundle_adjust, scene)
    floor = 0.5**2 * (2 * len(views) - points.size - 6 * 2000) / 2
    print(
        f"2,000 cameras, a million points: {found.reason} in {seconds:.1f} s, {found.iterations}"
        f" iterations, at {found.cost / floor:.4f} of the cost that the noise explains"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (poses, ladybug, large)}
    for name in sys.argv[1:] or parts:
        parts[name]()
