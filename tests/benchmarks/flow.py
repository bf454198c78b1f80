"""The speed of flow beside OpenCV: python -m tests.benchmarks.flow [PART...]

The parts are sparse, video and dense, which run by default, and align and first.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import timeit
from functools import cache, partial

import cv2
import numpy as np

import typecv_tk as tk
from tests.reference import flow_data
from tests.reference.flow_data import as_bytes
from typecv_tk.flow.warps import ALGORITHMS

FULL_HD = (1920, 1080)
# What OpenCV does: uniform weights, no compensation, no search, and no test but the eigenvalue's.
AS_OPENCV = {
    "weights": "uniform",
    "gain_bias": False,
    "search": False,
    "rivals": False,
    "interpolation": "linear",
    "min_eigenvalue": 1.57e-6,
    "max_residual": None,
    "max_backward_px": None,
}
FIRST_CALL = """
import time
start = time.perf_counter()
import numpy as np, typecv_tk as tk
image = np.random.default_rng(0).integers(0, 256, (1080, 1920), np.uint8)
tk.track(image, image, [(500, 500)])
first = time.perf_counter()
tk.track(image[:333, :555], image[:333, :555], [(100, 100)] * 3)
print(f"{first - start:.2f} s with the imports; a new size {time.perf_counter() - first:.3f} s")
"""


def median_ms(*calls, rounds=4):
    """The median time of each call. They take turns, and each turn starts by warming up."""
    turns = [[timeit.repeat(call, number=1, repeat=3)[1:] for call in calls] for _ in range(rounds)]
    return (1000 * np.median(turns, axis=(0, 2))).tolist()


@cache
def full_hd_frames():
    pair = tk.samples.pair("layers", size=FULL_HD)
    return as_bytes(pair.image0), as_bytes(pair.image1)


def sparse():
    frames = full_hd_frames()
    print(f"{'sparse, 1080p':32}{'points':>8}{'ms':>9}{'OpenCV':>9}{'ratio':>7}")
    for count in (1000, 10_000):
        points = np.random.default_rng(0).uniform(0, FULL_HD, (count, 2)).astype(np.float32)
        one_way = partial(cv2.calcOpticalFlowPyrLK, *frames, points, None)
        round_trip = partial(flow_data.peer_round_trip, *frames, points)
        for name, ours, theirs in [
            ("track, set as OpenCV", partial(tk.track, *frames, points, **AS_OPENCV), one_way),
            ("tk.cv", partial(tk.cv.calcOpticalFlowPyrLK, *frames, points, None), one_way),
            ("defaults; OpenCV there and back", partial(tk.track, *frames, points), round_trip),
            (
                "the same, rivals=False",
                partial(tk.track, *frames, points, rivals=False),
                round_trip,
            ),
        ]:
            ms, peer_ms = median_ms(ours, theirs, rounds=10 if count == 1000 else 3)
            print(f"{name:32}{count:8}{ms:9.2f}{peer_ms:9.2f}{peer_ms / ms:7.2f}")


def video():
    """Time for a frame, from the difference between a long clip and a short one."""
    count = 1000 if tk.backend() == "cpu" else 10_000
    turns = (
        cv2.getRotationMatrix2D((960, 540), 0.05 * i, 1) + np.array([0, 0, 0.7 * i])
        for i in range(22)
    )
    frames = [cv2.warpAffine(full_hd_frames()[0], turn, FULL_HD) for turn in turns]
    points = np.random.default_rng(0).uniform(60, np.subtract(FULL_HD, 60), (count, 2)).astype("f4")

    def peer(step, frames):
        ends = points
        for before, after in itertools.pairwise(frames):
            ends = step(before, after, ends)[0]

    def frame_ms(call):
        short, long = median_ms(partial(call, frames[:2]), partial(call, frames), rounds=2)
        return (long - short) / (len(frames) - 2)

    one_way = frame_ms(partial(peer, partial(cv2.calcOpticalFlowPyrLK, nextPts=None)))
    both_ways = frame_ms(partial(peer, flow_data.peer_round_trip))
    print(f"{f'a 1080p frame, {count} points':48}{'ms':>8}{'OpenCV':>9}{'ratio':>7}{'ok':>8}")
    for name, anchored, peer_ms in [
        ("track_points, anchored=False; OpenCV one way", False, one_way),
        ("track_points; OpenCV there and back", True, both_ways),
    ]:
        ours = partial(tk.track_points, points=points, anchored=anchored, progress=False)
        ms, ok = frame_ms(ours), ours(frames).ok.mean()
        print(f"{name:48}{ms:8.2f}{peer_ms:9.2f}{peer_ms / ms:7.1f}{ok:8.1%}")


def dense():
    frames, dis = full_hd_frames(), cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    calls = {
        "lk": partial(tk.dense_flow, *frames, method="lk"),
        "lk, window 63": partial(tk.dense_flow, *frames, method="lk", window=63),
        "horn_schunck": partial(tk.dense_flow, *frames, method="horn_schunck"),
        "clg": partial(tk.dense_flow, *frames, method="clg"),
        "clg, no matching or check": partial(
            tk.dense_flow, *frames, matching=False, max_backward_px=None
        ),
        "OpenCV DIS, medium": partial(dis.calc, *frames, None),
    }
    print(f"{'dense, 1080p':32}{'ms':>9}{'fps':>9}")
    for name, call in calls.items():
        (ms,) = median_ms(call, rounds=1 if tk.backend() == "cpu" else 3)
        print(f"{name:32}{ms:9.1f}{1000 / ms:9.1f}")


def align():
    frames = full_hd_frames()
    print(f"{'affine alignment, 1080p':32}{'ms an iteration':>18}")
    for name in ALGORITHMS:
        run = partial(tk.align, *frames, algorithm=name, levels=1, epsilon_px=0)
        short, long = median_ms(partial(run, iterations=1), partial(run, iterations=4), rounds=2)
        print(f"{name:32}{(long - short) / 3:18.2f}")


def first():
    with tempfile.TemporaryDirectory() as folder:
        for state in "empty", "filled":
            print(f"first track, {state} cache:", end=" ", flush=True)
            environment = os.environ | {"TI_OFFLINE_CACHE_FILE_PATH": folder}
            subprocess.run([sys.executable, "-c", FIRST_CALL], env=environment, check=True)


if __name__ == "__main__":
    print(f"{tk.backend()}; OpenCV {cv2.__version__} on {cv2.getNumThreads()} threads")
    parts = {part.__name__: part for part in (sparse, video, dense, align, first)}
    for name in sys.argv[1:] or ("sparse", "video", "dense"):
        parts[name]()
