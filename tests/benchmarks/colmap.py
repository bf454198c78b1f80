"""COLMAP with its default settings, on the keyframes and the pairs that a run of ours chose.

It gets one camera for each source, and is not charged for decoding or for choosing the pairs.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pycolmap
from PIL import Image

from tests.reference.scenes import center_error


def run(result, truth, mappers):
    pycolmap.logging.minloglevel = 2
    with tempfile.TemporaryDirectory() as scratch:
        images, database, pairs = (Path(scratch, name) for name in ("images", "db", "pairs.txt"))
        names = [f"{keyframe.source}/{keyframe.id:06d}.png" for keyframe in result.keyframes]
        for name, frame in zip(names, result._stages.views.frames, strict=True):
            (images / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(frame.grey).save(images / name, compress_level=1)
        pairs.write_text(
            "".join(f"{names[p.first.id]} {names[p.second.id]}\n" for p in result.graph)
        )

        start = time.perf_counter()
        pycolmap.extract_features(database, images, camera_mode=pycolmap.CameraMode.PER_FOLDER)
        pycolmap.match_image_pairs(database, pairing_options={"match_list_path": pairs})
        front_end_s = time.perf_counter() - start
        for mapper in mappers:
            copy, start = shutil.copy(database, Path(scratch, f"{mapper}.db")), time.perf_counter()
            Path(scratch, mapper).mkdir()
            if mapper == "global":
                pycolmap.calibrate_view_graph(copy)
            models = getattr(pycolmap, f"{mapper}_mapping")(copy, images, Path(scratch, mapper))
            seconds = front_end_s + time.perf_counter() - start
            name = f"COLMAP {pycolmap.__version__}, {mapper}"
            print(f"  {name}: {seconds:.2f} s ({front_end_s:.2f} before mapping)")
            for model in sorted(models.values(), key=lambda model: -model.num_reg_images()):
                print(f"    {_judged(model, result.keyframes, truth)}")


def _judged(model, keyframes, truth):
    pairs = []
    for image in map(model.images.__getitem__, model.reg_image_ids()):
        keyframe = keyframes[int(Path(image.name).stem)]
        if (key := (keyframe.name, keyframe.frame)) in truth:
            pairs.append((image.projection_center(), truth[key]))
    error = center_error(*np.swapaxes(pairs, 0, 1)) if len(pairs) > 2 else np.nan
    return f"{model.num_reg_images()} views, {model.num_points3D()} points, error {error:.6f}"
