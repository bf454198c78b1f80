"""Our reconstruction beside COLMAP's, as a Markdown table.

    python -m tests.benchmarks.colmap FOLDER[:RUN,...]... [--timeout SECONDS] [--lens MODEL]

A RUN is `global` or `incremental`, by default both. COLMAP gets our keyframes, in colour at our
analysis size, or with `global-full` and `incremental-full` at the video's own. It gets the photos
as they are, the pairs that we tried, and a camera for each of ours; choosing these is not timed.

Call
    Ours: a second `tk.reconstruct` in one process, from the files, with decoding and retrieval.
    COLMAP: features, matching and mapping in a warm process, from frames already written.
Whole job
    Ours: `typecv reconstruct FOLDER -o OUT`, in a new process with full kernel caches.
    COLMAP: a new process that writes the frames, makes the call and undistorts each map's images.

Where there is truth, COLMAP's largest map is adjusted again with its principal points free. If that
lowers the median error, it is kept and added to both times. A row has the frames and errors of
COLMAP's most accurate run, and the times of its quickest sound one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import zlib  # noqa: F401 (pycolmap must not be the first to load it)
from dataclasses import replace
from pathlib import Path

import numpy as np
import pycolmap

from tests.benchmarks.comparison import HEADER, Outcome, best_of, mean_ratios, row
from tests.reference.truth import median_and_worst, true_centers

RUNS = ("global", "incremental", "global-full", "incremental-full")
CALL_STAGES = ("features", "matching", "mapping")


def process_s(module, *arguments, timeout_s, quiet=False):
    """The life of a Python process by the clock, or NaN if it fails or is stopped."""
    command, start = [sys.executable, "-m", module, *map(str, arguments)], time.perf_counter()
    try:
        subprocess.run(
            command, stdout=subprocess.DEVNULL if quiet else None, timeout=timeout_s, check=True
        )
    except subprocess.SubprocessError as error:
        print(f"  {error}")
        return np.nan
    return time.perf_counter() - start


def our_job_s(folder, timeout_s):
    with tempfile.TemporaryDirectory() as output:
        arguments = "reconstruct", folder, "-o", output
        return process_s("typecv_tk", *arguments, timeout_s=timeout_s, quiet=True)


def colmap_job_s(plan, work, *options, timeout_s):
    return process_s("tests.benchmarks.colmap_job", plan, work, *options, timeout_s=timeout_s)


def free_principal_points(model, timeout_s):
    """With the robust loss and the tolerance of the global mapper's own adjustments."""
    options = pycolmap.BundleAdjustmentOptions(refine_principal_point=True, print_summary=False)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.HUBER
    options.ceres.solver_options.function_tolerance = 1e-5
    options.ceres.solver_options.max_solver_time_in_seconds = timeout_s
    start = time.perf_counter()
    pycolmap.bundle_adjustment(model, options)
    return time.perf_counter() - start


def run_colmap(run, plan, truth, lens, timeout_s):
    """The better of its outcomes with fixed and free principal points, or None without a map."""
    mapper, _, full = run.partition("-")
    options = ["--mapper", mapper, "--lens", lens] + ["--full-size"] * bool(full)
    with tempfile.TemporaryDirectory() as work:
        job_s = colmap_job_s(plan, work, *options, timeout_s=timeout_s)
        folders = Path(work).glob("sparse/*") if np.isfinite(job_s) else []
        models = sorted(map(pycolmap.Reconstruction, folders), key=lambda m: -m.num_reg_images())
        if not models:
            print(f"  COLMAP {run}: no map")
            return None
        seconds = json.loads(Path(work, "seconds.json").read_text())
    keys = {
        view["name"]: (Path(view["file"]).name, view["frame"])
        for view in json.loads(plan.read_text())["views"]
    }

    def judged(label, extra_s):
        images = map(models[0].image, models[0].reg_image_ids())
        outcome = Outcome(
            [model.num_reg_images() for model in models],
            *median_and_worst({keys[i.name]: i.projection_center() for i in images}, truth),
            call_s=sum(seconds[stage] for stage in CALL_STAGES) + extra_s,
            job_s=job_s - 2 * seconds["warm pair"] + extra_s,
        )
        print(f"    {label} principal points: {outcome}")
        return outcome

    stages = ", ".join(f"{stage} {value:.2f}" for stage, value in seconds.items())
    print(f"  COLMAP {run}: {models[0].num_points3D()} points ({stages})")
    outcomes = [judged("fixed", 0)]
    if truth:
        outcomes.append(judged("free", free_principal_points(models[0], timeout_s)))
    return min(outcomes, key=lambda outcome: outcome.median_error)


def compare(sets, plans, lens, timeout_s):
    # Taichi fills its cache as a process ends, so the calls are made in one of their own.
    process_s("tests.benchmarks.reconstruct", *sets, "--plans", plans, timeout_s=timeout_s)
    files = {f: plan for f in sets if (plan := plans / f"{f.name}.json").exists()}
    if not files:
        sys.exit("no set was reconstructed")
    # An untimed start of each side fills the caches of the disk and of the GPU's driver.
    smallest = min(files, key=lambda folder: files[folder].stat().st_size)
    our_job_s(smallest, timeout_s)
    with tempfile.TemporaryDirectory() as work:
        colmap_job_s(files[smallest], work, timeout_s=timeout_s)

    rows, sides = [], []
    for folder, file in files.items():
        plan, truth = json.loads(file.read_text()), true_centers(folder)
        ours = replace(Outcome(**plan["outcome"]), job_s=our_job_s(folder, timeout_s))
        print(f"{folder.name}\n  ours: {ours}")
        runs = [run_colmap(run, file, truth, lens, timeout_s) for run in sets[folder]]
        sides.append((ours, best_of(list(filter(None, runs))) if any(runs) else None))
        rows.append(row(folder.name, len(plan["views"]), *sides[-1]))
        print(rows[-1])
    print("", HEADER, *rows, "", *mean_ratios(sides), sep="\n")


def folder_and_runs(text):
    folder, _, names = text.partition(":")
    runs = names.split(",") if names else RUNS[:2]
    if not Path(folder).is_dir() or not set(runs) <= set(RUNS):
        raise argparse.ArgumentTypeError(f"{text}: give a folder, and runs from {', '.join(RUNS)}")
    return Path(folder), runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="+", type=folder_and_runs, metavar="FOLDER[:RUN,...]")
    parser.add_argument("--timeout", type=float, default=3600, help="seconds for each process")
    parser.add_argument("--lens", default="SIMPLE_RADIAL", help="COLMAP's MODEL[:PARAMETERS]")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    pycolmap.logging.minloglevel = 2
    print(f"COLMAP {pycolmap.__version__}, {'with' if pycolmap.has_cuda else 'without'} CUDA")
    with tempfile.TemporaryDirectory() as scratch:
        compare(dict(given.sets), Path(scratch), given.lens, given.timeout)
