"""The cost of the sample videos, and how exactly COLMAP recovers their cameras."""

import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pycolmap

import typecv_tk as tk


def write_keyframes(videos, folder):
    """Save every second frame, in a folder for each clip, and give their true centres by name."""
    centers = {}
    for video in videos:
        poses = tk.samples.clip(video.stem).poses
        (folder / video.stem).mkdir(parents=True)
        with av.open(video) as container:
            for index, frame in list(enumerate(container.decode(video=0)))[::2]:
                name = f"{video.stem}/{index:03}.png"
                frame.to_image().save(folder / name)
                centers[name] = poses[index].center
    return centers


def main():
    pycolmap.logging.minloglevel = 2
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        wall, cpu = time.perf_counter(), time.process_time()
        videos = tk.samples.videos(root)
        print(f"videos: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} CPU s")

        database, images = root / "database", root / "images"
        truth = write_keyframes(videos, images)
        pycolmap.extract_features(database, images, camera_mode=pycolmap.CameraMode.PER_FOLDER)
        pycolmap.match_exhaustive(database)
        for model in pycolmap.incremental_mapping(database, images, root).values():
            views = list(model.images.values())
            found = np.array([view.projection_center() for view in views])
            true = np.array([truth[view.name] for view in views])
            errors = np.linalg.norm(pycolmap.estimate_sim3d(found, true) * found - true, axis=1)
            radius = np.sqrt(true.var(axis=0).sum())
            names = sorted({Path(view.name).parent.name for view in views})
            print(f"{names}: {len(views)} views, {model.num_points3D()} points,", end=" ")
            print(f"median centre error {np.median(errors) / radius:.5f} of the RMS path radius")


if __name__ == "__main__":
    main()
