"""The estimators beside PoseLib, and bundle adjustment.

python -m tests.benchmarks.geometry [poses ladybug large]
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import poselib

import typecv_tk as tk
from tests.benchmarks.flow import median_ms
from tests.benchmarks.growth import timed
from tests.reference import scenes
from typecv_tk import segments
from typecv_tk.geometry.coordinates import camera_rays
from typecv_tk.geometry.ransac import FAILURE_CHANCE, FIRST_ROUND_TRIALS, Problems, find_consensus
from typecv_tk.geometry.resection import estimate_poses
from typecv_tk.geometry.two_view import estimate_two_views
from typecv_tk.kernels.geometry import relative_pose
from typecv_tk.threads import core_count

CAMERA = tk.Camera.centered(640, 480, 0.8)
PEER_CAMERA = {"model": "PINHOLE", "width": 640, "height": 480, "params": CAMERA.lens[:4].tolist()}
COUNT, PEER_COUNT, MATCHES = 2000, 200, 500
MAX_TRIALS = 10_000
# By default PoseLib makes at least 1,000 trials, and three times as many as its confidence needs.
PEER_TRIALS = {
    "min_iterations": FIRST_ROUND_TRIALS,
    "max_iterations": MAX_TRIALS,
    "success_prob": 1 - FAILURE_CHANCE,
    "dyn_num_trials_mult": 1.0,
}


def each_timed(solve, mapping=map):
    """The results of the first problems, and the milliseconds for each, once warm."""
    list(mapping(solve, range(core_count())))
    start = time.perf_counter()
    found = list(mapping(solve, range(PEER_COUNT)))
    return found, 1000 * (time.perf_counter() - start) / PEER_COUNT


def poses():
    """500 matches with 0.5 px of noise, 30% of them wrong.

    Both sides have one threshold and one rule for stopping. Our batch is the mapper's own call,
    which starts from rays; the other rows are public calls, which start from pixels.
    `tk.relative_pose` also tries a plane and a rotation.
    """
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

    def rays(pixels):
        return camera_rays("camera", CAMERA, np.vstack(pixels))

    def problems(left):
        offsets, contexts = segments.offsets_of([MATCHES] * COUNT), np.tile([0, 1.0, 1], (COUNT, 1))
        return Problems(np.hstack([left, rays(second)]), offsets, contexts, np.arange(COUNT))

    pairs, views = problems(rays(first)), problems(np.vstack(points))
    contests = {
        "relative pose": (
            lambda: find_consensus(relative_pose, pairs, 2.0, MAX_TRIALS, 15),
            lambda i: tk.relative_pose(
                first[i], second[i], CAMERA, CAMERA, max_error_px=2.0, max_trials=MAX_TRIALS
            ),
            lambda i: poselib.estimate_relative_pose(
                first[i], second[i], *[PEER_CAMERA] * 2, PEER_TRIALS | {"max_epipolar_error": 2.0}
            ),
            lambda found, pose: scenes.direction_error_deg(found.t, pose.t),
        ),
        "absolute pose": (
            lambda: estimate_poses(views, 3.0, MAX_TRIALS, 12),
            lambda i: tk.absolute_pose(
                points[i], second[i], CAMERA, max_error_px=3.0, max_trials=MAX_TRIALS
            ),
            lambda i: poselib.estimate_absolute_pose(
                second[i], points[i], PEER_CAMERA, PEER_TRIALS | {"max_reproj_error": 3.0}
            ),
            lambda found, pose: np.linalg.norm(found.center - pose.center),
        ),
    }

    def report(label, each_ms, found, trials, place_error):
        errors = [
            (scenes.rotation_error_deg(f.R, p.R), place_error(f, p))
            for f, p in zip(found, true[:PEER_COUNT], strict=False)
        ]
        rotation, place = np.median(errors, axis=0)
        print(f"{label:26}{each_ms:9.3f}{np.mean(trials):8.0f}{rotation:12.4f}{place:23.4f}")

    print(f"{'':26}{'ms each':>9}{'trials':>8}{'rotation °':>12}{'direction ° or centre':>23}")
    for name, (batch, single, peer, place_error) in contests.items():
        (ms,), found = median_ms(batch, rounds=3), batch()
        models = map(tk.Pose.from_matrix, found.models)
        report(f"{name}, in a batch", ms / COUNT, models, found.trials, place_error)
        found, ms = each_timed(single)
        report("  one a call", ms, [f.pose for f in found], [f.trials for f in found], place_error)
        with ThreadPoolExecutor(core_count()) as pool:
            for label, mapping in ("one core", map), (f"{core_count()} threads", pool.map):
                found, ms = each_timed(peer, mapping)
                models = [tk.Pose(pose.R, pose.t) for pose, _ in found]
                trials = [facts["iterations"] for _, facts in found]
                report(f"  PoseLib, {label}", ms, models, trials, place_error)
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
