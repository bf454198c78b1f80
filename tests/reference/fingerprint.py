"""The bits of a little work of each kind, for comparing ways to run the same kernels."""

import hashlib

import numpy as np
from scipy import ndimage

import typecv_tk as tk


def fingerprint():
    random = np.random.default_rng(0)
    texture = ndimage.gaussian_filter(random.uniform(0, 255, (80, 96)), 1.5).astype(np.uint8)
    before, after = texture[2:, 3:], texture[:-2, :-3]
    corners = tk.good_features(before, max_count=30)
    tracks = tk.track(before, after, corners, window=11, levels=2)
    noisy = corners + random.normal(0, 0.3, corners.shape)
    homography = tk.homography(corners, noisy)
    descriptors = random.integers(0, 255, (40, 128), np.uint8)
    matches = tk.match(descriptors, descriptors[::-1])
    assert tracks.ok.sum() > 10 and homography.inliers.sum() > 10 and len(matches) == 40
    results = corners, tracks.points, tracks.residual, homography.matrix, matches
    return " ".join(hashlib.sha256(result.tobytes()).hexdigest()[:8] for result in results)
