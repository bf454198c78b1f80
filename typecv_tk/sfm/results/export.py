"""Writes maps as the folder that splat and NeRF trainers load."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from typecv_tk.camera import Pose
from typecv_tk.io.colmap import MODEL_FILES, write_model
from typecv_tk.io.files import unreadable
from typecv_tk.io.image_names import image_name, mask_name, plain_stem
from typecv_tk.io.output_folder import OutputFolder
from typecv_tk.io.photos import read_photo
from typecv_tk.io.ply import write_points
from typecv_tk.io.trajectories import fits_transforms, write_transforms, write_tum
from typecv_tk.io.video import read_pictures
from typecv_tk.progress import Advance, Reporter
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.locating import locate
from typecv_tk.sfm.ingest.masks import Mask
from typecv_tk.sfm.results.export_names import distinct_stems
from typecv_tk.sfm.results.maps import Map, View
from typecv_tk.sfm.results.undistortion import Undistortion, as_taken
from typecv_tk.threads import core_count

JPEG_QUALITY = 95
MAX_WRITERS = 8
# A redrawn pixel under this grey in its mask has some of what is hidden in it.
MASK_WHITE = 240
# Brush starts from this file, and without it from the last PLY that it finds: another map's.
FIRST_POINTS = "init.ply"
# What other tools leave in the folder, and trainers then read in place of the export: parts of a
# COLMAP model, and shrunken copies of the images.
RIVALS = (
    *(
        f"sparse/{folder}{part}.{kind}"
        for folder in ("", "[0-9]/", "[0-9][0-9]/")
        for part in ("cameras", "images", "points3D", "rigs", "frames")
        for kind in ("bin", "txt", "ply")
    ),
    *(f"{folder}images_[248]{end}" for folder in ("", "maps/*/") for end in ("", "_png")),
)


def check_destination(folder: Path, inputs: Sequence[Input]) -> None:
    """Raise now, before any work, if an export of these inputs would be refused."""
    albums = (zip(i.files, i.hashes, strict=True) for i in inputs if i.kind == "photos")
    images = [image_name(plain_stem(*photo), None) for own in albums for photo in own]
    names = [f"images/{image}" for image in images]
    if any(any(item.maskings) for item in inputs):
        for item in inputs:
            if isinstance(numbered := item.maskings[0], Mapping):
                stem = plain_stem(item.files[0], item.hashes[0])
                images += [image_name(stem, index) for index in numbered]
        names += [f"masks/{mask_name(image)}" for image in images]
    OutputFolder(folder, RIVALS).check([*names, "record.json", *_model_names(0)])


def export_maps(
    folder: Path,
    maps: Sequence[Map],
    all_frames: Sequence[Frame],
    elsewhere: Sequence[Input],
    record: Mapping[str, Any],
    undistort: bool,
    reporter: Reporter,
) -> None:
    """Write everything aside first, so that a failure leaves the folder as it was."""
    registered = [view for found in maps for view in found.views]
    frames = {view.id: all_frames[view.id] for view in registered}
    files = locate(frames.values(), elsewhere)
    scenes, redraws, faces = [], {}, {view: [""] for view in frames}
    for found in maps:
        if not undistort:
            scenes.append(as_taken(found.scene))
            continue
        undistortion = Undistortion(found.scene)
        scenes.append(undistortion.scene())
        for number, view in enumerate(found.views):
            redraws[view.id] = partial(undistortion.redrawn, number)
            faces[view.id] = [cutout.face for cutout in undistortion.cutouts[number]]
    stems = distinct_stems(frames, faces, {view.id: view.source for view in registered})
    images = {
        v: [image_name(stems[v], f.index, face) for face in faces[v]] for v, f in frames.items()
    }
    trajectories: dict[str, list[View]] = defaultdict(list)
    for number, found in enumerate(maps):
        for view in found.views:
            if view.time is not None:
                trajectories[f"maps/{number}/{stems[view.id]}.tum"].append(view)
    # Nerfstudio takes a mask for every picture or for none.
    has_masks = any(frame.mask for frame in frames.values())
    masks = {view: frame.mask for view, frame in frames.items() if has_masks}
    # The models come last, so that none is ever there without its images.
    names = [
        *(f"images/{name}" for own in images.values() for name in own),
        *(f"masks/{mask_name(name)}" for view in masks for name in images[view]),
        *trajectories,
        "record.json",
    ]
    names += [
        name
        for n, scene in enumerate(scenes)
        for name in _model_names(n, fits_transforms(scene.cameras))
    ]

    with OutputFolder(folder, RIVALS).replacing(names) as draft:
        with reporter.stage("export", len(registered)) as advance:
            sources = {view: files[frame.content] for view, frame in frames.items()}
            _write_images(draft, registered, images, sources, masks, redraws, advance)
        for number, (found, scene) in enumerate(zip(maps, scenes, strict=True)):
            shown = [name for view in found.views for name in images[view.id]]
            _write_map(draft, number, found, scene, shown, has_masks)
        for name, views in trajectories.items():
            write_tum(draft / name, [v.time or 0.0 for v in views], [v.pose for v in views])
        (draft / "record.json").write_text(json.dumps(record, indent=2) + "\n")


def _model_names(number: int, has_transforms: bool = True) -> list[str]:
    own = [f"maps/{number}/points.ply"] + [f"maps/{number}/transforms.json"] * has_transforms
    model = [f"sparse/{number}/{name}" for name in ("points3D.ply", *MODEL_FILES)]
    return [FIRST_POINTS] * (number == 0) + own + model


def _write_map(
    folder: Path, number: int, found: Map, scene: Scene, images: Sequence[str], has_masks: bool
) -> None:
    own = folder / f"maps/{number}"
    write_model(folder / f"sparse/{number}", scene, images, found.colors)
    write_points(own / "points.ply", found.points, found.colors)
    if number == 0:
        write_points(folder / FIRST_POINTS, found.points, found.colors)
    # The reference splat trainer would make this copy itself, and prefer it to any later export.
    no_normals = np.zeros_like(found.points)
    write_points(folder / f"sparse/{number}/points3D.ply", found.points, found.colors, no_normals)
    if fits_transforms(scene.cameras):
        write_transforms(
            own / "transforms.json",
            [scene.cameras[camera] for camera in scene.view_cameras],
            list(map(Pose.from_matrix, scene.poses)),
            [f"../../images/{name}" for name in images],
            "points.ply",
            [f"../../masks/{mask_name(name)}" for name in images if has_masks],
        )


def _write_images(
    folder: Path,
    registered: Sequence[View],
    names: Mapping[int, Sequence[str]],
    files: Mapping[int, Path],
    masks: Mapping[int, Mask | None],
    redraws: Mapping[int, Callable[[np.ndarray], list[np.ndarray]]],
    advance: Advance,
) -> None:
    by_file: dict[Path, list[View]] = defaultdict(list)
    for view in sorted(registered, key=lambda view: view.id):
        by_file[files[view.id]].append(view)
    stopped = threading.Event()

    def write(file: Path) -> int:
        own = by_file[file]
        indices = [view.frame for view in own if view.frame is not None]
        pictures = (
            (p.rgb() for p in read_pictures(file, indices))
            if indices
            else [read_photo(file).rgb] * len(own)
        )
        for view, picture in zip(own, pictures, strict=True):
            if stopped.is_set():
                break
            if picture.shape[:2] != (view.camera.height, view.camera.width):
                raise unreadable(file, "it was mapped without its crop: reconstruct it anew")
            if masks:  # as a fourth channel, which is redrawn with the rest
                mask = masks[view.id]
                used = mask.pixels() if mask else np.ones(picture.shape[:2], bool)
                picture = np.dstack([picture, used * np.uint8(255)])
            parts = redraws[view.id](picture) if redraws else [picture]
            for part, name in zip(parts, names[view.id], strict=True):
                Image.fromarray(part[..., :3]).save(folder / "images" / name, quality=JPEG_QUALITY)
                if masks:
                    white = (part[..., 3] >= MASK_WHITE) * np.uint8(255)
                    Image.fromarray(white).save(folder / "masks" / mask_name(name))
        return len(own)

    with ThreadPoolExecutor(min(MAX_WRITERS, core_count())) as pool:
        try:
            for count in pool.map(write, by_file):
                advance(count)
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def export_result(
    maps, inputs, stages, record, folder, *, sources=None, undistort=True, progress=True
):
    from typecv_tk import checks
    from typecv_tk.io.files import as_path
    from typecv_tk.sfm.ingest.inputs import find_inputs

    target = as_path("folder", folder)
    elsewhere = [] if sources is None else find_inputs(sources)
    with Reporter(progress) as reporter:
        undistort = checks.flag("undistort", undistort)
        export_maps(target, maps, stages.views.frames, elsewhere, record, undistort, reporter)
    return target
