"""SIFT and matching beside OpenCV's SIFT and a matrix product, on the sets in TYPECV_DATA."""

import os
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import typecv_tk as tk
from typecv_tk.features.matching import match_pairs

OXFORD = ("graf", "boat", "leuven")
MAX_TRANSFER_ERROR_PX = 3


def opencv_sift(image, max_features=4096, **settings):
    """OpenCV's features, made RootSIFT so that the same matcher serves both."""
    keypoints, values = cv2.SIFT_create(max_features, **settings).detectAndCompute(image, None)
    roots = np.sqrt(values / values.sum(axis=1, keepdims=True))
    rows = np.array([(*k.pt, k.size / 2, np.radians(k.angle), k.response) for k in keypoints])
    return tk.Features(rows[:, :2], *rows[:, 2:].T, np.minimum(np.round(512 * roots), 255))


def oxford_pairs(data, name):
    """The first image of a set with each other one, and the homography between them."""
    folder = data / "affine-oxford" / name
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.glob("*.jpg"))]
    return [(images[0], images[i], np.loadtxt(folder / f"H1to{i + 1}p")) for i in range(1, 6)]


def correct_matches(a, b, homography):
    """The transfer errors of the matches that the homography bears out."""
    i, j = tk.match(a, b).T
    moved = np.column_stack([a.points[i], np.ones(len(i))]) @ homography.T
    errors = np.linalg.norm(moved[:, :2] / moved[:, 2:] - b.points[j], axis=1)
    return errors[errors < MAX_TRANSFER_ERROR_PX]


def milliseconds(call, count):
    """The best of three warm runs, for each of `count` items: by the clock, and in CPU time."""
    runs = []
    for _ in range(4):
        start = np.array([time.perf_counter(), time.process_time()])
        call()
        runs.append((time.perf_counter(), time.process_time()) - start)
    return np.min(runs[1:], axis=0) * 1000 / count


def print_quality(data):
    """OpenCV's default threshold leaves it fewer features than ours, so it also runs without."""
    detectors = {
        "ours": tk.sift,
        "OpenCV, defaults": opencv_sift,
        "OpenCV, no threshold": partial(opencv_sift, contrastThreshold=0),
    }
    print(f"{'':30}{'features':>10}{'correct matches':>17}{'median error px':>17}")
    for name in OXFORD:
        pairs = oxford_pairs(data, name)
        for label, detect in detectors.items():
            first, others = detect(pairs[0][0]), [(detect(b), h) for _, b, h in pairs]
            errors = np.concatenate([correct_matches(first, *other) for other in others])
            count = np.mean([len(first), *(len(other) for other, _ in others)])
            print(f"{name:8}{label:22}{count:10.0f}{len(errors):17}{np.median(errors):17.2f}")


def print_speed(data):
    many = 4 if tk.backend() == "cpu" else 128
    boat, graf = (oxford_pairs(data, name)[0][:2] for name in ("boat", "graf"))
    frame = cv2.resize(boat[0], (640, 360), interpolation=cv2.INTER_AREA)
    colour = np.dstack([frame] * 3)
    sets = [found.descriptors for found in tk.sift([*boat, graf[0]])]
    a, b = (rows.astype(np.float32) for rows in sets[:2])
    product = np.empty((len(a), len(b)), np.float32)
    calls = {
        f"SIFT 640×360 grey, {len(tk.sift(frame))} features": (
            lambda: tk.sift([frame] * many),
            many,
        ),
        "  RGB": (lambda: tk.sift([colour] * many), many),
        "  one image a call": (lambda: tk.sift(frame), 1),
        f"  OpenCV, {len(opencv_sift(frame))} features": (
            lambda: cv2.SIFT_create(4096).detectAndCompute(frame, None),
            1,
        ),
        f"match {len(a)}×{len(b)}, overlapping": (
            lambda: match_pairs(sets, [(0, 1)] * 4 * many),
            4 * many,
        ),
        "  unrelated": (lambda: match_pairs(sets, [(0, 2)] * 4 * many), 4 * many),
        "  one pair a call": (lambda: tk.match(*sets[:2]), 1),
        "  NumPy's float32 product alone": (lambda: np.matmul(a, b.T, out=product), 1),
    }
    print(f"{'ms each on ' + tk.backend():40}{'clock':>8}{'CPU':>8}")
    for label, (call, count) in calls.items():
        clock, cpu = milliseconds(call, count)
        print(f"{label:40}{clock:8.2f}{cpu:8.2f}")


if __name__ == "__main__":
    print_quality(Path(os.environ["TYPECV_DATA"]))
    print_speed(Path(os.environ["TYPECV_DATA"]))
