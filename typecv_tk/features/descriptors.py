"""Descriptors of any kind: SIFT's bytes, bits (packed or not), and floats."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from typecv_tk.features.matching import match_pairs
from typecv_tk.kernels.descriptors import LENGTH
from typecv_tk.runtime import lapack, on_device

SIFT_NORM = 512
_DISTANCES_AT_ONCE = 1 << 22


def are_sift(descriptors: np.ndarray) -> bool:
    """Bytes of any other length are packed bits, as OpenCV's binary descriptors are."""
    return descriptors.dtype == np.uint8 and descriptors.shape[1] == LENGTH


def as_bytes(descriptors: np.ndarray) -> np.ndarray:
    """Bytes (N, 128) that lie about as far apart, at SIFT's length, as the descriptors do."""
    return descriptors if are_sift(descriptors) else _projected(_vectors(descriptors))


@on_device
def _projected(vectors: np.ndarray) -> np.ndarray:
    with lapack.one_thread():
        vectors = (vectors - vectors.mean(axis=1, keepdims=True)) @ _projection(vectors.shape[1])
    vectors *= SIFT_NORM / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    return np.rint(vectors + 128).clip(0, 255).astype(np.uint8)


@on_device
def match_any(
    descriptors: Sequence[np.ndarray],
    pairs: np.ndarray,
    ratio: float,
    advance: Callable[[int], None],
) -> list[np.ndarray]:
    """Mutual nearest neighbours that pass the ratio test: by Hamming distance, if they are bits."""
    if all(map(are_sift, descriptors)):
        return match_pairs(descriptors, pairs, ratio=ratio, mutual=True, advance=advance)
    # Between bits, the squared distance is Hamming's.
    squared_ratio, matches = ratio ** (2 if descriptors[0].dtype.kind == "f" else 1), []
    for a, b in pairs.reshape(-1, 2):
        with lapack.one_thread():
            matches.append(
                _mutual(_vectors(descriptors[a]), _vectors(descriptors[b]), squared_ratio)
            )
        advance(1)
    return matches


def _vectors(descriptors: np.ndarray) -> np.ndarray:
    is_packed = descriptors.dtype == np.uint8
    return (np.unpackbits(descriptors, axis=1) if is_packed else descriptors).astype(np.float32)


@functools.cache
def _projection(length: int) -> np.ndarray:
    """Random directions keep distances. The legacy generator's numbers never change."""
    return np.random.RandomState(0).standard_normal((length, LENGTH)).astype(np.float32)


def _mutual(a: np.ndarray, b: np.ndarray, squared_ratio: float) -> np.ndarray:
    if not len(a) or not len(b):
        return np.zeros((0, 2), np.int32)
    partners, best, second = _two_nearest(a, b)
    asking = np.flatnonzero((best < squared_ratio * second) | (squared_ratio == 1))
    kept = asking[_two_nearest(b[partners[asking]], a)[0] == asking]
    return np.column_stack([kept, partners[kept]]).astype(np.int32)


def _two_nearest(queries: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each query's nearest target, and the squared distances to that and to the next."""
    norms, parts = (targets**2).sum(axis=1), []
    for block in np.array_split(queries, 1 + len(queries) * len(targets) // _DISTANCES_AT_ONCE):
        distances, rows = (-2 * block) @ targets.T, np.arange(len(block))
        distances += norms
        nearest, own = distances.argmin(axis=1), (block**2).sum(axis=1)
        best = distances[rows, nearest] + own
        distances[rows, nearest] = np.inf
        parts.append((nearest, best.clip(0), distances.min(axis=1) + own))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
