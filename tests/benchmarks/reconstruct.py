"""Times `tk.reconstruct` stage by stage, from the files, and judges what it built.

    python -m tests.benchmarks.reconstruct FOLDER... [--runs 2] [--export OUT] [--colmap MAPPER...]

The first run of the first set includes compiling. TYPECV_BACKEND picks the backend.
"""

import argparse
import resource
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import typecv_tk as tk
from tests.reference.truth import map_error, true_centers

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


def measure(folder, runs, export, colmap_mappers):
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
    if export:
        start = time.perf_counter()
        result.export(export / folder.name, progress=False)
        print(f"  export {time.perf_counter() - start:.2f} s")
    if colmap_mappers:
        from tests.benchmarks import colmap

        colmap.run(result, true_centers(folder), colmap_mappers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--export", type=Path)
    parser.add_argument("--colmap", nargs="+", choices=["global", "incremental"])
    arguments = parser.parse_args()
    with peak_memory():
        for folder in arguments.folders:
            measure(folder, arguments.runs, arguments.export, arguments.colmap)
