"""Dense maps' speed and accuracy: python -m tests.benchmarks.dense [PART...] [--maps=FOLDER]

The parts are clip, clips, spire, halves, lenses and real. Scores are accuracy, completeness and F1,
within 0.1% and 0.25% of depth. Times are from poses to fused cloud, decoding included. `real`
draws each set's cloud and mesh from new viewpoints, into dense.png.
"""

import argparse
import contextlib
import os
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
from PIL import Image

import typecv_tk as tk
from tests.reference import clouds

DATA = Path(os.environ["TYPECV_DATA"])
REAL_SETS = ("fountain-P11", "temple-ring", "fox", "drone-desert", "video-redkitchen")


def mapped(name, maps):
    """A set or a clip, from the folder `maps` if it was saved there."""
    saved = maps and maps / f"{name.removesuffix('.mp4').replace('/', '_')}.typecv"
    if saved and saved.exists():
        return tk.load(saved)
    return tk.reconstruct(DATA / name, progress=False)


def timed_dense(result, name):
    starts, start = {}, time.perf_counter()
    dense = result.dense(
        sources=DATA / name,
        progress=lambda stage, *_: starts.setdefault(stage, time.perf_counter()),
    )
    end = time.perf_counter()
    stages = ("partners", "pictures", "depth", "fusion")
    seconds = np.diff([*(starts[stage] for stage in stages), end])
    print(
        f"{name} on {tk.backend()}: {len(dense.views)} views at {dense.edge} px,"
        f" {len(dense.points):,} points in {end - start:.2f} s"
        f" ({', '.join(f'{stage} {s:.2f}' for stage, s in zip(stages, seconds, strict=True))})"
    )
    return dense


def show_score(label, dense, points, name="video-butte", by_turns=False):
    figures = clouds.butte_score(DATA, dense.views, points, name, by_turns)
    print(f"  {label}:", " | ".join(" ".join(f"{x:.3f}" for x in row) for row in figures))


def show_scores(dense):
    show_score("cloud", dense, dense.points)
    start = time.perf_counter()
    mesh = dense.mesh(progress=False)
    label = f"mesh of {len(mesh.faces):,} faces in {time.perf_counter() - start:.1f} s"
    show_score(label, dense, mesh.vertices)


@contextlib.contextmanager
def watching_gpu_memory():
    """Prints the most that an NVIDIA card held, for all processes."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
    readings, stopped = [], threading.Event()

    def watch():
        with contextlib.suppress(OSError):
            while not stopped.wait(0.3):
                readings.append(int(subprocess.check_output(query)))

    threading.Thread(target=watch, daemon=True).start()
    yield
    stopped.set()
    if readings:
        print(f"  GPU memory at most {max(readings) / 1024:.1f} GiB")


def clip(maps):
    name = "video-butte/orbit_00.mp4"
    result = mapped(name, maps)
    first, second = timed_dense(result, name), timed_dense(result, name)
    print("  same bits:", np.array_equal(first.points, second.points))
    show_scores(second)


def clips(maps):
    files = sorted((DATA / "video-butte").glob("*_*.mp4"))
    for name in (f"video-butte/{file.name}" for file in files if file.stem != "orbit_00"):
        dense = timed_dense(mapped(name, maps), name)
        show_score("cloud", dense, dense.points)
        show_score("aligned by the cameras' turns too", dense, dense.points, by_turns=True)


def spire(maps):
    result = mapped("video-butte", maps)
    with watching_gpu_memory():
        dense = timed_dense(result, "video-butte")
    show_scores(dense)


def halves(maps):
    share = clouds.halves_agreement(mapped("fountain-P11", maps), sources=DATA / "fountain-P11")
    print(f"fountain-P11: two halves agree within 0.2% at {share:.1%} of the pixels")


def lenses(maps):
    """These sets are other flights round the same spire, so the same true depths serve."""
    for name in ("video-butte-rolling", "video-butte-fisheye", "video-butte-pano"):
        dense = timed_dense(mapped(name, maps), name)
        show_score("cloud", dense, dense.points, name)


def real(maps):
    rows = []
    for name in (name for name in REAL_SETS if (DATA / name).exists()):
        result = mapped(name, maps)
        dense = timed_dense(result, name)
        mesh = dense.mesh(max_faces=2_000_000, progress=False)
        near, far = (clouds.new_viewpoint(result.maps[0], *way) for way in ((20, 1), (-40, 1.6)))
        shown = (dense.points, dense.colors, *near), (dense.points, dense.colors, *far)
        rows.append(np.hstack([clouds.drawn(*own) for own in (*shown, (*clouds.lit(mesh), *near))]))
    Image.fromarray(np.vstack(rows)).save("dense.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (clip, clips, spire, halves, lenses, real)}
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--maps", type=Path, help="a folder of saved results")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.maps)
