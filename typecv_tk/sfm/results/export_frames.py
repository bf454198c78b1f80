"""Maps whose views are chosen frames of their videos, in place of the keyframes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from typecv_tk import segments
from typecv_tk.progress import Reporter
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.posing.anchors import Anchors
from typecv_tk.sfm.posing.observing import Observed, observe
from typecv_tk.sfm.posing.paths import Tracked, Trajectory
from typecv_tk.sfm.posing.sampling import choose_frames
from typecv_tk.sfm.posing.trajectories import masked_anew, track_frames
from typecv_tk.sfm.results.maps import Map, View


class _Member(NamedTuple):
    view: View
    motion: np.ndarray
    numbers: np.ndarray
    pixels: np.ndarray


def with_frames(
    maps: Sequence[Map],
    every: Sequence[Anchors],
    frame_count: int | None,
    inputs: Sequence[Input],
    masks: Any,
    files: Mapping[str, Path],
    reporter: Reporter,
) -> tuple[list[Map], list[Trajectory]]:
    """The maps with about so many frames in all, or every one that is placed, and their videos'
    whole paths. Photos and points stay."""
    inputs = masked_anew(inputs, masks)
    paths = track_frames(every, inputs, files, reporter, judge_sharpness=True)
    chosen = choose_frames(paths, frame_count)
    observed = observe(paths, chosen, inputs, files, reporter)
    ids = count(1 + max((view.id for found in maps for view in found.views), default=0))
    known = list(map(_members, maps))
    members = [[member for member in own if member.view.frame is None] for own in known]
    for path, rows, own in zip(paths, chosen, observed, strict=True):
        number = path.anchors.map
        members[number] += _frames(path, rows, own, known[number], ids)
    return list(map(_with_members, maps, members)), [path.trajectory for path in paths]


def _members(found: Map) -> list[_Member]:
    scene = found.scene
    offsets, order = segments.group_by(scene.observed_views, len(found.views))
    parts = (np.split(own[order], offsets[1:-1]) for own in (scene.observed_points, scene.pixels))
    return list(map(_Member, found.views, scene.view_motions, *parts))


def _frames(
    path: Tracked,
    rows: np.ndarray,
    observed: Mapping[int, Observed],
    known: Sequence[_Member],
    ids: Iterator[int],
) -> Iterator[_Member]:
    trajectory, keyframes = path.trajectory, [known[view] for view in path.anchors.members]
    by_frame, like = {member.view.frame: member for member in keyframes}, keyframes[0].view
    for row in np.flatnonzero(trajectory.ok)[rows]:
        index, time = int(trajectory.frames[row]), float(trajectory.times[row])
        pose, camera = trajectory.poses[row], trajectory.cameras[row]
        assert pose and camera
        if index in by_frame:
            yield by_frame[index]
            continue
        mask, numbers, pixels = observed[index]
        frame = replace(like._frame, index=index, time=time, mask=mask)
        view = replace(
            like, id=next(ids), frame=index, time=time, camera=camera, pose=pose, _frame=frame
        )
        yield _Member(view, trajectory.motions[row], numbers, pixels)


def _with_members(found: Map, members: Sequence[_Member]) -> Map:
    """In the order of the map's own views, which that of the inputs does not change."""
    ranks = {view.source: rank for rank, view in enumerate(found.views)}
    ordered = sorted(members, key=lambda member: ranks[member.view.source])
    views, motions, numbers, pixels = zip(*ordered, strict=True)
    cameras = {camera: n for n, camera in enumerate(dict.fromkeys(v.camera for v in views))}
    scene = Scene(
        tuple(cameras), np.array([cameras[view.camera] for view in views]),
        np.array([view.pose.matrix for view in views]), found.points,
        segments.owners(segments.offsets_of(list(map(len, numbers)))),
        np.concatenate(numbers), np.concatenate(pixels),
        None if found.scene.motions is None else np.array(motions),
    )  # fmt: skip
    return replace(found, views=views, scene=scene)
