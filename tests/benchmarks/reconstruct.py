"""Times `tk.reconstruct` stage by stage, from the files, and judges what it built.

    python -m tests.benchmarks.reconstruct FOLDER... [--runs 2] [--plans OUT]

The first run of the first set includes compiling. TYPECV_BACKEND picks the backend. `--plans`
writes what `tests.benchmarks.colmap` needs to repeat the work.
"""

import argparse
import json
import resource
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import typecv_tk as tk
from tests.reference.truth import map_centers, map_error, median_and_worst, true_centers
from typecv_tk.sfm.lenses.cameras import group_cameras

GPU_QUERY = "nvidia-smi -i 0 --query-gpu=memory.used --format=csv,noheader,nounits -lms 20"


@contextmanager
def peak_memory():
    """Prints the peaks of this process on the host, and of the whole first NVIDIA card."""
    query = GPU_QUERY.split()
    watcher = shutil.which(query[0]) and subprocess.Popen(query, stdout=subprocess.PIPE, text=True)
    try:
        yield
    finally:
        host_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"peak host memory {host_kib / 2**20:.2f} GiB")
        if watcher:
            watcher.terminate()
            print(
                f"peak GPU memory {max(map(int, watcher.communicate()[0].split())) / 1024:.2f} GiB"
            )


def summary(result, folder):
    counts, truth = result.record["counts"], true_centers(folder)
    maps = "; ".join(
        f"{len(found.views)} views, {len(found.points)} points, {found.mean_error_px:.3f} px,"
        f" error {map_error(result, truth, number):.6f}"
        for number, found in enumerate(result.maps)
    )
    return f"{counts['keyframes']} keyframes, {counts['edges']} of {counts['pairs']} pairs: {maps}"


def plan(result, folder, call_s):
    """The frames and pairs that were chosen, each camera's in a folder, and what came of them."""
    stages, views = result._stages, []
    cameras = group_cameras(stages.views, stages.options).of_view
    for number, (frame, camera) in enumerate(zip(stages.views.frames, cameras, strict=True)):
        suffix = frame.file.suffix if frame.index is None else ".jpg"
        name, size = f"{camera:03}/{number:06}{suffix}", frame.grey.shape[::-1]
        views.append({"name": name, "file": str(frame.file), "frame": frame.index, "size": size})
    median_error, worst_error = median_and_worst(map_centers(result), true_centers(folder))
    return {
        "views": views,
        "pairs": [(views[p.first.id]["name"], views[p.second.id]["name"]) for p in result.graph],
        "outcome": {
            "mapped": [len(found.views) for found in result.maps],
            "median_error": median_error,
            "worst_error": worst_error,
            "call_s": call_s,
        },
    }


def measure(folder, runs, plans):
    for run in range(runs):
        result = None  # the last run's memory is not this one's
        start = time.perf_counter()
        result = tk.reconstruct(folder, progress=False)
        seconds = time.perf_counter() - start
        stages = ", ".join(
            f"{name} {value:.2f}" for name, value in result.record["seconds"].items()
        )
        print(f"{folder.name} on {tk.backend()}, run {run + 1}: {seconds:.2f} s ({stages})")
    print(f"  {summary(result, folder)}")
    if not result.maps:
        return
    with tempfile.TemporaryDirectory() as output:
        start = time.perf_counter()
        result.export(output, progress=False)
        print(f"  export {time.perf_counter() - start:.2f} s", flush=True)
    if plans:
        (plans / f"{folder.name}.json").write_text(json.dumps(plan(result, folder, seconds)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--plans", type=Path)
    arguments = parser.parse_args()
    with peak_memory():
        for folder in arguments.folders:
            measure(folder, arguments.runs, arguments.plans)
