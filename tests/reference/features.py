"""SIFT, matching and retrieval in plain NumPy and SciPy, in float64."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

SIGMAS = 1.6 * 2 ** (np.arange(6) / 3)


def scale_space(image):
    """A list of octaves (6, H, W), the first at twice the image's size."""
    grid = np.mgrid[: 2 * image.shape[0], : 2 * image.shape[1]] / 2
    plane = ndimage.map_coordinates(image.astype(float), grid, order=1, mode="nearest")
    plane = ndimage.gaussian_filter(plane, np.sqrt(1.6**2 - 1), mode="nearest")
    octaves = []
    while min(plane.shape) >= 12:
        levels = [plane]
        for sigma in np.sqrt(np.diff(SIGMAS**2)):
            levels.append(ndimage.gaussian_filter(levels[-1], sigma, mode="nearest"))
        octaves.append(np.array(levels))
        plane = levels[3][::2, ::2]
    return octaves


def keypoints(octave, threshold):
    """{(level, row, column): (x, y, sigma, response)} in the octave's pixels."""
    dog = np.diff(octave, axis=0)
    low, high = np.array([1, 5, 5]), np.array(dog.shape) - [2, 6, 6]
    peaks = (dog == ndimage.maximum_filter(dog, 3)) & (dog >= 0.8 * threshold)
    pits = (dog == ndimage.minimum_filter(dog, 3)) & (dog <= -0.8 * threshold)
    found = {}
    for sample in np.argwhere(peaks | pits):
        if (sample < low).any() or (sample > high).any():
            continue
        for _ in range(5):
            cube = dog[tuple(slice(i - 1, i + 2) for i in sample)]
            slopes = np.array(np.gradient(cube, edge_order=2))
            gradient = slopes[:, 1, 1, 1]
            hessian = np.array(np.gradient(slopes, axis=(1, 2, 3)))[:, :, 1, 1, 1]
            offset = -np.linalg.solve(hessian, gradient)
            moved = np.clip(sample + (offset > 0.6) - (offset < -0.6), low, high)
            if (moved == sample).all():
                response = abs(cube[1, 1, 1] + gradient @ offset / 2)
                curvatures = np.linalg.eigvalsh(hessian[1:, 1:])
                round_enough = 0.1 < curvatures[0] / curvatures[1] < 10
                if round_enough and response >= threshold and abs(offset).max() < 1:
                    level, y, x = sample + offset
                    found[tuple(sample)] = (x, y, 1.6 * 2 ** (level / 3), response)
                break
            sample = moved
    return found


def _gradients(plane, x, y, spacing, angle, side, window):
    """Windowed lengths and directions in turns, on a turned grid of squares."""
    v, u = (np.mgrid[: side + 1, : side + 1] - side / 2) * spacing
    points = x + 1j * y + (u + 1j * v) * np.exp(1j * angle)
    patch = ndimage.map_coordinates(plane, [points.imag, points.real], order=1, mode="nearest")
    across, down = np.diff(patch, axis=1), np.diff(patch, axis=0)
    gradients = across[1:] + across[:-1] + 1j * (down[:, 1:] + down[:, :-1])
    weights = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) * spacing / window) ** 2)
    return abs(gradients) * np.outer(weights, weights), np.angle(gradients) / (2 * np.pi)


def _circular_shares(turns, bins):
    apart = (turns[..., None] * bins - np.arange(bins) + bins / 2) % bins - bins / 2
    return np.maximum(0, 1 - abs(apart))


def angles(plane, x, y, sigma):
    lengths, turns = _gradients(plane, x, y, 0.55 * sigma, 0, 16, 1.5 * sigma)
    histogram = np.einsum("yx,yxb->b", lengths, _circular_shares(turns, 32))
    histogram = ndimage.convolve1d(histogram, [1, 6, 15, 20, 15, 6, 1], mode="wrap")
    before, after = np.roll(histogram, 1), np.roll(histogram, -1)
    peaks = (histogram > before) & (histogram >= after) & (histogram >= 0.8 * histogram.max())
    best = sorted(np.flatnonzero(peaks), key=lambda i: -histogram[i])[:2]
    parabolas = [
        np.polyfit([i - 1, i, i + 1], [before[i], histogram[i], after[i]], 2) for i in best
    ]
    return [-b / (2 * a) % 32 * np.pi / 16 for a, b, _ in parabolas]


def descriptor(plane, x, y, sigma, angle):
    lengths, turns = _gradients(plane, x, y, 0.75 * sigma, angle, 20, 6 * sigma)
    cells = np.maximum(0, 1 - abs((np.arange(20) - 9.5) / 4 - (np.arange(4)[:, None] - 1.5)))
    weighted = lengths[..., None] * _circular_shares(turns, 8)
    bins = np.einsum("ry,cx,yxb->rcb", cells, cells, weighted, optimize=True).ravel()
    bins = np.minimum(bins, 0.2 * np.linalg.norm(bins))
    return np.minimum(np.round(512 * np.sqrt(bins / bins.sum())), 255)


def sift(image, threshold=0.02 / 3):
    """Rows of x, y, scale, angle, response and a descriptor, by falling response."""
    rows = []
    for number, octave in enumerate(scale_space(image)):
        pixel = 2.0 ** (number - 1)
        for (level, _, _), (*frame, response) in keypoints(octave, threshold).items():
            for angle in angles(octave[level], *frame):
                values = descriptor(octave[level], *frame, angle)
                rows.append([*np.multiply(frame, pixel), angle, response, *values])
    return np.array(sorted(rows, key=lambda row: -row[4]))


def match(a, b, ratio=0.8, mutual=True):
    if len(a) == 0 or len(b) == 0:
        return np.zeros((0, 2), int)
    squares = cdist(a, b, "sqeuclidean")
    nearest, kept = squares.argmin(axis=1), np.ones(len(a), bool)
    if ratio < 1 and len(b) > 1:
        least, second = np.sort(squares, axis=1)[:, :2].T
        kept &= least < ratio**2 * second
    if mutual:
        kept &= squares.argmin(axis=0)[nearest] == np.arange(len(a))
    return np.column_stack([np.flatnonzero(kept), nearest[kept]])


def word_similarity(descriptors, words):
    counts = np.array(
        [np.bincount(cdist(d, words).argmin(axis=1), minlength=len(words)) for d in descriptors]
    )
    bags = np.sqrt(counts) * (np.log((len(counts) + 1) / ((counts > 0).sum(axis=0) + 1)) + 1)
    bags /= np.maximum(np.linalg.norm(bags, axis=1, keepdims=True), 1e-12)
    return bags @ bags.T


def _unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


def vlad_similarity(descriptors, words):
    nearest = [cdist(d, words).argmin(axis=1) for d in descriptors]
    everything, all_nearest = np.concatenate(descriptors), np.concatenate(nearest)
    vlads = np.zeros((len(descriptors), *words.shape))
    for word in np.unique(all_nearest):
        mean = everything[all_nearest == word].mean(axis=0)
        for image, rows in enumerate(descriptors):
            vlads[image, word] = (rows[nearest[image] == word] - mean).sum(axis=0)
    vlads = _unit(_unit(vlads).reshape(len(descriptors), -1))
    return vlads @ vlads.T
