"""Matches descriptors by exact nearest neighbours, for one pair of images or thousands."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, segments
from typecv_tk.features.sift import Features
from typecv_tk.kernels import matching, neighbours, sketches
from typecv_tk.kernels.descriptors import LENGTH
from typecv_tk.kernels.neighbours import TILE
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, f64, i32, u32, vec3i
from typecv_tk.runtime import (
    DeviceArray,
    download,
    empty,
    lapack,
    on_device,
    upload,
    upload_joined,
    zeros,
)

# Images are grouped in blocks of this many descriptors; the device holds two blocks at a time.
_BLOCK_ROWS = (512 << 20) // LENGTH
# The most descriptor distances in one kernel launch, which then lasts a fraction of a second.
_CPU_LAUNCH_DISTANCES = 1 << 28
_GPU_LAUNCH_DISTANCES = 1 << 32
# A query counts as this many distances at least, which bounds a launch's memory as well.
_MIN_QUERY_COST = 1024


def match(
    a: Features | ArrayLike, b: Features | ArrayLike, *, ratio: float = 0.8, mutual: bool = True
) -> np.ndarray:
    """Index pairs (M, 2) int32 from `a` to `b`, ascending in `a`, the same on every backend.

    Each is `Features` or descriptors (N, 128) uint8. A descriptor of `a` matches its nearest in
    `b`, ties going to the lower index, if that is nearer than `ratio` times the second nearest
    (`ratio=1` turns this test off) and, with `mutual`, has it as its own nearest in `a`.
    """
    ratio, mutual = checks.positive("ratio", ratio, 1), checks.flag("mutual", mutual)
    descriptors = [_descriptors("a", a), _descriptors("b", b)]
    return match_pairs(descriptors, np.array([[0, 1]]), ratio=ratio, mutual=mutual)[0]


@on_device
def match_pairs(
    descriptors: Sequence[np.ndarray],
    pairs: np.ndarray,
    *,
    ratio: float = 0.8,
    mutual: bool = True,
    advance: Callable[[int], None] = lambda count: None,
) -> list[np.ndarray]:
    """`match` for each row (P, 2) of indices into `descriptors`; `advance(n)` as n more finish."""
    pairs = np.asarray(pairs, int).reshape(-1, 2)
    sizes = np.array([len(rows) for rows in descriptors], int)
    matches = [np.zeros((0, 2), np.int32) for _ in pairs]
    live = np.flatnonzero(sizes[pairs].all(axis=1))
    advance(len(pairs) - len(live))

    blocks = np.sort((sizes.cumsum() // _BLOCK_ROWS)[pairs[live]], axis=1)
    for block_pair in np.unique(blocks, axis=0):
        group = live[(blocks == block_pair).all(axis=1)]
        images, local_pairs = np.unique(pairs[group], return_inverse=True)
        table = _Table([descriptors[image] for image in images])
        found = _match_all(table, local_pairs.reshape(-1, 2), ratio, mutual, advance)
        for index, rows in zip(group, found, strict=True):
            matches[index] = rows
    return matches


class _Table:
    """The descriptors of several images on the device."""

    def __init__(self, descriptors: list[np.ndarray]):
        self.sizes = np.array([len(rows) for rows in descriptors])
        self.firsts = self.sizes.cumsum() - self.sizes
        self.words = upload_joined([rows.ravel().view(np.uint32) for rows in descriptors], u32)
        self.norms = empty(self.sizes.sum(), i32)
        neighbours.square_norms(self.words, self.norms)
        if on_cpu():
            self.values = self.words.view(np.uint8)
            rows = self.values.reshape(-1, LENGTH)
            self.sketches = zeros(-(-len(rows) // sketches.GROUP) * sketches.GROUP_FLOATS, f32)
            sketches.sketch(self.values, upload(_principal_axes(rows).ravel(), f32), self.sketches)

    def search(self, search: tuple[DeviceArray, ...], bounds: DeviceArray, ratio: float) -> None:
        if on_cpu():
            table = (self.sketches, self.values, self.norms)
            sketches.search_pruned(*table, *search, bounds, ratio**2)
        else:
            neighbours.search_all(self.words, self.norms, *search)

    def searches(self, first_slots: np.ndarray, images: np.ndarray) -> DeviceArray:
        """Each pair's first query slot, and the range of descriptors to search in `images`."""
        firsts = self.firsts[images]
        return upload(np.stack([first_slots, firsts, firsts + self.sizes[images]], axis=1), vec3i)


def _principal_axes(descriptors: np.ndarray) -> np.ndarray:
    """PCA axes for pruning the search. They affect its speed, never its result."""
    sample = descriptors[:: 1 + len(descriptors) // 2048].astype(np.float64)
    sample -= sample.mean(axis=0)
    with lapack.one_thread():
        return np.linalg.eigh(sample.T @ sample).eigenvectors.T[-sketches.AXES :]


def _launches(query_counts: np.ndarray, target_counts: np.ndarray) -> Iterator[slice]:
    costs = np.maximum(query_counts, TILE) * np.maximum(target_counts, _MIN_QUERY_COST)
    budget = _CPU_LAUNCH_DISTANCES if on_cpu() else _GPU_LAUNCH_DISTANCES
    starts = np.unique((costs.cumsum() - costs) // budget, return_index=True)[1]
    return itertools.starmap(slice, itertools.pairwise([*starts, len(costs)]))


def _match_all(
    table: _Table, pairs: np.ndarray, ratio: float, mutual: bool, advance: Callable[[int], None]
) -> Iterator[np.ndarray]:
    """Each pair's matches. The host unpacks one launch's results while a GPU runs the next."""
    finished: Iterable[np.ndarray] = ()
    for launch in _launches(*table.sizes[pairs].T):
        partners, first_slots = _find_partners(table, pairs[launch], ratio, mutual)
        yield from finished
        finished = _listed(download(partners), first_slots)
        advance(len(first_slots))
    yield from finished


def _find_partners(
    table: _Table, pairs: np.ndarray, ratio: float, mutual: bool
) -> tuple[DeviceArray, np.ndarray]:
    """Each query descriptor's match or -1, in slots padded to tiles; and each pair's first slot."""
    a, b = pairs.T
    tiles = -(-table.sizes[a] // TILE)
    first_slots, slots = (tiles.cumsum() - tiles) * TILE, tiles.sum() * TILE
    # An upload synchronises with earlier kernels, so all uploads precede the first launch.
    tile_searches = upload(np.repeat(np.arange(len(pairs)), tiles), i32)
    forward, back = table.searches(first_slots, b), table.searches(first_slots, a)
    counts, firsts = upload(table.sizes[a], i32), upload(table.firsts[a], i32)
    squared_ratio, found = upload([ratio**2], f64), empty(slots, vec3i)
    queries, bounds, partners, askers = (empty(slots, i32) for _ in range(4))

    matching.list_queries(tile_searches, forward, firsts, queries, bounds)
    search = (tile_searches, forward, counts, queries, found)
    table.search(search, bounds, ratio)
    matching.keep_distinct(table.norms, *search, squared_ratio, partners)
    if mutual:
        # Few descriptors pass the ratio test, and only their matches need the reverse search.
        listed = (counts, queries, bounds, askers)
        matching.list_partners(
            table.norms, tile_searches, forward, firsts, found, partners, *listed
        )
        table.search((tile_searches, back, counts, queries, found), bounds, 1)
        matching.keep_mutual(tile_searches, back, counts, askers, found, partners)
    return partners, first_slots


def _listed(partners: np.ndarray, first_slots: np.ndarray) -> Iterator[np.ndarray]:
    """The matches of each pair."""
    bounds, matched = segments.filtered(np.append(first_slots, len(partners)), partners >= 0)
    rows = np.empty((len(matched), 2), np.int32)
    rows[:, 0], rows[:, 1] = matched - np.repeat(first_slots, np.diff(bounds)), partners[matched]
    yield from np.split(rows, bounds[1:-1])


def _descriptors(name: str, value: Any) -> np.ndarray:
    array = checks.real_array(name, getattr(value, "descriptors", value))
    if array.size == 0:
        return np.zeros((0, LENGTH), np.uint8)
    if array.shape[1:] != (LENGTH,):
        raise ValueError(f"{name} has shape {array.shape}: give Features or (N, {LENGTH}) bytes")
    if array.dtype != np.uint8 and (array != np.clip(np.round(array), 0, 255)).any():
        raise ValueError(
            f"{name} holds values that are not bytes: give round(512 v), at most 255, for unit v"
        )
    return array.astype(np.uint8, copy=False)
