"""Trains the vocabulary that ships for retrieval: `python scripts/train_vocabulary.py`.

It learns by k-means from the toolkit's own renders and from photos in scikit-image's wheel.
"""

import cv2
import numpy as np
import skimage.data

import typecv_tk as tk
from typecv_tk.features.retrieval import VOCABULARY_PATH, WORD_COUNT, nearest_words

# Names in `skimage.data`, with the credit and the terms that it gives for each.
PHOTOS = {
    "astronaut": "NASA, public domain",
    "brick": "CC0Textures, CC0",
    "camera": "Lav Varshney, CC0",
    "cat": "Stefan van der Walt, CC0",
    "coffee": "Rachel Michetti, CC0",
    "grass": "linolafett, CC0",
    "gravel": "CC0Textures, CC0",
    "rocket": "SpaceX, public domain",
    "text": "Wikipedia's Corner.png, public domain",
}
CLIPS = ("orbit", "ascent", "lateral", "tower")
FRAMES_PER_CLIP = 3
FEATURES_PER_IMAGE = 1500
ROUNDS = 30
SEED = 0


def variants(photo: np.ndarray) -> list[np.ndarray]:
    """The photo, squeezed each way as if seen at a slant, and the mirror image of each."""
    squeezed = [
        cv2.resize(photo, None, fx=fx, fy=fy, interpolation=cv2.INTER_AREA)
        for fx, fy in ((1, 1), (0.6, 1), (1, 0.6))
    ]
    return squeezed + [image[:, ::-1] for image in squeezed]


def k_means(descriptors: np.ndarray) -> np.ndarray:
    """Lloyd's rounds from a random choice, with the centres rounded to bytes."""
    words = np.random.default_rng(SEED).permutation(np.unique(descriptors, axis=0))[:WORD_COUNT]
    for _ in range(ROUNDS):
        nearest = nearest_words([descriptors], words)[0]
        for word in np.unique(nearest):
            words[word] = descriptors[nearest == word].mean(axis=0).round()
    return words


def main() -> None:
    tk.init("cpu")
    images = [image for name in PHOTOS for image in variants(getattr(skimage.data, name)())]
    for name in CLIPS:
        images.extend(tk.samples.clip(name, frame_count=FRAMES_PER_CLIP).frames())
    features = tk.sift(images, max_features=FEATURES_PER_IMAGE)
    descriptors = np.concatenate([found.descriptors for found in features])
    np.save(VOCABULARY_PATH, k_means(descriptors))
    print(f"{WORD_COUNT} words from {len(descriptors)} descriptors of {len(images)} images")


if __name__ == "__main__":
    main()
