"""Every frame's pose against the truth, and its speed: python -m tests.benchmarks.posing SET...

A set is a folder with a cameras.json, or `saved.typecv=folder`. Of a set of photos, one is held out
and located.
"""

import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import typecv_tk as tk
from tests.reference.scenes import fit_similarity
from tests.reference.truth import map_centers, true_centers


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


def held_out(folder, number):
    """The map of the other photos, the photo, and how far a location is from the truth."""
    photos, truth = sorted(folder.rglob("*.jpg")), true_centers(folder)
    photo = photos.pop(number)
    result = tk.reconstruct(photos, progress=False)
    found = map_centers(result)
    scale, rotation, t = fit_similarity(*np.swapaxes([(found[k], truth[k]) for k in found], 0, 1))
    true = truth[photo.name, None]
    return result, photo, lambda at: np.linalg.norm(scale * rotation @ at.pose.center + t - true)


def locating(folder):
    result, photo, error_of = held_out(folder, 5)
    image = tk.read_image(photo)
    cases = {"file": photo, "array": image, "cropped, so a new camera": image[40:-40, 60:-60]}
    for name, case in cases.items():
        seconds = min(timeit.repeat(partial(result.locate, case), number=1, repeat=4))
        error = error_of(result.locate(case))
        print(f"{folder.name}, {name}: {1000 * error:.1f} mm off, {seconds:.3f} s", flush=True)


def every_frame(saved, folder):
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
        saved, _, folder = argument.rpartition("=")
        if any(Path(folder).glob("*.mp4")):
            every_frame(saved, folder)
        else:
            locating(Path(folder))
