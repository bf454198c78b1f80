"""Templates cut from one image through known warps."""

import itertools

import numpy as np

import typecv_tk as tk

IMAGE = tk.samples.texture(size=(200, 160))
START = np.array([[1, 0, 40], [0, 1, 35], [0, 0, 1.0]])
COS, SIN = np.cos(0.06), np.sin(0.06)
TRUTHS = {
    "translation": [[1, 0, 46.3], [0, 1, 30.6], [0, 0, 1]],
    "euclidean": [[COS, -SIN, 46.3], [SIN, COS, 28.6], [0, 0, 1]],
    "similarity": [[1.05 * COS, -1.05 * SIN, 43.3], [1.05 * SIN, 1.05 * COS, 28.6], [0, 0, 1]],
    "affine": [[1.04, -0.05, 43.3], [0.03, 0.96, 31.6], [0, 0, 1]],
    "homography": [[1.06, -0.05, 43.3], [0.04, 0.98, 31.6], [3e-4, -2e-4, 1]],
}
ALGORITHMS = (
    "forward_additive",
    "forward_compositional",
    "inverse_compositional",
    "inverse_additive",
)
PAIRINGS = [
    p for p in itertools.product(TRUTHS, ALGORITHMS) if p != ("homography", "inverse_additive")
]


def cut(warp):
    truth = np.array(TRUTHS[warp], float)
    return tk.samples.warped(IMAGE, np.linalg.inv(truth), size=(120, 90)), truth


def partly_hidden(warp, hidden_in):
    """(template, image, truth, gain), with a patch over 23% of the template and a bias of 0.05."""
    for cover, gain in [(0, 1.3), (1, 0.7), (IMAGE[:44, :56], 1.3)]:
        (template, truth), image = cut(warp), gain * IMAGE + 0.05
        (template if hidden_in == "template" else image[35:, 40:])[10:54, 60:116] = cover
        yield template, image, truth, gain
