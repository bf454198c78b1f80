"""How alike images look, by their bags of visual words."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from typecv_tk.features.matching import match_pairs
from typecv_tk.kernels import retrieval
from typecv_tk.kernels.types import f32, i32
from typecv_tk.runtime import download, empty, on_device, upload

WORD_COUNT = 512
# Another vocabulary gives other candidates, and so other maps: give it the next number.
VOCABULARY_VERSION = 1
VOCABULARY_PATH = Path(__file__).with_name(f"vocabulary_{VOCABULARY_VERSION}.npy")


@functools.cache
def vocabulary() -> np.ndarray:
    """The shipped words, as read-only descriptors (512, 128)."""
    words = np.load(VOCABULARY_PATH)
    words.flags.writeable = False
    return words


def nearest_words(descriptors: Sequence[np.ndarray], words: np.ndarray) -> list[np.ndarray]:
    """For each image, the index in `words` of each descriptor's nearest."""
    pairs = np.array([(image, len(descriptors)) for image in range(len(descriptors))])
    matches = match_pairs([*descriptors, words], pairs, ratio=1, mutual=False)
    return [rows[:, 1] for rows in matches]


@on_device
def word_similarity(descriptors: Sequence[np.ndarray]) -> np.ndarray:
    """The cosines (N, N) float32 of the images' bags of words; 0 for an image with no features.

    A word weighs sqrt(count) × idf, where idf = log((N + 1) / (images that hold it + 1)) + 1.
    """
    count = len(descriptors)
    if count == 0:
        return np.zeros((0, 0), np.float32)
    words = nearest_words(descriptors, vocabulary())
    counts = upload([np.bincount(found, minlength=WORD_COUNT) for found in words], i32)
    cosines = empty((count, count), f32)
    retrieval.compare_bags(counts, empty(WORD_COUNT, f32), empty((count, WORD_COUNT), f32), cosines)
    return download(cosines)
