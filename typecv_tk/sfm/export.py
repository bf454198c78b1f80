"""Writes maps as the folder that splat and NeRF trainers load."""

import json
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from typecv_tk.errors import InputError
from typecv_tk.io.colmap import MODEL_FILES, write_model
from typecv_tk.io.output_folder import OutputFolder
from typecv_tk.io.photos import read_image
from typecv_tk.io.ply import write_points
from typecv_tk.io.video import read_frames
from typecv_tk.progress import Advance, Reporter
from typecv_tk.sfm.inputs import Input, find_inputs
from typecv_tk.sfm.maps import Map, View
from typecv_tk.sfm.undistortion import Undistorter, pinhole, undistorted_scene
from typecv_tk.sfm.views import Views

JPEG_QUALITY = 95
MAX_WRITERS = 8


def check_destination(folder: Path, inputs: Sequence[Input]) -> None:
    """Raise now, before any work, if an export of these inputs would be refused."""
    photos = [file for item in inputs if item.kind == "photos" for file in item.files]
    names = [f"images/{file.stem}.jpg" for file in photos]
    OutputFolder(folder).check([*names, *_model_names(1)])


def export_maps(
    folder: Path,
    maps: Sequence[Map],
    inputs: Sequence[Input],
    views: Views,
    record: Mapping[str, Any],
    reporter: Reporter,
) -> None:
    """Write everything aside first, so that a failure leaves the folder as it was."""
    registered = [view for m in maps for view in m.views]
    names = _image_names(registered, views)
    _check_unchanged([inputs[source] for source in sorted({view.source for view in registered})])
    files = [*(f"images/{name}" for name in names.values()), *_model_names(len(maps))]
    with OutputFolder(folder).replacing(files) as draft:
        with reporter.stage("export", len(registered)) as advance:
            _write_images(draft / "images", registered, names, views, advance)
        for number, m in enumerate(maps):
            image_names = [names[view.id] for view in m.views]
            write_model(
                draft / f"sparse/{number}", undistorted_scene(m.scene), image_names, m.colors
            )
            write_points(draft / f"maps/{number}/points.ply", m.points, m.colors)
        (draft / "record.json").write_text(json.dumps(record, indent=2) + "\n")


def _model_names(map_count: int) -> list[str]:
    names = ["record.json"]
    for number in range(map_count):
        names += [f"maps/{number}/points.ply", *(f"sparse/{number}/{f}" for f in MODEL_FILES)]
    return names


def _image_names(registered: Sequence[View], views: Views) -> dict[int, str]:
    """By view id. A file whose names would collide, if only by case, adds its content id."""
    frames = {view.id: views.frames[view.id] for view in registered}

    def name(view: int, addition: str = "") -> str:
        index = frames[view].index
        return f"{frames[view].file.stem}{addition}{'' if index is None else f'_{index:06d}'}.jpg"

    def content_id(view: int) -> str:
        is_photo = frames[view].index is None
        source_id = views.source_ids[views.sources[view]]
        return source_id[:4] + frames[view].key[:4] if is_photo else source_id[:8]

    stems = Counter(file.stem.casefold() for file in {frame.file for frame in frames.values()})
    plain = Counter(name(view).casefold() for view in frames)
    return {
        view: name(view, f"-{content_id(view)}")
        if plain[name(view).casefold()] > 1
        or (frame.index is not None and stems[frame.file.stem.casefold()] > 1)
        else name(view)
        for view, frame in frames.items()
    }


def _check_unchanged(inputs: Iterable[Input]) -> None:
    for item in inputs:
        if find_inputs(item.files)[0].id != item.id:
            raise InputError(f"{item.label} has changed since it was mapped: reconstruct it again")


def _write_images(
    folder: Path,
    registered: Sequence[View],
    names: Mapping[int, str],
    views: Views,
    advance: Advance,
) -> None:
    by_file: dict[Path, list[View]] = defaultdict(list)
    for view in sorted(registered, key=lambda view: view.id):
        by_file[views.frames[view.id].file].append(view)
    stopped = threading.Event()
    # Kernels run on this thread only.
    pinholes = {camera: pinhole(camera) for camera in {view.camera for view in registered}}
    undistorter = lru_cache(MAX_WRITERS)(Undistorter)

    def write(file: Path) -> int:
        own = by_file[file]
        indices = [view.frame for view in own if view.frame is not None]
        pictures = read_frames(file, indices) if indices else [read_image(file)]
        for view, picture in zip(own, pictures, strict=True):
            if stopped.is_set():
                break
            image = Image.fromarray(undistorter(view.camera, pinholes[view.camera])(picture))
            image.save(folder / names[view.id], quality=JPEG_QUALITY)
        return len(own)

    with ThreadPoolExecutor(min(MAX_WRITERS, os.cpu_count() or 1)) as pool:
        try:
            for count in pool.map(write, by_file):
                advance(count)
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
