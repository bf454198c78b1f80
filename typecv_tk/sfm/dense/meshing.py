"""Cuts a mesh from the signed distance to a cloud, block by block."""

from collections.abc import Sequence
from dataclasses import field
from itertools import islice
from typing import NamedTuple

import numpy as np

from typecv_tk import segments
from typecv_tk.kernels.dense import volume
from typecv_tk.kernels.dense.volume import CORNERS, SIDE
from typecv_tk.kernels.types import i32, vec3, vec4
from typecv_tk.progress import Advance, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import backend, download, on_device, upload, zeros
from typecv_tk.sfm.dense.blocks import Block, blocks_of, reaches

MIN_FACES, MAX_FACES = 1000, 30_000_000
# About the most that a mesh has, at its finest, for each cell of the cloud.
FACES_PER_CELL = 7
ROUGH = 2.5
# The typical point is this many times narrower than its voxel.
TYPICAL_VOXEL_WIDTHS = 1.2
BLOCKS_AT_ONCE = 128
MIN_PIECE_VERTICES = 40
# A corner's weight is about the number of points on a voxel's side. A stray few make no surface.
MIN_WEIGHT = 0.03
# In voxels. Places are rounded to it, so that f32 holds them exactly in any block; and distances
# keep this far from zero, so that no two vertices coincide.
GRAIN = 2.0**-10


@result
class Mesh:
    """`vertices` (V, 3) with RGB `colors`, and `faces` (F, 3), anticlockwise seen from outside."""

    vertices: np.ndarray
    faces: np.ndarray
    colors: np.ndarray = field(repr=False)


class Cloud(NamedTuple):
    """`widths` are those of the pixels that the points came from."""

    points: np.ndarray
    colors: np.ndarray
    normals: np.ndarray
    widths: np.ndarray


def mesh_of(pixels: Cloud, max_faces: int, reporter: Reporter) -> Mesh:
    """The cloud has the four points of each cell together. They lie on a plane, so one serves."""
    cells = Cloud(
        pixels.points.reshape(-1, 4, 3).mean(axis=1),
        pixels.colors.reshape(-1, 4, 3).mean(axis=1, dtype=np.float32),
        pixels.normals[::4],
        pixels.widths[::4],
    )

    def coarsened(factor: float) -> Mesh:
        kept = np.random.default_rng(0).random(len(cells.points)) < 4 / factor**2
        some = Cloud(*(column[kept] for column in cells))
        with reporter.stage("mesh", len(some.points)) as advance:
            return surface_of(some._replace(widths=some.widths * factor), advance)

    def fitting(factor: float, mesh: Mesh) -> float:
        return max(1.1 * factor * (len(mesh.faces) / max_faces) ** 0.5, 1)

    factor = (FACES_PER_CELL * len(cells.points) / max_faces) ** 0.5
    # The points of many views overlap, so only a quick, rough mesh tells how large the surface is.
    factor = fitting(ROUGH * factor, coarsened(ROUGH * factor)) if factor > 1 else 1
    while len((mesh := coarsened(factor)).faces) > max_faces:
        factor = fitting(factor, mesh)
    return mesh


def surface_of(cloud: Cloud, advance: Advance) -> Mesh:
    """Where the distance from the points' tangent planes is zero, as far as the points reach."""
    pieces = [Mesh(np.empty((0, 3)), np.empty((0, 3), np.int32), np.empty((0, 3), np.uint8))]
    if not len(cloud.points):
        return pieces[0]
    unit, origin = TYPICAL_VOXEL_WIDTHS * float(np.median(cloud.widths)), cloud.points[0]
    cloud = cloud._replace(points=(cloud.points - origin) / unit, widths=cloud.widths / unit)
    blocks, edges = blocks_of(cloud.points, cloud.widths), []
    is_done = np.zeros(len(cloud.points), bool)
    while batch := list(islice(blocks, BLOCKS_AT_ONCE)):
        for block, sums in zip(batch, _splatted(cloud, batch), strict=True):
            if (piece := _cut(sums)) is not None:
                vertices = block.origin + block.voxel * piece.vertices.astype(np.float64)
                pieces.append(Mesh(origin + unit * vertices, piece.faces, piece.colors))
                edges.append(_shared_edges(block, piece.vertices))
        members = np.unique(np.concatenate([block.members for block in batch]))
        advance(int((~is_done[members]).sum()))
        is_done[members] = True
    return _joined(pieces[1:], edges) if edges else pieces[0]


@on_device
def _splatted(cloud: Cloud, blocks: Sequence[Block]) -> np.ndarray:
    """The sums (B, CORNERS, CORNERS, CORNERS, 5) at the blocks' corners."""
    balls = []
    for origin, voxel, own in blocks:
        places = np.rint(cloud.points[own] / (voxel * GRAIN)) * GRAIN - origin / voxel
        balls.append(np.column_stack([places, reaches(cloud.widths[own], voxel) / voxel]))
    members = np.concatenate([block.members for block in blocks])
    sums = zeros(len(blocks) * CORNERS**3, volume.Sums)
    volume.splat(
        upload(np.concatenate(balls), vec4),
        upload(cloud.normals[members], vec3),
        upload(cloud.colors[members], vec3),
        upload(segments.offsets_of(list(map(len, balls))), i32),
        1 if backend() == "cpu" else CORNERS,
        sums,
    )
    return download(sums).reshape(len(blocks), CORNERS, CORNERS, CORNERS, -1)


def _cut(sums: np.ndarray) -> Mesh | None:
    """The surface in one block, in its voxels, through the cubes whose corners are all reached."""
    from skimage.measure import marching_cubes

    weights, distances = sums[..., 0].copy(), sums[..., 1].copy()
    is_reached = weights > MIN_WEIGHT
    is_inside = distances < 0
    cubes = np.zeros_like(is_reached)  # scikit-image knows a cube by its last corner
    is_crossed = ~_at_all_corners(is_inside) & ~_at_all_corners(~is_inside)
    cubes[1:, 1:, 1:] = _at_all_corners(is_reached) & is_crossed
    if not cubes.any():
        return None
    distances = np.maximum(np.abs(distances) / np.maximum(weights, 1e-30), GRAIN)
    np.negative(distances, out=distances, where=is_inside)
    vertices, faces, *_ = marching_cubes(distances, 0, mask=cubes)
    ends = np.add(*(sums[tuple(end(vertices).astype(int).T)] for end in (np.floor, np.ceil)))
    colors = np.rint(np.divide(ends[:, 2:], ends[:, :1])).astype(np.uint8)
    return Mesh(vertices, faces, colors)


def _at_all_corners(flags: np.ndarray) -> np.ndarray:
    flags = flags[1:] & flags[:-1]
    flags = flags[:, 1:] & flags[:, :-1]
    return flags[:, :, 1:] & flags[:, :, :-1]


def _shared_edges(block: Block, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices on a block's sides, and for each the middle and length of its voxel's edge."""
    rows = np.flatnonzero(((vertices == 0) | (vertices == SIDE)).any(axis=1))
    middles = block.origin + block.voxel * (np.floor(vertices[rows]) + np.ceil(vertices[rows])) / 2
    return rows, np.column_stack([middles, np.full(len(rows), block.voxel)])


def _joined(pieces: Sequence[Mesh], edges: Sequence[tuple[np.ndarray, np.ndarray]]) -> Mesh:
    """One mesh, in which blocks share the vertices between them, and without crumbs."""
    starts = segments.offsets_of([len(piece.vertices) for piece in pieces]).tolist()
    rows = np.concatenate([own + start for (own, _), start in zip(edges, starts, strict=False)])
    keys = np.concatenate([key for _, key in edges])
    order = np.lexsort(keys.T)
    is_first = np.diff(keys[order], axis=0, prepend=np.inf).any(axis=1)
    twins = np.arange(starts[-1], dtype=np.int32)
    twins[rows[order]] = rows[order][is_first][is_first.cumsum() - 1]
    faces = np.concatenate([twins[p.faces + s] for p, s in zip(pieces, starts, strict=False)])

    parts = segments.connected(starts[-1], np.concatenate([faces[:, :2], faces[:, 1:]]))
    kept = np.bincount(parts)[parts] >= MIN_PIECE_VERTICES
    return Mesh(
        np.concatenate([piece.vertices for piece in pieces])[kept],
        (kept.cumsum(dtype=np.int32) - 1)[faces[kept[faces[:, 0]]]],
        np.concatenate([piece.colors for piece in pieces])[kept],
    )
