"""Makes of COLMAP's models the work that a run on their images would have left.

The models' tracks stand in for matches. Our own features are found too, and tied to the models'
observations, so that later pictures can be placed.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csc_array

from typecv_tk import segments
from typecv_tk.camera import Camera
from typecv_tk.errors import InputError
from typecv_tk.io.colmap_reading import Model, find_models, read_model
from typecv_tk.io.files import unreadable
from typecv_tk.io.turned_scenes import turned_upright
from typecv_tk.progress import Reporter
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.inputs import IMAGES, PHOTO_SUFFIXES, Input, find_inputs
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import group_cameras
from typecv_tk.sfm.mapping.adoption import adopted
from typecv_tk.sfm.mapping.assessment import assessed_anew
from typecv_tk.sfm.mapping.pruning import shared_points
from typecv_tk.sfm.mapping.solution import Placement, Solution
from typecv_tk.sfm.matching.matches import Matches
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.running import Run
from typecv_tk.sfm.stages import Stages, largest_first

# Each view is paired with so many of those with which it shares the most points.
PAIRS_PER_VIEW = 10

_Placed = tuple[Scene, np.ndarray]  # and the number of each of its views


def import_models(
    path: Path, images: Path | None, masks: object, reporter: Reporter
) -> tuple[Sequence[Input], Stages]:
    folders = find_models(path)
    models = sorted(map(read_model, folders), key=lambda model: -len(model.names))
    images = (images or _images_near(folders[0])).absolute()
    files = [_files(model, images) for model in models]
    found = find_inputs(sorted({file for own in files for file in own}))
    run = Run(with_masks(found, masks), Options(), reporter)
    stages = run.only("keyframes")
    placed = _placed(models, files, stages.views)
    if not placed:
        raise unreadable(path, "no two readable images of the model see one point")
    stages.views = _with_cameras_named(stages.views, placed)
    run.only("features")

    cameras, solutions = group_cameras(stages.views, stages.options), []
    for scene, views in placed:
        groups = cameras.of_view[views]
        _, firsts, view_cameras = np.unique(groups, return_index=True, return_inverse=True)
        own = tuple(scene.cameras[number] for number in scene.view_cameras[firsts])
        scene = replace(scene, cameras=own, view_cameras=view_cameras)
        solution, stages.keypoints = adopted(scene, views, stages.views.frames, stages.keypoints)
        sized = map(Camera.from_lens, solution.lenses)
        cameras = cameras.with_cameras(dict(zip(groups[firsts].tolist(), sized, strict=True)))
        solutions.append(solution)
    stages.cameras, stages.moved = cameras, np.zeros(len(stages.views), int)
    stages.matches = Matches.none()
    for solution in solutions:
        stages.matches = stages.matches.merged(_matches_in(solution))
    stages.pairs = stages.matches.pairs
    run.only("verification", "edges")
    with reporter.stage("judging", 1):
        whole, own_world = stages.as_component(), Placement(is_by_hand=True)
        stages.solutions = largest_first(
            [replace(assessed_anew(whole, found), placement=own_world) for found in solutions]
        )
    return run.inputs, stages


def _images_near(model: Path) -> Path:
    """COLMAP keeps `images` beside `sparse`, and `sparse` is the model or holds it."""
    for folder in (model.resolve(), *model.resolve().parents[:2]):
        if (folder / IMAGES).is_dir():
            return folder / IMAGES
    raise InputError(f"there is no folder {IMAGES} beside {model}: give images=")


def _files(model: Model, images: Path) -> list[Path]:
    files = [images / name.replace("\\", "/") for name in model.names]
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(
            f"{len(missing)} of the model's {len(files)} images are missing, such as {missing[0]}:"
            " give as images= the folder in which their names begin"
        )
    for file in files:
        if file.suffix.lower() not in PHOTO_SUFFIXES:
            raise unreadable(file, "its name is not that of a photo: convert it to PNG or JPEG")
    return files


def _placed(models: Sequence[Model], files: Sequence[list[Path]], views: Views) -> list[_Placed]:
    """Each model's readable views that see points. One that models share goes to the largest."""
    free, placed = {frame.file: view for view, frame in enumerate(views.frames)}, []
    for (scene, _), own in zip(models, files, strict=True):
        numbers = np.array([free.pop(file, -1) for file in own])
        rows = numbers[scene.observed_views] >= 0
        counts = np.bincount(scene.observed_points[rows], minlength=len(scene.points))
        rows &= counts[scene.observed_points] >= 2
        kept = np.unique(scene.observed_views[rows])
        if len(kept) < 2:
            continue
        kept = kept[np.argsort(numbers[kept])]
        scene = Scene(
            scene.cameras, scene.view_cameras[kept], scene.poses[kept], scene.points,
            numbers[kept].searchsorted(numbers[scene.observed_views[rows]]),
            scene.observed_points[rows], scene.pixels[rows],
        )  # fmt: skip
        frames = [views.frames[view] for view in numbers[kept]]
        scene = turned_upright(scene, [f.file for f in frames], [f.source_size for f in frames])
        placed.append((scene, numbers[kept]))
    return placed


def _with_cameras_named(views: Views, placed: Sequence[_Placed]) -> Views:
    """Photos share a camera by their metadata, so that is made to say what the models do."""
    frames = list(views.frames)
    for number, (scene, own) in enumerate(placed):
        ratios: dict[int, float | None] = {}
        for view, camera in zip(own, scene.view_cameras.tolist(), strict=True):
            frames[view] = replace(
                frames[view],
                lens=f"camera {camera} of model {number}",
                focal_ratio=ratios.setdefault(camera, frames[view].focal_ratio),
                is_panorama=scene.cameras[camera].model == "equirectangular",
            )
    footage = {
        source: replace(found, frames=tuple(frames[view] for view in views.of_source(source)))
        for source, found in views.footage.items()
    }
    return Views.of(footage)


def _matches_in(solution: Solution) -> Matches:
    shared = shared_points(solution).tocoo()
    pairs = np.column_stack(shared.coords)[np.lexsort((-shared.data, shared.coords[0]))]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    ranks = segments.ranks(segments.offsets_of(np.bincount(pairs[:, 0])))
    pairs = np.unique(np.sort(pairs[ranks < PAIRS_PER_VIEW]), axis=0)
    places = solution.observed_points, solution.observed_views
    table = csc_array((solution.features, places), (len(solution.points), solution.size))
    points, features = (np.split(own, table.indptr[1:-1]) for own in (table.indices, table.data))

    def between(a: int, b: int) -> np.ndarray:
        _, in_a, in_b = np.intersect1d(points[a], points[b], True, return_indices=True)
        return np.column_stack([features[a][in_a], features[b][in_b]])

    return Matches.of(solution.views[pairs], [between(a, b) for a, b in pairs])
