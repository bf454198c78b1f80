"""Every frame's pose against the truth, and its speed: python -m tests.benchmarks.posing SET...

A set is a folder with a cameras.json, or `saved.typecv=folder`.
"""

import sys
import time
from pathlib import Path

import numpy as np

import typecv_tk as tk
from tests.reference.scenes import fit_similarity
from tests.reference.truth import true_centers


def frame_errors(result, trajectories, truth):
    """Of the keyframes and of the other frames of map 0, over the radius of the true path."""
    found, is_keyframe = {}, {}
    for path in (path for path in trajectories if path.map == 0):
        source = result.sources[path.source]
        keyframes = {keyframe.frame for keyframe in source.keyframes if keyframe.map == 0}
        for frame, center in zip(path.frames[path.ok], path.centers[path.ok], strict=True):
            if (key := (source.files[0].name, frame)) in truth:
                found[key], is_keyframe[key] = center, frame in keyframes
    ours, true = np.array(list(found.values())), np.array([truth[key] for key in found])
    flags = np.array(list(is_keyframe.values()))
    scale, rotation, t = fit_similarity(ours[flags], true[flags])
    errors = np.linalg.norm(scale * ours @ rotation.T + t - true, axis=1)
    errors /= np.sqrt(true[flags].var(axis=0).sum())
    return errors[flags], errors[~flags]


def main(name):
    saved, _, folder = name.rpartition("=")
    result = tk.load(saved) if saved else tk.reconstruct(folder, progress=False)
    for _ in range(2):  # the first compiles
        start, cpu_start = time.perf_counter(), time.process_time()
        paths = result.trajectories(sources=folder, progress=False)
        seconds, cpu_s = time.perf_counter() - start, time.process_time() - cpu_start
    ok = np.concatenate([path.ok for path in paths])
    print(f"{Path(folder).name}: {ok.sum()} of {len(ok)} frames, {len(ok) / seconds:.0f} a second,")
    print(f"  {1000 * cpu_s / len(ok):.1f} ms of CPU each")
    errors = frame_errors(result, paths, true_centers(Path(folder)))
    for kind, own in zip(("keyframes", "others"), errors, strict=True):
        print(f"  {kind}: median error {np.median(own):.2g}, worst {own.max():.2g}", flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        main(argument)
