"""Finds as many of a map's points in some placed frames as a keyframe would show."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from typecv_tk.lenses import zoomed
from typecv_tk.progress import Reporter
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.ingest.masks import Mask
from typecv_tk.sfm.posing.aligning import align
from typecv_tk.sfm.posing.anchors import LENT_POINTS, Anchors
from typecv_tk.sfm.posing.paths import Tracked
from typecv_tk.sfm.posing.shots import Reading, Shot, read_shots
from typecv_tk.sfm.posing.tracker import MAX_ERROR_PX, MIN_INLIERS
from typecv_tk.sfm.posing.viewpoints import project

# However many frames there are, they seek only about so many times their keyframes' observations.
BUDGET = 3


class Observed(NamedTuple):
    """A frame's mask, the `numbers` of the points that it shows, and their source pixels."""

    mask: Mask | None
    numbers: np.ndarray
    pixels: np.ndarray


def observe(
    paths: Sequence[Tracked],
    chosen: Sequence[np.ndarray],
    inputs: Sequence[Input],
    files: Mapping[str, Path],
    reporter: Reporter,
) -> list[dict[int, Observed]]:
    """For each path and by frame, those of its `chosen` viewpoints that are no keyframes."""
    found: list[dict[int, Observed]] = [{} for _ in paths]

    def reading(path: Tracked, rows: np.ndarray, observed: dict[int, Observed]) -> Reading:
        anchors, frames = path.anchors, path.trajectory.frames[path.trajectory.ok]
        wanted = set(np.setdiff1d(frames[rows], anchors.indices).tolist())
        at_most = max(BUDGET * len(anchors.seen.views) // max(2 * len(wanted), 1), LENT_POINTS)

        def take(shots: list[Shot]) -> None:
            viewpoints = path.viewpoints[frames.searchsorted([shot.frame for shot in shots])]
            observed.update(_observed(anchors, shots, viewpoints, at_most, False))
            if poor := [
                n for n, s in enumerate(shots) if len(observed[s.frame].pixels) < MIN_INLIERS
            ]:
                again = [shots[n] for n in poor]
                observed.update(_observed(anchors, again, viewpoints[poor], at_most, True))

        keyframe = anchors.frames[0]
        return Reading(inputs[anchors.source], files[keyframe.content], keyframe, take, wanted)

    readings = [own for own in map(reading, paths, chosen, found) if own.wanted]
    with reporter.stage("observations", sum(len(r.wanted or ()) for r in readings)) as advance:
        read_shots(readings, advance)
    return found


def _observed(
    anchors: Anchors, shots: Sequence[Shot], viewpoints: np.ndarray, at_most: int, small: bool
) -> dict[int, Observed]:
    seen, _ = align(anchors, anchors.seen, shots, viewpoints, small=small, at_most=at_most)
    expected, _ = project(viewpoints, seen.views, anchors.points[seen.numbers])
    seen = seen.where(np.hypot(*(seen.pixels - expected).T) <= MAX_ERROR_PX)
    pixels = zoomed(seen.pixels, anchors.frames[0].source_size / anchors.size)
    found, offsets = {}, seen.offsets(len(shots))
    for shot, begin, end in zip(shots, offsets, offsets[1:], strict=False):
        # Both keyframes may have offered a point.
        best_first = begin + np.argsort(-seen.weights[begin:end], kind="stable")
        numbers, rows = np.unique(seen.numbers[best_first], return_index=True)
        mask = None if shot.used is None else Mask.of(shot.used)
        found[shot.frame] = Observed(mask, numbers, pixels[best_first[rows]])
    return found
