"""Writes maps as the folder that splat and NeRF trainers load."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from typecv_tk import checks, threads
from typecv_tk.camera import Camera, Pose
from typecv_tk.io.colmap import MODEL_FILES, write_model
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.gltf import Take, write_scene
from typecv_tk.io.image_names import image_name, mask_name, plain_stem
from typecv_tk.io.output_folder import OutputFolder
from typecv_tk.io.photos import read_photo
from typecv_tk.io.ply import write_points
from typecv_tk.io.trajectories import fits_transforms, write_transforms
from typecv_tk.io.video import read_pictures
from typecv_tk.progress import Advance, Progress, Reporter
from typecv_tk.sfm.ingest.inputs import Input, find_inputs
from typecv_tk.sfm.ingest.locating import locate
from typecv_tk.sfm.ingest.workers import Workers
from typecv_tk.sfm.posing.anchors import anchors_of
from typecv_tk.sfm.posing.paths import Trajectory
from typecv_tk.sfm.results.cutouts import pinhole_of
from typecv_tk.sfm.results.export_names import distinct_stems
from typecv_tk.sfm.results.export_paths import keyframe_path, take_of, write_path
from typecv_tk.sfm.results.maps import Map, View
from typecv_tk.sfm.results.undistortion import Undistortion, as_taken, videos_of
from typecv_tk.sfm.stages import Stages

JPEG_QUALITY = 95
# Memory for each pixel of a picture that is being redrawn, and the most of one video at a time.
BYTES_PER_PIXEL, MAX_AT_ONCE = 16, 8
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


def export_result(
    maps: Sequence[Map],
    inputs: Sequence[Input],
    stages: Stages,
    record: Mapping[str, Any],
    folder: PathLike,
    *,
    frames: int | Literal["all"] | None = None,
    sources: PathLike | Iterable[PathLike] | None = None,
    masks: Any = None,
    undistort: bool = True,
    progress: Progress = True,
) -> Path:
    target, undistort = as_path("folder", folder), checks.flag("undistort", undistort)
    frame_count = None if frames is None else checked_frames(frames)
    keyframes = [view for found in maps for view in found.views]
    with Reporter(progress) as reporter:
        elsewhere = [] if sources is None else find_inputs(sources)
        files = locate((view._frame for view in keyframes), elsewhere)
        every = anchors_of(maps, stages)
        if frames is not None and every:
            # The tracker's kernels take a while to import.
            from typecv_tk.sfm.results.export_frames import with_frames

            OutputFolder(target, RIVALS).check(["record.json", *_model_names(0)])
            maps, paths = with_frames(maps, every, frame_count, inputs, masks, files, reporter)
        else:
            paths = list(map(keyframe_path, every))
        _Export(maps, keyframes, paths, files, undistort).write(target, record, reporter)
    return target


def checked_frames(frames: object) -> int | None:
    """The number asked for, or None for all."""
    if isinstance(frames, str):
        if frames != "all":
            raise ValueError(f"frames={frames!r}: give a number, 'all', or None for the keyframes")
        return None
    return checks.integer("frames", frames, 1)


def _model_names(number: int, has_transforms: bool = True) -> list[str]:
    own = ["points.ply", "scene.glb"] + ["transforms.json"] * has_transforms
    model = [f"sparse/{number}/{name}" for name in ("points3D.ply", *MODEL_FILES)]
    return [FIRST_POINTS] * (number == 0) + [f"maps/{number}/{name}" for name in own] + model


@dataclass
class _Export:
    """What is written, and under which names. The maps' views need not be their `keyframes`."""

    maps: Sequence[Map]
    keyframes: Sequence[View]
    paths: Sequence[Trajectory]
    files: Mapping[str, Path]
    undistort: bool

    def __post_init__(self) -> None:
        self.views = [view for found in self.maps for view in found.views]
        self.undistortions = [
            Undistortion(found.scene, videos_of(found.views))
            for found in self.maps
            if self.undistort
        ]
        self.redraws, faces = {}, {view.id: [""] for view in self.views}
        for found, undistortion in zip(self.maps, self.undistortions, strict=False):
            for number, view in enumerate(found.views):
                self.redraws[view.id] = partial(undistortion.redrawn, number)
                faces[view.id] = [cutout.face for cutout in undistortion.cutouts[number]]
        named = [*self.keyframes, *self.views]
        frames, sources = {v.id: v._frame for v in named}, {v.id: v.source for v in named}
        self.stems = distinct_stems(frames, faces, sources)
        self.images = {
            v.id: [image_name(self.stems[v.id], v.frame, face) for face in faces[v.id]]
            for v in self.views
        }
        self.videos = {view.source: view for view in self.keyframes}
        # Nerfstudio takes a mask for every picture or for none.
        self.has_masks = any(view._frame.mask for view in self.views)

    def write(self, folder: Path, record: Mapping[str, Any], reporter: Reporter) -> None:
        """Everything goes aside first, so that a failure leaves the folder as it was."""
        images = [name for own in self.images.values() for name in own]
        # The models come last, so that none is ever there without its images.
        names = [
            *(f"images/{name}" for name in images),
            *(f"masks/{mask_name(name)}" for name in images if self.has_masks),
            *map(self._path_name, self.paths),
            "record.json",
        ]
        for number, found in enumerate(self.maps):
            names += [f"maps/{number}/georeference.json"] * bool(found.georeference)
            names += _model_names(number, self.undistort or fits_transforms(found.scene.cameras))
        with OutputFolder(folder, RIVALS).replacing(names) as draft:
            with reporter.stage("export", len(self.views)) as advance:
                self._write_all(draft, advance)
            (draft / "record.json").write_text(json.dumps(record, indent=2) + "\n")

    def _path_name(self, path: Trajectory) -> str:
        return f"maps/{path.map}/{self.stems[self.videos[path.source].id]}.tum"

    def _write_all(self, folder: Path, advance: Advance) -> None:
        by_file: dict[Path, list[View]] = defaultdict(list)
        for view in sorted(self.views, key=lambda view: view.frame or 0):
            by_file[self.files[view._frame.content]].append(view)

        def answer(counts: list[int]) -> list[int]:
            advance(sum(counts))
            return counts

        workers = Workers(answer)
        at_once = min(-(-threads.core_count() // max(len(by_file), 1)), MAX_AT_ONCE)
        jobs: list[Callable[[], None]] = [
            partial(write, folder, number)
            for number in range(len(self.maps))
            for write in (self._write_model, self._write_points_and_paths)
        ]
        jobs += [
            partial(self._write_images, folder, *own, at_once, workers) for own in by_file.items()
        ]
        workers.run(jobs, lambda _: None)

    def _write_model(self, folder: Path, number: int) -> None:
        found = self.maps[number]
        scene = self.undistortions[number].scene() if self.undistort else as_taken(found.scene)
        images = [name for view in found.views for name in self.images[view.id]]
        write_model(folder / f"sparse/{number}", scene, images, found.colors)
        if fits_transforms(scene.cameras):
            write_transforms(
                folder / f"maps/{number}/transforms.json",
                [scene.cameras[camera] for camera in scene.view_cameras],
                list(map(Pose.from_matrix, scene.poses)),
                [f"../../images/{name}" for name in images],
                "points.ply",
                [f"../../masks/{mask_name(name)}" for name in images if self.has_masks],
            )

    def _write_points_and_paths(self, folder: Path, number: int) -> None:
        found, takes = self.maps[number], []
        points, colors = found.points, found.colors
        write_points(folder / f"maps/{number}/points.ply", points, colors)
        if found.georeference:
            text = json.dumps(found.georeference.document(), indent=2)
            (folder / f"maps/{number}/georeference.json").write_text(text + "\n")
        if number == 0:
            write_points(folder / FIRST_POINTS, points, colors)
        # The reference splat trainer would make this copy itself, and prefer it ever after.
        write_points(
            folder / f"sparse/{number}/points3D.ply", points, colors, np.zeros_like(points)
        )

        cutouts = self.undistortions[number].cutouts if self.undistort else []
        zooms = {view.id: own[0].zoom for view, own in zip(found.views, cutouts, strict=False)}
        for path in (path for path in self.paths if path.map == number):
            write_path(folder / self._path_name(path), path)
            video = self.videos[path.source]
            zoom = next((zooms.get(v.id, 1) for v in found.views if v.source == path.source), 1)
            name, file = self.stems[video.id], self.files[video._frame.content]
            takes.append(take_of(name, path, file, partial(self._shown, zoom=zoom)))
        for view in (view for view in found.views if view.frame is None):
            camera = self._shown(view.camera, zooms.get(view.id, 1))
            takes.append(Take(self.stems[view.id], view.pose.matrix[None], [camera]))
        takes.sort(key=lambda take: take.name)
        write_scene(folder / f"maps/{number}/scene.glb", points, colors, takes)

    def _shown(self, camera: Camera, zoom: float) -> Camera:
        is_as_taken = not self.undistort and camera.model == "pinhole"
        return camera if is_as_taken else pinhole_of(camera, zoom)

    def _write_images(
        self, folder: Path, file: Path, views: Sequence[View], at_once: int, workers: Workers
    ) -> None:
        def write(view: View, picture: np.ndarray) -> None:
            view._frame.check_size(picture.shape[1::-1], file)
            if self.has_masks:  # as a fourth channel, which is redrawn with the rest
                mask = view._frame.mask
                used = mask.pixels() if mask else np.ones(picture.shape[:2], bool)
                picture = np.dstack([picture, used * np.uint8(255)])
            parts = self.redraws[view.id](picture) if self.undistort else [picture]
            for part, name in zip(parts, self.images[view.id], strict=True):
                Image.fromarray(part[..., :3]).save(folder / "images" / name, quality=JPEG_QUALITY)
                if self.has_masks:
                    white = (part[..., 3] >= MASK_WHITE) * np.uint8(255)
                    Image.fromarray(white).save(folder / "masks" / mask_name(name))

        indices, camera = [v.frame for v in views if v.frame is not None], views[0].camera
        with workers.reserved(BYTES_PER_PIXEL * at_once * camera.width * camera.height):
            pictures = (
                (picture.rgb() for picture in read_pictures(file, indices))
                if indices
                else [read_photo(file).rgb] * len(views)
            )
            pairs = zip(views, pictures, strict=True)
            while batch := list(islice(pairs, at_once)):
                threads.each(lambda pair: write(*pair), batch)
                workers.ask(len(batch))
