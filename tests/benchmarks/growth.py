"""Maps that grow: python -m tests.benchmarks.growth [add submaps live tenfold extended]"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import typecv_tk as tk
from tests.benchmarks.reconstruct import peak_memory, summary
from tests.reference.footage import center_errors, film, survey_flights
from tests.reference.scenes import center_error

DATA = Path(os.environ.get("TYPECV_DATA", ""))


def timed(call, *arguments, **settings):
    start = time.perf_counter()
    return call(*arguments, **settings), time.perf_counter() - start


def add():
    """The last of the fifteen flights round the butte, to a saved map of the others."""
    folder = DATA / "video-butte"
    files = [file for file in sorted(folder.glob("*.mp4")) if file.stem != "elsewhere"]
    with tempfile.TemporaryDirectory() as scratch:
        saved, save_s = timed(tk.reconstruct(files[:-1], progress=False).save, Path(scratch, "a"))
        loaded, load_s = timed(tk.load, saved)
        print(f"save {save_s:.2f} s, {saved.stat().st_size / 1e6:.0f} MB; load {load_s:.2f} s")
    loaded.add(files[-1], progress=False)
    for name, call, inputs in [("add", loaded.add, files[-1]), ("all", tk.reconstruct, files)]:
        result, seconds = timed(call, inputs, progress=False)
        print(f"{name}: {seconds:.2f} s, {summary(result, folder)}\n  {result.record['seconds']}")


def submaps():
    for folder in (DATA / "video-butte", DATA / "video-redkitchen"):
        result = tk.reconstruct(folder, progress=False)
        for growth in ("incremental", "submaps"):
            other, seconds = timed(result.rerun, growth=growth, progress=False)
            print(f"{folder.name}, {growth}: {seconds:.2f} s, {summary(other, folder)}")


def round_the_rock(angles, radii, heights):
    places = np.transpose([radii * np.cos(angles), radii * np.sin(angles), heights])
    return [tk.samples.look_at(place, (0.5, 0, 1.2)) for place in places]


def live():
    """1,000 frames of 640×360 at 30 a second, twice round the rock."""
    angles = np.linspace(0, 4 * np.pi, 1000)
    poses = round_the_rock(angles, 9, 3 + 0.4 * np.sin(3 * angles))
    frames = tk.samples.render("rock", tk.Camera.centered(640, 360, 0.75), poses)
    for count in (200, 1000):
        mapper = tk.LiveMapper()
        steps, seconds = zip(
            *(timed(mapper.add, frames[i], i / 30) for i in range(count)), strict=True
        )
    placed = [(step.pose.center, poses[step.index].center) for step in steps if step.pose]
    print(
        f"live: {len(steps) / sum(seconds):.1f} frames a second; median"
        f" {1000 * np.median(seconds):.1f} ms, slowest {1000 * max(seconds):.0f} ms;"
        f" {sum(step.is_keyframe for step in steps)} keyframes;"
        f" {len(placed)} poses, error {center_error(*np.swapaxes(placed, 0, 1)):.4f}"
    )


def tenfold():
    """16 and then 160 rendered flights of 25 keyframes, all of one place."""
    rng, along = np.random.default_rng(0), np.linspace(0, 1, 25)
    with tempfile.TemporaryDirectory() as scratch:
        takes = []
        for number in range(160):
            angles = 2.4 * number + rng.choice([-1, 1]) * along
            radii, heights = (np.linspace(*rng.uniform(*r, 2), 25) for r in [(6, 13), (1.5, 7)])
            camera = tk.Camera.centered(640, 360, rng.uniform(0.6, 1.1))
            poses = round_the_rock(angles, radii, heights)
            takes.append(film(Path(scratch, f"{number}.mp4"), poses, camera=camera))
        tk.reconstruct(takes[:4], progress=False)
        for count in (16, 160):
            report(takes[:count])


def extended():
    """Ever larger surveys, in small pictures."""
    with tempfile.TemporaryDirectory() as scratch:
        takes = survey_flights(Path(scratch), 128)
        tk.reconstruct(takes[:2], progress=False)
        for count in (8, 32, 128):
            report(takes[:count], max_features=512)


def report(takes, **settings):
    with peak_memory():
        result, seconds = timed(tk.reconstruct, takes, progress=False, **settings)
        error = np.median(center_errors(result, takes))
        print(
            f"{len(takes)} videos: {seconds:.1f} s, {len(result.maps[0].views)} of"
            f" {len(result.keyframes)} views, error {error:.6f}, {result.maps[0].verdict}"
            f"\n  {result.record['counts']}\n  {result.record['seconds']}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (add, submaps, live, tenfold, extended)}
    for name in sys.argv[1:] or parts:
        parts[name]()
