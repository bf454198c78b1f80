"""Puts a moved copy of a map, or an adjusted scene of it, in that map's place."""

import copy
from dataclasses import replace

import numpy as np

from typecv_tk.scene import Scene
from typecv_tk.sfm.mapping.adoption import readopted
from typecv_tk.sfm.mapping.assessment import assessed_anew
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.stages import Stages


def with_moved(earlier: Stages, number: int, old: Map, moved: object) -> Stages:
    if not isinstance(moved, Map) or moved.errors_px is not old.errors_px:
        raise ValueError(
            f"moved is no copy of map {number}: give its transformed() or scaled(), or its scene"
            " as bundle_adjust returns it"
        )
    scene = copy.deepcopy(moved.scene)
    found = replace(
        earlier.solutions[number],
        poses=scene.poses,
        motions=scene.view_motions,
        points=scene.points,
    )
    return _with_solution(earlier, number, found)


def with_scene(earlier: Stages, number: int, old: Map, scene: Scene) -> Stages:
    """The scene's poses, lenses, points and observations, judged anew."""
    _check_views(scene, old.scene, number)
    stages, frames = copy.copy(earlier), earlier.views.frames
    found, stages.keypoints = readopted(scene, earlier.solutions[number], frames, earlier.keypoints)
    if not len(found.points):
        raise ValueError("the scene has no point that two views see: keep some observations")
    return _with_solution(stages, number, assessed_anew(stages.as_component(), found))


def _with_solution(earlier: Stages, number: int, solution: Solution) -> Stages:
    stages = copy.copy(earlier)
    stages.solutions = [*earlier.solutions[:number], solution, *earlier.solutions[number + 1 :]]
    return stages


def _check_views(scene: Scene, old: Scene, number: int) -> None:
    if len(scene.poses) != len(old.poses):
        raise ValueError(
            f"the scene has {len(scene.poses)} views, and map {number} has {len(old.poses)}: give"
            " a scene of the same views, and drop views with without()"
        )
    sizes = [[(camera.width, camera.height) for camera in own.cameras] for own in (scene, old)]
    if not np.array_equal(scene.view_cameras, old.view_cameras) or sizes[0] != sizes[1]:
        raise ValueError(
            f"the scene's view_cameras, or its cameras' sizes, are not those of map {number}: keep"
            " them as they are in the map's scene"
        )
