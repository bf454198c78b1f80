"""Takes one map through the stages: partners, pictures, depth, fusion."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from typecv_tk import checks, segments, threads
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.io.shelf import Shelf
from typecv_tk.progress import Advance, Progress, Reporter
from typecv_tk.runtime import backend
from typecv_tk.sfm.dense import fusion, stereo
from typecv_tk.sfm.dense.batches import OWN_PIXELS, batches_of
from typecv_tk.sfm.dense.cloud import Dense
from typecv_tk.sfm.dense.export import picture_stems
from typecv_tk.sfm.dense.levels import level_count
from typecv_tk.sfm.dense.partners import MATCHED, MIN_ANGLE_DEG, choose_partners
from typecv_tk.sfm.dense.pictures import shelve_pictures
from typecv_tk.sfm.dense.pinholes import Pinholes, shrunk
from typecv_tk.sfm.dense.planes import surface_points
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.locating import locate
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.spreading import Job, Spread, spread_over

EDGES = {"cpu": 960, "vulkan": 1600, "cuda": 1600}
MIN_EDGE, MAX_EDGE = 64, 4096
# A cluster is given so many batches at a time, since they wait in memory.
JOBS_AT_ONCE = 64
# Fusion is quick beside its copies, so its batches are this many times as large.
FUSED_AT_ONCE = 8


def make_dense(
    maps: Sequence[Map],
    frames: Sequence[Frame],
    map: int = 0,
    edge: int | None = None,
    *,
    sources: Any = None,
    progress: Progress = True,
    client: object = None,
) -> Dense:
    """`Reconstruction.dense`. `frames` are by view id."""
    if not maps:
        raise GeometryEstimationError("there is no map to make dense: see each source's detail")
    number = checks.integer("map", map, 0, len(maps) - 1)
    found, spread, reporter = maps[number], spread_over(client), Reporter(progress)
    edge = EDGES[backend()] if edge is None else checks.integer("edge", edge, MIN_EDGE, MAX_EDGE)
    own_frames = [frames[view.id] for view in found.views]
    files = locate(own_frames, [] if sources is None else find_inputs(sources))
    pinholes = Pinholes(found, edge)
    _check_parallax(pinholes, number)

    with reporter, Shelf() as colors, Shelf() as greys, Shelf() as measured:
        with reporter.stage("partners", len(pinholes)) as advance:
            partners = choose_partners(pinholes, advance)
        with reporter.stage("pictures", len(own_frames)) as advance:
            shelve_pictures(pinholes, own_frames, files, colors, greys, advance)
        with reporter.stage("depth", len(pinholes)) as advance:
            _measure(pinholes, partners[:, :MATCHED], greys, measured, spread, advance)
        with reporter.stage("fusion", 4 * len(pinholes)) as advance:
            slack = fusion.slack_for(_error_px(found, own_frames, edge))
            planes, chosen = _fuse(pinholes, partners, greys, measured, slack, advance)
            points, rgb, normals, widths = _cloud(pinholes, planes, chosen, colors, advance)
    used = min(edge, max(max(camera.width, camera.height) for camera in found.scene.cameras))
    stems = picture_stems(maps, frames, number)
    return Dense(number, used, points, rgb, normals, found, pinholes, planes, widths, stems)


def _check_parallax(pinholes: Pinholes, number: int) -> None:
    """A quarter of the sparse points must be seen from directions that differ."""
    sights = pinholes.points[pinholes.observed] - pinholes.centers[pinholes.observers]
    sights /= np.linalg.norm(sights, axis=1, keepdims=True)
    counts = np.bincount(pinholes.observed)
    sums = np.array([np.bincount(pinholes.observed, axis) for axis in sights.T])
    lengths = np.linalg.norm(sums, axis=0)[counts > 1] / counts[counts > 1]
    # For two views, that is the angle between them.
    angle_deg = 2 * np.degrees(np.arccos(min(np.quantile(lengths, 0.25), 1))) if len(lengths) else 0
    if angle_deg < MIN_ANGLE_DEG:
        raise GeometryEstimationError(
            f"map {number} has too little parallax for depth: its views see most points under"
            f" {angle_deg:.2f}° apart, and {MIN_ANGLE_DEG:g}° is the least. Film while moving"
            " sideways, or from nearer"
        )


def _measure(
    pinholes: Pinholes,
    partners: np.ndarray,
    greys: Shelf,
    measured: Shelf,
    spread: Spread,
    advance: Advance,
) -> None:
    levels = level_count(pinholes.sizes)
    own_pixels = OWN_PIXELS[backend()]
    if not spread.is_local:  # even a small map is shared out
        own_pixels = min(own_pixels, pinholes.sizes.prod(axis=1).sum() // 16)
    batches = batches_of(pinholes, partners, own_pixels)
    while wave := list(islice(batches, 1 if spread.is_local else JOBS_AT_ONCE)):
        jobs: list[Job] = []
        for batch in wave:
            sparse = [pinholes.seen_points(own) for own in batch.own]
            jobs.append((len(sparse), (batch, [greys[n] for n in batch.held], sparse, levels)))
        for batch, results in zip(wave, spread.run(stereo.measure, jobs, advance), strict=True):
            for own, cells in zip(batch.own, results, strict=True):
                measured[own] = cells


def _error_px(found: Map, frames: Sequence[Frame], edge: int) -> float:
    """The map's mean reprojection error, in the pixels that stereo works in."""
    pairs = zip(found.views, frames, strict=True)
    zooms = [shrunk(view.camera, edge).width / frame.grey.shape[1] for view, frame in pairs]
    return found.mean_error_px * float(np.mean(zooms))


def _fuse(
    pinholes: Pinholes,
    partners: np.ndarray,
    greys: Shelf,
    measured: Shelf,
    slack: float,
    advance: Advance,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each pinhole's confirmed planes, and the cells that it gives to the cloud."""
    batches = list(batches_of(pinholes, partners, FUSED_AT_ONCE * OWN_PIXELS[backend()]))
    witnesses = min(fusion.WITNESSES, pinholes.views[-1])

    def confirmed(earlier: Shelf | list[np.ndarray]) -> list[np.ndarray]:
        found = []
        for batch in batches:
            found += fusion.agreed(batch, [earlier[n] for n in batch.held], slack, witnesses)
            advance(len(batch.own))
        return found

    cells = confirmed(measured)
    threads.each(lambda n: fusion.clear_blanks(cells[n], greys[n]), range(len(cells)))
    threads.each(fusion.clear_islands, cells)
    cells = confirmed(cells)  # what only false depths vouched for goes now
    threads.each(fusion.clear_islands, cells)
    chosen = []
    for batch in batches:
        chosen += fusion.chosen(batch, [cells[n] for n in batch.held], slack)
        advance(len(batch.own))
    return [own[..., :3] for own in cells], chosen


def _cloud(
    pinholes: Pinholes,
    planes: Sequence[np.ndarray],
    chosen: Sequence[np.ndarray],
    colors: Shelf,
    advance: Advance,
) -> tuple[np.ndarray, ...]:
    """Points, colours, normals and widths."""
    starts = segments.offsets_of([4 * np.count_nonzero(flags) for flags in chosen])
    columns = [np.empty((starts[-1], 3), kind) for kind in (np.float64, np.uint8, np.float32)]
    columns.append(np.empty(starts[-1], np.float32))

    def fill(n: int) -> None:
        own = surface_points(
            planes[n], chosen[n], colors[n], pinholes.cameras[n], pinholes.poses[n]
        )
        for column, values in zip(columns, own, strict=True):
            column[starts[n] : starts[n + 1]] = values

    for some in np.array_split(np.arange(len(pinholes)), len(pinholes) // 32 + 1):
        threads.each(fill, some)
        advance(len(some))
    return tuple(columns)
