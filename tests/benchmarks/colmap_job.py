"""COLMAP from files to undistorted pictures, as a user's own process would run it.

    python -m tests.benchmarks.colmap_job PLAN WORK [--mapper global] [--full-size] [--lens MODEL]

PLAN lists the frames and the pairs. Without a mapper it only warms up. The models go to
WORK/sparse, and the seconds of each stage to WORK/seconds.json.
"""

import argparse
import json
import shutil
import tempfile
import time
import zlib  # noqa: F401 (pycolmap must not be the first to load it)
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import pycolmap

FRAME_QUALITY, EXPORT_QUALITY = 100, 95


def write_frames(views, images, full_size):
    """Copies the photos as they are, and decodes the videos side by side, in colour."""
    by_video = defaultdict(dict)
    for view in views:
        (images / view["name"]).parent.mkdir(parents=True, exist_ok=True)
        if view["frame"] is None:
            shutil.copyfile(view["file"], images / view["name"])
        else:
            by_video[view["file"]][view["frame"]] = view

    def decode(file, wanted):
        capture = cv2.VideoCapture(file)
        for index in range(max(wanted) + 1):
            capture.grab()
            if view := wanted.get(index):
                frame = capture.retrieve()[1]
                if not full_size:
                    frame = cv2.resize(frame, view["size"], interpolation=cv2.INTER_AREA)
                cv2.imwrite(images / view["name"], frame, (cv2.IMWRITE_JPEG_QUALITY, FRAME_QUALITY))

    with ThreadPoolExecutor() as pool:
        list(pool.map(decode, by_video, by_video.values()))


def extract(database, images, lens, names=()):
    pycolmap.extract_features(database, images, names, pycolmap.CameraMode.PER_FOLDER, lens)


def match(database, pairs):
    path = database.with_suffix(".txt")
    path.write_text("".join(f"{first} {second}\n" for first, second in pairs))
    pycolmap.match_image_pairs(database, pairing_options={"match_list_path": path})


def warm_up(images, lens, pair):
    with tempfile.TemporaryDirectory() as scratch:
        extract(Path(scratch, "db"), images, lens, pair)
        match(Path(scratch, "db"), [pair])


def build(mapper, database, images, sparse):
    sparse.mkdir()
    if mapper == "global":
        pycolmap.calibrate_view_graph(database)
    getattr(pycolmap, f"{mapper}_mapping")(database, images, sparse)


def export(sparse, images, output):
    output.mkdir()
    for model in sparse.iterdir():
        pycolmap.undistort_images(output / model.name, model, images, jpeg_quality=EXPORT_QUALITY)


def run(plan, work, mapper, full_size, lens):
    seconds, images, database = {}, work / "images", work / "db"

    def timed(stage, function, *arguments):
        start = time.perf_counter()
        function(*arguments)
        seconds[stage] = time.perf_counter() - start

    timed("frames", write_frames, plan["views"], images, full_size)
    # Only the first of these starts the GPU, so the second shows what the warming itself costs.
    for stage in ("cold pair", "warm pair"):
        timed(stage, warm_up, images, lens, plan["pairs"][0])
    if mapper:
        timed("features", extract, database, images, lens)
        timed("matching", match, database, plan["pairs"])
        timed("mapping", build, mapper, database, images, work / "sparse")
        timed("export", export, work / "sparse", images, work / "export")
    (work / "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--mapper", choices=["global", "incremental"])
    parser.add_argument("--full-size", action="store_true")
    parser.add_argument("--lens", default="SIMPLE_RADIAL", help="MODEL, or MODEL:PARAMETERS")
    given = parser.parse_args()
    pycolmap.logging.minloglevel = 2
    model, _, parameters = given.lens.partition(":")
    lens = pycolmap.ImageReaderOptions(camera_model=model, camera_params=parameters)
    run(json.loads(given.plan.read_text()), given.work, given.mapper, given.full_size, lens)
