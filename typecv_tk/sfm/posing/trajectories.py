"""A pose for every frame of the videos that feed a result's maps."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from typecv_tk import threads
from typecv_tk.camera import Camera, Pose
from typecv_tk.io.files import PathLike
from typecv_tk.progress import Progress, Reporter
from typecv_tk.sfm.ingest.inputs import Input, find_inputs
from typecv_tk.sfm.ingest.locating import locate
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.selection import sharpness_of
from typecv_tk.sfm.posing.anchors import Anchors, FinishedMap, anchors_of
from typecv_tk.sfm.posing.paths import Tracked, Trajectory
from typecv_tk.sfm.posing.shots import Reading, Shot, read_shots
from typecv_tk.sfm.posing.tracker import Tracker
from typecv_tk.sfm.posing.viewpoints import VIEWPOINT, poses_of
from typecv_tk.sfm.stages import Stages


def trajectories_of(
    maps: Sequence[FinishedMap],
    inputs: Sequence[Input],
    stages: Stages,
    *,
    sources: PathLike | Iterable[PathLike] | None = None,
    masks: Any = None,
    progress: Progress = True,
) -> tuple[Trajectory, ...]:
    with Reporter(progress) as reporter:
        every = anchors_of(maps, stages)
        elsewhere = [] if sources is None else find_inputs(sources)
        files = locate((anchors.frames[0] for anchors in every), elsewhere)
        found = track_frames(every, masked_anew(inputs, masks), files, reporter)
    return tuple(tracked.trajectory for tracked in found)


def masked_anew(inputs: Sequence[Input], masks: Any) -> list[Input]:
    """The inputs, with other masks for their videos if any are given."""
    if masks is None:
        return list(inputs)
    videos = iter(with_masks(inputs, masks))
    return [
        next(v for v in videos if v.kind == "video") if i.kind == "video" else i for i in inputs
    ]


def track_frames(
    every: Sequence[Anchors],
    inputs: Sequence[Input],
    files: Mapping[str, Path],
    reporter: Reporter,
    judge_sharpness: bool = False,
) -> list[Tracked]:
    """Each video is decoded once, however many maps it feeds."""
    trackers = {anchors: Tracker(anchors) for anchors in every}
    logs: dict[int, list[tuple[int, float, float]]] = {}

    def reading(source: int, own: list[Anchors]) -> Reading:
        def sharpness(shot: Shot) -> float:
            is_barred = shot.lacks_mask or shot.frame in own[0].dropped
            return np.nan if is_barred else sharpness_of(shot.finest)

        def take(batch: list[Shot]) -> None:
            values = threads.each(sharpness, batch) if judge_sharpness else [np.nan] * len(batch)
            log.extend((s.frame, s.time, value) for s, value in zip(batch, values, strict=True))
            for anchors in own:
                trackers[anchors].add(batch)

        def finish() -> None:
            for anchors in own:
                trackers[anchors].finish()

        keyframe, log = own[0].frames[0], logs.setdefault(source, [])
        return Reading(inputs[source], files[keyframe.content], keyframe, take, finish=finish)

    readings = [reading(s, list(own)) for s, own in groupby(every, lambda a: a.source)]
    footage = {anchors.source: anchors.footage for anchors in every}.values()
    total = sum(own.frame_count - (own.frames[0].index or 0) for own in footage)
    with reporter.stage("frames", total) as advance:
        read_shots(readings, advance)
    return [_tracked(a, trackers[a].placed, logs[a.source]) for a in every]


def _tracked(
    anchors: Anchors, placed: dict[int, Any], log: Sequence[tuple[int, float, float]]
) -> Tracked:
    frames, times, sharpness = map(np.array, zip(*log, strict=True))
    ok = np.isin(frames, list(placed))
    viewpoints = np.array([placed[frame] for frame in frames[ok].tolist()], VIEWPOINT)
    matrices, motions = poses_of(viewpoints), np.zeros((len(frames), 6))
    motions[ok] = viewpoints["motion"]
    # The map's own poses and cameras come back bit for bit.
    matrices[frames[ok].searchsorted(anchors.indices)] = anchors.poses
    known = dict(zip(map(bytes, anchors.viewpoints["lens"]), anchors.cameras, strict=True))
    size = anchors.frames[0].source_size
    cameras = (
        known.get(bytes(n)) or Camera.from_lens(n).resized(*size) for n in viewpoints["lens"]
    )
    poses = map(Pose.from_matrix, matrices)
    trajectory = Trajectory(
        anchors.source, anchors.map, frames, times, ok,
        tuple(next(poses) if is_ok else None for is_ok in ok),
        tuple(next(cameras) if is_ok else None for is_ok in ok),
        motions,
    )  # fmt: skip
    return Tracked(anchors, trajectory, viewpoints, sharpness)
