"""Finds where a new picture was taken in the maps of a result."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import lenses
from typecv_tk.camera import Camera, Pose
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.features.descriptors import match_any
from typecv_tk.features.sift import extract
from typecv_tk.geometry.bundle.problem import LENS
from typecv_tk.geometry.spread import cells_of, spread_sample
from typecv_tk.images import rgb_bytes
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.photos import read_photo
from typecv_tk.progress import silent
from typecv_tk.results import result
from typecv_tk.runtime import on_device
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.keyframes import Frame, frame_of, has_panorama_shape
from typecv_tk.sfm.lenses.cameras import FOCAL_RATIOS, USUAL_FOCAL_RATIOS, fitted_to
from typecv_tk.sfm.mapping.registration import MAX_TRIALS, MIN_CORRESPONDENCES, ZOOMS
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.matching.keypoints import PHOTO_FEATURES, Pictures, ViewFeatures, name_of
from typecv_tk.sfm.matching.own_functions import Described, alike, find_own_features, match_by
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.posing.anchors import FinishedMap
from typecv_tk.sfm.posing.fitting import fit, resect
from typecv_tk.sfm.posing.viewpoints import Sightings, poses_of, project, viewpoints_of
from typecv_tk.sfm.stages import Stages

# So many of each picture's strongest features choose so many views, which are matched in full.
SCOUT_FEATURES, CANDIDATE_VIEWS = 768, 8
ROUGH_ERROR_PX, ZOOM_TRIALS = 4.0, 512
SCALES_PX, MAX_STEPS = (8, 2, 0.5), 12
MIN_INLIER_SHARE, MIN_AREA_SHARE = 0.15, 0.3
# For an unknown lens, as LENS_UNKNOWNS; the principal point's are shares of the long side.
LENS_SIGMAS = np.array([1, 0, 0.05, 0.05, 0.1, 0.05])
NOTED_FOCAL_SIGMA, MAX_FOCAL_SIGMA = 0.025, 0.03
# A lens that is fitted pays for its unknowns so many px² of its support, and so large a share.
CHARGES = {"known": (0, 0), "pinhole": (5, 0.01), "fisheye": (7, 0.01)}


@result
class Location:
    """A picture's `pose` in `result.maps[map]`, and its `camera` in its own pixels.

    It shows `inliers` of the map's points: those numbered `points`, at `pixels`.
    """

    map: int
    pose: Pose
    camera: Camera
    inliers: int
    points: np.ndarray = field(repr=False)
    pixels: np.ndarray = field(repr=False)


class _Placing(NamedTuple):
    support: float
    viewpoint: np.ndarray
    inliers: Sightings
    focal_sigma: float


@on_device
def locate_picture(
    maps: Sequence[FinishedMap],
    stages: Stages,
    image: ArrayLike | PathLike,
    camera: Camera | None = None,
    *,
    features: Callable[..., Any] | None = None,
    matcher: Callable[..., Any] | None = None,
) -> Location:
    if camera is not None and not isinstance(camera, Camera):
        raise ValueError(f"camera is a {type(camera).__name__}: give a tk.Camera, or None")
    if not maps:
        raise GeometryEstimationError("the result has no map to locate a picture in")
    functions = {"features": features, "matcher": matcher}
    options = stages.options.changed({n: f for n, f in functions.items() if f is not None}, [])
    views = np.concatenate([solution.views for solution in stages.solutions])
    frame = _frame(image, max(max(stages.views.frames[view].grey.shape) for view in views))
    given = camera and fitted_to(camera, frame)
    found = _features(frame, options)
    matches = _matches(found, frame, views, stages, options)

    placings, most = {}, 0
    for number, (own, solution) in enumerate(zip(maps, stages.solutions, strict=True)):
        members = np.flatnonzero(np.isin(solution.views, list(matches)))
        seen = _points_seen(found, matches, solution, members)
        most = max(most, len(seen.views))
        if len(seen.views) >= options.min_edge_inliers:
            cameras = [given] if given else _likely_cameras(own.scene, members, frame)
            placing = _place(own.scene, seen, frame, cameras, not given, options.max_error_px)
            needed = max(options.min_edge_inliers, MIN_INLIER_SHARE * len(seen.views))
            is_firm = placing and len(placing.inliers.views) >= needed
            if placing and is_firm and _is_borne_out(placing, own.scene, members, found):
                placings[number] = placing
    if not placings:
        raise GeometryEstimationError(
            f"{frame.file.name} fits no map: {most} of its {len(found.pixels)} features look"
            " like a map's points, and too few of those agree on a pose. It shows another place, or"
            " this one from too different a side or in too different a light"
        )
    number = max(placings, key=lambda n: len(placings[n].inliers.views))
    _, viewpoint, inliers, focal_sigma = placings[number]
    if focal_sigma > MAX_FOCAL_SIGMA:
        raise GeometryEstimationError(
            f"{frame.file.name} shows map {number}, but too flat or small a part of it to tell its"
            " focal length from its distance: give camera="
        )
    lens = Camera.from_lens(viewpoint["lens"][0])
    return Location(
        number,
        Pose.from_matrix(poses_of(viewpoint)[0]),
        (camera or lens).resized(*frame.source_size),
        len(inliers.views),
        inliers.numbers,
        lenses.zoomed(inliers.pixels, np.divide(frame.source_size, (lens.width, lens.height))),
    )


def _frame(image: ArrayLike | PathLike, edge: int) -> Frame:
    if isinstance(image, str | os.PathLike):
        photo = read_photo(path := as_path("image", image))
        used = photo.opaque if photo.opaque is not None and photo.opaque.any() else None
        return frame_of(photo.rgb, edge, used, file=path, focal_ratio=photo.focal_ratio)
    rgb = rgb_bytes("image", image)
    if not rgb.size:
        raise ValueError(f"image has shape {np.shape(image)}: give a picture with some pixels")
    return frame_of(rgb, edge, file=Path("the image"))


def _features(frame: Frame, options: Options) -> ViewFeatures:
    if options.features:
        pictures = [Pictures.of([frame])]
        return find_own_features(pictures, options.features, options.max_features, silent)[0][0]
    (found,) = extract([frame.grey], options.max_features or PHOTO_FEATURES, masks=[frame.used()])
    return ViewFeatures(found.points, found.descriptors)


def _matches(
    features: ViewFeatures, frame: Frame, views: np.ndarray, stages: Stages, options: Options
) -> dict[int, np.ndarray]:
    """By view, for those most like the picture: rows of their feature and the picture's."""
    *known, own = alike([*(stages.keypoints[view] for view in views), features])
    pairs = np.column_stack([np.arange(len(views)), np.full(len(views), len(views))])
    tables = [each.descriptors for each in (*known, own)]
    scouted = match_any([table[:SCOUT_FEATURES] for table in tables], pairs, options.ratio, silent)
    best = np.argsort([-len(rows) for rows in scouted], kind="stable")[:CANDIDATE_VIEWS]
    if options.matcher:
        frames = [*(stages.views.frames[view] for view in views), frame]
        described = {
            n: Described(*each, (f.grey.shape[1], f.grey.shape[0]), name_of(f))
            for n, (each, f) in enumerate(zip((*known, own), frames, strict=True))
        }
        matches = match_by(options.matcher, described, pairs[best], silent)
    else:
        matches = match_any(tables, pairs[best], options.ratio, silent)
    return dict(zip(views[best].tolist(), matches, strict=True))


def _points_seen(
    features: ViewFeatures, matches: dict[int, np.ndarray], solution: Solution, members: np.ndarray
) -> Sightings:
    """Each point once, with the feature that most of the views take it for."""
    pairs, count = [np.empty(0, int)], max(len(features.pixels), 1)
    for member in members:
        rows = np.flatnonzero(solution.observed_views == member)
        theirs, ours = matches[solution.views[member]].T
        _, known, matched = np.intersect1d(solution.features[rows], theirs, return_indices=True)
        points = solution.offsets.searchsorted(rows[known], "right") - 1
        pairs.append(points * count + ours[matched])
    distinct, votes = np.unique(np.concatenate(pairs), return_counts=True)
    points, own = np.divmod(distinct[np.argsort(-votes, kind="stable")], count)
    rows = np.sort(np.unique(points, return_index=True)[1])
    pixels = features.pixels[own[rows]].astype(np.float64)
    return Sightings(np.zeros(len(rows), np.int32), points[rows], pixels, np.ones(len(rows)))


def _is_borne_out(
    placing: _Placing, scene: Scene, members: np.ndarray, features: ViewFeatures
) -> bool:
    """Whether the inliers are spread over the parts of the picture that should show the map.

    A mirror image, or another place with the same door, fits in only a few.
    """
    points = scene.points[scene.observed_points[np.isin(scene.observed_views, members)]]
    pixels, is_seen = project(placing.viewpoint, np.zeros(len(points), np.int32), points)
    edge = int(lenses.long_sides(placing.viewpoint["lens"][0]))
    expected = np.intersect1d(cells_of(pixels[is_seen], edge), cells_of(features.pixels, edge))
    found = np.intersect1d(expected, cells_of(placing.inliers.pixels, edge))
    return len(found) >= MIN_AREA_SHARE * len(expected)


def _likely_cameras(scene: Scene, members: np.ndarray, frame: Frame) -> list[Camera]:
    """Those that might have taken the picture as they are, at its analysis size."""
    near = Counter(scene.cameras[number] for number in scene.view_cameras[members])
    cameras = [c for c, _ in near.most_common() if (c.width, c.height) == frame.source_size]
    cameras += [Camera.equirectangular(*frame.source_size)] * has_panorama_shape(frame.source_size)
    return [fitted_to(camera, frame) for camera in cameras]


def _place(
    scene: Scene,
    seen: Sightings,
    frame: Frame,
    known: Sequence[Camera],
    may_guess: bool,
    max_error_px: float,
) -> _Placing | None:
    """Under the best of the `known` cameras, or under one that is fitted if that is far better."""
    height, width = frame.grey.shape
    edge, groups = max(width, height), {"known": np.array([camera.lens for camera in known])}
    usual = frame.focal_ratio or USUAL_FOCAL_RATIOS["pinhole"]
    ratios = {"pinhole": usual * ZOOMS, "fisheye": FOCAL_RATIOS["fisheye"]}
    for model, own in ratios.items() if may_guess else ():
        groups[model] = np.tile(Camera.centered(width, height, 1, model).lens, (len(own), 1))
        groups[model][:, lenses.FOCALS] *= own[:, None]
    kinds = np.repeat(list(groups), list(map(len, groups.values())))
    tried = np.vstack([rows for rows in groups.values() if len(rows)])

    sample = spread_sample(seen.offsets(1), cells_of(seen.pixels, edge), MIN_CORRESPONDENCES).rows
    copies = Sightings(*(column[np.tile(sample, len(tried))] for column in seen))
    copies = copies._replace(views=np.arange(len(tried)).repeat(len(sample)))
    needed = np.full(len(tried), MIN_INLIER_SHARE * len(sample))
    trials = ZOOM_TRIALS if may_guess else MAX_TRIALS
    rough = resect(tried, scene.points, copies, ROUGH_ERROR_PX, trials, needed)

    # Of lenses that are as good as any, give or take two points, the first is the likeliest.
    costs, placings = rough.costs / ROUGH_ERROR_PX**2, []
    for kind in np.unique(kinds[rough.counts >= needed]):
        own = np.where((kinds == kind) & (rough.counts >= needed), costs, np.inf)
        best = [np.argmax(own <= own.min() + 2 * (kind != "known"))]
        sigmas = LENS_SIGMAS * (1, 1, edge, edge, 1, 1) * (kind != "known")
        if kind == "pinhole" and frame.focal_ratio and best == [len(known)]:
            sigmas[0] = NOTED_FOCAL_SIGMA
        start = viewpoints_of(rough.models[best], tried[best], 0)
        found = fit(start, scene.points, seen, {LENS: sigmas}, SCALES_PX, MAX_STEPS)
        charge_px2, share = CHARGES[kind]
        support = (1 - share) * found.supports[0] - charge_px2
        inliers = seen.where(found.errors_px <= max_error_px)
        placings.append(_Placing(support, found.viewpoints, inliers, found.sigmas[0, 6]))
    return max(placings, key=lambda placing: placing.support, default=None)
