"""Global image similarity for retrieval, by bags of visual words, by VLAD, or by thumbnails."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from typecv_tk import segments
from typecv_tk.features.descriptors import are_sift, as_bytes
from typecv_tk.features.matching import match_pairs
from typecv_tk.kernels import retrieval
from typecv_tk.kernels.descriptors import LENGTH
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, i32, u8
from typecv_tk.runtime import DeviceArray, download, empty, on_device, upload, upload_joined, zeros

METHODS = ("words", "vlad", "thumbnail")
WORD_COUNT = 512
VLAD_WORD_COUNT = 64
THUMBNAIL_SIZE = (16, 16)
# Raise this with any change of the vocabulary, which changes candidate pairs and so the maps.
VOCABULARY_VERSION = 1
VOCABULARY_PATH = Path(__file__).with_name(f"vocabulary_{VOCABULARY_VERSION}.npy")
_IMAGES_PER_LAUNCH = 256
_CPU_LAUNCH_PRODUCTS, _GPU_LAUNCH_PRODUCTS = 1 << 28, 1 << 33


@functools.cache
def vocabulary() -> np.ndarray:
    """The shipped words, as read-only descriptors (512, 128)."""
    words = np.load(VOCABULARY_PATH)
    words.flags.writeable = False
    return words


def _with_words(descriptors: Sequence[np.ndarray]) -> tuple[Sequence[np.ndarray], np.ndarray]:
    """Bytes, and words for them. The shipped words are SIFT's; others are a sample of their own."""
    if are_sift(descriptors[0]):
        return descriptors, vocabulary()
    descriptors = list(map(as_bytes, descriptors))
    rows = np.concatenate(descriptors)
    sample = np.arange(WORD_COUNT) * len(rows) // WORD_COUNT
    return descriptors, rows[sample] if len(rows) else vocabulary()


def nearest_words(descriptors: Sequence[np.ndarray], words: np.ndarray) -> list[np.ndarray]:
    """For each image, the index in `words` of each descriptor's nearest."""
    pairs = np.array([(image, len(descriptors)) for image in range(len(descriptors))])
    matches = match_pairs([*descriptors, words], pairs, ratio=1, mutual=False)
    return [rows[:, 1] for rows in matches]


@on_device
def word_vectors(descriptors: Sequence[np.ndarray]) -> DeviceArray:
    """The images' bags of words as unit rows; zeros for an image with no features.

    A word weighs sqrt(count) × idf, where idf = log((N + 1) / (images that hold it + 1)) + 1.
    """
    counts = _word_counts(nearest_words(*_with_words(descriptors)), WORD_COUNT)
    bags = empty((len(descriptors), WORD_COUNT), f32)
    retrieval.weigh_bags(upload(counts, i32), empty(WORD_COUNT, f32), bags)
    return bags


@on_device
def vlad_vectors(descriptors: Sequence[np.ndarray]) -> DeviceArray:
    """The images' VLAD vectors as unit rows; zeros for an image with no features.

    Descriptors go to the nearest of every eighth word. Their residuals are taken about that
    word's mean over all the images, summed, and normalised word by word.
    """
    descriptors, all_words = _with_words(descriptors)
    shape, counts = (len(descriptors), VLAD_WORD_COUNT * LENGTH), []
    sums, vlads = zeros(shape, i32), empty(shape, f32)
    for first in range(0, len(descriptors), _IMAGES_PER_LAUNCH):
        rows = descriptors[first : first + _IMAGES_PER_LAUNCH]
        words = nearest_words(rows, all_words[:: WORD_COUNT // VLAD_WORD_COUNT])
        offsets = segments.offsets_of(list(map(len, rows)))
        counts += _word_counts(words, VLAD_WORD_COUNT)
        if offsets[-1]:
            batch = upload_joined(rows, u8), upload(np.concatenate(words), i32)
            retrieval.sum_by_word(*batch, upload(offsets, i32), first, sums)
    retrieval.aggregate_residuals(sums, upload(counts, i32), vlads)
    return vlads


@on_device
def thumbnail_vectors(greys: Sequence[np.ndarray]) -> DeviceArray:
    """Grey uint8 images shrunk to 16×16, less their means, as unit rows; zeros for a blank one."""
    pixels = [cv2.resize(g, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel() for g in greys]
    rows = empty((len(pixels), len(pixels[0])), f32)
    retrieval.standardize(upload(pixels, u8), rows)
    return rows


@on_device
def cosines(unit_rows: DeviceArray, queries: np.ndarray) -> np.ndarray:
    """(Q, N) float32, between some of the rows and all."""
    count, length = unit_rows.shape
    if not len(queries):
        return np.zeros((0, count), np.float32)
    budget = _CPU_LAUNCH_PRODUCTS if on_cpu() else _GPU_LAUNCH_PRODUCTS
    found, step = empty((len(queries), count), f32), 1 + budget // (len(queries) * length)
    chosen = upload(queries, i32)
    for first in range(0, count, step):
        retrieval.compare_rows(unit_rows, chosen, first, min(first + step, count), found)
    return download(found)


def _word_counts(words: Sequence[np.ndarray], word_count: int) -> list[np.ndarray]:
    return [np.bincount(found, minlength=word_count) for found in words]
