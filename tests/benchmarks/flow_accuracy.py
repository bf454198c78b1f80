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


def large_motion(data):
    for name in "medium", "hard":
        pair, visible = flow_data.sintel(data, name)
        print(f"Sintel {name}, DIS: {endpoint_error(flow_data.peer_flow(pair), pair.flow):.2f} px")
        for settings in {}, {"matching": False}, {"method": "horn_schunck"}, {"method": "lk"}:
            found = tk.dense_flow(pair.image0, pair.image1, **settings)
            wrong, kept = flow_data.trust_scores(found, pair.flow, visible)
            error = endpoint_error(found.flow, pair.flow)
            print(f"  {settings}: {error:.2f} px; {wrong:.1%} of ok wrong, {kept:.1%} of right ok")


def facades(data):
    real = {n: flow_data.photo_pair(data / n) for n in ("castle-P30", "sceaux-castle", "entry-P10")}
    drawn = {p: flow_data.facade((p, 1.1 * p), 0.2) for p in (20, 35, 50, 70, 100, 140)}
    for name, (first, second) in (real | drawn).items():
        points = tk.good_features(first)
        for label, tracker in CHECKED.items():
            ends, ok = tracker(first, second, points)
            wrong = np.hypot(*(ends - points - (120, 0))[ok].T) > 1
            print(f"façade {name}, {label}: {wrong.sum()} wrong of {ok.sum()} ok")


def measuring(pairs):
    for pair in pairs:
        sequence = flow_data.filmed(pair.image0, 100)
        points = tk.good_features(sequence.frames[0], max_count=100)
        paths, stays = flow_data.true_paths(sequence, points)
        for anchored in True, False:
            found = tk.track_points(
                sequence.frames, points[stays], anchored=anchored, progress=False
            )
            drift = np.nanmean(np.hypot(*(found.points[-1] - paths[-1, stays]).T))
            print(
                f"track_points, {anchored=}: {found.ok.all(axis=0).mean():.0%} last, {drift:.3f} px"
            )
    shifts, points = np.linspace(0, 1, 9)[:, None] * (1, 0), np.mgrid[20:140:10, 20:100:10]
    points = points.reshape(2, -1).T
    for name, spots in {"particles": (2.5, 0.04), "speckle": (4, 0.3)}.items():
        frames = [flow_data.spots(shift, *spots) for shift in shifts]
        moves = {"track_points": tk.track_points(frames, points, progress=False).displacement}
        for label, tracker in CHECKED.items():
            moves[label] = [tracker(frames[0], f, np.float32(points))[0] - points for f in frames]
        for label, own in moves.items():
            print(f"bias on {name}, {label}: {abs(np.nanmean(own, axis=1) - shifts).max():.4f} px")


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
    large_motion(data)
    facades(data)
    measuring(middlebury)
    alignment()
    agreement(middlebury)
    video(data)
