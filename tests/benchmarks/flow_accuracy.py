"""The accuracy of flow beside OpenCV: TYPECV_DATA=... python -m tests.benchmarks.flow_accuracy"""

import os
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import typecv_tk as tk
from tests.reference import flow_data
from tests.reference.alignments import IMAGE, PAIRINGS, START, cut, partly_hidden
from tests.reference.flow import corner_error_px
from tests.reference.flow_data import as_bytes, endpoint_error, peer_corners
from typecv_tk.flow.sparse import MAX_BACKWARD_PX
from typecv_tk.io.video_writer import write_video


def checked_peer_tracks(image0, image1, points):
    """OpenCV there and back, held to the same distance as `tk.track`."""
    ends, there = flow_data.peer_tracks(image0, image1, points)
    starts, back = flow_data.peer_tracks(image1, image0, ends)
    return ends, there & back & (np.hypot(*(starts - points).T) <= MAX_BACKWARD_PX)


def where_both_keep(tracker, image0, image1, points):
    ours, theirs = (side(image0, image1, points)[1] for side in CHECKED.values())
    return tracker(image0, image1, points)[0], ours & theirs


CHECKED = {"track": flow_data.our_tracks, "OpenCV, checked": checked_peer_tracks}
TRACKERS = CHECKED | {"OpenCV, unchecked": flow_data.peer_tracks}


def sparse(pairs):
    shared = {
        f"{name}, where both keep": partial(where_both_keep, t) for name, t in CHECKED.items()
    }
    for name, tracker in (TRACKERS | shared).items():
        kept, error_px, over = flow_data.sparse_scores(pairs, tracker)
        print(f"Middlebury, {name}: {kept:.1%} kept, {error_px:.3f} px, {over:.1%} over 1 px")

    firsts = [pair.image0 for pair in pairs]
    seconds = {
        "an unrelated frame": [
            cv2.resize(firsts[i - 1], first.shape[::-1]) for i, first in enumerate(firsts)
        ],
        "a blank frame": [np.full_like(first, 128) for first in firsts],
        "20% less exposure": [as_bytes(pair.image1 / 255 * 0.8) for pair in pairs],
        "20% more exposure": [as_bytes(pair.image1 / 255 * 1.2) for pair in pairs],
    }
    for case, images in seconds.items():
        for name, tracker in TRACKERS.items():
            changed = map(tk.samples.Pair, firsts, images, (pair.flow for pair in pairs))
            if "exposure" in case:
                kept, error_px, _ = flow_data.sparse_scores(changed, tracker)
                print(f"{case}, {name}: {kept:.1%} kept, {error_px:.3f} px")
            else:
                kept = [tracker(p.image0, p.image1, peer_corners(p.image0))[1] for p in changed]
                print(f"into {case}, {name}: {np.concatenate(kept).mean():.2%} kept")


def video(data):
    for name in "video-kitti07", "video-office-loop":
        kept = {label: [] for label in CHECKED}
        for first, second in flow_data.neighbours(data / name, 1):
            points = peer_corners(first)
            for label, tracker in CHECKED.items():
                kept[label].append(tracker(first, second, points)[1])
        for label, flags in kept.items():
            print(f"{name}, {label}: {np.concatenate(flags).mean():.1%} kept")
    ours, theirs, _ = flow_data.drift_px(tk.samples.sequence())
    print(f"drift over 100 frames: KLT {ours:.3f} px, chained OpenCV {theirs:.3f} px")
    frames = tk.samples.sequence(turn_deg=0, zoom=1, jitter_px=3).frames
    with tempfile.TemporaryDirectory() as folder:
        shaky = write_video(Path(folder, "shaky.mp4"), frames, fps=30)
        steady = tk.stabilize(shaky, Path(folder, "steady.mp4"), progress=False).path
        before, after = map(flow_data.shake_px, (shaky, steady))
    print(f"shake: {before:.3f} px, stabilised {after:.3f} px")


def dense(pairs):
    def ours(method, pair):
        return tk.dense_flow(pair.image0, pair.image1, method=method).flow

    def peer(pair):
        dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        return dis.calc(as_bytes(pair.image0 / 255), as_bytes(pair.image1 / 255), None)

    methods = {name: partial(ours, name) for name in ("lk", "horn_schunck", "clg")} | {"DIS": peer}
    for noise in 0, 10:
        noisy = [flow_data.with_noise(pair, noise) for pair in pairs]
        for name, flow_of in methods.items():
            errors = np.array([endpoint_error(flow_of(pair), pair.flow) for pair in noisy], float)
            print(f"{name}, noise {noise}: {errors.round(3)}, mean {errors.mean():.3f} px")


def alignment():
    clean, hidden = [], []
    for warp, algorithm in PAIRINGS:
        align = partial(tk.align, warp=warp, algorithm=algorithm, initial=START)
        template, truth = cut(warp)
        template += np.random.default_rng(0).normal(0, 0.005, template.shape)
        clean.append(corner_error_px(align(template, IMAGE).matrix, truth, template.shape))
        for side in "template", "image":
            for template, image, truth, _ in partly_hidden(warp, side):
                hidden.append(corner_error_px(align(template, image).matrix, truth, template.shape))
    print(f"align, worst corner: {max(clean):.4f} px, partly hidden {max(hidden):.4f} px")


def agreement(pairs):
    shares = []
    for pair in pairs:
        points = peer_corners(pair.image0)
        points = points[((points > 10) & (points < np.flip(pair.image0.shape) - 11)).all(axis=1)]
        ours, theirs = (
            module.calcOpticalFlowPyrLK(pair.image0, pair.image1, points, None)[0]
            for module in (tk.cv, cv2)
        )
        shares.append(np.mean(np.hypot(*(ours - theirs).T) <= 0.05))
    print(f"tk.cv within 0.05 px of cv2: {np.round(shares, 3)}, mean {np.mean(shares):.1%}")


if __name__ == "__main__":
    print(f"{tk.backend()}; OpenCV {cv2.__version__}")
    data = Path(os.environ["TYPECV_DATA"])
    middlebury = list(flow_data.middlebury(data))
    sparse(middlebury)
    dense(middlebury)
    alignment()
    agreement(middlebury)
    video(data)
